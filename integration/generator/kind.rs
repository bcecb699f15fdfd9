//! Families of values. They say what a query may do with a value and still have one right answer.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Small and signed, so that arithmetic never overflows.
    Integer,
    /// Up to 2^64 - 1; compared and summed, never added or subtracted.
    Unsigned,
    Decimal,
    /// More digits than a machine number holds.
    LongDecimal,
    /// Short binary fractions, whose sums are exact in any order.
    Double,
    Text(Collation),
    /// Any one of several strings that its collation holds equal: it may be compared, but not taken apart.
    Representative(Collation),
    Bytes,
    Date,
    DateTime,
    Time,
    Enum,
    Json,
    /// Fit only for the client: its hidden or last digits depend on MySQL's plan.
    Opaque,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Collation {
    AccentBlind,
    General,
    Binary,
}

impl Collation {
    pub fn name(self) -> &'static str {
        match self {
            Self::AccentBlind => "utf8mb4_0900_ai_ci",
            Self::General => "utf8mb4_general_ci",
            Self::Binary => "utf8mb4_bin",
        }
    }
}

impl Kind {
    /// Few and overlapping, so that joins match and groups collide.
    pub fn literals(self) -> &'static [&'static str] {
        match self {
            Self::Integer => &["0", "1", "1", "2", "2", "3", "3", "4", "5", "7", "12", "-1", "-3"],
            Self::Unsigned => &["0", "1", "2", "3", "9223372036854775808", "18446744073709551615"],
            Self::Decimal | Self::Opaque => {
                &["0.00", "1.00", "2.00", "1.50", "2.25", "-0.75", "3.10", "99.99"]
            }
            Self::LongDecimal => &[
                "1.0000000000",
                "2.2500000000",
                "0.0000000001",
                "9999999999999999999999999999999999999999.5000000000",
                "9999999999999999999999999999999999999999.5000000001",
                "-123456789012345678901234567890.1234567890",
            ],
            Self::Double => &["0e0", "1e0", "2e0", "0.5e0", "2.25e0", "-1.5e0", "1048576.5e0"],
            Self::Text(_) | Self::Representative(_) => &[
                "'a'", "'A'", "'á'", "'a '", "'ab'", "'b'", "'B'", "''", "'1'", "'02'", "'Zoë'", "'it''s'",
                "'😀'",
            ],
            Self::Bytes => {
                &["_binary'a'", "_binary'A'", "_binary'a '", "_binary''", "_binary x'00'", "_binary x'ff61'"]
            }
            Self::Date => &["'2023-12-31'", "'2024-01-01'", "'2024-01-31'", "'2024-02-29'", "'1999-07-04'"],
            Self::DateTime => &[
                "'2024-01-01 00:00:00'",
                "'2024-01-01 10:30:00.250'",
                "'2024-02-29 00:00:00'",
                "'2023-12-31 23:59:59.999'",
            ],
            Self::Time => &["'00:00:00'", "'09:05:00'", "'10:30:00'", "'-01:30:00'", "'100:00:01'"],
            Self::Enum => &["'small'", "'medium'", "'large'"],
            Self::Json => {
                &[r#"'{"n": 1, "s": "a"}'"#, r#"'{"n": 2, "l": [1, 2]}'"#, "'[3, null]'", "'null'", "'2'"]
            }
        }
    }

    /// The kinds that this one is compared with across types.
    pub fn relatives(self) -> &'static [Kind] {
        match self {
            Self::Integer => {
                &[Self::Decimal, Self::Double, Self::Unsigned, Self::Text(Collation::AccentBlind)]
            }
            Self::Unsigned | Self::LongDecimal => &[Self::Integer, Self::Decimal],
            Self::Decimal => &[Self::Integer, Self::Double, Self::LongDecimal],
            Self::Double => &[Self::Integer, Self::Decimal],
            Self::Text(_) => &[Self::Text(Collation::Binary)],
            Self::Date => &[Self::DateTime],
            Self::DateTime => &[Self::Date],
            _ => &[],
        }
    }

    /// What is left of this kind once equal values have been merged into one.
    pub fn merged(self) -> Self {
        if let Self::Text(collation) = self { Self::Representative(collation) } else { self }
    }

    pub fn is_sortable(self) -> bool {
        !matches!(self, Self::Json | Self::Opaque)
    }
}
