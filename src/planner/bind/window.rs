//! Binding window functions and their frames.

use sqlparser::ast::{self, NamedWindowExpr, WindowFrameBound, WindowFrameUnits, WindowType};

use super::Binder;
use super::function::{arguments, combine, is_descending};
use super::scope::same_column;
use crate::error::{Error, Result};
use crate::planner::expr::{Arithmetic, ColumnId, Expr, Op};
use crate::planner::plan::{Frame, FrameEdge, SortKey, WindowCall, WindowFunction};
use crate::sql::Literal;
use crate::sql::parse::position;

pub(super) struct PendingWindow {
    pub partition: Vec<ColumnId>,
    pub order: Vec<SortKey>,
    pub calls: Vec<(ColumnId, WindowCall)>,
}

/// A window's definition, with what it inherits from the windows that it names.
#[derive(Default)]
struct Definition<'a> {
    partition: &'a [ast::Expr],
    order: &'a [ast::OrderByExpr],
    frame: Option<&'a ast::WindowFrame>,
}

impl<'a> Binder<'a> {
    pub(super) fn window_function(
        &mut self,
        name: &str,
        call: &'a ast::Function,
        over: &'a WindowType,
    ) -> Result<Expr> {
        let definition = match over {
            WindowType::WindowSpec(spec) => self.definition(spec, 0)?,
            WindowType::NamedWindow(name) => self.named_definition(name, 0)?,
        };
        let partition =
            definition.partition.iter().map(|key| self.window_operand(key)).collect::<Result<Vec<_>>>()?;
        let order = definition.order.iter().map(|key| {
            Ok(SortKey { column: self.window_operand(&key.expr)?, descending: is_descending(key) })
        });
        let order = order.collect::<Result<Vec<_>>>()?;
        let frame = self.frame(&definition)?;

        let mut calls = Vec::new();
        for (function, model) in self.window_functions(name, call)? {
            calls.push((self.found.columns.computed(&model), WindowCall { function, frame: frame.clone() }));
        }
        let value = combine(calls.iter().map(|(id, _)| Expr::Column(*id)).collect());
        let windows = &mut self.block().windows;
        match windows.iter_mut().find(|window| window.partition == partition && window.order == order) {
            Some(window) => window.calls.extend(calls),
            None => windows.push(PendingWindow { partition, order, calls }),
        }
        // MySQL passes every window's result through a temporary table.
        Ok(if self.found.columns.hides_digits(&value) { Op::Stored.of([value]) } else { value })
    }

    /// Each function with an expression whose collation its result has.
    fn window_functions(
        &mut self,
        name: &str,
        call: &'a ast::Function,
    ) -> Result<Vec<(WindowFunction, Expr)>> {
        let arguments = arguments(call)?;
        let argument = |index: usize| {
            arguments.get(index).copied().ok_or_else(|| Error::syntax("an argument is missing"))
        };
        let mut model = Expr::NULL;
        let function = match name {
            "ROW_NUMBER" => WindowFunction::RowNumber,
            "RANK" => WindowFunction::Rank,
            "DENSE_RANK" => WindowFunction::DenseRank,
            "PERCENT_RANK" => WindowFunction::PercentRank,
            "CUME_DIST" => WindowFunction::CumeDist,
            "NTILE" => WindowFunction::Ntile(self.count(argument(0)?)?.max(1)),
            "LEAD" | "LAG" => {
                let distance = i128::from(arguments.get(1).map_or(Ok(1), |distance| self.count(distance))?);
                model = self.expr(argument(0)?)?;
                let default = arguments.get(2).map(|default| self.window_operand(default)).transpose()?;
                let value = self.window_input(model.clone());
                WindowFunction::Shift {
                    value,
                    distance: if name == "LAG" { -distance } else { distance },
                    default,
                }
            }
            "FIRST_VALUE" | "LAST_VALUE" | "NTH_VALUE" => {
                let position = if name == "NTH_VALUE" {
                    self.count(argument(1)?)?
                } else {
                    u64::from(name == "FIRST_VALUE")
                };
                model = self.expr(argument(0)?)?;
                WindowFunction::Nth { value: self.window_input(model.clone()), position }
            }
            _ => {
                let drafts = self.drafts(name, call)?.into_iter().map(|draft| {
                    let model = draft.model();
                    (WindowFunction::Aggregate(draft.finish(|expr| self.window_input(expr))), model)
                });
                return Ok(drafts.collect());
            }
        };
        Ok(vec![(function, Expr::call("", [model]))])
    }

    fn window_operand(&mut self, expr: &'a ast::Expr) -> Result<ColumnId> {
        let expr = self.expr(expr)?;
        Ok(self.window_input(expr))
    }

    /// Even a bare column gets a new id, since ROLLUP may yet put another column in its place.
    fn window_input(&mut self, expr: Expr) -> ColumnId {
        let last = self.blocks.len() - 1;
        self.blocks[last].window_inputs.column(expr, |_| false, &mut self.found.columns)
    }

    fn count(&self, expr: &ast::Expr) -> Result<u64> {
        let literal = if let ast::Expr::Value(value) = expr {
            self.statement.literal(position(value.span).start)
        } else {
            None
        };
        match literal {
            Some(Literal::Int(number)) if number >= 0 => Ok(number as u64),
            _ => Err(Error::unsupported("a window's row count that is not an integer literal")),
        }
    }

    fn definition(&self, spec: &'a ast::WindowSpec, depth: usize) -> Result<Definition<'a>> {
        let base = spec
            .window_name
            .as_ref()
            .map(|name| self.named_definition(name, depth + 1))
            .transpose()?
            .unwrap_or_default();
        Ok(Definition {
            partition: if spec.partition_by.is_empty() { base.partition } else { &spec.partition_by },
            order: if spec.order_by.is_empty() { base.order } else { &spec.order_by },
            frame: spec.window_frame.as_ref().or(base.frame),
        })
    }

    fn named_definition(&self, name: &ast::Ident, depth: usize) -> Result<Definition<'a>> {
        let named = self.named_windows.last().copied().unwrap_or_default();
        match named.iter().find(|window| same_column(&window.0.value, &name.value) && depth <= named.len()) {
            Some(ast::NamedWindowDefinition(_, NamedWindowExpr::WindowSpec(spec))) => {
                self.definition(spec, depth)
            }
            _ => Err(Error::syntax(format_args!("the window {} is not defined", name.value))),
        }
    }

    fn frame(&mut self, definition: &Definition<'a>) -> Result<Frame> {
        let Some(frame) = definition.frame else {
            return Ok(Frame { start: FrameEdge::Unbounded, end: FrameEdge::Peers });
        };
        let by_rows = frame.units == WindowFrameUnits::Rows;
        let start = self.edge(&frame.start_bound, by_rows, definition)?;
        let end = match &frame.end_bound {
            Some(bound) => self.edge(bound, by_rows, definition)?,
            None => self.edge(&WindowFrameBound::CurrentRow, by_rows, definition)?,
        };
        Ok(Frame { start, end })
    }

    fn edge(
        &mut self,
        bound: &'a WindowFrameBound,
        by_rows: bool,
        definition: &Definition<'a>,
    ) -> Result<FrameEdge> {
        let (distance, forward) = match bound {
            WindowFrameBound::CurrentRow => {
                return Ok(if by_rows { FrameEdge::Rows(0) } else { FrameEdge::Peers });
            }
            WindowFrameBound::Preceding(None) | WindowFrameBound::Following(None) => {
                return Ok(FrameEdge::Unbounded);
            }
            WindowFrameBound::Preceding(Some(distance)) => (distance, false),
            WindowFrameBound::Following(Some(distance)) => (distance, true),
        };
        if by_rows {
            return Ok(FrameEdge::Rows(i128::from(self.count(distance)?) * if forward { 1 } else { -1 }));
        }
        let key = definition.order.first().ok_or_else(|| Error::syntax("RANGE needs ORDER BY"))?;
        let (mut value, distance) = (self.expr(&key.expr)?, self.expr(distance)?);
        if !matches!(&distance, Expr::Apply(op, _) if op.name() == "INTERVAL") {
            // In decimal, an unsigned key can go below zero and a BIGINT above its range.
            value = Op::Arithmetic(Arithmetic::Add).of([
                value,
                Expr::Constant(crate::planner::expr::Constant::Fixed(Literal::Decimal(0.into()))),
            ]);
        }
        let step = if forward != is_descending(key) { Arithmetic::Add } else { Arithmetic::Subtract };
        Ok(FrameEdge::Value(self.window_input(Op::Arithmetic(step).of([value, distance]))))
    }
}
