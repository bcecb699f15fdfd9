//! How many rows a plan gives, from table sizes and rules of thumb. Only speed depends on it.

use std::collections::HashMap;

use super::Columns;
use super::expr::{ColumnId, Comparison, Expr, Op};
use super::plan::{JoinKind, Plan};

/// Rows by table id.
pub type TableSizes = HashMap<u64, u64>;

/// For inputs whose size only the run reveals.
const UNKNOWN_ROWS: f64 = 1000.0;
const EQUALITY_SHARE: f64 = 0.1;
const OTHER_SHARE: f64 = 0.4;

#[derive(Clone, Copy)]
pub struct Estimator<'a> {
    pub sizes: &'a TableSizes,
    pub columns: &'a Columns,
}

impl Estimator<'_> {
    pub fn rows(&self, plan: &Plan) -> f64 {
        let rows = match plan {
            Plan::OneRow => 1.0,
            Plan::Scan(scan) => self.table_rows(scan.table.id),
            Plan::Filter { input, conditions } => {
                self.rows(input) * conditions.iter().map(|each| self.share(each)).product::<f64>()
            }
            Plan::Join(join) => {
                let (left, right) = (self.rows(&join.left), self.rows(&join.right));
                match join.kind {
                    JoinKind::Inner => self.join_rows(left, right, &join.on),
                    JoinKind::Left | JoinKind::Full => self.join_rows(left, right, &join.on).max(left),
                    JoinKind::Right => self.join_rows(left, right, &join.on).max(right),
                    JoinKind::Semi => self.join_rows(left, right, &join.on).min(left),
                    JoinKind::Anti | JoinKind::Single | JoinKind::Mark { .. } => left,
                }
            }
            Plan::Aggregate(aggregate) if aggregate.keys.is_empty() => 1.0,
            Plan::Aggregate(aggregate) => self.rows(&aggregate.input) * OTHER_SHARE,
            Plan::Limit { input, .. } => self.rows(input).min(UNKNOWN_ROWS),
            Plan::Union { inputs, .. } => inputs.iter().map(|(input, _)| self.rows(input)).sum(),
            Plan::Share(share) => self.rows(&share.input),
            Plan::JsonTable { .. } | Plan::Recursive(_) | Plan::Kept { .. } => UNKNOWN_ROWS,
            Plan::Project { .. } | Plan::Sort { .. } | Plan::Window(_) | Plan::View(_) => {
                self.rows(plan.inputs()[0])
            }
        };
        rows.max(1.0)
    }

    pub fn join_rows(&self, left: f64, right: f64, on: &[Expr]) -> f64 {
        let (mut distinct, mut largest, mut share) = (1.0, 1.0f64, 1.0);
        for condition in on {
            let Some((first, second)) = condition.as_equality() else {
                share *= OTHER_SHARE;
                continue;
            };
            let sides = || [first, second].into_iter().filter_map(Expr::as_column);
            let sizes = || {
                sides().filter_map(|id| self.columns.origin(id)).map(|(table, _)| self.table_rows(table.id))
            };
            // A join to a unique key follows a foreign key. Otherwise assume that values repeat a lot.
            let by_key = sides().filter_map(|id| self.unique_among(id)).reduce(f64::max);
            distinct *= by_key.or_else(|| sizes().reduce(f64::min).map(f64::sqrt)).unwrap_or(left.min(right));
            largest = largest.max(by_key.or_else(|| sizes().reduce(f64::min)).unwrap_or(left.min(right)));
        }
        (left * right * share / distinct.min(largest)).max(1.0)
    }

    fn table_rows(&self, table: u64) -> f64 {
        self.sizes.get(&table).map_or(UNKNOWN_ROWS, |rows| (*rows).max(1) as f64)
    }

    /// The size of the column's table, if the column alone is a unique key of it.
    fn unique_among(&self, id: ColumnId) -> Option<f64> {
        let (table, column) = self.columns.origin(id)?;
        table
            .unique_keys
            .iter()
            .any(|key| key.columns().eq([&column.name]))
            .then(|| self.table_rows(table.id))
    }

    fn share(&self, condition: &Expr) -> f64 {
        match condition {
            Expr::Apply(Op::Compare(Comparison::Eq) | Op::In, operands) => {
                let one = operands[0]
                    .as_column()
                    .and_then(|id| self.unique_among(id))
                    .map_or(EQUALITY_SHARE, f64::recip);
                (one * (operands.len() - 1) as f64).min(1.0)
            }
            Expr::Apply(Op::Or, branches) => {
                branches.iter().map(|each| self.share(each)).sum::<f64>().min(1.0)
            }
            Expr::Apply(Op::And, terms) => terms.iter().map(|each| self.share(each)).product(),
            Expr::Apply(Op::Not, operands) => (1.0 - self.share(&operands[0])).max(EQUALITY_SHARE),
            Expr::Apply(Op::Between, _) => OTHER_SHARE * OTHER_SHARE,
            _ => OTHER_SHARE,
        }
    }
}
