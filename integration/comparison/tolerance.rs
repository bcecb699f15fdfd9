//! The few places where MySQL itself has more than one right answer.

use mysql_async::consts::ColumnType;

use super::outcome::{Cell, Column};
use super::tokens::{Token, tokenize};

const MERGING_WORDS: &[&str] = &["GROUP", "DISTINCT", "UNION", "INTERSECT", "EXCEPT", "MIN", "MAX"];
const SUMS: &[&str] = &["SUM", "AVG"];
const DEVIATIONS: &[&str] =
    &["STD", "STDDEV", "STDDEV_POP", "STDDEV_SAMP", "VARIANCE", "VAR_POP", "VAR_SAMP"];
const DOUBLE_ERROR: f64 = 1e-11;

/// What one statement leaves open. A statement that has none of these constructs must match byte for byte.
pub struct Tolerance {
    /// Any of several strings that their collation holds equal may stand for them all.
    merges_strings: bool,
    /// The last digits of a floating-point sum depend on the order of the rows.
    sums_doubles: bool,
    /// A quotient keeps its hidden digits in a streamed group, and loses them in a temporary table.
    sums_quotients_in_groups: bool,
    /// IF and CASE print a decimal with its branch's scale, but with their own from a temporary table.
    picks_branches: bool,
}

impl Tolerance {
    pub fn of(sql: &str) -> Self {
        let tokens = tokenize(sql);
        let mentions = |words| tokens.iter().any(|token| token.is_any(words));
        Self {
            merges_strings: mentions(MERGING_WORDS),
            sums_doubles: mentions(SUMS) || mentions(DEVIATIONS),
            sums_quotients_in_groups: mentions(&["GROUP", "OVER"]) && sums_a_quotient(&tokens),
            picks_branches: mentions(&["IF", "CASE", "NULLIF"]),
        }
    }

    pub fn same_row(&self, columns: &[Column], expected: &[Cell], got: &[Cell]) -> bool {
        columns.iter().zip(expected.iter().zip(got)).all(|(column, cells)| match cells {
            (expected, got) if expected == got => true,
            (Some(expected), Some(got)) => match (str::from_utf8(expected), str::from_utf8(got)) {
                (Ok(expected), Ok(got)) => self.allows(column, expected, got),
                _ => false,
            },
            _ => false,
        })
    }

    fn allows(&self, column: &Column, expected: &str, got: &str) -> bool {
        match column.data_type {
            ColumnType::MYSQL_TYPE_DOUBLE => self.sums_doubles && nearly_equal_doubles(expected, got),
            ColumnType::MYSQL_TYPE_NEWDECIMAL => {
                self.sums_quotients_in_groups && adjacent_decimals(expected, got)
                    || self.picks_branches && without_padding(expected) == without_padding(got)
            }
            data_type if self.merges_strings && data_type.is_character_type() && !column.binary => {
                let (expected, got) = (expected.trim_end_matches(' '), got.trim_end_matches(' '));
                expected == got || !column.binary_collation && fold(expected) == fold(got)
            }
            _ => false,
        }
    }
}

fn sums_a_quotient(tokens: &[Token]) -> bool {
    tokens.iter().enumerate().filter(|(_, token)| token.is_any(SUMS)).any(|(at, sum)| {
        tokens[at..].iter().skip(2).take_while(|inner| inner.depth > sum.depth).any(|inner| inner.is("/"))
    })
}

fn without_padding(decimal: &str) -> &str {
    if decimal.contains('.') { decimal.trim_end_matches('0').trim_end_matches('.') } else { decimal }
}

fn nearly_equal_doubles(expected: &str, got: &str) -> bool {
    let (Ok(expected), Ok(got)) = (expected.parse::<f64>(), got.parse::<f64>()) else { return false };
    // Equal numbers that are spelt differently are a fault in formatting, not in rounding.
    expected != got && (expected - got).abs() <= DOUBLE_ERROR * expected.abs().max(1.0)
}

/// Whether two numbers of one scale are one unit of their last digit apart.
fn adjacent_decimals(expected: &str, got: &str) -> bool {
    let parts = |number: &str| {
        let (whole, fraction) = number.split_once('.')?;
        Some((format!("{whole}{fraction}").parse::<i128>().ok()?, fraction.len()))
    };
    parts(expected)
        .zip(parts(got))
        .is_some_and(|(left, right)| left.1 == right.1 && left.0.abs_diff(right.0) == 1)
}

/// Drops case, and the accents of the Latin letters that test data uses.
fn fold(text: &str) -> String {
    const ACCENTED: [(&str, char); 7] = [
        ("àáâãäå", 'a'),
        ("ç", 'c'),
        ("èéêë", 'e'),
        ("ìíîï", 'i'),
        ("ñ", 'n'),
        ("òóôõö", 'o'),
        ("ùúûü", 'u'),
    ];
    let plain =
        |letter| ACCENTED.iter().find(|(forms, _)| forms.contains(letter)).map_or(letter, |entry| entry.1);
    text.to_lowercase().replace('ß', "ss").chars().map(plain).collect()
}
