//! The proxy works through a shard account that has a password, and only the privileges that the docs list.

use std::fs;

use crate::support::probes::{execute, only_row};
use crate::support::servers::{new_database, private_cluster};

#[tokio::test]
async fn the_documented_privileges_are_enough() {
    let mut cluster = private_cluster("");
    cluster.proxy.kill();
    for shard in &cluster.shards {
        let mut root = shard.endpoint().connect(None).await.unwrap();
        for sql in [
            "CREATE USER proxy IDENTIFIED BY 'p@ss'",
            "GRANT ALL ON `\\_sw\\_%`.* TO proxy",
            "GRANT ALL ON shop.* TO proxy",
            "GRANT XA_RECOVER_ADMIN, PROCESS ON *.* TO proxy",
            "GRANT SELECT ON performance_schema.* TO proxy",
        ] {
            execute(&mut root, sql).await;
        }
    }
    let config = fs::read_to_string(cluster.proxy.config_path()).unwrap();
    fs::write(cluster.proxy.config_path(), config.replace("root@", "proxy:p%40ss@")).unwrap();
    cluster.proxy.start().unwrap();
    for shard in &cluster.shards {
        // An empty cache makes the next login take the full exchange, with the server's public key.
        execute(&mut shard.endpoint().connect(None).await.unwrap(), "FLUSH PRIVILEGES").await;
    }

    let mut client = new_database(&cluster, "shop").await;
    execute(&mut client, "CREATE TABLE t (id INT PRIMARY KEY, k INT) PARTITION BY HASH(k) PARTITIONS 4")
        .await;
    execute(&mut client, "INSERT INTO t VALUES (1, 1), (2, 2), (3, 3), (4, 4)").await;
    execute(&mut client, "UPDATE t SET k = k + 1").await;
    assert_eq!(only_row::<u32>(&mut client, "SELECT SUM(k) FROM t").await, 14);
}
