//! Finds the first way in which two outcomes of a statement differ.

use std::collections::BTreeMap;
use std::fmt;

use super::outcome::{Cell, Column, abbreviate, show_rows};
use super::statement::is_ordered;
use super::tolerance::Tolerance;
use super::{Outcome, Protocol};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Aspect {
    Columns,
    Rows,
    Order,
    /// The counts or the text of an OK reply, or a success in place of an error.
    Reply,
    /// The proxy gave this error, and the reference another one or none.
    Error(u16),
    Connection,
}

#[derive(Clone, Debug)]
pub struct Mismatch {
    pub aspect: Aspect,
    report: String,
}

impl Mismatch {
    pub fn new(sql: &str, protocol: Protocol, aspect: Aspect, expected: &str, got: &str) -> Self {
        let sql = abbreviate(sql, 1500);
        Self { aspect, report: format!("{sql}\n  as {protocol:?}\n  expected {expected}\n  got      {got}") }
    }
}

impl fmt::Display for Mismatch {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.report)
    }
}

pub fn find_mismatch(sql: &str, protocol: Protocol, expected: &Outcome, got: &Outcome) -> Option<Mismatch> {
    let whole = |aspect| Some((aspect, expected.to_string(), got.to_string()));
    let (aspect, expected, got) = match (expected, got) {
        (Outcome::Broken(_), _) | (_, Outcome::Broken(_)) => whole(Aspect::Connection),
        _ if expected == got => None,
        (Outcome::Error { code, .. }, Outcome::Error { code: got_code, .. }) if code == got_code => None,
        (_, Outcome::Error { code, .. }) => whole(Aspect::Error(*code)),
        (Outcome::Rows { columns, rows }, Outcome::Rows { columns: got_columns, rows: got_rows }) => {
            compare_columns(columns, got_columns).or_else(|| compare_rows(sql, columns, rows, got_rows))
        }
        _ => whole(Aspect::Reply),
    }?;
    Some(Mismatch::new(sql, protocol, aspect, &expected, &got))
}

/// What differs, what was expected, and what came.
type Difference = (Aspect, String, String);

fn compare_columns(expected: &[Column], got: &[Column]) -> Option<Difference> {
    (0..expected.len().max(got.len())).find_map(|at| {
        let show = |columns: &[Column]| {
            format!("column {}: {}", at + 1, columns.get(at).map_or("none".to_owned(), Column::to_string))
        };
        (show(expected) != show(got)).then(|| (Aspect::Columns, show(expected), show(got)))
    })
}

fn compare_rows(
    sql: &str,
    columns: &[Column],
    expected: &[Vec<Cell>],
    got: &[Vec<Cell>],
) -> Option<Difference> {
    let tolerance = Tolerance::of(sql);
    let same = |expected: &[Cell], got: &[Cell]| tolerance.same_row(columns, expected, got);

    let (mut missing, mut extra) = unmatched_rows(expected, got);
    missing
        .retain(|row| extra.iter().position(|other| same(row, other)).map(|at| extra.remove(at)).is_none());
    if !missing.is_empty() || !extra.is_empty() {
        return Some((
            Aspect::Rows,
            format!("{} rows; missing: {}", expected.len(), show_rows(&missing)),
            format!("{} rows; extra:   {}", got.len(), show_rows(&extra)),
        ));
    }

    let at = expected.iter().zip(got).position(|(expected, got)| !same(expected, got))?;
    let show = |rows: &[Vec<Cell>]| format!("the order, from row {}: {}", at + 1, show_rows(&rows[at..]));
    is_ordered(sql).then(|| (Aspect::Order, show(expected), show(got)))
}

/// The rows that only `left` has and those that only `right` has, as multisets.
fn unmatched_rows<'a>(left: &'a [Vec<Cell>], right: &'a [Vec<Cell>]) -> (Vec<&'a [Cell]>, Vec<&'a [Cell]>) {
    let mut balances = BTreeMap::<&[Cell], isize>::new();
    for (rows, step) in [(left, 1), (right, -1)] {
        for row in rows {
            *balances.entry(row).or_default() += step;
        }
    }
    let surplus = |sign: isize| {
        balances.iter().flat_map(|(&row, balance)| (0..balance * sign).map(move |_| row)).collect()
    };
    (surplus(1), surplus(-1))
}
