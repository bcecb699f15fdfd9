//! Two tables of wide rows, with a join and a DISTINCT that cannot run without holding much of them.

use mysql_async::Conn;
use mysql_async::prelude::Queryable;
use shardwright::cli::local::insert_rows;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use crate::support::probes::execute;

pub const MEMORY_LIMIT: &str = "[executor]\nmemory_limit = \"32MiB\"\n";
pub const ROW_BYTES: u64 = 1000;

/// The join key is neither table's shard key and has no index, and both payloads reach the client.
pub const JOIN: &str = "SELECT a.payload, b.payload FROM wide_a a JOIN wide_b b ON a.k = b.k";
pub const DISTINCT: &str = "SELECT DISTINCT payload FROM wide_a";

/// A result too large to keep, as its size and a checksum that ignores the order of its rows.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Digest {
    rows: u64,
    checksum: u64,
}

impl Digest {
    pub async fn of_query(connection: &mut Conn, query: &str) -> Self {
        let result = connection.query_iter(query).await.expect("the query starts");
        let add_row = |digest: Self, row: mysql_async::Row| {
            digest.with_row(row.unwrap().into_iter().map(mysql_async::from_value::<Vec<u8>>))
        };
        result.reduce_and_drop(Self::default(), add_row).await.expect("the query ends well")
    }

    fn with_row(self, cells: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Self {
        let hash = cells.into_iter().fold(0, |seed, cell| xxh3_64_with_seed(cell.as_ref(), seed));
        Self { rows: self.rows + 1, checksum: self.checksum.wrapping_add(hash) }
    }
}

#[derive(Clone, Copy)]
pub struct WideTables {
    /// In each table.
    pub rows: u64,
    /// This many rows of each table share one key. `wide_a`'s has a single partner, and `wide_b`'s has none.
    pub hot_rows: u64,
}

impl WideTables {
    pub async fn load(self, connection: &mut Conn) {
        for table in ["wide_a", "wide_b"] {
            let columns = "id INT PRIMARY KEY, k BIGINT NOT NULL, payload VARCHAR(1000) NOT NULL";
            let create = format!("CREATE TABLE {table} ({columns}) PARTITION BY HASH(id) PARTITIONS 8");
            execute(connection, &create).await;
            let rows = (0..self.rows).map(|id| match table {
                "wide_a" => format!("{id},{},'{}'", self.key(id), self.payload_a(id)),
                _ if 0 < id && id < self.hot_rows => format!("{},-1,'{}'", self.rows - id, payload(!id)),
                _ => format!("{},{id},'{}'", self.rows - id, payload(!id)),
            });
            insert_rows(connection, table, rows).await.expect("the rows load");
            execute(connection, &format!("ANALYZE TABLE {table}")).await;
        }
    }

    pub fn join_digest(self) -> Digest {
        let row = |id| [self.payload_a(id), payload(!self.key(id))];
        (0..self.rows).map(row).fold(Digest::default(), Digest::with_row)
    }

    pub fn distinct_digest(self) -> Digest {
        (0..self.distinct_payloads()).map(|id| [payload(id)]).fold(Digest::default(), Digest::with_row)
    }

    fn key(self, id: u64) -> u64 {
        if id < self.hot_rows { 0 } else { id }
    }

    fn distinct_payloads(self) -> u64 {
        self.rows * 9 / 10
    }

    fn payload_a(self, id: u64) -> String {
        payload(id % self.distinct_payloads())
    }
}

fn payload(seed: u64) -> String {
    let block = format!("{:020}", xxh3_64(&seed.to_le_bytes()));
    block.repeat(ROW_BYTES as usize / block.len())
}
