//! Drops the columns, subqueries and sorts that nothing above needs, and merges stacked projections.
//!
//! ```text
//! SELECT COUNT(*) FROM (SELECT a, b + 1 FROM t ORDER BY a) d   =>   SELECT COUNT(*) FROM t
//! ```
//!
//! Near miss: a sort under LIMIT stays, since it picks the rows.

use std::collections::HashMap;

use super::push_filters::MAX_INLINED_SIZE;
use crate::planner::expr::{ColumnId, ColumnSet, Expr, columns_of};
use crate::planner::plan::{Distribution, JoinKind, Plan, ids};

pub fn prune_columns(plan: Plan, outputs: &[ColumnId]) -> Plan {
    prune(plan, outputs.iter().copied().collect(), true)
}

fn only(plan: Plan, needed: impl IntoIterator<Item = ColumnId>) -> Plan {
    prune(plan, needed.into_iter().collect(), false)
}

fn prune(plan: Plan, mut needed: ColumnSet, ordered: bool) -> Plan {
    match plan {
        Plan::Scan(mut scan) => {
            scan.columns.retain(|(id, _)| needed.contains(id));
            Plan::Scan(scan)
        }
        Plan::Filter { input, conditions } => {
            needed.extend(columns_of(&conditions));
            prune(*input, needed, ordered).filter(conditions)
        }
        Plan::Project { input, mut columns } => {
            columns.retain(|(id, _)| needed.contains(id));
            merged(prune(*input, columns_of(columns.iter().map(|(_, expr)| expr)), ordered), columns)
        }
        Plan::Sort { input, .. } if !ordered || is_one_row(&input) => prune(*input, needed, false),
        Plan::Sort { input, keys, merges } => {
            needed.extend(keys.iter().map(|key| key.column));
            Plan::Sort { input: Box::new(prune(*input, needed, merges)), keys, merges }
        }
        Plan::Limit { input, offset, count } => prune(*input, needed, true).limit(offset, count),
        Plan::Aggregate(mut aggregate) => {
            aggregate.calls.retain(|(id, _)| needed.contains(id));
            let inputs = aggregate.calls.iter().flat_map(|(_, call)| call.inputs());
            aggregate.input = only(aggregate.input, inputs.chain(aggregate.keys.iter().copied()));
            Plan::Aggregate(aggregate)
        }
        Plan::Window(mut window) => {
            window.calls.retain(|(id, _)| needed.contains(id));
            if window.calls.is_empty() {
                return prune(window.input, needed, ordered);
            }
            needed.extend(window.calls.iter().flat_map(|(_, call)| call.inputs()));
            needed.extend(window.partition.iter().copied().chain(window.order.iter().map(|key| key.column)));
            window.input = only(window.input, needed);
            Plan::Window(window)
        }
        Plan::Join(ref join) if is_unused_subquery(&join.kind, &join.right, &needed) => {
            prune(plan.inputs()[0].clone(), needed, ordered)
        }
        Plan::Join(_) => {
            needed.extend(columns_of(plan.expressions()));
            let Plan::Join(mut join) = plan else { return plan };
            let ordered = join.distribution == Distribution::Merge;
            join.right = prune(join.right, needed.clone(), ordered);
            needed.extend(join.right.free_columns());
            join.left = prune(join.left, needed, ordered);
            Plan::Join(join)
        }
        Plan::Union { inputs, columns } => {
            let kept = |own: &[ColumnId]| {
                own.iter()
                    .zip(&columns)
                    .filter(|(_, id)| needed.contains(id))
                    .map(|(own, _)| *own)
                    .collect::<Vec<_>>()
            };
            let inputs =
                inputs.into_iter().map(|(input, own)| (only(input, kept(&own)), kept(&own))).collect();
            Plan::Union { inputs, columns: kept(&columns) }
        }
        Plan::Recursive(mut recursive) => {
            for (plan, own) in [&mut recursive.anchor, &mut recursive.step] {
                *plan = only(std::mem::take(plan), own.clone());
            }
            Plan::Recursive(recursive)
        }
        Plan::Share(mut share) => {
            share.input = only(share.input, share.columns.clone());
            share.body = only(share.body, needed);
            Plan::Share(share)
        }
        Plan::View(mut view) => {
            view.columns.retain(|id| needed.contains(id));
            view.plan = prune(view.plan, view.columns.iter().copied().collect(), ordered);
            Plan::View(view)
        }
        Plan::OneRow | Plan::JsonTable { .. } | Plan::Kept { .. } => plan,
    }
}

fn is_one_row(plan: &Plan) -> bool {
    match plan {
        Plan::Project { input, .. } | Plan::Filter { input, .. } => is_one_row(input),
        Plan::Aggregate(aggregate) => aggregate.keys.is_empty() && !aggregate.partial,
        _ => false,
    }
}

fn is_unused_subquery(kind: &JoinKind, right: &Plan, needed: &ColumnSet) -> bool {
    match kind {
        JoinKind::Mark { column, .. } => !needed.contains(column),
        JoinKind::Single => right.column_set().is_disjoint(needed),
        _ => false,
    }
}

fn merged(input: Plan, columns: Vec<(ColumnId, Expr)>) -> Plan {
    let inlinable = |(_, expr): &(ColumnId, Expr)| !expr.is_barrier() && expr.size() <= MAX_INLINED_SIZE;
    match input {
        Plan::Project { input, columns: below } if below.iter().all(inlinable) => {
            let definitions: HashMap<_, _> = below.into_iter().collect();
            merged(
                *input,
                columns.into_iter().map(|(id, expr)| (id, expr.substituted(&definitions))).collect(),
            )
        }
        _ if columns.iter().all(|(id, expr)| expr.as_column() == Some(*id))
            && ids(&columns).collect::<ColumnSet>() == input.column_set() =>
        {
            input
        }
        _ => input.project(columns),
    }
}
