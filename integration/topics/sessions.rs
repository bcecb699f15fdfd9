//! Each client sees its own session, though all of them share the connections to the shards.

use mysql_async::Conn;
use mysql_async::consts::StatusFlags;

use crate::comparison::Protocol;
use crate::support::probes::{create_numbers, execute, only_row};
use crate::support::servers::{SHARED, new_database, pair, private_cluster, session};

const CREATE_EVENTS: &str = "CREATE TABLE event (id INT PRIMARY KEY, title VARCHAR(8), at TIMESTAMP NULL) \
                             PARTITION BY HASH(id) PARTITIONS 4";

#[tokio::test]
async fn settings_follow_their_session_over_a_small_pool() {
    let cluster = private_cluster("pool_size = 2");
    let mut sessions = Vec::new();
    for (number, settings) in [
        &[][..],
        &["SET NAMES latin1"],
        &["SET time_zone = '+05:30'"],
        &["SET sql_mode = ''"],
        &["SET NAMES utf8mb4 COLLATE utf8mb4_bin", "SET time_zone = '-08:00', sql_mode = 'PIPES_AS_CONCAT'"],
    ]
    .into_iter()
    .enumerate()
    {
        let mut pair = pair(&cluster, &format!("session_{number}")).await;
        pair.run(CREATE_EVENTS).await;
        pair.run(&format!("INSERT INTO event VALUES (1,'café','2024-03-01 12:00:00'),(2,'{number}',NULL)"))
            .await;
        for setting in settings {
            pair.run(setting).await;
        }
        sessions.push(pair);
    }

    for id in 3..7 {
        // Too long for its column: an error in strict mode, a warning otherwise.
        let strictness = format!("INSERT INTO event VALUES ({id}, 'far too long', '2024-01-01 00:00:00')");
        for pair in &mut sessions {
            pair.compare(&strictness, Protocol::Text).await.unwrap_or_else(|mismatch| panic!("{mismatch}"));
        }
        for query in [
            "SELECT title, at FROM event WHERE id = 1",
            "SELECT id, title, UNIX_TIMESTAMP(at), id || 0, 'a' = 'A' FROM event ORDER BY id",
            "SELECT DATABASE(), @@time_zone, @@sql_mode, @@character_set_results, @@collation_connection",
        ] {
            for pair in &mut sessions {
                pair.assert_same_answer(query).await;
            }
        }
    }
}

#[tokio::test]
async fn status_flags_match_mysql() {
    let flags = |connection: &Conn| {
        let relied_on = StatusFlags::SERVER_STATUS_IN_TRANS
            | StatusFlags::SERVER_STATUS_AUTOCOMMIT
            | StatusFlags::SERVER_STATUS_NO_BACKSLASH_ESCAPES;
        connection.last_ok_packet().expect("the reply ends in an OK").status_flags() & relied_on
    };
    let mut pair = pair(&SHARED, "status_flags").await;
    for sql in [
        CREATE_EVENTS,
        "INSERT INTO event (id) VALUES (1),(2),(3),(4),(5)",
        "SELECT id FROM event WHERE id = 1",
        "BEGIN",
        "SELECT id FROM event WHERE id = 1",
        "UPDATE event SET title = 'x'",
        "SELECT COUNT(*) FROM event",
        "COMMIT",
        "SET autocommit = 0",
        "DELETE FROM event WHERE id = 2",
        "ROLLBACK",
        "SELECT id FROM event",
        "CREATE TABLE commits_implicitly (id INT)",
        "SET autocommit = 1",
        "SET sql_mode = 'NO_BACKSLASH_ESCAPES'",
        "SELECT id FROM event WHERE id = 1",
    ] {
        pair.run(sql).await;
        assert_eq!(flags(&pair.proxy), flags(&pair.reference), "after {sql}");
    }
}

#[tokio::test]
async fn an_abandoned_transaction_is_rolled_back() {
    let mut leaver = new_database(&SHARED, "abandoned").await;
    create_numbers(&mut leaver, "t", 20).await;
    execute(&mut leaver, "BEGIN").await;
    execute(&mut leaver, "UPDATE t SET v = 0").await;
    let mut other = session(&SHARED, "abandoned").await;
    assert_eq!(only_row::<u64>(&mut other, "SELECT SUM(v) FROM t").await, 2100);

    leaver.disconnect().await.unwrap();
    execute(&mut other, "UPDATE t SET v = v + 1").await;
    assert_eq!(only_row::<u64>(&mut other, "SELECT SUM(v) FROM t").await, 2120);
}

#[tokio::test]
async fn a_split_insert_reports_its_warnings_by_the_clients_row_numbers() {
    let mut pair = pair(&SHARED, "split_warnings").await;
    pair.run("CREATE TABLE t (id INT PRIMARY KEY, v TINYINT) PARTITION BY HASH(id) PARTITIONS 8").await;
    pair.run("INSERT IGNORE INTO t VALUES (20, 1), (21, 2), (22, 999)").await;
    pair.run("SHOW WARNINGS").await;
}
