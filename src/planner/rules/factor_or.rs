//! Pulls out of an OR what all its branches demand, so that a join condition or a key hidden there is seen.
//!
//! ```text
//! (a.k = b.k AND p) OR (a.k = b.k AND q)   =>   a.k = b.k AND (p OR q)
//! ```
//!
//! Near miss: `(a.k = b.k AND p) OR q` demands nothing of `k`.

use crate::planner::expr::{Expr, Op};

pub(super) fn factor_or(condition: Expr) -> Vec<Expr> {
    let Expr::Apply(Op::Or, branches) = &condition else { return vec![condition] };
    fn terms(branch: &Expr) -> &[Expr] {
        if let Expr::Apply(Op::And, terms) = branch { terms } else { std::slice::from_ref(branch) }
    }
    let in_all =
        |term: &&Expr| !term.is_volatile() && branches.iter().all(|branch| terms(branch).contains(term));
    let mut common: Vec<Expr> = terms(&branches[0]).iter().filter(in_all).cloned().collect();
    if common.is_empty() {
        return vec![condition];
    }
    let rest =
        |branch| terms(branch).iter().filter(|term| !common.contains(term)).cloned().collect::<Vec<_>>();
    let rests: Vec<Vec<Expr>> = branches.iter().map(rest).collect();
    // A branch with nothing left is true whenever the common terms are.
    if rests.iter().all(|rest| !rest.is_empty()) {
        common.push(Expr::chain(Op::Or, rests.into_iter().map(|rest| Expr::chain(Op::And, rest))));
    }
    common
}
