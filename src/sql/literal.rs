//! A constant in a statement: written in its text, or bound to a placeholder.

use std::borrow::Cow;
use std::io::Write;

use super::{Syntax, quote};
use crate::value::{Decimal, Kind, temporal};

/// All that a fingerprint keeps of a literal. Literals of one kind have types of one kind.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LiteralKind {
    Int,
    Unsigned,
    Decimal,
    Double,
    Text,
    Hex,
    Bits,
    Null,
    Binary,
    Date,
    DateTime,
    Time,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Literal<'a> {
    Null,
    Int(i128),
    Decimal(Decimal),
    Double(f64),
    /// In the client's character set.
    Text(Cow<'a, [u8]>),
    Binary(Cow<'a, [u8]>),
    /// `0x41` or `b'1'`: a number or a string, as its place demands.
    Hex(Vec<u8>),
    Temporal(Kind, i128),
}

impl LiteralKind {
    pub(super) fn of_digits(digits: &[u8]) -> LiteralKind {
        if digits.len() <= 18 {
            return LiteralKind::Int;
        }
        Decimal::parse(digits)
            .and_then(|number| number.to_int())
            .map_or(LiteralKind::Decimal, LiteralKind::of_int)
    }

    fn of_int(number: i128) -> LiteralKind {
        match (i64::try_from(number), u64::try_from(number)) {
            (Ok(_), _) => LiteralKind::Int,
            (_, Ok(_)) => LiteralKind::Unsigned,
            _ => LiteralKind::Decimal,
        }
    }
}

impl<'a> Literal<'a> {
    /// Reads a literal token.
    pub(super) fn read(kind: LiteralKind, text: &'a [u8], syntax: &Syntax) -> Literal<'a> {
        let double = || Literal::Double(crate::value::leading_double(text));
        let digits = || text[2..].strip_suffix(b"'").unwrap_or(&text[2..]);
        match kind {
            LiteralKind::Int | LiteralKind::Unsigned => {
                Literal::Int(text.iter().fold(0, |sum, digit| sum * 10 + i128::from(digit - b'0')))
            }
            LiteralKind::Decimal => Decimal::parse(text).map_or_else(double, Literal::Decimal),
            LiteralKind::Hex => Literal::Hex(pack_digits(digits(), 16, 2)),
            LiteralKind::Bits => Literal::Hex(pack_digits(digits(), 2, 8)),
            LiteralKind::Text => Literal::Text(quote::unquote(text, syntax, syntax.backslash_escapes)),
            _ => double(),
        }
    }

    pub fn kind(&self) -> LiteralKind {
        match self {
            Literal::Null => LiteralKind::Null,
            Literal::Int(number) => LiteralKind::of_int(*number),
            Literal::Decimal(_) => LiteralKind::Decimal,
            Literal::Double(_) => LiteralKind::Double,
            Literal::Text(_) => LiteralKind::Text,
            Literal::Binary(_) => LiteralKind::Binary,
            Literal::Hex(_) => LiteralKind::Hex,
            Literal::Temporal(Kind::Date, _) => LiteralKind::Date,
            Literal::Temporal(Kind::Time, _) => LiteralKind::Time,
            Literal::Temporal(..) => LiteralKind::DateTime,
        }
    }

    pub fn into_owned(self) -> Literal<'static> {
        match self {
            Literal::Null => Literal::Null,
            Literal::Int(number) => Literal::Int(number),
            Literal::Decimal(number) => Literal::Decimal(number),
            Literal::Double(number) => Literal::Double(number),
            Literal::Text(bytes) => Literal::Text(bytes.into_owned().into()),
            Literal::Binary(bytes) => Literal::Binary(bytes.into_owned().into()),
            Literal::Hex(bytes) => Literal::Hex(bytes),
            Literal::Temporal(kind, packed) => Literal::Temporal(kind, packed),
        }
    }

    pub fn negated(self) -> Option<Literal<'a>> {
        match self {
            Literal::Null => Some(Literal::Null),
            Literal::Int(number) => Some(Literal::Int(-number)),
            Literal::Decimal(number) => Some(Literal::Decimal(-number)),
            Literal::Double(number) => Some(Literal::Double(-number)),
            _ => None,
        }
    }

    /// Appends SQL that gives this value and type.
    pub fn write(&self, syntax: &Syntax, out: &mut Vec<u8>) {
        match self {
            Literal::Null => out.extend_from_slice(b"NULL"),
            Literal::Int(number) => out.extend_from_slice(itoa::Buffer::new().format(*number).as_bytes()),
            Literal::Decimal(number) => {
                number.write(out);
                out.extend((number.scale() == 0).then_some(b'.'));
            }
            Literal::Double(number) => _ = write!(out, "{number:e}"),
            Literal::Text(bytes) => quote::string(bytes, syntax, out),
            Literal::Binary(bytes) => _ = write!(out, "_binary x'{}'", hex::encode(bytes)),
            Literal::Hex(bytes) => _ = write!(out, "x'{}'", hex::encode(bytes)),
            Literal::Temporal(kind, packed) => {
                out.extend_from_slice(match kind {
                    Kind::Date => b"DATE'",
                    Kind::Time => b"TIME'",
                    _ => b"TIMESTAMP'",
                });
                temporal::write(*packed, *kind, if packed % temporal::MICROS == 0 { 0 } else { 6 }, out);
                out.push(b'\'');
            }
        }
    }
}

fn pack_digits(digits: &[u8], radix: u32, per_byte: usize) -> Vec<u8> {
    let digit = |digit: &u8| char::from(*digit).to_digit(radix).unwrap_or(0);
    let byte = |chunk: &[u8]| chunk.iter().fold(0, |sum, each| sum * radix + digit(each)) as u8;
    digits.rchunks(per_byte).rev().map(byte).collect()
}
