//! Window functions.

use super::{Grammar, Scope, Term};
use crate::generator::kind::Kind;
use crate::generator::sql::{Sql, sql};

/// Frames that treat tied rows alike.
const PEER_FRAMES: &[&str] =
    &["", "", " RANGE UNBOUNDED PRECEDING", " RANGE BETWEEN CURRENT ROW AND UNBOUNDED FOLLOWING"];
const ROW_FRAMES: &[&str] = &[
    "",
    " ROWS 1 PRECEDING",
    " ROWS UNBOUNDED PRECEDING",
    " ROWS BETWEEN 1 PRECEDING AND 2 FOLLOWING",
    " ROWS BETWEEN 1 FOLLOWING AND UNBOUNDED FOLLOWING",
];

impl Grammar<'_> {
    pub(super) fn window_function(&self, scope: &Scope) -> Term {
        let partition = self.maybe(55, || sql!["PARTITION BY ", self.sortable_column(scope).sql, " "]);
        let key = self.sortable_column(scope);
        let order = sql!["ORDER BY ", &key.sql, self.direction()];
        let (call, window) = match &scope.row_key {
            Some(row_key) if self.dice.percent(55) => {
                let tie_breakers = Sql::list(row_key.clone(), ", ").fixed();
                let frame = self.dice.pick(ROW_FRAMES);
                (self.positional_call(scope), sql![order, ", ", tie_breakers, frame])
            }
            _ => match self.dice.roll(1..=6) {
                1 | 2 => (
                    Term { sql: self.dice.pick(&["RANK()", "DENSE_RANK()"]).into(), kind: Kind::Unsigned },
                    order,
                ),
                3 => (self.framed_call(scope), Sql::nothing()),
                4 if key.kind == Kind::Integer => {
                    (self.framed_call(scope), sql![order, " RANGE BETWEEN 2 PRECEDING AND 1 FOLLOWING"])
                }
                _ => (self.framed_call(scope), sql![order, self.dice.pick(PEER_FRAMES)]),
            },
        };
        Term { sql: sql![call.sql, " OVER (", partition, window, ")"], kind: call.kind }
    }

    /// A window function whose result is fit only for the client.
    pub(super) fn opaque_window_function(&self, scope: &Scope) -> Sql {
        let call = self.dice.pick(&["PERCENT_RANK()", "CUME_DIST()", "AVG(@i)", "AVG(@d)"]);
        let call = self.fill(call, Kind::Opaque, &scope.own_columns(), 0);
        sql![call, " OVER (ORDER BY ", self.sortable_column(scope).sql, self.direction(), ")"]
    }

    fn framed_call(&self, scope: &Scope) -> Term {
        let kind = self.dice.pick(&[Kind::Integer, Kind::Decimal, self.sortable_column(scope).kind]);
        Term { sql: self.window_aggregate(kind, scope), kind: kind.merged() }
    }

    /// A call that is determined only where no rows tie.
    fn positional_call(&self, scope: &Scope) -> Term {
        let Term { sql: value, kind } = self.sortable_column(scope);
        let (name, tail) = match self.dice.roll(1..=9) {
            1 | 2 => {
                return Term {
                    sql: self.dice.pick(&["ROW_NUMBER()", "NTILE(3)"]).into(),
                    kind: Kind::Unsigned,
                };
            }
            3 => ("LAG(", if kind == Kind::Integer { ", 2, -9)" } else { ")" }),
            4 => ("LEAD(", ")"),
            5 => (self.dice.pick(&["FIRST_VALUE(", "LAST_VALUE("]), ")"),
            6 => ("NTH_VALUE(", ", 2)"),
            _ => return self.framed_call(scope),
        };
        Term { sql: sql![name, value, tail], kind }
    }
}
