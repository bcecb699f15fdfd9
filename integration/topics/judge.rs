//! The comparison itself: a judge that overlooked differences would make every other test pass.

use crate::comparison::{Aspect, Outcome, Protocol, extract_parameters, find_mismatch, without_layout};
use crate::support::probes::PATIENCE;
use crate::support::servers::REFERENCE;

#[tokio::test]
async fn it_finds_each_kind_of_difference_and_excuses_only_what_mysql_leaves_open() {
    let mut mysql = REFERENCE.endpoint().connect(None).await.unwrap();
    for (sql, other, verdict) in [
        ("SELECT 1 a", "SELECT 1 b", Some(Aspect::Columns)),
        ("SELECT 1 a", "SELECT '1' a", Some(Aspect::Columns)),
        ("SELECT 1 a", "SELECT CAST(1 AS UNSIGNED) a", Some(Aspect::Columns)),
        ("SELECT 1.0 a", "SELECT 1.00 a", Some(Aspect::Columns)),
        ("SELECT 'x' a", "SELECT x'78' a", Some(Aspect::Columns)),
        ("SELECT 'x' a", "SELECT 'X' a", Some(Aspect::Rows)),
        ("SELECT MIN('e') a", "SELECT MIN('É ') a", None),
        ("SELECT MIN('e') a", "SELECT MIN('f') a", Some(Aspect::Rows)),
        (
            "SELECT MIN('e' COLLATE utf8mb4_bin) a",
            "SELECT MIN('E' COLLATE utf8mb4_bin) a",
            Some(Aspect::Rows),
        ),
        ("SELECT 0.3e0 a", "SELECT 0.1e0 + 0.2e0 a", Some(Aspect::Rows)),
        ("SELECT SUM(0.3e0) a", "SELECT SUM(0.1e0 + 0.2e0) a", None),
        ("SELECT SUM(0.3e0) a", "SELECT SUM(0.3000001e0) a", Some(Aspect::Rows)),
        ("VALUES ROW(1), ROW(2)", "VALUES ROW(2), ROW(1)", None),
        ("VALUES ROW(1), ROW(1), ROW(2)", "VALUES ROW(1), ROW(2), ROW(2)", Some(Aspect::Rows)),
        (
            "SELECT 1 UNION SELECT 2 ORDER BY 1",
            "SELECT 1 UNION SELECT 2 ORDER BY 1 DESC",
            Some(Aspect::Order),
        ),
        ("SELECT nope", "SELECT other", None),
        ("SELECT nope", "SELEC", Some(Aspect::Error(1064))),
        ("SELECT nope", "SELECT 1", Some(Aspect::Reply)),
    ] {
        for protocol in Protocol::ALL {
            let expected = Outcome::of(&mut mysql, sql, protocol, PATIENCE).await;
            let got = Outcome::of(&mut mysql, other, protocol, PATIENCE).await;
            let mismatch = find_mismatch(sql, protocol, &expected, &got);
            assert_eq!(mismatch.map(|mismatch| mismatch.aspect), verdict, "{sql} against {other}");
        }
    }
}

#[test]
fn it_cuts_only_layout_clauses() {
    let plain = "CREATE TABLE t (single INT COMMENT 'PARTITION BY')";
    for layout in ["", " BROADCAST", " single", " PARTITION BY LIST(a) (PARTITION p VALUES IN (1))"] {
        assert_eq!(without_layout(&format!("{plain}{layout}")), plain);
    }
    assert_eq!(without_layout("SELECT 1 AS single"), "SELECT 1 AS single");
}

#[test]
fn it_makes_parameters_of_compared_and_inserted_literals() {
    for (sql, expected) in [
        (
            "SELECT a = 1 FROM t WHERE (b = -2 OR c IN ('x', 3)) LIMIT 4",
            "SELECT a = 1 FROM t WHERE (b = ? OR c IN (?, ?)) LIMIT 4",
        ),
        (
            "DELETE FROM t WHERE a = 1 + 2 AND b > DATE '2024-01-01'",
            "DELETE FROM t WHERE a = 1 + 2 AND b > DATE '2024-01-01'",
        ),
        ("INSERT INTO t VALUES (1.5, x'00', 'it''s', ABS(2))", "INSERT INTO t VALUES (?, x'00', ?, ABS(2))"),
    ] {
        let (text, values) = extract_parameters(sql);
        assert_eq!((text.as_str(), values.len()), (expected, expected.matches('?').count()));
    }
}
