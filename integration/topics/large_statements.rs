//! Long statements work, and absurdly deep ones get an error instead of overflowing the stack.

use crate::comparison::{Outcome, Protocol};
use crate::support::probes::{PATIENCE, create_numbers, error_of, only_row};
use crate::support::servers::{SHARED, new_database, pair, private_cluster};

fn joined(count: usize, separator: &str, term: impl Fn(usize) -> String) -> String {
    (0..count).map(term).collect::<Vec<_>>().join(separator)
}

#[tokio::test]
async fn long_lists_and_chains_work() {
    let mut pair = pair(&SHARED, "long_statements").await;
    pair.run("CREATE TABLE t (id INT PRIMARY KEY, v INT) PARTITION BY HASH(id) PARTITIONS 8").await;
    pair.load("t", || (0..100).map(|id| format!("{id},{}", id * 7 % 100))).await;
    let list = joined(100_000, ",", |n| (n * 3).to_string());
    let join = "SELECT a.id FROM t a JOIN t b ON b.id = a.v WHERE";
    for query in [
        format!("SELECT id FROM t WHERE {}", joined(5000, " OR ", |n| format!("id = {}", n * 3))),
        format!("SELECT id FROM t WHERE {}", joined(5000, " AND ", |n| format!("v <> {}", n * 3))),
        format!("{join} {}", joined(5000, " OR ", |n| format!("a.id + b.v = {}", n * 3))),
        format!("SELECT id FROM t WHERE id IN ({list})"),
        format!("{join} a.id + b.v IN ({list})"),
    ] {
        pair.run(&query).await;
    }
}

#[tokio::test]
async fn deep_nesting_never_ends_the_proxy() {
    const DEPTH: usize = 100_000;
    // A private cluster, since an overflow would fail every other test too.
    let cluster = private_cluster("");
    let mut client = new_database(&cluster, "deep_statements").await;
    create_numbers(&mut client, "t", 10).await;
    let nested = |open: &str, core: &str, close: &str| open.repeat(DEPTH) + core + &close.repeat(DEPTH);

    let error = error_of(&mut client, &format!("SELECT {} FROM t", nested("(", "id", ")"))).await;
    assert!(error.message.len() < 1000, "the message does not echo the statement");
    for sql in [
        format!("SELECT {} FROM t", nested("ABS(", "id", ")")),
        format!("SELECT {} FROM t", nested("NOT ", "id", "")),
        format!("SELECT {} FROM t", nested("- ", "id", "")),
        format!("SELECT {} FROM t", nested("", "id", " + 1")),
        format!("SELECT {} FROM t", nested("", "id", " IS NULL")),
        format!("SELECT {} FROM t", nested("CASE WHEN id THEN ", "1", " END")),
        format!("SELECT {} FROM t", nested("(SELECT ", "id", ")")),
        format!("SELECT id FROM {}", nested("(", "t", ")")),
        format!("SELECT 1 FROM {}", nested("", "t", " JOIN t")),
        nested("", "SELECT id FROM t", " UNION SELECT 1"),
    ] {
        let outcome = Outcome::of(&mut client, &sql, Protocol::Text, PATIENCE).await;
        assert!(!matches!(outcome, Outcome::Broken(_)), "{sql:.60} gave {outcome}");
    }
    assert_eq!(only_row::<u64>(&mut client, "SELECT COUNT(*) FROM t").await, 10);
}
