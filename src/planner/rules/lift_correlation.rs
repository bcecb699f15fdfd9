//! Makes a correlated subquery an ordinary join by lifting its correlated conditions into the ON.
//!
//! ```text
//! Semi(a, Filter(b.k = a.k, b))              =>   Semi(a, b, on b.k = a.k)
//! Single(a, COUNT(*) of Filter(b.k = a.k))   =>   IFNULL(n, 0) over Left(a, COUNT(*) n of b by k, on b.k = a.k)
//! ```
//!
//! Near miss: `b.k < a.k` under an aggregate, or anything under LIMIT. `share_outer` handles those.

use crate::planner::Columns;
use crate::planner::expr::{ColumnId, ColumnSet, Expr, Op, columns_of};
use crate::planner::plan::{Aggregate, AggregateFunction, Join, JoinKind, Plan, ids};

pub(super) fn lift_correlation(plan: Plan, columns: &mut Columns) -> Plan {
    match plan.map_inputs(|input| lift_correlation(input, columns)) {
        Plan::Join(join) => {
            let outer = join.correlation();
            let lifted = (!outer.is_empty())
                .then(|| scalar_aggregate(&join, &outer, columns).or_else(|| plain(&join, &outer, columns)));
            lifted.flatten().unwrap_or(Plan::Join(join))
        }
        other => other,
    }
}

fn plain(join: &Join, outer: &ColumnSet, columns: &Columns) -> Option<Plan> {
    let mut on = join.on.clone();
    let right = lift(join.right.clone(), outer, &mut on, columns)?;
    (join.kind != JoinKind::Full && right.free_columns().is_disjoint(outer))
        .then(|| join.left.clone().join(join.kind.clone(), right, on))
}

/// An aggregate without GROUP BY gives a row even where nothing matches, which a left join imitates.
fn scalar_aggregate(join: &Join, outer: &ColumnSet, columns: &mut Columns) -> Option<Plan> {
    let (aggregate, projection) = match &join.right {
        Plan::Project { input, columns } => {
            (&**input, columns.iter().filter(|(id, expr)| expr.as_column() != Some(*id)).cloned().collect())
        }
        other => (other, Vec::new()),
    };
    let Plan::Aggregate(aggregate) = aggregate else { return None };
    let always_matches = join.kind == JoinKind::Inner
        || matches!(join.kind, JoinKind::Single | JoinKind::Left) && join.on.is_empty();
    // Grouping on a shard would cut a quotient's hidden digits, which the subquery keeps.
    let hides_digits = aggregate.calls.iter().any(|(id, _)| columns.hides_digits(&Expr::Column(*id)));
    if !aggregate.keys.is_empty() || !always_matches || hides_digits {
        return None;
    }
    let mut on = Vec::new();
    let mut grouped = lift_through_groups((**aggregate).clone(), outer, &mut on, columns)?;
    let defaults = defaults_for_no_rows(&mut grouped, columns);
    let right = Plan::Aggregate(Box::new(grouped));
    let joined =
        right.free_columns().is_disjoint(outer).then(|| join.left.clone().join(JoinKind::Left, right, on))?;
    Some(joined.extend(defaults).extend(projection).filter(join.on.clone()))
}

/// Renames the calls that are not NULL for no rows, and returns their definitions above a left join.
pub(super) fn defaults_for_no_rows(
    aggregate: &mut Aggregate,
    columns: &mut Columns,
) -> Vec<(ColumnId, Expr)> {
    let mut defaults = Vec::new();
    for (id, call) in &mut aggregate.calls {
        let empty = match call.function {
            AggregateFunction::Count => Expr::int(0),
            AggregateFunction::BitOr | AggregateFunction::BitXor => {
                Op::template("CAST", "CAST(0 AS UNSIGNED)").of([])
            }
            AggregateFunction::BitAnd => Expr::int(u64::MAX.into()),
            _ => continue,
        };
        let original = std::mem::replace(id, columns.fresh());
        defaults.push((original, Expr::call("IFNULL", [Expr::Column(*id), empty])));
    }
    defaults
}

fn lift(plan: Plan, outer: &ColumnSet, lifted: &mut Vec<Expr>, columns: &Columns) -> Option<Plan> {
    let movable = |condition: &mut Expr| condition.reads(outer) && !condition.is_volatile();
    Some(match plan {
        Plan::Filter { input, mut conditions } => {
            lifted.extend(conditions.extract_if(.., movable));
            lift(*input, outer, lifted, columns)?.filter(conditions)
        }
        Plan::Project { input, columns: mut list } => {
            let input = lift(*input, outer, lifted, columns)?;
            let wanted = &(&columns_of(&*lifted) & &input.column_set()) - &ids(&list).collect();
            list.extend(wanted.into_iter().map(|id| (id, id.into())));
            input.project(list)
        }
        Plan::Join(mut join) if join.kind != JoinKind::Full => {
            join.left = lift(join.left, outer, lifted, columns)?;
            if join.kind == JoinKind::Inner {
                join.right = lift(join.right, outer, lifted, columns)?;
                lifted.extend(join.on.extract_if(.., movable));
            }
            Plan::Join(join)
        }
        Plan::Aggregate(aggregate) if !aggregate.keys.is_empty() => {
            Plan::Aggregate(Box::new(lift_through_groups(*aggregate, outer, lifted, columns)?))
        }
        other => other,
    })
}

/// An equality passes an aggregate if its inner column becomes a key, and each outer value matches one group.
fn lift_through_groups(
    mut aggregate: Aggregate,
    outer: &ColumnSet,
    lifted: &mut Vec<Expr>,
    columns: &Columns,
) -> Option<Aggregate> {
    let mut below = Vec::new();
    aggregate.input = lift(aggregate.input, outer, &mut below, columns)?;
    let own = aggregate.input.column_set();
    for condition in &below {
        let (left, right) =
            condition.as_column_equality().filter(|(left, right)| columns.compare_alike(*left, *right))?;
        let inner = [left, right].into_iter().find(|id| own.contains(id))?;
        if !aggregate.keys.contains(&inner) {
            aggregate.calls.retain(|(id, _)| *id != inner);
            aggregate.keys.push(inner);
        }
    }
    lifted.append(&mut below);
    Some(aggregate)
}
