//! Conditions, with and without subqueries.

use super::select::Wanted;
use super::{Grammar, Scope, Term};
use crate::generator::kind::Kind;
use crate::generator::sql::{Sql, sql};

const ORDERINGS: &[&str] = &[" = ", " <> ", " < ", " <= ", " > ", " >= "];
const LIKE_PATTERNS: &[&str] = &["'a%'", "'%b'", "'_'", "'A_'", "'%'", "'%o%'", "'á'"];

impl Grammar<'_> {
    pub(super) fn predicate(&self, scope: &Scope, depth: usize) -> Sql {
        if scope.allows_subqueries && self.spare_table(22) {
            return self.subquery_predicate(scope).or_simpler(["TRUE".into()]);
        }
        if depth == 0 || self.dice.percent(60) {
            return self.simple_predicate(scope, depth).or_simpler(["TRUE".into()]);
        }
        let (left, right) = (self.predicate(scope, depth - 1), self.predicate(scope, depth - 1));
        let compound = match self.dice.roll(1..=10) {
            1 => sql!["(NOT ", &left, ")"],
            2 => sql!["((", &left, self.dice.pick(&[") IS NOT TRUE)", ") IS FALSE)", ") IS UNKNOWN)"])],
            _ => sql![
                "(",
                &left,
                self.dice.pick(&[" AND ", " AND ", " OR ", " OR ", " OR ", " XOR "]),
                &right,
                ")"
            ],
        };
        compound.or_simpler([left, right])
    }

    fn simple_predicate(&self, scope: &Scope, depth: usize) -> Sql {
        let Term { sql: left, kind } = self.any_expression(scope, depth);
        let not = self.dice.pick(&["", "", " NOT"]);
        match self.dice.roll(1..=12) {
            1 => sql![left, self.dice.pick(&[" IS NULL", " IS NOT NULL", " IS NOT NULL"])],
            2 => sql![left, not, " BETWEEN ", self.literal(kind), " AND ", self.literal(kind)],
            3 | 4 => {
                let item = || if self.dice.percent(7) { "NULL".into() } else { self.literal(kind) };
                sql![left, not, " IN (", Sql::list(self.dice.repeat(1..=5, item), ", "), ")"]
            }
            5 | 6 if matches!(kind, Kind::Text(_)) => {
                sql![left, not, " LIKE ", self.dice.pick(LIKE_PATTERNS)]
            }
            5 if kind == Kind::Integer => {
                sql![left, self.comparison(), self.dice.pick(&["'2'", "'3.0'", "2.0", "2.5", "1e0", "NULL"])]
            }
            5..=8 => sql![left, self.comparison(), self.literal(kind)],
            _ => sql![left, self.comparison(), self.expression(self.comparable_kind(kind), scope, depth)],
        }
    }

    /// A condition between a column of each side, most often an equality.
    pub(super) fn link(&self, left: &[Term], right: &[Term]) -> Sql {
        let wants_integers = self.dice.percent(55);
        for _ in 0..10 {
            let suitable = |kind: Kind| kind.is_sortable() && (kind == Kind::Integer || !wants_integers);
            let Some(first) = self.column_where(left, suitable) else { break };
            let kind = self.comparable_kind(first.kind);
            let comparable = |other: Kind| other == kind || other.merged() == first.kind.merged();
            if let Some(second) = self.column_where(right, comparable) {
                let operator = if self.dice.percent(70) { " = " } else { self.comparison() };
                return sql![first.sql, operator, second.sql];
            }
        }
        "TRUE".into()
    }

    fn subquery_predicate(&self, scope: &Scope) -> Sql {
        let left = self.any_expression(&Scope { allows_subqueries: false, ..scope.clone() }, 1);
        let subquery =
            |kinds: &[Kind]| sql!["(", self.query(&scope.visible(), Wanted::Kinds(kinds)).sql, ")"];
        let right_kind = self.comparable_kind(left.kind);
        let not = self.dice.pick(&["", " NOT"]);
        match self.dice.roll(1..=11) {
            1..=3 => sql![self.dice.pick(&["EXISTS ", "NOT EXISTS "]), subquery(&[Kind::Integer])],
            4..=6 => sql![left.sql, not, " IN ", subquery(&[right_kind])],
            7 => {
                let second = self.sortable_column(scope);
                sql!["(", left.sql, ", ", second.sql, ")", not, " IN ", subquery(&[left.kind, second.kind])]
            }
            // MySQL turns ANY and ALL into MIN and MAX, which order an ENUM or a mix of types differently.
            8 | 9 if left.kind != Kind::Enum => {
                let quantifier = self.dice.pick(&["ANY ", "SOME ", "ALL ", "ALL "]);
                sql![left.sql, self.dice.pick(ORDERINGS), quantifier, subquery(&[left.kind])]
            }
            10 => {
                // MySQL takes a bare second element to reject NULLs, and drops rows of outer joins for it.
                let row = self.fill("(@i, COALESCE(@i, NULL))", Kind::Integer, &scope.own_columns(), 0);
                sql![row, self.dice.pick(ORDERINGS), self.first_row(&[Kind::Integer; 2], scope)]
            }
            _ => sql![left.sql, self.comparison(), self.scalar_subquery(right_kind, scope)],
        }
    }

    fn comparison(&self) -> &'static str {
        if self.dice.percent(25) { self.dice.pick(&[" = ", " <=> "]) } else { self.dice.pick(ORDERINGS) }
    }

    fn comparable_kind(&self, kind: Kind) -> Kind {
        self.dice.try_pick(kind.relatives()).filter(|_| self.dice.percent(20)).unwrap_or(kind)
    }
}
