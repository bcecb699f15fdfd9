//! Orders inner joins greedily: first the pairs that shards can join, then the smallest results, and a cross
//! product only when no condition connects what is left.

use super::Distributor;
use crate::planner::expr::{ColumnSet, Expr};
use crate::planner::placement::{self, Placement};
use crate::planner::plan::{Join, JoinKind, Plan};

struct Part {
    plan: Plan,
    columns: ColumnSet,
    placement: Option<Placement>,
    rows: f64,
}

/// A condition, with those of its columns that come from the joined tables.
type Edge = (Expr, ColumnSet);

fn is_reorderable(join: &Join) -> bool {
    join.kind == JoinKind::Inner && join.correlation().is_empty()
}

impl Distributor<'_> {
    pub(super) fn order_joins(&self, plan: Plan) -> Plan {
        if !matches!(&plan, Plan::Join(join) if is_reorderable(join)) {
            return plan.map_inputs(|input| self.order_joins(input));
        }
        let (all, mut parts, mut conditions) = (plan.column_set(), Vec::new(), Vec::new());
        self.flatten(plan, &mut parts, &mut conditions);
        let mut edges: Vec<Edge> = conditions
            .into_iter()
            .map(|each| (&each.columns() & &all, each))
            .map(|(read, each)| (each, read))
            .collect();
        while parts.len() > 1 {
            let pairs = (1..parts.len()).flat_map(|second| (0..second).map(move |first| (first, second)));
            let ranked = pairs
                .map(|(first, second)| (self.rank(&parts[first], &parts[second], &edges), first, second));
            let Some((_, first, second)) =
                ranked.min_by(|(a, ..), (b, ..)| a.0.cmp(&b.0).then(a.1.total_cmp(&b.1)))
            else {
                break;
            };
            let (right, left) = (parts.remove(second), parts.remove(first));
            let on: Vec<Expr> = edges
                .extract_if(.., |(_, read)| connects(read, &left, &right))
                .map(|(each, _)| each)
                .collect();
            let (placement, rows) = self.outcome(&left, &right, &on);
            let columns = &left.columns | &right.columns;
            parts.insert(
                first,
                Part { plan: left.plan.join(JoinKind::Inner, right.plan, on), columns, placement, rows },
            );
        }
        parts.remove(0).plan
    }

    fn flatten(&self, plan: Plan, parts: &mut Vec<Part>, conditions: &mut Vec<Expr>) {
        match plan {
            Plan::Join(join) if is_reorderable(&join) => {
                self.flatten(join.left, parts, conditions);
                self.flatten(join.right, parts, conditions);
                conditions.extend(join.on);
            }
            other => {
                let plan = self.order_joins(other);
                parts.push(Part {
                    columns: plan.column_set(),
                    placement: self.placement(&plan),
                    rows: self.estimator().rows(&plan),
                    plan,
                });
            }
        }
    }

    fn outcome(&self, left: &Part, right: &Part, on: &[Expr]) -> (Option<Placement>, f64) {
        let placed = left.placement.clone().zip(right.placement.clone());
        let placement =
            placed.and_then(|(left, right)| placement::of_join(&JoinKind::Inner, left, right, on));
        (placement, self.estimator().join_rows(left.rows, right.rows, on))
    }

    /// The lowest rank joins first.
    fn rank(&self, left: &Part, right: &Part, edges: &[Edge]) -> (u8, f64) {
        let on: Vec<Expr> = edges
            .iter()
            .filter(|(_, read)| connects(read, left, right))
            .map(|(each, _)| each.clone())
            .collect();
        let (placement, rows) = self.outcome(left, right, &on);
        let has_equality = on.iter().any(|condition| condition.as_equality().is_some());
        // Joining a broadcast table to a single one would pin it to the home shard.
        let tier = match (has_equality, placement) {
            (true, Some(Placement::Partitioned(_) | Placement::Anywhere)) => 0,
            (true, Some(Placement::Home)) => 1,
            (true, None) => 2,
            (false, _) if !on.is_empty() => 3,
            (false, Some(_)) => 4,
            (false, None) => 5,
        };
        (tier, rows)
    }
}

fn connects(read: &ColumnSet, left: &Part, right: &Part) -> bool {
    read.iter().all(|id| left.columns.contains(id) || right.columns.contains(id))
}
