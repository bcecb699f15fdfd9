//! The plan: one tree of operators, from the binder's output to what the executor runs.

use std::sync::Arc;

use super::expr::{ColumnId, ColumnSet, Comparison, Constant, Expr, Op, columns_of};
use super::placement::Placement;
use crate::catalog::Table;
use crate::sql::{Literal, Statement};

#[derive(Clone, Debug, Default)]
pub enum Plan {
    /// One row with no columns: what a SELECT without FROM reads.
    #[default]
    OneRow,
    Scan(Scan),
    /// A `JSON_TABLE` in FROM; `definition` is its text after the document.
    JsonTable {
        document: Expr,
        definition: Vec<u8>,
        columns: Vec<(ColumnId, String)>,
    },
    Filter {
        input: Box<Plan>,
        conditions: Vec<Expr>,
    },
    Project {
        input: Box<Plan>,
        columns: Vec<(ColumnId, Expr)>,
    },
    Join(Box<Join>),
    Aggregate(Box<Aggregate>),
    Window(Box<Window>),
    /// With `merges`, every partition's rows arrive sorted already.
    Sort {
        input: Box<Plan>,
        keys: Vec<SortKey>,
        merges: bool,
    },
    Limit {
        input: Box<Plan>,
        offset: Amount,
        count: Amount,
    },
    /// UNION ALL. Each input comes with its columns in the order of `columns`.
    Union {
        inputs: Vec<(Plan, Vec<ColumnId>)>,
        columns: Vec<ColumnId>,
    },
    Recursive(Box<Recursive>),
    Share(Box<Share>),
    /// Rows that a [`Recursive`] or a [`Share`] above keeps.
    Kept {
        slot: Slot,
        columns: Vec<ColumnId>,
    },
    /// A fragment that shards run: the `LogicalView` of EXPLAIN.
    View(Box<View>),
}

#[derive(Clone, Debug)]
pub struct Scan {
    pub table: Arc<Table>,
    /// The token at which the statement names it; none inside a view.
    pub reference: Option<usize>,
    /// Each with its position in the table.
    pub columns: Vec<(ColumnId, usize)>,
}

/// The right side may read the left side's columns, until the planner has removed that correlation.
#[derive(Clone, Debug)]
pub struct Join {
    pub kind: JoinKind,
    pub left: Plan,
    pub right: Plan,
    pub on: Vec<Expr>,
    pub distribution: Distribution,
}

#[derive(Clone, Debug, PartialEq)]
pub enum JoinKind {
    Inner,
    Left,
    /// Only in finished plans: a left join turned round, so that the smaller side is built.
    Right,
    Full,
    Semi,
    Anti,
    /// A left join that fails on a second match: a scalar subquery.
    Single,
    /// Every left row, with the outcome of EXISTS or, given a test, of `… ANY (…)`.
    Mark {
        column: ColumnId,
        test: Option<AnyTest>,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub struct AnyTest {
    pub comparison: Comparison,
    pub left: Vec<Expr>,
    pub right: Vec<Expr>,
}

/// How a join in the proxy spreads its right side, which it builds, over the workers.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Distribution {
    Broadcast,
    Shuffle,
}

#[derive(Clone, Debug)]
pub struct Aggregate {
    pub input: Plan,
    pub keys: Vec<ColumnId>,
    pub calls: Vec<(ColumnId, AggregateCall)>,
    /// A group may come out several times; another aggregate above finishes it.
    pub partial: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct AggregateCall {
    pub function: AggregateFunction,
    pub arguments: Vec<ColumnId>,
    /// Rows that agree on these count once.
    pub distinct: Vec<ColumnId>,
    pub order: Vec<SortKey>,
    /// Only rows in which this is 1 count.
    pub mask: Option<ColumnId>,
}

/// AVG is absent: the binder writes it as SUM / COUNT.
#[derive(Clone, Debug, PartialEq)]
pub enum AggregateFunction {
    Count,
    /// The sum of partial counts.
    SumCounts,
    Sum,
    Min,
    Max,
    /// A column that is neither grouped nor aggregated. It keeps its id.
    AnyValue,
    BitAnd,
    BitOr,
    BitXor,
    Variance {
        sample: bool,
        root: bool,
    },
    GroupConcat {
        separator: Vec<u8>,
    },
    /// Its arguments are the element, then the array of just that element.
    JsonArray,
    /// Its arguments are the key, the value, then the object of just that member.
    JsonObject,
}

#[derive(Clone, Debug)]
pub struct Window {
    pub input: Plan,
    pub partition: Vec<ColumnId>,
    pub order: Vec<SortKey>,
    pub calls: Vec<(ColumnId, WindowCall)>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct WindowCall {
    pub function: WindowFunction,
    pub frame: Frame,
}

#[derive(Clone, Debug, PartialEq)]
pub enum WindowFunction {
    RowNumber,
    Rank,
    DenseRank,
    PercentRank,
    CumeDist,
    Ntile(u64),
    /// LEAD, or LAG with a negative distance.
    Shift {
        value: ColumnId,
        distance: i128,
        default: Option<ColumnId>,
    },
    /// NTH_VALUE from 1, or LAST_VALUE for 0.
    Nth {
        value: ColumnId,
        position: u64,
    },
    Aggregate(AggregateCall),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Frame {
    pub start: FrameEdge,
    pub end: FrameEdge,
}

#[derive(Clone, Debug, PartialEq)]
pub enum FrameEdge {
    Unbounded,
    /// This many rows after the current one.
    Rows(i128),
    /// The current row's peers.
    Peers,
    /// Where the order key reaches this column's value, which is the key moved by the RANGE distance.
    Value(ColumnId),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct SortKey {
    pub column: ColumnId,
    pub descending: bool,
}

/// A row count: the sum of some of the statement's literals.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Amount(pub Vec<Constant>);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Slot(pub ColumnId);

/// A recursive CTE: `step` runs on the rows that the last round added, until it adds none.
#[derive(Clone, Debug)]
pub struct Recursive {
    pub anchor: (Plan, Vec<ColumnId>),
    pub step: (Plan, Vec<ColumnId>),
    pub slot: Slot,
    pub distinct: bool,
    pub columns: Vec<ColumnId>,
}

/// Runs `input` once and numbers its distinct `keys`. `body` then reads the rows, each followed by its
/// number, from one slot, and the keys, each followed by its number, from another.
#[derive(Clone, Debug)]
pub struct Share {
    pub input: Plan,
    pub columns: Vec<ColumnId>,
    pub keys: Vec<ColumnId>,
    pub rows: Slot,
    pub distinct_keys: Slot,
    pub body: Plan,
}

#[derive(Clone, Debug)]
pub struct View {
    pub plan: Plan,
    pub placement: Placement,
    pub columns: Vec<ColumnId>,
}

impl Amount {
    pub fn fixed(count: u64) -> Amount {
        Amount(vec![Constant::Fixed(Literal::Int(count.into()))])
    }

    pub fn plus(&self, other: &Amount) -> Amount {
        Amount([&self.0[..], &other.0[..]].concat())
    }

    pub fn value(&self, statement: &Statement) -> u64 {
        let term = |constant: &Constant| match constant.literal(statement) {
            Literal::Int(number) => number.clamp(0, u64::MAX.into()) as u64,
            Literal::Text(text) => crate::value::leading_double(&text) as u64,
            Literal::Decimal(number) => number.to_double().round() as u64,
            Literal::Double(number) => number.round() as u64,
            _ => 0,
        };
        self.0.iter().map(term).fold(0, u64::saturating_add)
    }
}

impl AnyTest {
    /// The conditions that together make the test true.
    pub fn conditions(&self) -> impl Iterator<Item = Expr> {
        self.left
            .iter()
            .zip(&self.right)
            .map(|(left, right)| left.clone().compare(self.comparison, right.clone()))
    }
}

impl JoinKind {
    pub fn outputs_right(&self) -> bool {
        !matches!(self, JoinKind::Semi | JoinKind::Anti | JoinKind::Mark { .. })
    }
}

impl Join {
    /// The left side's columns that the right side reads.
    pub fn correlation(&self) -> ColumnSet {
        let free = self.right.free_columns();
        if free.is_empty() { free } else { &free & &self.left.column_set() }
    }
}

impl AggregateCall {
    pub fn new(function: AggregateFunction, arguments: Vec<ColumnId>) -> Self {
        AggregateCall { function, arguments, distinct: Vec::new(), order: Vec::new(), mask: None }
    }

    pub fn inputs(&self) -> impl Iterator<Item = ColumnId> {
        let order = self.order.iter().map(|key| key.column);
        self.arguments.iter().chain(&self.distinct).copied().chain(order).chain(self.mask)
    }
}

impl WindowCall {
    pub fn row_number() -> WindowCall {
        let frame = Frame { start: FrameEdge::Unbounded, end: FrameEdge::Unbounded };
        WindowCall { function: WindowFunction::RowNumber, frame }
    }

    pub fn inputs(&self) -> Vec<ColumnId> {
        let edge = |edge: &FrameEdge| if let FrameEdge::Value(column) = edge { Some(*column) } else { None };
        let mut inputs: Vec<_> = [&self.frame.start, &self.frame.end].into_iter().filter_map(edge).collect();
        match &self.function {
            WindowFunction::Shift { value, default, .. } => {
                inputs.extend([*value].into_iter().chain(*default))
            }
            WindowFunction::Nth { value, .. } => inputs.push(*value),
            WindowFunction::Aggregate(call) => inputs.extend(call.inputs()),
            _ => {}
        }
        inputs
    }
}

/// Building.
impl Plan {
    pub fn filter(self, conditions: impl IntoIterator<Item = Expr>) -> Plan {
        let conditions: Vec<_> = conditions.into_iter().flat_map(|each| each.split(&Op::And)).collect();
        if conditions.is_empty() { self } else { Plan::Filter { input: Box::new(self), conditions } }
    }

    pub fn project(self, columns: Vec<(ColumnId, Expr)>) -> Plan {
        Plan::Project { input: Box::new(self), columns }
    }

    /// Adds columns to those that it has.
    pub fn extend(self, added: Vec<(ColumnId, Expr)>) -> Plan {
        if added.is_empty() {
            return self;
        }
        let kept = self.columns().into_iter().map(|id| (id, id.into()));
        self.project(kept.chain(added).collect())
    }

    pub fn join(self, kind: JoinKind, right: Plan, on: Vec<Expr>) -> Plan {
        Plan::Join(Box::new(Join { kind, left: self, right, on, distribution: Distribution::Broadcast }))
    }

    pub fn aggregate(
        self,
        keys: impl IntoIterator<Item = ColumnId>,
        calls: Vec<(ColumnId, AggregateCall)>,
    ) -> Plan {
        Plan::Aggregate(Box::new(Aggregate { input: self, keys: unique(keys), calls, partial: false }))
    }

    /// Adds each row's number among those that agree on `partition`.
    pub fn number_rows(self, partition: Vec<ColumnId>, order: Vec<SortKey>, number: ColumnId) -> Plan {
        Plan::Window(Box::new(Window {
            input: self,
            partition,
            order,
            calls: vec![(number, WindowCall::row_number())],
        }))
    }

    pub fn sort(self, keys: Vec<SortKey>) -> Plan {
        if keys.is_empty() { self } else { Plan::Sort { input: Box::new(self), keys, merges: false } }
    }

    pub fn limit(self, offset: Amount, count: Amount) -> Plan {
        Plan::Limit { input: Box::new(self), offset, count }
    }
}

pub fn unique(ids: impl IntoIterator<Item = ColumnId>) -> Vec<ColumnId> {
    let mut seen = ColumnSet::new();
    ids.into_iter().filter(|id| seen.insert(*id)).collect()
}

pub fn ids<T>(columns: &[(ColumnId, T)]) -> impl Iterator<Item = ColumnId> {
    columns.iter().map(|(id, _)| *id)
}

/// Walking.
impl Plan {
    /// Its output, in order.
    pub fn columns(&self) -> Vec<ColumnId> {
        match self {
            Plan::OneRow => Vec::new(),
            Plan::Scan(scan) => ids(&scan.columns).collect(),
            Plan::JsonTable { columns, .. } => ids(columns).collect(),
            Plan::Project { columns, .. } => ids(columns).collect(),
            Plan::Filter { input, .. } | Plan::Sort { input, .. } | Plan::Limit { input, .. } => {
                input.columns()
            }
            Plan::Join(join) => {
                let mut columns = join.left.columns();
                match &join.kind {
                    JoinKind::Mark { column, .. } => columns.push(*column),
                    kind if kind.outputs_right() => columns.extend(join.right.columns()),
                    _ => {}
                }
                columns
            }
            Plan::Aggregate(aggregate) => {
                aggregate.keys.iter().copied().chain(ids(&aggregate.calls)).collect()
            }
            Plan::Window(window) => window.input.columns().into_iter().chain(ids(&window.calls)).collect(),
            Plan::Union { columns, .. } | Plan::Kept { columns, .. } => columns.clone(),
            Plan::Recursive(recursive) => recursive.columns.clone(),
            Plan::Share(share) => share.body.columns(),
            Plan::View(view) => view.columns.clone(),
        }
    }

    pub fn column_set(&self) -> ColumnSet {
        self.columns().into_iter().collect()
    }

    pub fn inputs(&self) -> Vec<&Plan> {
        match self {
            Plan::OneRow | Plan::Scan(_) | Plan::JsonTable { .. } | Plan::Kept { .. } => Vec::new(),
            Plan::Filter { input, .. }
            | Plan::Project { input, .. }
            | Plan::Sort { input, .. }
            | Plan::Limit { input, .. } => vec![input],
            Plan::Join(join) => vec![&join.left, &join.right],
            Plan::Aggregate(aggregate) => vec![&aggregate.input],
            Plan::Window(window) => vec![&window.input],
            Plan::Union { inputs, .. } => inputs.iter().map(|(input, _)| input).collect(),
            Plan::Recursive(recursive) => vec![&recursive.anchor.0, &recursive.step.0],
            Plan::Share(share) => vec![&share.input, &share.body],
            Plan::View(view) => vec![&view.plan],
        }
    }

    pub fn inputs_mut(&mut self) -> Vec<&mut Plan> {
        match self {
            Plan::OneRow | Plan::Scan(_) | Plan::JsonTable { .. } | Plan::Kept { .. } => Vec::new(),
            Plan::Filter { input, .. }
            | Plan::Project { input, .. }
            | Plan::Sort { input, .. }
            | Plan::Limit { input, .. } => vec![input],
            Plan::Join(join) => vec![&mut join.left, &mut join.right],
            Plan::Aggregate(aggregate) => vec![&mut aggregate.input],
            Plan::Window(window) => vec![&mut window.input],
            Plan::Union { inputs, .. } => inputs.iter_mut().map(|(input, _)| input).collect(),
            Plan::Recursive(recursive) => vec![&mut recursive.anchor.0, &mut recursive.step.0],
            Plan::Share(share) => vec![&mut share.input, &mut share.body],
            Plan::View(view) => vec![&mut view.plan],
        }
    }

    pub fn map_inputs(mut self, mut change: impl FnMut(Plan) -> Plan) -> Plan {
        self.inputs_mut().into_iter().for_each(|input| *input = change(std::mem::take(input)));
        self
    }

    pub fn try_map_inputs<E>(mut self, mut change: impl FnMut(Plan) -> Result<Plan, E>) -> Result<Plan, E> {
        for input in self.inputs_mut() {
            *input = change(std::mem::take(input))?;
        }
        Ok(self)
    }

    /// This node's own expressions. Only these can read an outer query's columns.
    pub fn expressions(&self) -> Vec<&Expr> {
        match self {
            Plan::JsonTable { document, .. } => vec![document],
            Plan::Filter { conditions, .. } => conditions.iter().collect(),
            Plan::Project { columns, .. } => columns.iter().map(|(_, expr)| expr).collect(),
            Plan::Join(join) => match &join.kind {
                JoinKind::Mark { test: Some(test), .. } => {
                    join.on.iter().chain(&test.left).chain(&test.right).collect()
                }
                _ => join.on.iter().collect(),
            },
            _ => Vec::new(),
        }
    }

    pub fn expressions_mut(&mut self) -> Vec<&mut Expr> {
        match self {
            Plan::JsonTable { document, .. } => vec![document],
            Plan::Filter { conditions, .. } => conditions.iter_mut().collect(),
            Plan::Project { columns, .. } => columns.iter_mut().map(|(_, expr)| expr).collect(),
            Plan::Join(join) => match &mut join.kind {
                JoinKind::Mark { test: Some(test), .. } => {
                    join.on.iter_mut().chain(&mut test.left).chain(&mut test.right).collect()
                }
                _ => join.on.iter_mut().collect(),
            },
            _ => Vec::new(),
        }
    }

    /// Visits every node, parents first.
    pub fn walk<'a>(&'a self, visit: &mut impl FnMut(&'a Plan)) {
        visit(self);
        self.inputs().into_iter().for_each(|input| input.walk(visit));
    }

    pub fn replace_everywhere(&mut self, replacement: &mut impl FnMut(&Expr) -> Option<Expr>) {
        self.expressions_mut().into_iter().for_each(|expr| expr.replace(replacement));
        self.inputs_mut().into_iter().for_each(|input| input.replace_everywhere(replacement));
    }

    /// The columns that it reads from an outer query.
    pub fn free_columns(&self) -> ColumnSet {
        let (mut read, mut made) = (ColumnSet::new(), ColumnSet::new());
        self.walk(&mut |node| {
            read.extend(columns_of(node.expressions()));
            match node {
                Plan::Filter { .. } | Plan::Sort { .. } | Plan::Limit { .. } | Plan::Share(_) => {}
                Plan::Window(window) => made.extend(ids(&window.calls)),
                Plan::Join(join) => {
                    if let JoinKind::Mark { column, .. } = join.kind {
                        made.insert(column);
                    }
                }
                _ => made.extend(node.columns()),
            }
        });
        &read - &made
    }
}
