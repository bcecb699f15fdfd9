//! Cuts a plan into [`View`]s that shards run and operators that the proxy runs, moving as few rows as it can.

mod aggregate;
mod join_order;

use std::sync::Arc;

use super::estimate::Estimator;
use super::expr::{ColumnId, Comparison, Expr};
use super::placement::{self, Placement};
use super::plan::{Amount, Distribution, Join, JoinKind, Plan, SortKey, View};
use super::rules::{push_filters, share_outer};
use super::{Circumstances, Columns};
use crate::catalog::{Column, Table};
use crate::error::Result;

/// A narrow row in a hash table, with the room that its holder must leave for others.
const BYTES_PER_BUILT_ROW: f64 = 200.0;

struct Distributor<'a> {
    circumstances: &'a Circumstances<'a>,
    columns: &'a mut Columns,
}

pub(super) fn distribute(plan: Plan, circumstances: &Circumstances, columns: &mut Columns) -> Result<Plan> {
    let mut distributor = Distributor { circumstances, columns };
    let plan = distributor.order_joins(plan);
    distributor.distribute(plan)
}

fn view(plan: Plan, placement: Placement) -> Plan {
    Plan::View(Box::new(View { columns: plan.columns(), plan, placement }))
}

impl Distributor<'_> {
    fn placement(&self, plan: &Plan) -> Option<Placement> {
        placement::of(plan, self.circumstances.catalog, self.columns)
    }

    fn estimator(&self) -> Estimator<'_> {
        Estimator { sizes: self.circumstances.sizes, columns: self.columns }
    }

    fn distribute(&mut self, plan: Plan) -> Result<Plan> {
        self.first_rows(plan, None)
    }

    /// Distributes a plan of which only the first `wanted` rows will be read.
    fn first_rows(&mut self, plan: Plan, wanted: Option<&Amount>) -> Result<Plan> {
        let limited = |plan: Plan| match wanted {
            Some(count) => plan.limit(Amount::default(), count.clone()),
            None => plan,
        };
        if let Some(placement) = self.placement(&plan) {
            return Ok(view(limited(plan), placement));
        }
        Ok(match plan {
            Plan::Limit { input, offset, count } => {
                self.first_rows(*input, Some(&offset.plus(&count)))?.limit(offset, count)
            }
            Plan::Project { input, columns } => self.first_rows(*input, wanted)?.project(columns),
            Plan::Sort { input, keys, .. } => match self.placement(&input) {
                Some(placement) => {
                    let sorted = view(limited(input.sort(keys.clone())), placement);
                    Plan::Sort { input: Box::new(sorted), keys, merges: true }
                }
                None => self.distribute(*input)?.sort(keys),
            },
            Plan::Aggregate(aggregate) => self.aggregate(*aggregate)?,
            Plan::Join(join) => self.join(*join)?,
            other => other.try_map_inputs(|input| self.distribute(input))?,
        })
    }

    /// The columns of a join's one equality, if each shard can return both sides in their order for free.
    fn merge_keys(&self, join: &Join) -> Option<[ColumnId; 2]> {
        let ([condition], JoinKind::Inner | JoinKind::Left) = (&join.on[..], &join.kind) else { return None };
        let (first, second) = condition.as_column_equality()?;
        let keys = if join.left.column_set().contains(&first) { [first, second] } else { [second, first] };
        let is_clustered = |(side, key): (&Plan, ColumnId)| {
            let is_scan = matches!(side, Plan::Scan(_))
                || matches!(side, Plan::Filter { input, .. } if matches!(**input, Plan::Scan(_)));
            let leads = |(table, column): (&Arc<Table>, &Column)| {
                column.integer_range().is_some()
                    && !column.nullable
                    && table.unique_keys.first().and_then(|key| key.columns().next()) == Some(&column.name)
            };
            is_scan && side.column_set().contains(&key) && self.columns.origin(key).is_some_and(leads)
        };
        [&join.left, &join.right].into_iter().zip(keys).all(is_clustered).then_some(keys)
    }

    fn join(&mut self, mut join: Join) -> Result<Plan> {
        if !join.correlation().is_empty() {
            if join.kind == JoinKind::Inner && matches!(join.right, Plan::JsonTable { .. }) {
                return Ok(self
                    .distribute(join.left)?
                    .join(join.kind, join.right, Vec::new())
                    .filter(join.on));
            }
            let shared = share_outer(join, self.columns)?;
            let shared = self.order_joins(push_filters(shared, self.columns));
            return self.distribute(shared);
        }
        let (left, right) = (self.estimator().rows(&join.left), self.estimator().rows(&join.right));
        let fits_memory = left.min(right) * BYTES_PER_BUILT_ROW < self.circumstances.memory_limit as f64;
        if let Some([left_key, right_key]) = self.merge_keys(&join).filter(|_| !fits_memory) {
            let sorted = |side: Plan, column| side.sort(vec![SortKey { column, descending: false }]);
            let on = vec![Expr::Column(left_key).compare(Comparison::Eq, right_key)];
            let (left, right) = (
                self.distribute(sorted(join.left, left_key))?,
                self.distribute(sorted(join.right, right_key))?,
            );
            return Ok(Plan::Join(Box::new(Join {
                kind: join.kind,
                left,
                right,
                on,
                distribution: Distribution::Merge,
            })));
        }
        let mut built = right;
        if left < right && matches!(join.kind, JoinKind::Inner | JoinKind::Left | JoinKind::Full) {
            std::mem::swap(&mut join.left, &mut join.right);
            join.kind = if join.kind == JoinKind::Left { JoinKind::Right } else { join.kind };
            built = left;
        }
        if built > self.circumstances.broadcast_join_rows as f64 {
            join.distribution = Distribution::Shuffle;
        }
        Plan::Join(Box::new(join)).try_map_inputs(|input| self.distribute(input))
    }
}
