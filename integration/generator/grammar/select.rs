//! One SELECT block, plain or grouped.

use super::{Grammar, Relation, Scope, Term};
use crate::generator::kind::Kind;
use crate::generator::sql::{Sql, sql};

/// The columns that a query must yield.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Wanted<'a> {
    /// Its rows go to the client.
    Anything,
    Sortable,
    /// These kinds, or their merged forms.
    Kinds(&'a [Kind]),
}

pub(super) struct Query {
    pub sql: Sql,
    pub outputs: Vec<(String, Kind)>,
    /// What ORDER BY may use besides the outputs.
    pub hidden_keys: Vec<Term>,
}

impl Query {
    pub fn as_relation(&self, name: &str) -> Relation {
        Relation { name: name.to_owned(), columns: self.outputs.clone(), is_table: false }
    }

    pub fn merge_outputs(&mut self) {
        for (_, kind) in &mut self.outputs {
            *kind = kind.merged();
        }
        self.hidden_keys.clear();
    }
}

/// The parts of a SELECT that differ between its plain and its grouped form.
struct Projection {
    items: Vec<Term>,
    names: Vec<String>,
    /// GROUP BY and HAVING.
    grouping: Sql,
    hidden_keys: Vec<Term>,
}

impl Grammar<'_> {
    pub(super) fn select(&self, outer: &[Term], wanted: Wanted) -> Query {
        let (body, scope) = self.filtered_source(outer);
        let Projection { items, names, grouping, hidden_keys } =
            if self.dice.percent(33) { self.grouped(&scope, wanted) } else { self.plain(&scope, wanted) };

        let distinct = items.iter().all(|item| item.kind.is_sortable()) && self.dice.percent(12);
        let keyword = if distinct { Sql::from("DISTINCT ").optional() } else { Sql::nothing() };
        let list =
            items.iter().zip(&names).map(|(item, name)| sql![&item.sql, " AS ", name.as_str()]).collect();
        let mut query = Query {
            sql: sql!["SELECT ", keyword, Sql::list(list, ", "), body, grouping],
            outputs: names.into_iter().zip(items.iter().map(|item| item.kind)).collect(),
            hidden_keys,
        };
        if distinct {
            query.merge_outputs();
        }
        query
    }

    /// FROM and WHERE, and the scope that they give to the rest of the query.
    pub(super) fn filtered_source(&self, outer: &[Term]) -> (Sql, Scope) {
        let source = self.source(outer);
        let mut conditions = source.links;
        if !outer.is_empty() && self.dice.percent(65) {
            conditions.push(self.link(&source.scope.columns, outer));
        }
        if self.dice.percent(if conditions.is_empty() { 55 } else { 25 }) {
            conditions.push(self.predicate(&source.scope, 2));
        }
        let chance = if conditions.is_empty() { 0 } else { 100 };
        let filter = self.maybe(chance, || sql![" WHERE ", Sql::list(conditions, " AND ")]);
        (sql![" FROM ", source.sql, filter], source.scope)
    }

    fn plain(&self, scope: &Scope, wanted: Wanted) -> Projection {
        let of_kind = |kind: Kind| Term { sql: self.expression(kind, scope, 1), kind };
        let for_client = wanted == Wanted::Anything;
        let items = match wanted {
            Wanted::Kinds(kinds) => kinds.iter().copied().map(of_kind).collect(),
            _ => self.dice.repeat(1..=4, || match self.dice.roll(1..=30) {
                1..=3 => self.window_function(scope),
                4 if for_client => Term { sql: self.opaque_window_function(scope), kind: Kind::Opaque },
                5 | 6 if for_client => of_kind(self.dice.pick(&[Kind::Opaque, Kind::Opaque, Kind::Json])),
                7 | 8 => Term { sql: sql!["(", self.predicate(scope, 1), ")"], kind: Kind::Integer },
                _ => self.any_expression(scope, 2),
            }),
        };
        let hidden_keys = vec![self.any_expression(&Scope { outer: Vec::new(), ..scope.clone() }, 1)];
        Projection { names: self.names_for(&items), items, grouping: Sql::nothing(), hidden_keys }
    }

    fn grouped(&self, scope: &Scope, wanted: Wanted) -> Projection {
        let key_columns = self.dice.repeat(0..=2, || self.column_where(&scope.columns, Kind::is_sortable));
        let keys: Vec<_> =
            key_columns.into_iter().flatten().map(|key| Term { kind: key.kind.merged(), ..key }).collect();
        let aggregates = self.dice.repeat(1..=3, || self.any_aggregate(scope));
        let groups = Scope {
            columns: [&keys[..], &aggregates].concat(),
            row_key: (!keys.is_empty()).then(|| keys.iter().map(|key| key.sql.clone()).collect()),
            ..Scope::default()
        };
        let rollup = !keys.is_empty() && !matches!(wanted, Wanted::Kinds(_)) && self.dice.percent(12);

        let mut items: Vec<_> = match wanted {
            Wanted::Kinds(kinds) => {
                let item = |&kind: &Kind| {
                    let key = self.column_where(&keys, |other| other == kind.merged());
                    key.unwrap_or_else(|| Term { sql: self.aggregate(kind, scope), kind: kind.merged() })
                };
                kinds.iter().map(item).collect()
            }
            _ => keys.iter().filter(|_| self.dice.percent(85)).chain(&aggregates).cloned().collect(),
        };
        let mut computed_key = None;
        if !matches!(wanted, Wanted::Kinds(_)) {
            match self.dice.roll(1..=10) {
                1..=5 if rollup => {
                    items.push(Term { sql: sql!["GROUPING(", &keys[0].sql, ")"], kind: Kind::Integer })
                }
                _ if rollup => {}
                1 => items.push(self.window_function(&groups)),
                2 => items.push(self.any_expression(&groups, 1)),
                3 | 4 => {
                    let key = self.any_expression(&scope.own_columns(), 1);
                    computed_key = Some(items.len());
                    items.push(Term { kind: key.kind.merged(), ..key });
                }
                6..=8 if wanted == Wanted::Anything => {
                    items.push(Term { sql: self.aggregate(Kind::Opaque, scope), kind: Kind::Opaque });
                }
                _ => {}
            }
        }

        let names = self.names_for(&items);
        let mut key_list: Vec<_> = keys.iter().map(|key| key.sql.clone()).collect();
        key_list.extend(computed_key.map(|at| match self.dice.roll(1..=3) {
            1 if !items[at].reads_as_position() => items[at].sql.clone(),
            2 => (at + 1).into(),
            _ => names[at].as_str().into(),
        }));
        let group_by = match (key_list.is_empty(), rollup) {
            (true, _) => Sql::nothing(),
            (false, false) => sql![" GROUP BY ", Sql::list(key_list, ", ").fixed()],
            (false, true) => {
                sql![" GROUP BY ", Sql::list(key_list, ", ").fixed(), Sql::from(" WITH ROLLUP").optional()]
            }
        };
        let having = self.maybe(30, || sql![" HAVING ", self.having(&aggregates, &items, &names)]);
        Projection {
            items,
            names,
            grouping: sql![group_by, having],
            hidden_keys: vec![self.any_aggregate(scope)],
        }
    }

    /// A condition on aggregates, written out or called by their aliases.
    fn having(&self, aggregates: &[Term], items: &[Term], names: &[String]) -> Sql {
        if self.spare_table(20) {
            let Term { sql: aggregate, kind } = self.dice.pick(aggregates);
            return sql![
                aggregate,
                self.dice.pick(&[" > ", " <= "]),
                self.scalar_subquery(kind, &Scope::default())
            ];
        }
        let aliases = items.iter().zip(names).filter(|(item, _)| !item.sql.to_string().contains(" OVER "));
        let aliases = aliases.map(|(item, name)| Term { sql: name.as_str().into(), kind: item.kind });
        self.predicate(
            &Scope { columns: aliases.chain(aggregates.to_vec()).collect(), ..Scope::default() },
            1,
        )
    }

    fn names_for(&self, items: &[Term]) -> Vec<String> {
        items.iter().map(|_| self.fresh_name("c")).collect()
    }
}
