//! A table's rows in the proxy's hands, and the statements that store or remove exactly those rows.

use std::collections::BTreeMap;

use super::Piece;
use crate::catalog::{Catalog, Column, Group, KeyType, ShardId, Table};
use crate::error::{Error, Result};
use crate::session::Session;
use crate::sql::{Statement, quote};
use crate::value::{Batch, Kind, Type, Value, temporal};

/// A statement is ended once it is this long, or has this many rows.
const STATEMENT_BYTES: usize = 1 << 20;
const STATEMENT_ROWS: usize = 1000;

/// Each of a table's columns as exact text, or as raw bytes for the binary types.
pub(super) type Row = Vec<Option<Vec<u8>>>;

/// The expression that reads a column without losing digits.
pub(super) fn exact_column(column: &Column) -> String {
    let name = quote::name(&column.name);
    match column.base_type() {
        "float" | "double" => format!("CAST({name} AS DOUBLE)"),
        // Local time is ambiguous in the hour when the clocks go back.
        "timestamp" => format!("UNIX_TIMESTAMP({name})"),
        _ => name,
    }
}

/// SQL for a cell that [`exact_column`] read.
fn exact_literal(column: &Column, cell: Option<&[u8]>) -> String {
    if column.base_type() != "timestamp" {
        return literal(cell, column.kind());
    }
    match literal(cell, Kind::Int) {
        zero if zero.bytes().all(|byte| byte == b'0' || byte == b'.') => "0".to_owned(),
        seconds => format!("FROM_UNIXTIME({seconds})"),
    }
}

pub(super) fn cell(value: &Value, kind: &Type) -> Option<Vec<u8>> {
    let mut text = Vec::new();
    let double = Type::of(Kind::Double);
    if kind.kind.is_real() { &double } else { kind }.print(value, &mut text);
    (!value.is_null()).then_some(text)
}

/// SQL for a cell of this kind, valid under every character set and `sql_mode`.
fn literal(cell: Option<&[u8]>, kind: Kind) -> String {
    let Some(bytes) = cell else { return "NULL".to_owned() };
    let text = String::from_utf8_lossy(bytes);
    match kind {
        Kind::Float | Kind::Double if !text.contains('e') => format!("{text}e0"),
        Kind::Decimal if !text.contains('.') => format!("{text}."),
        Kind::Year | Kind::Date | Kind::DateTime | Kind::Time => format!("'{text}'"),
        Kind::Bit => format!("x'{}'+0", hex::encode(bytes)),
        Kind::Binary | Kind::Geometry | Kind::Null => format!("_binary x'{}'", hex::encode(bytes)),
        Kind::Text | Kind::Enum | Kind::Set | Kind::Json => quote::portable(bytes),
        _ => text.into_owned(),
    }
}

impl Session {
    /// Runs a query and hands each row to `take`, its values as SQL.
    pub(in crate::session) async fn read_literals(
        &mut self,
        query: &Statement<'_>,
        mut take: impl FnMut(Vec<String>) -> Result<()>,
    ) -> Result<()> {
        let sql = |value: Value, kind: &Type| match (cell(&value, kind), kind.kind) {
            // As a plain string, a key can be dealt to its partition without staging.
            (Some(text), Kind::Text) if text.iter().all(|byte| byte.is_ascii() && !b"'\\".contains(byte)) => {
                format!("'{}'", String::from_utf8_lossy(&text))
            }
            (cell, kind) => literal(cell.as_deref(), kind),
        };
        let rows = |batch: &Batch, types: &[Type]| {
            (0..batch.rows).try_for_each(|row| {
                take(
                    batch
                        .columns
                        .iter()
                        .zip(types)
                        .map(|(column, kind)| sql(column.get(row), kind))
                        .collect(),
                )
            })
        };
        self.read(query, rows).await
    }
}

/// `(a, b)` for these columns of a row.
pub(super) fn tuple(table: &Table, columns: &[usize], row: &Row) -> String {
    let cells: Vec<String> =
        columns.iter().map(|at| exact_literal(&table.columns[*at], row[*at].as_deref())).collect();
    format!("({})", cells.join(","))
}

pub(super) fn names(table: &Table, columns: &[usize]) -> String {
    format!(
        "({})",
        columns.iter().map(|at| quote::name(&table.columns[*at].name)).collect::<Vec<_>>().join(",")
    )
}

/// `head`, the tuples and `tail`, in as many statements as their size calls for.
pub(super) fn statements(head: &str, tuples: impl Iterator<Item = String>, tail: &str) -> Vec<String> {
    let mut all: Vec<(String, usize)> = Vec::new();
    for tuple in tuples {
        match all.last_mut().filter(|(sql, rows)| sql.len() < STATEMENT_BYTES && *rows < STATEMENT_ROWS) {
            Some((sql, rows)) => (*sql, *rows) = (std::mem::take(sql) + "," + &tuple, *rows + 1),
            None => all.push((format!("{head}{tuple}"), 1)),
        }
    }
    all.into_iter().map(|(sql, _)| sql + tail).collect()
}

pub(super) fn stored_columns(table: &Table) -> Vec<usize> {
    (0..table.columns.len()).filter(|at| !table.columns[*at].generated).collect()
}

/// A table, or one of its guards, as a place to put rows.
struct Target<'a> {
    table: &'a Table,
    name: &'a str,
    columns: Vec<usize>,
    /// Columns that are never NULL and tell any two rows apart; empty if there are none.
    identity: Vec<usize>,
    /// None for a broadcast table.
    placement: Option<(&'a Group, Vec<usize>)>,
}

impl Target<'_> {
    fn deal<'r>(&self, rows: &[&'r Row], shards: usize) -> Result<BTreeMap<(ShardId, &str), Vec<&'r Row>>> {
        let Some((group, key)) = &self.placement else {
            return Ok((0..shards).map(|shard| ((shard, &*self.table.database), rows.to_vec())).collect());
        };
        let mut dealt = BTreeMap::<_, Vec<_>>::new();
        for row in rows {
            let value = |(at, key_type): (&usize, &KeyType)| match (row[*at].as_deref(), key_type) {
                (None, _) => Some(Value::Null),
                (Some(text), KeyType::Integer) => Type::of(Kind::Int).parse(text),
                (Some(text), KeyType::Date) => Some(Value::Int(temporal::parse(text, Kind::DateTime))),
                (Some(bytes), _) => Some(bytes.into()),
            };
            let values = key
                .iter()
                .zip(&group.key)
                .map(value)
                .collect::<Option<Vec<_>>>()
                .ok_or_else(|| Error::internal("a key has an unexpected form"))?;
            let partition = &group.partitions[group.place(&values)?];
            dealt.entry((partition.shard, &*partition.schema)).or_default().push(*row);
        }
        Ok(dealt)
    }

    fn deletes(&self, name: &str, rows: &[&Row]) -> Vec<String> {
        if !self.identity.is_empty() {
            let head = format!("DELETE FROM {name} WHERE {} IN (", names(self.table, &self.identity));
            return statements(&head, rows.iter().map(|row| tuple(self.table, &self.identity, row)), ")");
        }
        // Any row with the same bytes in every column will do.
        let same = |row: &Row, at: usize| {
            let (column, cell) = (&self.table.columns[at], row[at].as_deref());
            match column.kind() {
                Kind::Text | Kind::Json => format!(
                    "CAST(CONVERT({} USING utf8mb4) AS BINARY) <=> {}",
                    quote::name(&column.name),
                    literal(cell, Kind::Binary)
                ),
                _ => format!("{} <=> {}", quote::name(&column.name), exact_literal(column, cell)),
            }
        };
        let delete = |row: &&Row| {
            format!(
                "DELETE FROM {name} WHERE {} LIMIT 1",
                self.columns.iter().map(|at| same(row, *at)).collect::<Vec<_>>().join(" AND ")
            )
        };
        rows.iter().map(delete).collect()
    }

    /// Adds the pieces that take `gone` out and put `new` in. Returns how many rows those should affect.
    fn replace(&self, gone: &[&Row], new: &[&Row], shards: usize, pieces: &mut Vec<Piece>) -> Result<usize> {
        let mut affected = 0;
        for (rows, inserts) in [(gone, false), (new, true)] {
            for ((shard, schema), rows) in self.deal(rows, shards)? {
                let name = quote::qualified(schema, self.name);
                let head = format!("INSERT INTO {name} {} VALUES ", names(self.table, &self.columns));
                let all = if inserts {
                    statements(&head, rows.iter().map(|row| tuple(self.table, &self.columns, row)), "")
                } else {
                    self.deletes(&name, &rows)
                };
                pieces.extend(all.into_iter().map(|sql| Piece {
                    shard,
                    schema: schema.to_owned(),
                    sql: sql.into(),
                }));
                affected += rows.len();
            }
        }
        Ok(affected)
    }
}

/// The rows that only `before` has, and those that only `after` has, going by these columns.
fn difference<'r>(before: &[&'r Row], after: &[&'r Row], columns: &[usize]) -> (Vec<&'r Row>, Vec<&'r Row>) {
    let cells = |row: &'r Row| columns.iter().map(|at| &row[*at]).collect::<Vec<_>>();
    let only_in = |one: &[&'r Row], other: &[&'r Row]| {
        let mut counts = std::collections::HashMap::<_, usize>::new();
        other.iter().for_each(|row| *counts.entry(cells(row)).or_default() += 1);
        let is_unpaired = |row: &&'r Row| {
            counts.get_mut(&cells(row)).filter(|count| **count > 0).map(|count| *count -= 1).is_none()
        };
        one.iter().copied().filter(is_unpaired).collect()
    };
    (only_in(before, after), only_in(after, before))
}

/// The pieces, in UTF-8, that turn the rows `before` into the rows `after`, in the table and in its guards; and
/// how many rows they should affect.
pub(super) fn replacement(
    table: &Table,
    before: &[Row],
    after: &[Row],
    catalog: &Catalog,
    shards: usize,
) -> Result<(Vec<Piece>, u64)> {
    let is_identity =
        |columns: &Vec<usize>| !columns.is_empty() && columns.iter().all(|at| !table.columns[*at].nullable);
    let identity = table
        .unique_keys
        .iter()
        .map(|key| table.positions(key.columns()))
        .find(is_identity)
        .unwrap_or_default();
    let placement = catalog.group_of(table).map(|group| (&**group, table.positions(table.shard_key())));
    let mut targets =
        vec![Target { table, name: &table.name, columns: stored_columns(table), identity, placement }];
    for (key, guard) in table.guards() {
        let placement =
            catalog.group(guard.group).map(|group| (&**group, table.positions(&guard.sharded_by)));
        targets.push(Target {
            table,
            name: &guard.table,
            columns: table.positions(&guard.columns),
            identity: table.positions(key.columns()),
            placement,
        });
    }
    let (mut pieces, mut affected) = (Vec::new(), 0);
    for target in targets {
        let [before, after] = [before, after].map(|rows| {
            rows.iter().filter(|row| target.identity.iter().all(|at| row[*at].is_some())).collect::<Vec<_>>()
        });
        let (gone, new) = difference(&before, &after, &target.columns);
        affected += target.replace(&gone, &new, shards, &mut pieces)? as u64;
    }
    Ok((pieces, affected))
}
