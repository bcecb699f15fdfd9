//! Giving each window function its operands, its result type and its frame.

use std::sync::Arc;

use super::{Call, Edge, Function, Window};
use crate::error::{Error, Result};
use crate::exec::compile::{Compiled, Compiler, Schema};
use crate::exec::eval::typing::domain;
use crate::planner::plan::{self, FrameEdge, SortKey, WindowFunction};
use crate::value::{Kind, Type};

impl Compiler<'_> {
    pub(in crate::exec) async fn window(&mut self, plan: &plan::Window) -> Result<Compiled> {
        let partition = plan.partition.iter().map(|id| SortKey { column: *id, descending: false });
        let keys: Vec<SortKey> = partition.chain(plan.order.iter().copied()).collect();
        let Compiled { operator: input, schema } = if keys.is_empty() {
            self.compile(&plan.input, None).await?
        } else {
            self.sort(&plan.input, &keys, false, None).await?
        };
        let (mut calls, mut output) = (Vec::new(), schema.clone());
        for (id, call) in &plan.calls {
            let (function, kind) = self.window_function(&call.function, &schema).await?;
            let [start, end] = [&call.frame.start, &call.frame.end]
                .map(|edge| frame_edge(edge, plan.order.first(), &schema));
            calls.push(Call { function, start: start?, end: end? });
            output.0.push((*id, kind));
        }
        let (partition, order) =
            (self.group_keys(&plan.partition, &schema).await?, self.sort_keys(&plan.order, &schema).await?);
        Ok(Compiled {
            operator: Arc::new(Window { input, width: schema.0.len(), partition, order, calls }),
            schema: output,
        })
    }

    async fn window_function(
        &mut self,
        function: &WindowFunction,
        schema: &Schema,
    ) -> Result<(Function, Type)> {
        let (count, share) = (Type::of(Kind::Unsigned), Type::of(Kind::Double));
        Ok(match function {
            WindowFunction::RowNumber => (Function::RowNumber, count),
            WindowFunction::Rank => (Function::Rank, count),
            WindowFunction::DenseRank => (Function::DenseRank, count),
            WindowFunction::Ntile(buckets) => (Function::Ntile(*buckets), count),
            WindowFunction::PercentRank => (Function::PercentRank, share),
            WindowFunction::CumeDist => (Function::CumeDist, share),
            WindowFunction::Nth { value, position } => {
                let (at, from) = (schema.position(*value)?, schema.type_of(*value)?);
                let kind = self.merged_type(&[from]).await?;
                (Function::Nth(*position, self.converter(&[(at, from)], std::slice::from_ref(&kind))?), kind)
            }
            WindowFunction::Shift { value, distance, default } => {
                let operands = schema.positions(&[*value].into_iter().chain(*default).collect::<Vec<_>>())?;
                let operands: Vec<(usize, &Type)> =
                    operands.into_iter().map(|at| (at, &schema.0[at].1)).collect();
                let kind =
                    self.merged_type(&operands.iter().map(|(_, kind)| *kind).collect::<Vec<_>>()).await?;
                (
                    Function::Shift(
                        *distance,
                        self.converter(&operands, &vec![kind.clone(); operands.len()])?,
                    ),
                    kind,
                )
            }
            WindowFunction::Aggregate(call) => {
                let accumulator = self.accumulator(call, schema).await?;
                let kind = accumulator.result.clone();
                (Function::Aggregate(Box::new(accumulator)), kind)
            }
        })
    }
}

fn frame_edge(edge: &FrameEdge, order: Option<&SortKey>, schema: &Schema) -> Result<Edge> {
    Ok(match (edge, order) {
        (FrameEdge::Unbounded, _) => Edge::Unbounded,
        (FrameEdge::Rows(distance), _) => Edge::Rows(*distance),
        (FrameEdge::Value(bound), Some(order)) => {
            let domain = domain(schema.type_of(order.column)?, schema.type_of(*bound)?);
            let form = domain
                .ok_or_else(|| Error::unsupported("a RANGE frame over this type across partitions"))?
                .plain_form();
            Edge::Value {
                key: schema.position(order.column)?,
                bound: schema.position(*bound)?,
                form,
                descending: order.descending,
            }
        }
        _ => Edge::Peers,
    })
}
