//! Each state that a crash can leave a commit in, set up by hand on the shards; and deadlocks between shards.

use mysql_async::prelude::Queryable;
use mysql_async::{Conn, Row};
use shardwright::cli::local::Cluster;

use crate::support::probes::{execute, only_row, rows, server_error, wait_until};
use crate::support::servers::{SHARED, new_database, private_cluster, session};

const TABLE: &str = "CREATE TABLE t (id INT PRIMARY KEY, v INT NOT NULL) PARTITION BY LIST(id) \
                     (PARTITION first VALUES IN (0), PARTITION second VALUES IN (DEFAULT))";

async fn direct(cluster: &Cluster, shard: usize) -> Conn {
    cluster.shards[shard].endpoint().connect(None).await.unwrap()
}

/// Leaves on the second shard a prepared branch that inserts `id`, as a proxy that died would.
async fn abandon_branch(cluster: &Cluster, id: u32, is_decided: bool) {
    let (mut decider, mut other) = (direct(cluster, 0).await, direct(cluster, 1).await);
    let cluster_id: String = only_row(&mut decider, "SELECT cluster FROM _sw_system.identity").await;
    let schema: String =
        only_row(&mut other, "SELECT table_schema FROM information_schema.tables WHERE table_name = 't'")
            .await;
    let xid = format!("'sw-{cluster_id}-0-dead-{id}'");
    for sql in [
        format!("XA START {xid}"),
        format!("INSERT INTO {schema}.t VALUES ({id}, 0)"),
        format!("XA END {xid}"),
        format!("XA PREPARE {xid}"),
    ] {
        execute(&mut other, &sql).await;
    }
    if is_decided {
        execute(
            &mut decider,
            &format!("INSERT INTO _sw_system.commit_log (xid, committed) VALUES ({xid}, TRUE)"),
        )
        .await;
    }
}

#[tokio::test]
async fn a_prepared_branch_follows_its_decision_before_anyone_reads() {
    let mut cluster = private_cluster("");
    execute(&mut new_database(&cluster, "doubt").await, TABLE).await;
    cluster.proxy.kill();
    abandon_branch(&cluster, 1, true).await;
    abandon_branch(&cluster, 2, false).await;
    cluster.proxy.start().unwrap();

    assert_eq!(rows::<u32>(&mut session(&cluster, "doubt").await, "SELECT id FROM t").await, [1]);
    assert!(rows::<Row>(&mut direct(&cluster, 1).await, "XA RECOVER").await.is_empty());
    let mut decider = direct(&cluster, 0).await;
    let is_pruned =
        async || rows::<bool>(&mut decider, "SELECT committed FROM _sw_system.commit_log").await == [false];
    wait_until("only the abort is still logged", is_pruned).await;
}

#[tokio::test]
async fn a_transaction_that_loses_a_shard_cannot_commit_its_other_half() {
    let mut cluster = private_cluster("");
    let mut client = new_database(&cluster, "loss").await;
    for sql in [TABLE, "BEGIN", "INSERT INTO t VALUES (0, 0), (1, 0)"] {
        execute(&mut client, sql).await;
    }
    cluster.shards[1].kill();
    cluster.shards[1].start().unwrap();
    assert_eq!(server_error(client.query_drop("COMMIT").await).code, 1429);
    assert!(rows::<u32>(&mut client, "SELECT id FROM t").await.is_empty());
}

#[tokio::test]
async fn a_deadlock_across_shards_has_one_victim() {
    let (mut first, mut second) =
        (new_database(&SHARED, "deadlock").await, session(&SHARED, "deadlock").await);
    for sql in [TABLE, "INSERT INTO t VALUES (0, 0), (1, 0)", "BEGIN", "UPDATE t SET v = 1 WHERE id = 0"] {
        execute(&mut first, sql).await;
    }
    for sql in ["BEGIN", "UPDATE t SET v = 2 WHERE id = 1"] {
        execute(&mut second, sql).await;
    }
    let (older, newer) = tokio::join!(
        first.query_drop("UPDATE t SET v = 1 WHERE id = 1"),
        second.query_drop("UPDATE t SET v = 2 WHERE id = 0")
    );
    older.unwrap();
    assert_eq!(server_error(newer).code, 1213);
    execute(&mut first, "COMMIT").await;
    assert_eq!(rows::<u32>(&mut second, "SELECT v FROM t").await, [1, 1]);
}
