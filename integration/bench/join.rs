//! Joins and a scan over a million orders.

use crate::comparison::Protocol;
use crate::race::{HEADINGS, Race};
use crate::report;
use crate::support::probes::explain;
use crate::support::setting;
use crate::workloads::orders::{self, COLOCATED, MISALIGNED, quarter_count};

const SHUFFLE: &str = "SELECT s.s_carrier, COUNT(*), SUM(o.o_totalprice) FROM orders o \
                       JOIN shipment s ON s.s_orderkey = o.o_orderkey \
                       GROUP BY s.s_carrier ORDER BY s.s_carrier";
const SCAN: &str = "SELECT o_orderkey, o_custkey, o_orderdate, o_totalprice FROM orders";

pub async fn run() {
    let count: u64 = setting("ORDERS", 1_000_000);
    let mut race = Race::start().await;
    orders::load(&mut race.pair, count).await;
    let create = "CREATE TABLE shipment (s_key BIGINT PRIMARY KEY, s_orderkey BIGINT NOT NULL, \
                  s_carrier INT NOT NULL) PARTITION BY HASH(s_key) PARTITIONS 8";
    race.pair.run(create).await;
    let shipment = |key: u64| format!("{key},{},{}", 1 + key * 7919 % count, key % 20);
    race.pair.load("shipment", || (1..=count).map(shipment)).await;

    let queries = [
        ("Colocated join", quarter_count(COLOCATED), 9),
        ("Misaligned join", quarter_count(MISALIGNED), 9),
        ("Orders with as many shipments, grouped", SHUFFLE.to_owned(), 5),
        ("Scan of all orders", SCAN.to_owned(), 3),
    ];
    report::begin_table(&format!("Joins over {count} orders"), &HEADINGS);
    for (name, query, rounds) in &queries {
        for protocol in [Protocol::Text, Protocol::Parameters] {
            race.run(name, query, protocol, *rounds).await;
        }
    }
    for (name, query, _) in &queries {
        println!("\n{name}:\n\n```\n{}\n```", explain(&mut race.pair.proxy, query).await);
    }
}
