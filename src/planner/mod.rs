//! Pure functions from a statement and a catalog snapshot to a plan. No I/O.
//!
//! [`analyze`] binds and rewrites; that is enough to find a [`Route`]. A statement that no single shard can
//! answer goes on to [`Analysis::distribute`], which cuts the plan into fragments for shards and operators for
//! the proxy.

mod bind;
mod columns;
mod distribute;
mod estimate;
mod explain;
pub mod expr;
pub mod placement;
pub mod plan;
pub mod prototype;
pub mod pruning;
pub mod render;
mod route;
mod rules;
#[cfg(test)]
mod tests;

pub use bind::{LiteralUses, Reference};
pub use columns::Columns;
pub use estimate::TableSizes;
pub use explain::explain_routed;
pub use route::{Destination, Route};

use crate::catalog::Catalog;
use crate::error::Result;
use crate::sql::Statement;
use crate::sql::parse::Parsed;
use expr::ColumnId;
use plan::{Amount, Plan};

/// A statement, understood. It holds for every statement of the same shape.
pub struct Analysis {
    plan: Plan,
    outputs: Vec<ColumnId>,
    columns: Columns,
    pub references: Vec<Reference>,
    pub literals: LiteralUses,
    pub lock: Option<String>,
    counts_found_rows: bool,
    has_limit: bool,
    /// None if no shard could run it as written: it reads a view, or has a FULL JOIN.
    pub route: Option<Route>,
}

/// What the executor runs.
pub struct DistributedPlan {
    pub root: Plan,
    pub outputs: Vec<ColumnId>,
    pub columns: Columns,
    pub lock: Option<String>,
    /// With SQL_CALC_FOUND_ROWS the plan gives all rows, to be counted, and this is the offset and count to send.
    pub deferred_limit: Option<(Amount, Amount)>,
}

/// What the choice of a plan depends on, besides the statement.
pub struct Circumstances<'a> {
    pub catalog: &'a Catalog,
    pub sizes: &'a TableSizes,
    pub broadcast_join_rows: u64,
    pub memory_limit: u64,
    /// The session's `sql_select_limit`.
    pub select_limit: Option<u64>,
}

pub fn analyze(
    statement: &Statement,
    parsed: &Parsed,
    catalog: &Catalog,
    database: Option<&str>,
) -> Result<Analysis> {
    let (relation, mut found) = bind::bind(statement, &parsed.query, catalog, database)?;
    let (outputs, has_limit) = (relation.ids(), matches!(relation.plan, Plan::Limit { .. }));
    let plan = rules::rewrite(relation.plan, &outputs, &mut found.columns);
    let references: Vec<Reference> = found.references.into_values().collect();
    Ok(Analysis {
        route: (!found.reads_view && !prototype::has_full_join(statement))
            .then(|| Route::new(&plan, &references, catalog)),
        plan,
        outputs,
        columns: found.columns,
        references,
        literals: found.literals,
        lock: parsed.lock.clone(),
        counts_found_rows: parsed.counts_found_rows,
        has_limit,
    })
}

impl Analysis {
    /// The tables whose sizes the choice of a plan depends on: those of a query with joins.
    pub fn joined_tables(&self) -> Vec<std::sync::Arc<crate::catalog::Table>> {
        let (mut tables, mut has_join) = (Vec::new(), false);
        self.plan.walk(&mut |node| match node {
            Plan::Scan(scan) => tables.push(scan.table.clone()),
            Plan::Join(_) => has_join = true,
            _ => {}
        });
        if has_join { tables } else { Vec::new() }
    }

    pub fn distribute(&self, circumstances: &Circumstances) -> Result<DistributedPlan> {
        let mut plan = self.plan.clone();
        if let Some(limit) = circumstances.select_limit.filter(|_| !self.has_limit) {
            plan = plan.limit(Amount::default(), Amount::fixed(limit));
        }
        let (plan, deferred_limit) = match plan {
            Plan::Limit { input, offset, count } if self.counts_found_rows => (*input, Some((offset, count))),
            whole => (whole, None),
        };
        let mut columns = self.columns.clone();
        let root = distribute::distribute(plan, circumstances, &mut columns)?;
        let root = rules::prune_columns(root, &self.outputs);
        Ok(DistributedPlan {
            root,
            outputs: self.outputs.clone(),
            columns,
            lock: self.lock.clone(),
            deferred_limit,
        })
    }
}
