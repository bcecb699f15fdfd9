//! An outer join whose NULL-extended rows WHERE would reject is an inner join.
//!
//! ```text
//! a LEFT JOIN b ON … WHERE b.y > 2   =>   a JOIN b ON … WHERE b.y > 2
//! ```
//!
//! Near miss: `WHERE b.y IS NULL` and `WHERE COALESCE(b.y, 3) > 2` accept those rows.

use crate::planner::expr::{ColumnSet, Comparison, Expr, Op};
use crate::planner::plan::{Join, JoinKind};

pub(super) fn simplify_outer_join(join: &mut Join, filters: &[Expr]) {
    let rejected = |side: ColumnSet| filters.iter().any(|filter| rejects_nulls(filter, &side));
    if join.kind == JoinKind::Full && rejected(join.left.column_set()) {
        join.kind = JoinKind::Left;
    }
    if join.kind == JoinKind::Left && rejected(join.right.column_set()) {
        join.kind = JoinKind::Inner;
    }
}

/// Whether the condition cannot be true when all of `nulls` are NULL.
fn rejects_nulls(condition: &Expr, nulls: &ColumnSet) -> bool {
    match condition {
        Expr::Apply(Op::And | Op::IsTrue, operands) => operands.iter().any(|each| rejects_nulls(each, nulls)),
        Expr::Apply(Op::Or, operands) => operands.iter().all(|each| rejects_nulls(each, nulls)),
        Expr::Apply(Op::Not, operands) if matches!(operands[0], Expr::Apply(Op::IsNull, _)) => {
            is_null(&operands[0].operands()[0], nulls)
        }
        _ => is_null(condition, nulls),
    }
}

fn is_null(expr: &Expr, nulls: &ColumnSet) -> bool {
    match expr {
        Expr::Column(id) => nulls.contains(id),
        Expr::Apply(Op::Compare(Comparison::NullSafeEq), _) | Expr::Constant(_) => false,
        Expr::Apply(Op::Compare(_) | Op::Arithmetic(_) | Op::Negate | Op::Not | Op::Xor, operands) => {
            operands.iter().any(|operand| is_null(operand, nulls))
        }
        Expr::Apply(op, operands) => {
            (matches!(op, Op::In | Op::Between) || op.name() == "LIKE") && is_null(&operands[0], nulls)
        }
    }
}
