//! All 22 TPC-H queries, at a small scale.

use crate::comparison::Protocol;
use crate::support::servers::{SHARED, pair};
use crate::workloads::tpch::{self, QUERY_NUMBERS};

const SCALE: f64 = 0.01;

#[tokio::test]
async fn every_query_equals_one_mysql() {
    let mut pair = pair(&SHARED, "tpch").await;
    tpch::load(&mut pair, SCALE).await;
    let mut failures = Vec::new();
    for number in QUERY_NUMBERS {
        'query: for protocol in [Protocol::Text, Protocol::Prepared] {
            for sql in tpch::statements(number, SCALE) {
                match pair.compare(&sql, protocol).await {
                    Ok(outcome) => assert!(outcome.succeeded(), "Q{number} gave {outcome} on both sides"),
                    Err(mismatch) => {
                        failures.push(format!("Q{number}: {mismatch}"));
                        break 'query;
                    }
                }
            }
        }
    }
    assert!(failures.is_empty(), "\n{}", failures.join("\n\n"));
}
