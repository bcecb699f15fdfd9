//! Operators whose input exceeds `memory_limit` go to disk, and clean up after themselves.

use std::fs;
use std::path::{Path, PathBuf};

use mysql_async::Conn;
use mysql_async::prelude::Queryable;
use shardwright::cli::local::{Cluster, Scratch};

use crate::support::probes::server_error;
use crate::support::probes::{error_of, execute, only_row, peak_memory_mib, proxy_proc_folder, wait_until};
use crate::support::servers::{new_database, private_cluster, session};
use crate::workloads::wide::{DISTINCT, Digest, JOIN, MEMORY_LIMIT, WideTables};

const DATABASE: &str = "spill";

struct Spilling {
    cluster: Cluster,
    client: Conn,
    directory: PathBuf,
    _folder: Scratch,
}

impl Spilling {
    async fn start(tables: WideTables, settings: &str) -> Self {
        let folder = Scratch::new().unwrap();
        let directory = folder.path().join("spill");
        fs::create_dir(&directory).unwrap();
        let cluster = private_cluster(&format!("{MEMORY_LIMIT}spill_directory = {directory:?}\n{settings}"));
        let mut client = new_database(&cluster, DATABASE).await;
        tables.load(&mut client).await;
        Self { cluster, client, directory, _folder: folder }
    }

    /// Counts nameless files too, which show only among the proxy's open files.
    fn has_files(&self) -> bool {
        let open_files = fs::read_dir(proxy_proc_folder(&self.cluster) + "/fd").unwrap();
        let mut targets = open_files.flatten().filter_map(|entry| fs::read_link(entry.path()).ok());
        holds_a_file(&self.directory) || targets.any(|target| target.starts_with(&self.directory))
    }

    async fn assert_bounded_and_clean(&self) {
        wait_until("the spill files are gone", async || !self.has_files()).await;
        let peak = peak_memory_mib(&self.cluster);
        assert!(peak < 128, "the proxy held {peak} MiB");
    }
}

fn holds_a_file(folder: &Path) -> bool {
    let mut paths = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    paths.any(|path| path.is_file() || holds_a_file(&path))
}

#[tokio::test]
async fn joins_distinct_and_sorts_stay_within_their_memory() {
    let tables = WideTables { rows: 70_000, hot_rows: 0 };
    let mut spilling = Spilling::start(tables, "broadcast_join_rows = 1000").await;
    let client = &mut spilling.client;
    assert_eq!(Digest::of_query(client, JOIN).await, tables.join_digest());
    assert_eq!(Digest::of_query(client, DISTINCT).await, tables.distinct_digest());

    // No shard can sort by columns that come from two of them.
    let sorted = JOIN.replacen("SELECT", "SELECT a.id - b.id AS n,", 1) + " ORDER BY n DESC";
    let positions: Vec<i64> = client.query_map(sorted, |(n, _, _): (i64, Vec<u8>, Vec<u8>)| n).await.unwrap();
    assert_eq!(positions.len() as u64, tables.rows);
    assert!(positions.is_sorted_by(|left, right| left > right));
    spilling.assert_bounded_and_clean().await;
}

#[tokio::test]
async fn one_key_with_most_of_the_rows_spills_too() {
    let tables = WideTables { rows: 60_000, hot_rows: 50_000 };
    let mut spilling = Spilling::start(tables, "").await;
    assert_eq!(Digest::of_query(&mut spilling.client, JOIN).await, tables.join_digest());
    spilling.assert_bounded_and_clean().await;
}

#[tokio::test]
async fn a_statement_that_is_killed_or_cannot_spill_harms_nothing_else() {
    let tables = WideTables { rows: 50_000, hot_rows: 0 };
    let mut spilling = Spilling::start(tables, "").await;

    let mut victim = session(&spilling.cluster, DATABASE).await;
    let kill = format!("KILL QUERY {}", victim.id());
    let mut unread = victim.query_iter(JOIN).await.unwrap();
    unread.next().await.unwrap();
    wait_until("the join spills", async || spilling.has_files()).await;
    execute(&mut spilling.client, &kill).await;
    assert_eq!(server_error(unread.drop_result().await).code, 1317);
    spilling.assert_bounded_and_clean().await;

    // With a file in the directory's place, writes fail as they do on a full disk.
    fs::remove_dir_all(&spilling.directory).unwrap();
    fs::write(&spilling.directory, "").unwrap();
    let error = error_of(&mut spilling.client, JOIN).await;
    assert!(error.message.to_lowercase().contains("spill"), "{error}");
    assert_eq!(only_row::<u64>(&mut spilling.client, "SELECT COUNT(*) FROM wide_a").await, tables.rows);
}
