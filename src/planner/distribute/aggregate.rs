//! Splits an aggregate whose groups span partitions into a partial one, close to the data, and a final one.

use super::{Distributor, view};
use crate::error::Result;
use crate::planner::expr::{ColumnId, Expr};
use crate::planner::placement::has_fragile_type;
use crate::planner::plan::{Aggregate, AggregateCall, AggregateFunction, Plan, unique};

type Calls = Vec<(ColumnId, AggregateCall)>;

/// The function that combines the partial results of another, if there is one.
fn merger(function: &AggregateFunction) -> Option<AggregateFunction> {
    use AggregateFunction::*;
    match function {
        Count | SumCounts => Some(SumCounts),
        Sum | Min | Max | AnyValue | BitAnd | BitOr | BitXor => Some(function.clone()),
        Variance { .. } | GroupConcat { .. } | JsonArray | JsonObject => None,
    }
}

impl Distributor<'_> {
    pub(super) fn aggregate(&mut self, aggregate: Aggregate) -> Result<Plan> {
        let Aggregate { mut input, keys, calls, .. } = aggregate;
        let splits = calls.iter().all(|(_, call)| merger(&call.function).is_some() && call.mask.is_none());
        let mut distinct_sets: Vec<Vec<ColumnId>> = Vec::new();
        for (_, call) in calls.iter().filter(|(_, call)| !call.distinct.is_empty()) {
            distinct_sets.extend((!distinct_sets.contains(&call.distinct)).then(|| call.distinct.clone()));
        }
        if splits && distinct_sets.is_empty() {
            return self.two_phases(input, keys, calls);
        }
        let mut calls = calls;
        if splits {
            // Grouping by the DISTINCT arguments too removes most duplicates before they move.
            let finer = unique(keys.iter().chain(distinct_sets.iter().flatten()).copied());
            let mut partial;
            (partial, calls) = self.split(calls);
            partial.retain(|(id, _)| !finer.contains(id));
            input = input.aggregate(finer, partial);
            if distinct_sets.len() == 1 {
                calls.iter_mut().for_each(|(_, call)| call.distinct.clear());
                return self.distribute(input.aggregate(keys, calls));
            }
        }
        for set in distinct_sets {
            let copy = self.columns.fresh();
            input = input.number_rows(unique(keys.iter().chain(&set).copied()), Vec::new(), copy);
            for (_, call) in calls.iter_mut().filter(|(_, call)| call.distinct == set) {
                (call.distinct, call.mask) = (Vec::new(), Some(copy));
            }
        }
        Ok(self.distribute(input)?.aggregate(keys, calls))
    }

    fn two_phases(&mut self, input: Plan, keys: Vec<ColumnId>, calls: Calls) -> Result<Plan> {
        let (mut partial, last) = self.split(calls);
        let first =
            |input, keys, calls| Plan::Aggregate(Box::new(Aggregate { input, keys, calls, partial: true }));
        let partial = match self.placement(&input) {
            Some(placement) => {
                let as_key = |(id, call): &mut (ColumnId, AggregateCall)| {
                    call.function == AggregateFunction::AnyValue && has_fragile_type(*id, self.columns)
                };
                let finer =
                    keys.iter().copied().chain(partial.extract_if(.., as_key).map(|(id, _)| id)).collect();
                view(first(input, finer, partial), placement)
            }
            None => first(self.distribute(input)?, keys.clone(), partial),
        };
        Ok(partial.aggregate(keys, last))
    }

    /// The partial calls, and the calls that finish them. DISTINCT calls are left for the second phase.
    fn split(&mut self, calls: Calls) -> (Calls, Calls) {
        let (mut partial, mut last) = (Vec::new(), Vec::new());
        for (id, call) in calls {
            let Some(merger) = merger(&call.function).filter(|_| call.distinct.is_empty()) else {
                last.push((id, call));
                continue;
            };
            let part = if merger == AggregateFunction::AnyValue {
                id
            } else {
                self.columns.computed(&Expr::Column(id))
            };
            partial.push((part, call));
            last.push((id, AggregateCall::new(merger, vec![part])));
        }
        (partial, last)
    }
}
