//! Whole queries: set operations, order, limits, subqueries, common table expressions and views.

use super::select::{Query, Wanted};
use super::{Grammar, Relation, Scope, Term};
use crate::generator::kind::Kind;
use crate::generator::sql::{Sql, sql};

const UNIONS: &[&str] = &[" UNION ", " UNION ALL "];
const DIFFERENCES: &[&str] = &[" INTERSECT ", " INTERSECT ALL ", " EXCEPT ", " EXCEPT ALL "];
const LOCKS: &[&str] =
    &[" FOR UPDATE", " FOR SHARE", " LOCK IN SHARE MODE", " FOR UPDATE SKIP LOCKED", " FOR SHARE NOWAIT"];
const LIMITS: &[&str] =
    &[" LIMIT 1", " LIMIT 2", " LIMIT 3", " LIMIT 5", " LIMIT 0", " LIMIT 1, 3", " LIMIT 4 OFFSET 2"];

impl Grammar<'_> {
    pub fn statement(&self) -> Sql {
        let with = match self.dice.roll(1..=25) {
            1 | 2 => self.common_table(),
            3 => self.recursive_table(),
            _ => Sql::nothing(),
        };
        let query =
            if self.dice.percent(8) { self.unnamed_columns() } else { self.query(&[], Wanted::Anything).sql };
        sql![with.optional(), query]
    }

    /// The statement that creates a view, and the view.
    pub fn view(&self, name: &str) -> (String, Relation) {
        // Leaves room for the tables that queries will join to the view.
        self.tables_used.set(super::TABLE_BUDGET - 2);
        // Keeps the view's column names apart from the aliases of those queries.
        self.names_given.set(100);
        let query = self.query(&[], Wanted::Sortable);
        // The comparison allows for merged strings only where it can see the merging in the query's own text.
        if query.outputs.iter().any(|(_, kind)| matches!(kind, Kind::Representative(_))) {
            return self.view(name);
        }
        (format!("CREATE VIEW {name} AS {}", query.sql), query.as_relation(name))
    }

    pub(super) fn query(&self, outer: &[Term], wanted: Wanted) -> Query {
        let mut query =
            if self.spare_table(13) { self.set_operation(outer, wanted) } else { self.select(outer, wanted) };
        let order = match wanted {
            _ if !query.outputs.iter().all(|(_, kind)| kind.is_sortable()) => Sql::nothing(),
            Wanted::Anything => self.maybe(45, || {
                sql![self.total_order(&query), self.maybe(45, || self.dice.pick(LIMITS).into())]
            }),
            Wanted::Sortable => self.maybe(15, || sql![self.total_order(&query), self.dice.pick(LIMITS)]),
            // MySQL refuses LIMIT under IN, ANY and ALL.
            Wanted::Kinds(_) => Sql::nothing(),
        };
        query.sql = sql![&query.sql, order];
        query
    }

    /// A subquery with one column of `kind` and at most one row.
    pub(super) fn scalar_subquery(&self, kind: Kind, scope: &Scope) -> Sql {
        if kind != kind.merged() || self.dice.percent(35) {
            return self.first_row(&[kind], scope);
        }
        let (body, inner) = self.filtered_source(&scope.visible());
        sql!["(SELECT ", self.aggregate(kind, &inner), body, ")"]
    }

    pub(super) fn first_row(&self, kinds: &[Kind], scope: &Scope) -> Sql {
        let (body, inner) = self.filtered_source(&scope.visible());
        let outputs: Vec<_> = kinds.iter().map(|&kind| (self.fresh_name("c"), kind)).collect();
        let item = |(name, kind): &(String, Kind)| {
            sql![self.expression(*kind, &inner.own_columns(), 1), " AS ", name.as_str()]
        };
        let select = sql!["SELECT ", Sql::list(outputs.iter().map(item).collect(), ", "), body];
        let query = Query { sql: select, outputs, hidden_keys: vec![self.sortable_column(&inner)] };
        sql!["(", &query.sql, self.total_order(&query), " LIMIT 1)"]
    }

    /// An ORDER BY under which only rows that look alike tie.
    fn total_order(&self, query: &Query) -> Sql {
        let by_position = self.dice.percent(25);
        let output_key = |(at, (name, _)): (usize, &(String, Kind))| {
            sql![if by_position { Sql::from(at + 1) } else { name.as_str().into() }, self.direction()]
        };
        let mut keys = self.dice.shuffled(query.outputs.iter().enumerate().map(output_key).collect());
        let spellings = query.outputs.iter().filter(|(_, kind)| matches!(kind, Kind::Text(_)));
        keys.extend(spellings.map(|(name, _)| format!("HEX({name})").into()));

        let hidden = self.dice.try_pick(&query.hidden_keys).filter(|key| !key.reads_as_position());
        let first =
            hidden.map_or_else(Sql::nothing, |key| self.maybe(50, || sql![key.sql, self.direction(), ", "]));
        sql![" ORDER BY ", first, Sql::list(keys, ", ").fixed()]
    }

    fn set_operation(&self, outer: &[Term], wanted: Wanted) -> Query {
        let mut query =
            self.select(outer, if wanted == Wanted::Anything { Wanted::Sortable } else { wanted });
        query.merge_outputs();
        loop {
            let kinds: Vec<_> =
                query.outputs.iter_mut().map(|(_, kind)| self.operand_kind(kind, wanted)).collect();
            let right = self.select(outer, Wanted::Kinds(&kinds)).sql;
            let left = query.sql;
            // When MySQL 8.4 runs INTERSECT or EXCEPT once per outer row, earlier rows leak into the result.
            let operators = if outer.is_empty() && self.dice.percent(55) { DIFFERENCES } else { UNIONS };
            let operand = if self.dice.percent(20) { sql!["(", &right, ")"] } else { right.clone() };
            query.sql = sql![&left, self.dice.pick(operators), operand].or_simpler([left, right]);
            if !self.spare_table(20) {
                return query;
            }
        }
    }

    /// The kind that the next operand of a set operation supplies for `column`, which may widen to hold it.
    fn operand_kind(&self, column: &mut Kind, wanted: Wanted) -> Kind {
        match *column {
            Kind::Representative(collation) => Kind::Text(collation),
            Kind::Integer if !matches!(wanted, Wanted::Kinds(_)) && self.dice.percent(20) => {
                *column = self.dice.pick(&[Kind::Decimal, Kind::Double]);
                *column
            }
            Kind::Decimal | Kind::Unsigned if self.dice.percent(20) => Kind::Integer,
            Kind::DateTime if self.dice.percent(20) => Kind::Date,
            kind => kind,
        }
    }

    /// A query that leaves the naming of its columns to the server, and may lock its rows.
    fn unnamed_columns(&self) -> Sql {
        let (body, scope) = self.filtered_source(&[]);
        let items = self.dice.repeat(1..=3, || self.any_expression(&scope, 2).sql);
        let list = if self.dice.percent(50) { "*".into() } else { Sql::list(items, ", ") };
        sql!["SELECT ", list, body, self.maybe(25, || self.dice.pick(LOCKS).into())]
    }

    fn common_table(&self) -> Sql {
        let (query, name) = (self.query(&[], Wanted::Sortable), self.fresh_name("cte"));
        self.relations.borrow_mut().push(query.as_relation(&name));
        sql!["WITH ", name, " AS (", query.sql, ") "]
    }

    /// Walks a few steps from `id` to `k`.
    fn recursive_table(&self) -> Sql {
        let tables: Vec<_> =
            self.relations.borrow().iter().filter(|relation| relation.is_table).cloned().collect();
        let (first, next, name) =
            (self.dice.pick(&tables).name, self.dice.pick(&tables).name, self.fresh_name("cte"));
        let columns = ["node", "hops"].map(|column| (column.to_owned(), Kind::Integer)).to_vec();
        self.relations.borrow_mut().push(Relation { name: name.clone(), columns, is_table: false });
        self.tables_used.set(2);
        sql![
            format!("WITH RECURSIVE {name} (node, hops) AS (SELECT id, 0 FROM {first} WHERE id <= "),
            self.literal(Kind::Integer),
            self.dice.pick(&[" UNION ", " UNION ALL "]),
            format!("SELECT t.id, r.hops + 1 FROM {name} r JOIN {next} t ON t.k = r.node WHERE r.hops < "),
            self.dice.roll(1..=3),
            ") ",
        ]
    }
}
