//! The 22 TPC-H queries at scale factor `SCALE`, `ROUNDS` times each.

use crate::comparison::Protocol;
use crate::race::{HEADINGS, Race};
use crate::report;
use crate::support::setting;
use crate::workloads::tpch::{self, QUERY_NUMBERS};

pub async fn run() {
    let (scale, rounds) = (setting("SCALE", 1.0), setting("ROUNDS", 3));
    let mut race = Race::start().await;
    tpch::load(&mut race.pair, scale).await;

    report::begin_table(&format!("TPC-H at scale factor {scale}"), &HEADINGS);
    let mut speed_ups = Vec::new();
    for number in QUERY_NUMBERS {
        for sql in tpch::statements(number, scale) {
            if sql.starts_with("select") {
                speed_ups.push(race.run(&format!("Q{number}"), &sql, Protocol::Text, rounds).await);
            } else {
                race.pair.run(&sql).await;
            }
        }
    }
    let mean = speed_ups.iter().product::<f64>().powf(1.0 / speed_ups.len() as f64);
    println!("\nGeometric mean of the speed-ups: {mean:.2}");
}
