//! Connecting to a local server or proxy, and filling its tables.

use mysql_async::prelude::Queryable;
use mysql_async::{Conn, OptsBuilder, Result};

const INSERT_BYTES: usize = 512 * 1024;

/// A loopback port that speaks the MySQL protocol, and an account there.
#[derive(Clone, Copy, Debug)]
pub struct Endpoint {
    pub port: u16,
    pub user: &'static str,
    pub password: &'static str,
}

impl Endpoint {
    pub async fn connect(self, database: Option<&str>) -> Result<Conn> {
        let options = OptsBuilder::default()
            .ip_or_hostname("127.0.0.1")
            .tcp_port(self.port)
            .user(Some(self.user))
            .pass(Some(self.password))
            .db_name(database)
            // The driver would otherwise reconnect through `@@socket`, past the proxy.
            .prefer_socket(false)
            // Its cache is keyed by text alone, and so goes stale after USE.
            .stmt_cache_size(0)
            .setup(vec!["SET NAMES utf8mb4"]);
        Conn::new(options).await
    }

    /// Creates the empty database `name` and connects to it.
    pub async fn create_database(self, name: &str) -> Result<Conn> {
        let mut connection = self.connect(None).await?;
        connection.query_drop(format!("CREATE DATABASE {name}")).await?;
        connection.disconnect().await?;
        self.connect(Some(name)).await
    }
}

/// Loads `table` by multi-row INSERTs. Each of `rows` is a list of SQL values without its parentheses.
pub async fn insert_rows(
    connection: &mut Conn,
    table: &str,
    rows: impl Iterator<Item = String>,
) -> Result<()> {
    let mut rows = rows.peekable();
    while let Some(first) = rows.next() {
        let mut statement = format!("INSERT INTO {table} VALUES ({first})");
        while let Some(row) = rows.next_if(|_| statement.len() < INSERT_BYTES) {
            statement.extend([",(", &row, ")"]);
        }
        connection.query_drop(statement).await?;
    }
    Ok(())
}
