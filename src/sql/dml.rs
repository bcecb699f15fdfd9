//! The outline of INSERT, UPDATE and DELETE: where their clauses stand. A bulk INSERT is split from this
//! alone, with no syntax tree.

use super::{Cursor, Span, Statement, WrittenName};
use crate::error::{Error, Result};

pub struct Insert {
    pub replace: bool,
    pub ignore: bool,
    pub table: WrittenName,
    pub columns: Option<Vec<String>>,
    pub source: Source,
    /// The row alias and ON DUPLICATE KEY UPDATE.
    pub tail: Span,
    /// The columns that ON DUPLICATE KEY UPDATE assigns.
    pub updated: Vec<String>,
}

pub enum Source {
    /// For each row, the tokens of each value.
    Rows(Vec<Vec<Span>>),
    Query(Span),
}

/// An UPDATE or a DELETE.
pub struct Change {
    pub ignore: bool,
    /// The changed table, if the statement names only one.
    pub table: Option<WrittenName>,
    /// The table references, with their aliases and hints.
    pub tables: Span,
    /// Empty for DELETE.
    pub assignments: Vec<Assignment>,
    /// WHERE, ORDER BY and LIMIT.
    pub selection: Span,
    pub is_ordered: bool,
    pub has_limit: bool,
}

pub struct Assignment {
    pub column: String,
    pub value: Span,
}

impl Insert {
    pub fn parse(statement: &Statement) -> Result<Insert> {
        let mut cursor = statement.cursor(statement.all());
        let replace = cursor.eat_any(&["INSERT", "REPLACE"]) == Some("REPLACE");
        cursor.eat_any(&["LOW_PRIORITY", "DELAYED", "HIGH_PRIORITY"]);
        let ignore = cursor.eat("IGNORE");
        cursor.eat("INTO");
        let table = cursor.table_name()?;
        if cursor.sees("PARTITION") {
            return Err(Error::unsupported("selecting partitions by name"));
        }
        let mut columns = None;
        if cursor.sees("(") && !statement.is_any(cursor.at + 1, &["SELECT", "WITH", "TABLE", "VALUES", "("]) {
            let names = statement.cursor(cursor.parenthesized()?).items();
            let names = names.map(|name| column_name(statement, name)).collect::<Result<Vec<_>>>()?;
            columns = Some(names).filter(|names| !names.is_empty());
        }
        let source = if cursor.eat_any(&["VALUES", "VALUE"]).is_some() {
            Source::Rows(rows(&mut cursor)?)
        } else if columns.is_none() && cursor.eat("SET") {
            let list = assignments(statement, cursor.until(&["AS", "ON DUPLICATE"]))?;
            let (names, values) = list.into_iter().map(|each| (each.column, each.value)).unzip();
            columns = Some(names);
            Source::Rows(vec![values])
        } else {
            Source::Query(cursor.until(&["ON DUPLICATE"]))
        };
        let tail = cursor.rest();
        if !cursor.is_done() && !cursor.sees("AS") && !cursor.sees("ON DUPLICATE") {
            return Err(cursor.unexpected());
        }
        cursor.until(&["ON DUPLICATE"]);
        cursor.eat("ON DUPLICATE KEY UPDATE");
        let updated = assignments(statement, cursor.rest())?.into_iter().map(|each| each.column).collect();
        Ok(Insert { replace, ignore, table, columns, source, tail, updated })
    }

    /// Whether a row that repeats a key does something other than fail.
    pub fn resolves_conflicts(&self) -> bool {
        self.replace || self.ignore || !self.updated.is_empty()
    }
}

fn rows(cursor: &mut Cursor) -> Result<Vec<Vec<Span>>> {
    let mut rows = Vec::new();
    loop {
        cursor.eat("ROW");
        let values = cursor.parenthesized()?;
        rows.push(cursor.statement.cursor(values).items().collect());
        if !cursor.eat(",") {
            return Ok(rows);
        }
    }
}

impl Change {
    pub fn parse(statement: &Statement) -> Result<Change> {
        const SELECTION: [&str; 3] = ["WHERE", "ORDER BY", "LIMIT"];
        let mut cursor = statement.cursor(statement.all());
        let update = cursor.eat_any(&["UPDATE", "DELETE"]).ok_or_else(|| cursor.unexpected())? == "UPDATE";
        let mut ignore = false;
        while let Some(modifier) = cursor.eat_any(&["LOW_PRIORITY", "QUICK", "IGNORE"]) {
            ignore |= modifier == "IGNORE";
        }
        let lists_targets = !update && !cursor.until(&["FROM"]).is_empty();
        if !update {
            cursor.expect("FROM")?;
        }
        let tables = cursor.until(if update { &["SET"] } else { &SELECTION });
        let mut references = statement.cursor(tables.clone());
        let first = references.table_name().ok();
        references.until(&[",", "JOIN", "STRAIGHT_JOIN", "USING"]);
        let table = first.filter(|_| references.is_done() && !lists_targets);
        let mut list = Vec::new();
        if update {
            cursor.expect("SET")?;
            list = assignments(statement, cursor.until(&SELECTION))?;
            if list.is_empty() {
                return Err(cursor.unexpected());
            }
        }
        let selection = cursor.rest();
        cursor.until(&SELECTION[1..]);
        let is_ordered = cursor.sees("ORDER BY");
        cursor.until(&["LIMIT"]);
        Ok(Change {
            ignore,
            table,
            tables,
            assignments: list,
            selection,
            is_ordered,
            has_limit: !cursor.is_done(),
        })
    }
}

fn assignments(statement: &Statement, list: Span) -> Result<Vec<Assignment>> {
    let assignment = |item: Span| {
        let mut cursor = statement.cursor(item);
        let column = column_name(statement, cursor.until(&["=", ":="]))?;
        cursor.eat_any(&["=", ":="]).ok_or_else(|| cursor.unexpected())?;
        Ok(Assignment { column, value: cursor.rest() })
    };
    statement.cursor(list).items().map(assignment).collect()
}

/// The last part of a name that may be qualified.
fn column_name(statement: &Statement, name: Span) -> Result<String> {
    statement.cursor(name.end.saturating_sub(1).max(name.start)..name.end).name()
}
