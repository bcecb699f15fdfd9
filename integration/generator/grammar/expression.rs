//! Scalar expressions of a wanted kind.

use super::{Grammar, Scope, Term};
use crate::generator::kind::{Collation, Kind};
use crate::generator::sql::{Sql, sql};

const TEXT: Kind = Kind::Text(Collation::AccentBlind);

/// Expressions of one kind. In a pattern, `~` is an operand of that same kind, `#` a literal of it, `?` a
/// condition, and `@` with a letter an operand of the kind that [`operand_kind`] gives.
#[rustfmt::skip]
fn patterns(kind: Kind) -> &'static [&'static str] {
    match kind {
        Kind::Integer => &[
            "(~ + ~)", "(~ - ~)", "(~ * #)", "(~ % 3)", "(~ MOD ~)", "(~ DIV 2)", "(- ~)", "ABS(~)",
            "SIGN(@d)", "(?)", "GREATEST(~, ~)", "LEAST(~, #)", "CHAR_LENGTH(@s)", "LENGTH(@s)",
            "LOCATE('a', @s)", "STRCMP(@s, @s)", "MONTH(@D)", "EXTRACT(DAY FROM @T)", "DATEDIFF(@D, @D)",
            "HOUR(@t)", "CAST(@d AS SIGNED)", "FIELD(IFNULL(~, 0), 1, 2, 3)", "JSON_LENGTH(@j)",
            "CASE ~ WHEN 1 THEN ~ WHEN 2 THEN # END", "(~ + ~ * ~ - ~)", "(~ = # || ~ > # && ~)",
            "(~ AND ~ XOR ~ OR !~)", "(NOT ~ < ~ + 1)",
        ],
        Kind::Unsigned => &[
            "(~ & ~)", "(~ >> 1)", "(@i | @i & 6 ^ 3 << 1)", "CAST(@i AS UNSIGNED)", "CRC32(@s)",
        ],
        Kind::Decimal => &[
            "(~ + ~)", "(~ - @i)", "(~ * 1.5)", "ABS(~)", "ROUND(~, 1)", "TRUNCATE(~, 1)", "ROUND(~ / @i, 2)",
            "CAST(@i AS DECIMAL(10,2))", "GREATEST(~, @i)",
        ],
        Kind::LongDecimal => &["(~ + ~)", "(~ - @d)", "ABS(~)", "ROUND(~, 3)"],
        Kind::Double => &["(~ + ~)", "(~ - @i)", "ABS(~)", "CAST(@i AS DOUBLE)"],
        Kind::Text(_) => &[
            "CONCAT(~, ~)", "CONCAT(~, #)", "CONCAT(~, @i)", "CONCAT_WS('-', ~, ~)", "UPPER(~)", "LOWER(~)",
            "TRIM(~)", "TRIM(LEADING 'a' FROM ~)", "LEFT(~, 1)", "SUBSTRING(~, 2)", "REVERSE(~)",
            "REPLACE(~, 'a', 'b')", "LPAD(~, 3, 'x')",
        ],
        Kind::Bytes => &["CONCAT(~, ~)", "CAST(@s AS BINARY)", "LEFT(~, 1)"],
        Kind::Date => &["(~ + INTERVAL @i DAY)", "DATE_SUB(~, INTERVAL 1 MONTH)", "LAST_DAY(~)", "DATE(@T)"],
        Kind::DateTime => &[
            "(~ + INTERVAL @i HOUR)", "(~ - INTERVAL '1:30' MINUTE_SECOND)", "CAST(@D AS DATETIME)",
        ],
        Kind::Time => &["TIMEDIFF(~, ~)"],
        Kind::Json => &["JSON_OBJECT('k', @i)", "JSON_ARRAY(@i, @s)", "JSON_EXTRACT(~, '$.n')"],
        Kind::Opaque => &[
            "(@i / @i)", "(@d / 3)", "(@i / 3 * 3)", "(@f * @d)", "SQRT(ABS(@i))", "SHA1(CONCAT(@i, @s))",
            "HEX(@s)", "DATE_FORMAT(@T, '%Y/%m/%d %H')", "YEAR(@D)", "CAST(@d AS CHAR)", "COALESCE(@i, @s)",
            "IF(?, @i, @d)", "JSON_UNQUOTE(JSON_EXTRACT(@j, '$.s'))",
        ],
        Kind::Enum | Kind::Representative(_) => &[],
    }
}

const CONDITIONALS: &[&str] =
    &["COALESCE(~, ~)", "IFNULL(~, ~)", "NULLIF(~, ~)", "IF(?, ~, ~)", "CASE WHEN ? THEN ~ ELSE ~ END"];

fn operand_kind(letter: Option<char>) -> Kind {
    match letter {
        Some('i') => Kind::Integer,
        Some('d') => Kind::Decimal,
        Some('f') => Kind::Double,
        Some('s') => TEXT,
        Some('D') => Kind::Date,
        Some('T') => Kind::DateTime,
        Some('t') => Kind::Time,
        Some('j') => Kind::Json,
        other => panic!("no operand kind is called {other:?}"),
    }
}

impl Grammar<'_> {
    /// A sortable expression, of a kind that the scope has columns of.
    pub(super) fn any_expression(&self, scope: &Scope, depth: usize) -> Term {
        let column = self.sortable_column(scope);
        if depth == 0 || self.dice.percent(50) {
            return column;
        }
        Term { sql: self.expression(column.kind, scope, depth), kind: column.kind }
    }

    pub(super) fn expression(&self, kind: Kind, scope: &Scope, depth: usize) -> Sql {
        let leaf = self.leaf(kind, scope);
        if depth == 0 || self.dice.percent(35) {
            return leaf;
        }
        let composite = if scope.allows_subqueries && kind.is_sortable() && self.spare_table(15) {
            self.scalar_subquery(kind, scope)
        } else if let Some(pattern) = self.dice.try_pick(patterns(kind)) {
            let conditional = kind.is_sortable() && self.dice.percent(25);
            self.fill(
                if conditional { self.dice.pick(CONDITIONALS) } else { pattern },
                kind,
                scope,
                depth - 1,
            )
        } else {
            return leaf;
        };
        composite.or_simpler([leaf])
    }

    /// Replaces the placeholders that [`patterns`] describes.
    pub(super) fn fill(&self, pattern: &str, kind: Kind, scope: &Scope, depth: usize) -> Sql {
        let (mut parts, mut operands) = (Vec::new(), Vec::new());
        let mut rest = pattern;
        while let Some(at) = rest.find(['~', '#', '?', '@']) {
            parts.push(rest[..at].into());
            let mut tail = rest[at..].chars();
            parts.push(match tail.next() {
                Some('~') => {
                    let operand = self.expression(kind, scope, depth);
                    operands.push(operand.clone());
                    operand
                }
                Some('#') => self.literal(kind),
                Some('?') => self.predicate(scope, depth),
                _ => self.expression(operand_kind(tail.next()), scope, depth),
            });
            rest = tail.as_str();
        }
        parts.push(rest.into());
        Sql::list(parts, "").fixed().or_simpler(operands)
    }

    pub(super) fn literal(&self, kind: Kind) -> Sql {
        Sql::literal(self.dice.pick(kind.literals()), self.dice.pick(kind.literals()))
    }

    /// A column of `kind`, or a constant that has that kind even with nothing beside it.
    fn leaf(&self, kind: Kind, scope: &Scope) -> Sql {
        let own = self.column_where(&scope.columns, |other| other == kind);
        let outer = self.column_where(&scope.outer, |other| other == kind);
        let column = if self.dice.percent(20) { outer.or(own) } else { own.or(outer) };
        if let Some(column) = column.filter(|_| kind == Kind::Enum || self.dice.percent(90)) {
            return column.sql;
        }
        let literal = self.literal(kind);
        match kind {
            Kind::Text(collation) | Kind::Representative(collation)
                if collation != Collation::AccentBlind =>
            {
                sql!["(", literal, " COLLATE ", collation.name(), ")"]
            }
            Kind::Date => sql!["DATE ", literal],
            Kind::DateTime => sql!["TIMESTAMP ", literal],
            Kind::Time => sql!["TIME ", literal],
            Kind::Json => sql!["CAST(", literal, " AS JSON)"],
            _ => literal,
        }
    }
}
