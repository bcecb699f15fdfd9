//! FROM clauses: tables, derived tables and every form of join.

use super::select::Wanted;
use super::{Grammar, Relation, Scope, Term};
use crate::generator::kind::Kind;
use crate::generator::sql::{Sql, sql};

const JOINS: &[&str] = &[
    " JOIN ",
    " JOIN ",
    " INNER JOIN ",
    " LEFT JOIN ",
    " LEFT JOIN ",
    " LEFT OUTER JOIN ",
    " RIGHT JOIN ",
    " STRAIGHT_JOIN ",
];

/// All or part of a FROM clause.
pub(super) struct Source {
    pub sql: Sql,
    pub scope: Scope,
    /// The conditions of comma joins, which belong in WHERE.
    pub links: Vec<Sql>,
    is_table: bool,
}

impl Source {
    fn new(sql: Sql, alias: &str, relation: &Relation) -> Self {
        let term =
            |(name, kind): &(String, Kind)| Term { sql: format!("{alias}.{name}").into(), kind: *kind };
        let scope = Scope {
            columns: relation.columns.iter().map(term).collect(),
            row_key: relation.is_table.then(|| vec![format!("{alias}.id").into()]),
            ..Scope::default()
        };
        Self { sql, scope, links: Vec::new(), is_table: relation.is_table }
    }

    fn join(self, operator: &str, right: Self, condition: Sql) -> Self {
        let scope = Scope {
            columns: [self.scope.columns, right.scope.columns].concat(),
            row_key: self.scope.row_key.zip(right.scope.row_key).map(|keys| [keys.0, keys.1].concat()),
            ..Scope::default()
        };
        let sql = sql![&self.sql, operator, &right.sql, condition].or_simpler([self.sql, right.sql]);
        Self { sql, scope, links: [self.links, right.links].concat(), is_table: false }
    }
}

impl Grammar<'_> {
    /// A FROM clause, in a query that can also see `outer`.
    pub(super) fn source(&self, outer: &[Term]) -> Source {
        let mut source = self.factor();
        let mut chance = if outer.is_empty() { 60 } else { 20 };
        while self.spare_table(chance) {
            source = self.join_to(source);
            chance /= 2;
        }
        if self.spare_table(8) {
            let right = self.factor();
            source.links.push(self.link(&source.scope.columns, &right.scope.columns));
            source = source.join(", ", right, Sql::nothing());
        }
        source.scope = Scope { outer: outer.to_vec(), allows_subqueries: true, ..source.scope };
        source
    }

    fn join_to(&self, left: Source) -> Source {
        if self.dice.percent(7) {
            let right = self.derived_table("LATERAL ", &left.scope.columns);
            return left.join(self.dice.pick(&[" JOIN ", " LEFT JOIN "]), right, " ON TRUE".into());
        }
        let mut right = self.factor();
        if self.spare_table(12) {
            right = self.join_to(right);
            right.sql = sql!["(", &right.sql, ")"];
        }
        let both_tables = left.is_table && right.is_table;
        match self.dice.roll(1..=20) {
            1 => left.join(" CROSS JOIN ", right, Sql::nothing()),
            2 if both_tables => {
                let operator =
                    self.dice.pick(&[" NATURAL JOIN ", " NATURAL LEFT JOIN ", " NATURAL RIGHT JOIN "]);
                left.join(operator, right, Sql::nothing())
            }
            3..=6 if both_tables => {
                let columns = self.dice.pick(&[" USING (id)", " USING (k)", " USING (k)", " USING (k, id)"]);
                left.join(self.dice.pick(&[" JOIN ", " LEFT JOIN ", " RIGHT JOIN "]), right, columns.into())
            }
            _ => {
                let condition = self.join_condition(&left.scope.columns, &right.scope.columns);
                left.join(self.dice.pick(JOINS), right, sql![" ON ", condition])
            }
        }
    }

    fn join_condition(&self, left: &[Term], right: &[Term]) -> Sql {
        let both = Scope {
            columns: [left, right].concat(),
            allows_subqueries: self.dice.percent(30),
            ..Scope::default()
        };
        let mut conditions = vec![self.link(left, right)];
        match self.dice.roll(1..=10) {
            1 => conditions.push(self.link(left, right)),
            2..=4 => conditions.push(self.predicate(&both, 1)),
            _ => {}
        }
        Sql::list(conditions, if self.dice.percent(85) { " AND " } else { " OR " })
    }

    fn factor(&self) -> Source {
        if self.spare_table(15) {
            return self.derived_table("", &[]);
        }
        self.tables_used.set(self.tables_used.get() + 1);
        let relations = self.relations.borrow();
        // The latest relation is the query's own common table expression, if it has one.
        let latest = relations.last().filter(|last| last.name.starts_with("cte") && self.dice.percent(50));
        let relation = latest.cloned().unwrap_or_else(|| self.dice.pick(&relations));
        let alias = self.fresh_name("a");
        Source::new(
            format!("{}{}{alias}", relation.name, self.dice.pick(&[" ", " AS "])).into(),
            &alias,
            &relation,
        )
    }

    fn derived_table(&self, keyword: &str, visible: &[Term]) -> Source {
        let query = self.query(visible, Wanted::Sortable);
        let alias = self.fresh_name("a");
        Source::new(sql![keyword, "(", &query.sql, ") ", alias.as_str()], &alias, &query.as_relation(&alias))
    }
}
