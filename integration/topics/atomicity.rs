//! Transfers between shards neither make nor lose money, whoever watches and whenever the proxy dies.

use std::cell::Cell;
use std::time::Duration;

use futures::future::try_join_all;
use mysql_async::prelude::Queryable;
use mysql_async::{Conn, Row};
use shardwright::cli::local::{Cluster, Endpoint, insert_rows};

use crate::support::probes::{execute, only_row, rows, wait_until};
use crate::support::servers::{SHARED, new_database, private_cluster, session};

const DATABASE: &str = "bank";
const TELLERS: u64 = 4;
const ACCOUNTS_PER_TELLER: u64 = 32;
const ACCOUNTS: u64 = TELLERS * ACCOUNTS_PER_TELLER;
const TOTAL: u64 = ACCOUNTS * 1000;

#[tokio::test]
async fn a_killed_proxy_leaves_no_half_transfer() {
    let mut cluster = private_cluster("");
    open_accounts(&cluster).await;
    let confirmed = Cell::new(0);
    for crashes in 1..=8 {
        let (endpoint, goal) = (cluster.endpoint(), confirmed.get() + 30);
        let crash = async {
            wait_until("transfers flow", async || confirmed.get() >= goal).await;
            cluster.proxy.kill();
        };
        let tellers = async {
            let failure = run_tellers(endpoint, &confirmed, u64::MAX).await.unwrap_err();
            assert!(failure.is_fatal(), "only the crash may stop the tellers, not {failure}");
        };
        tokio::join!(crash, tellers);
        cluster.proxy.start().unwrap();

        let mut auditor = session(&cluster, DATABASE).await;
        let (total, entries): (u64, u64) =
            only_row(&mut auditor, "SELECT SUM(balance), SUM(entries) FROM account").await;
        assert_eq!(total, TOTAL, "after crash {crashes}");
        // Each crash may swallow the reply to one committed transfer of each teller.
        let possible = confirmed.get()..=confirmed.get() + crashes * TELLERS;
        assert!(possible.contains(&(entries / 2)), "{} transfers, not {possible:?}", entries / 2);
        for shard in &cluster.shards {
            let mut direct = shard.endpoint().connect(None).await.unwrap();
            let settled = async || rows::<Row>(&mut direct, "XA RECOVER").await.is_empty();
            wait_until("no branch is in doubt", settled).await;
        }
    }
}

#[tokio::test]
async fn readers_never_see_half_a_transfer() {
    const TRANSFERS: u64 = 600;
    open_accounts(&SHARED).await;
    let confirmed = Cell::new(0);
    let audit = async |statements: &[&str]| {
        let mut auditor = session(&SHARED, DATABASE).await;
        loop {
            let mut total = 0;
            for sql in statements {
                total += rows::<u64>(&mut auditor, sql).await.iter().sum::<u64>();
            }
            assert_eq!(total, TOTAL, "{statements:?}");
            if confirmed.get() >= TRANSFERS {
                break;
            }
            tokio::time::sleep(Duration::from_millis(2)).await;
        }
    };
    tokio::join!(
        async { run_tellers(SHARED.endpoint(), &confirmed, TRANSFERS).await.unwrap() },
        audit(&["SELECT SUM(balance) FROM account"]),
        audit(&["SELECT balance FROM account"]),
        audit(&[
            "BEGIN",
            "SELECT balance FROM account WHERE id = 0",
            "SELECT SUM(balance) FROM account WHERE id % 2 = 1",
            "SELECT SUM(balance) FROM account WHERE id % 2 = 0 AND id > 0",
            "COMMIT",
        ]),
    );
}

async fn open_accounts(cluster: &Cluster) {
    let mut client = new_database(cluster, DATABASE).await;
    let create = "CREATE TABLE account (id INT PRIMARY KEY, balance INT NOT NULL, entries INT NOT NULL) \
                  PARTITION BY HASH(id) PARTITIONS 8";
    execute(&mut client, create).await;
    let accounts = (0..ACCOUNTS).map(|id| format!("{id},{},0", TOTAL / ACCOUNTS));
    insert_rows(&mut client, "account", accounts).await.unwrap();
}

/// Transfers until `goal` have been confirmed. Each teller has accounts of its own, so none can deadlock.
async fn run_tellers(endpoint: Endpoint, confirmed: &Cell<u64>, goal: u64) -> mysql_async::Result<()> {
    let teller = async |number: u64| {
        let mut client = endpoint.connect(Some(DATABASE)).await?;
        let account = |offset: u64| number * ACCOUNTS_PER_TELLER + offset % ACCOUNTS_PER_TELLER;
        while confirmed.get() < goal {
            let (start, distance) = (rand::random_range(0..1000), rand::random_range(1..ACCOUNTS_PER_TELLER));
            transfer(&mut client, account(start), account(start + distance)).await?;
            confirmed.set(confirmed.get() + 1);
        }
        Ok(())
    };
    try_join_all((0..TELLERS).map(teller)).await.map(drop)
}

/// Moves one coin, in a transaction or in a single statement.
async fn transfer(client: &mut Conn, from: u64, to: u64) -> mysql_async::Result<()> {
    let update =
        format!("UPDATE account SET entries = entries + 1, balance = balance + IF(id = {to}, 1, -1)");
    if rand::random() {
        return client.query_drop(format!("{update} WHERE id IN ({from}, {to})")).await;
    }
    client.query_drop("BEGIN").await?;
    client.query_drop(format!("{update} WHERE id = {from}")).await?;
    client.query_drop(format!("{update} WHERE id = {to}")).await?;
    client.query_drop("COMMIT").await
}
