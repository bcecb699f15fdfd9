//! Rewrites that always help, one a file.

mod derive_filters;
mod factor_or;
mod lift_correlation;
mod outer_to_inner;
mod prune_columns;
mod push_filters;
mod share_outer;

pub use prune_columns::prune_columns;
pub use push_filters::push_filters;
pub use share_outer::share_outer;

use super::Columns;
use super::expr::ColumnId;
use super::plan::Plan;

/// Filters move first, since that turns EXISTS and IN into semi joins and brings correlated conditions to
/// their places. Pruning then drops a subquery's unused select list, which could hide that it is easy to
/// decorrelate. Lifting the correlation makes join conditions, from which the second pass derives filters.
pub fn rewrite(plan: Plan, outputs: &[ColumnId], columns: &mut Columns) -> Plan {
    let plan = prune_columns(push_filters(plan, columns), outputs);
    let plan = lift_correlation::lift_correlation(plan, columns);
    prune_columns(push_filters(plan, columns), outputs)
}
