//! Turns a statement's literals into parameters, as an application would have written it.

use mysql_async::Value;

use super::tokens::{Class, Token, tokenize};

const PARAMETERISED_STATEMENTS: &[&str] = &["SELECT", "WITH", "(", "INSERT", "REPLACE", "UPDATE", "DELETE"];
const COMPARISONS: &[&str] = &["=", "<>", "!=", "<", "<=", ">", ">=", "<=>", "LIKE", "BETWEEN"];
const OTHER_CLAUSES: &[&str] = &["SELECT", "FROM", "GROUP", "HAVING", "WINDOW", "ORDER", "LIMIT", "ON"];

/// Where the text at one level of parentheses stands.
#[derive(Clone, Copy, PartialEq)]
enum Place {
    Where,
    /// After VALUES, between the rows.
    Values,
    /// Inside a row of VALUES, or inside an IN list of a WHERE clause.
    List,
    Elsewhere,
}

/// `sql` with a `?` for each literal that a WHERE clause compares or that VALUES lists, and their values.
pub fn extract_parameters(sql: &str) -> (String, Vec<Value>) {
    let tokens = tokenize(sql);
    let (mut text, mut values, mut copied) = (String::new(), Vec::new(), 0);
    if !tokens.first().is_some_and(|first| first.is_any(PARAMETERISED_STATEMENTS)) {
        return (sql.to_owned(), values);
    }
    let mut places = vec![Place::Elsewhere];
    for (at, token) in tokens.iter().enumerate() {
        places.truncate(token.depth + 1);
        let place = places[token.depth];
        let previous = &tokens[at.saturating_sub(1)];
        if token.is("(") {
            places.push(match place {
                Place::Values => Place::List,
                Place::Where if previous.is("IN") => Place::List,
                Place::Where => Place::Where,
                Place::List | Place::Elsewhere => Place::Elsewhere,
            });
        } else if token.is("WHERE") {
            places[token.depth] = Place::Where;
        } else if token.is("VALUES") && token.depth == 0 && !tokens[..at].iter().any(|seen| seen.is("VALUES"))
        {
            places[0] = Place::Values;
        } else if token.is_any(OTHER_CLAUSES) || token.is("AS") {
            places[token.depth] = Place::Elsewhere;
        } else if let Some((value, length)) = literal(&tokens[at..]) {
            let next = tokens.get(at + length);
            let stands_alone = match place {
                Place::Where => previous.is_any(COMPARISONS) && next.is_none_or(ends_operand),
                Place::List => {
                    previous.is_any(&["(", ","]) && next.is_some_and(|next| next.is_any(&[",", ")"]))
                }
                Place::Values | Place::Elsewhere => false,
            };
            if stands_alone && values.len() < usize::from(u16::MAX) {
                text.extend([&sql[copied..token.span.start], "?"]);
                copied = tokens[at + length - 1].span.end;
                values.push(value);
            }
        }
    }
    (text + &sql[copied..], values)
}

fn ends_operand(next: &Token) -> bool {
    next.is_any(&[")", ";"]) || next.class == Class::Word && !next.is("COLLATE")
}

/// The literal that `tokens` start with, and how many of them it takes.
fn literal(tokens: &[Token]) -> Option<(Value, usize)> {
    match tokens {
        [first, ..] if first.class == Class::Text => Some((unquote(first.text)?, 1)),
        [first, ..] if first.class == Class::Number => Some((number(first.text)?, 1)),
        [sign, digits, ..] if sign.is("-") && digits.class == Class::Number => {
            Some((number(&format!("-{}", digits.text))?, 2))
        }
        _ => None,
    }
}

fn number(text: &str) -> Option<Value> {
    let double: f64 = text.parse().ok()?;
    let integer = text.parse().map(Value::Int).or_else(|_| text.parse().map(Value::UInt));
    // The driver has no decimal parameters; like its users, send the digits as a string.
    Some(integer.unwrap_or_else(|_| if text.contains(['e', 'E']) { double.into() } else { text.into() }))
}

/// Backslash escapes depend on sql_mode, so a literal that has one stays in the text.
fn unquote(quoted: &str) -> Option<Value> {
    let content = quoted.strip_prefix('\'')?.strip_suffix('\'')?;
    (!content.contains('\\')).then(|| content.replace("''", "'").into())
}
