//! FULL OUTER JOIN, which MySQL lacks, against the UNION that it stands for.

use crate::comparison::Protocol;
use crate::support::servers::{SHARED, pair};

const TABLES: [(&str, &str); 4] = [
    ("by_id", "PARTITION BY HASH(id) PARTITIONS 4"),
    ("by_k", "PARTITION BY HASH(k) PARTITIONS 3"),
    ("copied", "BROADCAST"),
    ("whole", "SINGLE"),
];

/// Queries in which `JOINED` stands for a derived table of the join's rows.
const QUERIES: [&str; 3] = [
    "SELECT * FROM JOINED",
    "SELECT left_id, right_id FROM JOINED WHERE left_k IS NULL OR right_k > 2 ORDER BY 1, 2",
    "SELECT COALESCE(left_k, right_k) AS k, COUNT(*), COUNT(left_id), SUM(right_id) FROM JOINED GROUP BY k",
];

#[tokio::test]
async fn it_equals_its_union_form() {
    let mut pair = pair(&SHARED, "full_join").await;
    for (shift, (table, layout)) in TABLES.into_iter().enumerate() {
        pair.run(&format!("CREATE TABLE {table} (id INT PRIMARY KEY, k INT) {layout}")).await;
        let row = |id: usize| {
            format!("{},{}", id + shift, ["1", "2", "2", "NULL", "5", "7", "9"][(id + shift) % 7])
        };
        pair.load(table, || (0..5).map(row)).await;
    }
    let select = "SELECT l.id AS left_id, l.k AS left_k, r.id AS right_id, r.k AS right_k";
    for (left, right) in TABLES.iter().flat_map(|left| TABLES.map(|right| (left.0, right.0))) {
        for condition in ["l.id = r.id", "l.k = r.k AND l.id > 2", "l.k < r.k", "l.id = r.k AND r.id = 99"] {
            let join = |kind| format!("{select} FROM {left} l {kind} JOIN {right} r ON {condition}");
            let union = format!("({} UNION ALL {} WHERE l.id IS NULL) j", join("LEFT"), join("RIGHT"));
            let full = format!("({}) j", join("FULL OUTER"));
            for (query, protocol) in QUERIES.into_iter().zip(Protocol::ALL) {
                let (reference_form, sql) = (query.replace("JOINED", &union), query.replace("JOINED", &full));
                let verdict = pair.compare_forms(&reference_form, &sql, protocol).await;
                assert!(verdict.unwrap_or_else(|mismatch| panic!("{mismatch}")).succeeded(), "{sql}");
            }
        }
    }
}
