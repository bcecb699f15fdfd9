//! Aggregate calls.

use super::{Grammar, Scope, Term};
use crate::generator::kind::Kind;
use crate::generator::sql::{Sql, sql};

/// Aggregates that can also run over a window, in the notation of the expression patterns.
fn window_patterns(kind: Kind) -> &'static [&'static str] {
    match kind {
        Kind::Integer => &["COUNT(*)", "COUNT(*)", "COUNT(~)", "COUNT(@s)", "MIN(~)", "MAX(~)"],
        Kind::Unsigned => &["BIT_AND(@i)", "BIT_OR(~)", "BIT_XOR(@i)", "MAX(~)"],
        Kind::Decimal => &["SUM(@i)", "SUM(@i)", "SUM(~)", "SUM(~)", "MIN(~)", "MAX(~)"],
        Kind::LongDecimal | Kind::Double => &["SUM(~)", "MIN(~)", "MAX(~)"],
        Kind::Opaque => &[
            "AVG(@i)",
            "AVG(@d)",
            "AVG(@f)",
            "STDDEV_POP(@i)",
            "STDDEV_SAMP(@d)",
            "VAR_POP(@i)",
            "VAR_SAMP(@i)",
        ],
        _ => &["MIN(~)", "MAX(~)"],
    }
}

fn grouping_only_patterns(kind: Kind) -> &'static [&'static str] {
    match kind {
        Kind::Integer => &[
            "COUNT(DISTINCT ~)",
            "COUNT(DISTINCT @s)",
            "COUNT(DISTINCT ~, @d)",
            "JSON_LENGTH(JSON_ARRAYAGG(~))",
        ],
        Kind::Decimal => {
            &["SUM(DISTINCT @i)", "SUM(DISTINCT ~)", "ROUND(AVG(@i), 2)", "ROUND(AVG(DISTINCT ~), 3)"]
        }
        Kind::Opaque => &["AVG(DISTINCT @i)", "(SUM(@d) / COUNT(*))", "(AVG(@i) * 3)"],
        _ => &[],
    }
}

impl Grammar<'_> {
    /// An aggregate of a sortable kind over the rows of `scope`.
    pub(super) fn any_aggregate(&self, scope: &Scope) -> Term {
        let kind = self.dice.pick(&[Kind::Integer, Kind::Decimal, self.sortable_column(scope).kind]);
        Term { sql: self.aggregate(kind, scope), kind: kind.merged() }
    }

    /// An aggregate of the kind `kind.merged()`.
    pub(super) fn aggregate(&self, kind: Kind, scope: &Scope) -> Sql {
        if kind == Kind::Opaque && self.dice.percent(35) {
            return self.group_concat(scope);
        }
        match self.dice.try_pick(grouping_only_patterns(kind)).filter(|_| self.dice.percent(30)) {
            Some(pattern) => self.call(pattern, kind, scope),
            None => self.window_aggregate(kind, scope),
        }
    }

    pub(super) fn window_aggregate(&self, kind: Kind, scope: &Scope) -> Sql {
        // MySQL's shortcut for MIN and MAX of the ORDER BY column itself is wrong at NULLs and empty frames.
        let pattern = self
            .dice
            .pick(window_patterns(kind))
            .replace("MIN(~)", "MIN(COALESCE(~, NULL))")
            .replace("MAX(~)", "MAX(COALESCE(~, NULL))");
        self.call(&pattern, kind, scope)
    }

    fn call(&self, pattern: &str, kind: Kind, scope: &Scope) -> Sql {
        self.fill(pattern, kind, &scope.own_columns(), self.dice.pick(&[0, 0, 1])).without_own_simpler_forms()
    }

    fn group_concat(&self, scope: &Scope) -> Sql {
        let printable = |kind| matches!(kind, Kind::Integer | Kind::Date | Kind::Text(_));
        let Some(Term { sql: column, kind }) = self.column_where(&scope.columns, printable) else {
            return "COUNT(*)".into();
        };
        let (distinct, order) = match kind {
            Kind::Text(_) => ("", sql![&column, self.direction(), ", HEX(", &column, ")"]),
            _ => (self.dice.pick(&["", "DISTINCT "]), sql![&column, self.direction()]),
        };
        sql![
            "GROUP_CONCAT(",
            distinct,
            column,
            " ORDER BY ",
            order,
            self.dice.pick(&["", " SEPARATOR '|'"]),
            ")"
        ]
    }
}
