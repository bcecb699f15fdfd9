//! The binder: in comes a syntax tree, out comes a [`Plan`] in which every name is resolved.
//!
//! MySQL itself validates each statement, so the binder only has to be right about valid ones.

mod expression;
mod from;
mod function;
mod grouping;
mod query;
mod scope;
mod select;
mod subquery;
mod window;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use sqlparser::ast;

use super::columns::Columns;
use super::expr::{ColumnId, Expr};
use super::plan::Plan;
use crate::catalog::{Catalog, Table};
use crate::error::Result;
use crate::sql::{Span, Statement};
use query::Cte;
use scope::Block;

/// A place where the statement names a table.
#[derive(Clone, Debug)]
pub struct Reference {
    pub table: Arc<Table>,
    /// The name, with its database if it has one.
    pub span: Span,
    /// The tokens at which a column is qualified with the table's database.
    pub qualifiers: BTreeSet<usize>,
}

/// How much of a plan depends on the value of a literal. A literal that is in neither set shaped the plan.
#[derive(Clone, Debug, Default)]
pub struct LiteralUses {
    /// Operands of expressions: their values may change a type, but never a route.
    pub operands: BTreeSet<usize>,
    /// Compared in a filter, or a LIMIT: their values change nothing in the plan.
    pub free: BTreeSet<usize>,
}

/// What binding gathers, across the statement and the views that it reads.
#[derive(Default)]
pub struct Findings {
    pub columns: Columns,
    /// By the first token of each.
    pub references: BTreeMap<usize, Reference>,
    pub literals: LiteralUses,
    pub reads_view: bool,
    /// Literals that were taken for one and the same.
    merged_literals: BTreeSet<usize>,
}

/// A bound query with its named output.
pub struct Relation {
    pub plan: Plan,
    pub outputs: Vec<(String, ColumnId)>,
}

impl Relation {
    pub fn ids(&self) -> Vec<ColumnId> {
        self.outputs.iter().map(|(_, id)| *id).collect()
    }
}

struct Binder<'a> {
    statement: Statement<'a>,
    catalog: &'a Catalog,
    database: Option<&'a str>,
    /// How many views deep the text being bound lies.
    view_depth: usize,
    found: &'a mut Findings,
    /// The query blocks around the current place, innermost last.
    blocks: Vec<Block>,
    /// The WINDOW clause of each SELECT around the current place.
    named_windows: Vec<&'a [ast::NamedWindowDefinition]>,
    ctes: Vec<Cte<'a>>,
}

impl<'a> Binder<'a> {
    fn new(
        statement: Statement<'a>,
        catalog: &'a Catalog,
        database: Option<&'a str>,
        found: &'a mut Findings,
    ) -> Self {
        let (blocks, named_windows, ctes) = Default::default();
        Binder { statement, catalog, database, view_depth: 0, found, blocks, named_windows, ctes }
    }
}

pub fn bind(
    statement: &Statement,
    query: &ast::Query,
    catalog: &Catalog,
    database: Option<&str>,
) -> Result<(Relation, Findings)> {
    let mut found = Findings::default();
    let relation = Binder::new(*statement, catalog, database, &mut found).query(query)?;
    found.literals.operands.retain(|token| !found.merged_literals.contains(token));
    Ok((relation, found))
}

/// Expressions that an operator needs as columns of its input.
#[derive(Default)]
struct Computed(Vec<(ColumnId, Expr)>);

impl Computed {
    /// The column that will hold `expr`. `available` tells the input's own columns from an outer query's.
    fn column(
        &mut self,
        expr: Expr,
        available: impl Fn(ColumnId) -> bool,
        columns: &mut Columns,
    ) -> ColumnId {
        if let Some(id) = expr.as_column().filter(|id| available(*id)) {
            return id;
        }
        if let Some((id, _)) = self.0.iter().find(|(_, known)| *known == expr && !expr.is_volatile()) {
            return *id;
        }
        let id = columns.computed(&expr);
        self.0.push((id, expr));
        id
    }
}
