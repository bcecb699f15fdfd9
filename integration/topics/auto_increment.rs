//! AUTO_INCREMENT draws on one sequence for the whole cluster.

use futures::future::join_all;
use mysql_async::Conn;

use crate::support::probes::{execute, only_row, rows};
use crate::support::servers::{SHARED, new_database, pair, private_cluster, session};

fn create_table(shard_key: &str) -> String {
    format!(
        "CREATE TABLE t (id BIGINT AUTO_INCREMENT PRIMARY KEY, tag INT NOT NULL) \
         PARTITION BY HASH({shard_key}) PARTITIONS 8"
    )
}

#[tokio::test]
async fn ids_are_those_of_one_mysql() {
    for shard_key in ["id", "tag"] {
        let mut pair = pair(&SHARED, &format!("ids_by_{shard_key}")).await;
        pair.run(&create_table(shard_key)).await;
        for insert in [
            "INSERT INTO t (tag) VALUES (1)",
            "INSERT INTO t (tag) VALUES (2),(3),(4),(5)",
            "INSERT INTO t VALUES (NULL, 6),(0, 7),(DEFAULT, 8)",
            "INSERT INTO t VALUES (1000, 9)",
            "INSERT INTO t SET tag = 10",
        ] {
            pair.run(insert).await;
            pair.run("SELECT LAST_INSERT_ID()").await;
        }
        pair.assert_same_answer("SELECT id, tag FROM t ORDER BY id").await;
    }
}

#[tokio::test]
async fn concurrent_inserts_each_get_a_consecutive_range() {
    let mut client = new_database(&SHARED, "ids_concurrent").await;
    execute(&mut client, &create_table("tag")).await;
    let writer = async |number: u64| {
        let mut client = session(&SHARED, "ids_concurrent").await;
        let mut expected = Vec::new();
        for round in 0..20 {
            expected.extend(insert_three(&mut client, number * 1000 + round * 3).await);
        }
        expected
    };
    let mut expected = join_all((0..4).map(writer)).await.concat();
    expected.sort_unstable();
    assert!(expected.is_sorted_by(|left, right| left.0 < right.0), "an id was given twice");
    assert_eq!(rows::<(u64, u64)>(&mut client, "SELECT id, tag FROM t ORDER BY id").await, expected);
}

#[tokio::test]
async fn no_id_is_given_again_after_a_crash() {
    let mut cluster = private_cluster("");
    let mut client = new_database(&cluster, "ids_crash").await;
    execute(&mut client, &create_table("tag")).await;
    let [.., (last_before, _)] = insert_three(&mut client, 0).await;
    execute(&mut client, "DELETE FROM t").await;

    cluster.proxy.kill();
    cluster.proxy.start().unwrap();
    let mut client = session(&cluster, "ids_crash").await;
    insert_three(&mut client, 0).await;
    assert!(only_row::<u64>(&mut client, "SELECT MIN(id) FROM t").await > last_before);
}

/// Returns the rows that a driver would infer from the reply.
async fn insert_three(client: &mut Conn, tag: u64) -> [(u64, u64); 3] {
    execute(client, &format!("INSERT INTO t (tag) VALUES ({tag}),({}),({})", tag + 1, tag + 2)).await;
    let id = client.last_insert_id().expect("the reply has the first id");
    [0, 1, 2].map(|offset| (id + offset, tag + offset))
}
