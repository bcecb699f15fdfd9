//! Running one statement on one connection, and everything that its reply says.

use std::fmt;
use std::time::Duration;

use mysql_async::consts::{ColumnFlags, ColumnType};
use mysql_async::prelude::{Protocol as RowFormat, Queryable};
use mysql_async::{Conn, Error, QueryResult, Value};

use super::extract_parameters;

const BINARY_CHARSET: u16 = 63;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Protocol {
    Text,
    Prepared,
    /// Prepared, with literals turned into `?` parameters.
    Parameters,
}

impl Protocol {
    pub const ALL: [Self; 3] = [Self::Text, Self::Prepared, Self::Parameters];
}

/// A value as text, or `None` for NULL.
pub type Cell = Option<Vec<u8>>;

#[derive(Clone, Debug, PartialEq)]
pub enum Outcome {
    Rows {
        columns: Vec<Column>,
        rows: Vec<Vec<Cell>>,
    },
    Done {
        affected_rows: u64,
        last_insert_id: u64,
        info: String,
    },
    Error {
        code: u16,
        message: String,
    },
    /// No proper reply came, and the connection is of no further use.
    Broken(String),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Column {
    pub name: String,
    pub data_type: ColumnType,
    pub unsigned: bool,
    /// Holds bytes, not characters.
    pub binary: bool,
    /// Holds characters that compare by their codes.
    pub binary_collation: bool,
    pub decimals: u8,
}

impl Outcome {
    pub async fn of(connection: &mut Conn, sql: &str, protocol: Protocol, patience: Duration) -> Self {
        match tokio::time::timeout(patience, run(connection, sql, protocol)).await {
            Ok(Ok(outcome)) => outcome,
            Ok(Err(Error::Server(error))) => Self::Error { code: error.code, message: error.message },
            Ok(Err(error)) => Self::Broken(error.to_string()),
            Err(_) => Self::Broken(format!("no reply within {patience:?}")),
        }
    }

    pub fn succeeded(&self) -> bool {
        matches!(self, Self::Rows { .. } | Self::Done { .. })
    }
}

async fn run(connection: &mut Conn, sql: &str, protocol: Protocol) -> Result<Outcome, Error> {
    let (sql, values) = match protocol {
        Protocol::Text => return read(connection.query_iter(sql).await?).await,
        Protocol::Prepared => (sql.to_owned(), Vec::new()),
        Protocol::Parameters => extract_parameters(sql),
    };
    let statement = connection.prep(sql).await?;
    let outcome = async { read(connection.exec_iter(&statement, values).await?).await }.await;
    connection.close(statement).await?;
    outcome
}

async fn read<P: RowFormat>(mut result: QueryResult<'_, '_, P>) -> Result<Outcome, Error> {
    let columns: Vec<_> = result.columns_ref().iter().map(Column::from).collect();
    let outcome = if columns.is_empty() {
        Outcome::Done {
            affected_rows: result.affected_rows(),
            last_insert_id: result.last_insert_id().unwrap_or(0),
            info: result.info().into_owned(),
        }
    } else {
        let rows = result.map(|row| row.unwrap().into_iter().map(cell).collect()).await?;
        Outcome::Rows { columns, rows }
    };
    result.drop_result().await?;
    Ok(outcome)
}

fn cell(value: Value) -> Cell {
    match value {
        Value::NULL => None,
        Value::Bytes(bytes) => Some(bytes),
        typed => Some(typed.as_sql(true).trim_matches('\'').into()),
    }
}

impl From<&mysql_async::Column> for Column {
    fn from(column: &mysql_async::Column) -> Self {
        use ColumnType::{MYSQL_TYPE_DATETIME, MYSQL_TYPE_TIME, MYSQL_TYPE_TIMESTAMP};
        let data_type = column.column_type();
        let numeric = data_type.is_numeric_type();
        let timed = matches!(data_type, MYSQL_TYPE_DATETIME | MYSQL_TYPE_TIMESTAMP | MYSQL_TYPE_TIME);
        // Outside the types that give them a meaning, MySQL's own flags and decimals vary with its plan.
        Self {
            name: column.name_str().into_owned(),
            data_type,
            unsigned: numeric && column.flags().contains(ColumnFlags::UNSIGNED_FLAG),
            binary: data_type.is_character_type() && column.character_set() == BINARY_CHARSET,
            binary_collation: column.flags().contains(ColumnFlags::BINARY_FLAG),
            decimals: if numeric || timed { column.decimals() } else { 0 },
        }
    }
}

/// Shows exactly what two servers must agree on.
impl fmt::Display for Column {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let data_type = format!("{:?}", self.data_type);
        write!(out, "`{}` {}", self.name, data_type.trim_start_matches("MYSQL_TYPE_"))?;
        if self.decimals > 0 {
            write!(out, " decimals={}", self.decimals)?;
        }
        if self.unsigned {
            out.write_str(" unsigned")?;
        }
        if self.binary {
            out.write_str(" binary")?;
        }
        Ok(())
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Rows { rows, .. } => write!(out, "{} rows: {}", rows.len(), show_rows(rows)),
            Self::Done { affected_rows, last_insert_id, info } => {
                write!(out, "OK, {affected_rows} affected, insert id {last_insert_id}, info {info:?}")
            }
            Self::Error { code, message } => write!(out, "error {code}: {message}"),
            Self::Broken(cause) => write!(out, "a broken connection: {cause}"),
        }
    }
}

/// The first few of `rows`, on one line.
pub fn show_rows<Row: AsRef<[Cell]>>(rows: &[Row]) -> String {
    const SHOWN: usize = 6;
    let show_row = |row: &Row| row.as_ref().iter().map(show_cell).collect::<Vec<_>>().join(", ");
    let mut shown: Vec<_> = rows.iter().take(SHOWN).map(|row| format!("({})", show_row(row))).collect();
    if rows.len() > SHOWN {
        shown.push(format!("and {} more", rows.len() - SHOWN));
    }
    if shown.is_empty() { "none".to_owned() } else { shown.join(" ") }
}

fn show_cell(cell: &Cell) -> String {
    let Some(bytes) = cell else { return "NULL".to_owned() };
    match str::from_utf8(bytes) {
        Ok(text) if text.parse::<f64>().is_ok() => text.to_owned(),
        Ok(text) => format!("{:?}", abbreviate(text, 100)),
        Err(_) => format!("x'{}'", abbreviate(&hex::encode(bytes), 100)),
    }
}

pub fn abbreviate(text: &str, characters: usize) -> String {
    text.char_indices().nth(characters).map_or(text.to_owned(), |(at, _)| format!("{}…", &text[..at]))
}
