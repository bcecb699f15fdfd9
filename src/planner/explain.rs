//! The text of EXPLAIN: a line for each operator, children indented by two spaces.

use std::collections::HashMap;

use super::DistributedPlan;
use super::expr::{ColumnId, Expr};
use super::placement::Placement;
use super::plan::{AggregateCall, AggregateFunction, Distribution, Join, JoinKind, Plan, SortKey, View};
use super::render::{self, Dialect, Sql, Tables};
use super::{Analysis, Destination};
use crate::catalog::{Catalog, Layout, Table};
use crate::sql::{Placeholders, Statement};

fn quoted(text: &str) -> String {
    format!("\"{}\"", text.replace('"', "\\\""))
}

/// `[0-3,6]`
fn ranges(partitions: &[usize]) -> String {
    let runs = partitions.chunk_by(|before, after| before + 1 == *after);
    let run = |run: &[usize]| {
        if let [first, .., last] = run { format!("{first}-{last}") } else { run[0].to_string() }
    };
    format!("[{}]", runs.map(run).collect::<Vec<_>>().join(","))
}

fn logical_view<'a>(
    tables: impl Iterator<Item = (&'a Table, Vec<usize>)>,
    count: usize,
    sql: &str,
) -> String {
    let name = |(table, partitions): (&Table, Vec<usize>)| match table.layout {
        Layout::Sharded { .. } => format!("{}_{}", table.name, ranges(&partitions)),
        _ => table.name.clone(),
    };
    format!(
        "LogicalView(tables={}, shardCount={count}, sql={})",
        quoted(&tables.map(name).collect::<Vec<_>>().join(",")),
        quoted(sql)
    )
}

/// The plan of a statement that goes whole to `count` places.
pub fn explain_routed(statement: &Statement, tables: Vec<(&Table, Vec<usize>)>, count: usize) -> String {
    let text = statement.spliced(&[], Placeholders::Fill);
    logical_view(tables.into_iter(), count, statement.syntax.charset.decode(&text).trim())
}

impl Analysis {
    /// Each table that the statement names, with the partitions that these destinations put in its place.
    pub fn partitions_at(
        &self,
        destinations: &[Destination],
        catalog: &Catalog,
    ) -> Vec<(&Table, Vec<usize>)> {
        let partitions = |reference: &super::Reference| {
            let group = catalog.group_of(&reference.table)?;
            let edits = destinations
                .iter()
                .flat_map(|each| &each.edits)
                .filter(|edit| edit.span.start == reference.span.start);
            edits
                .map(|edit| {
                    (0..group.partitions.len())
                        .find(|at| group.qualifier(*at).as_bytes().starts_with(&edit.text))
                })
                .collect::<Option<Vec<_>>>()
        };
        self.references
            .iter()
            .map(|reference| (&*reference.table, partitions(reference).unwrap_or_default()))
            .collect()
    }
}

impl DistributedPlan {
    pub fn explain(&self, statement: &Statement) -> Vec<String> {
        let mut printer = Printer { plan: self, statement, lines: Vec::new() };
        printer.print(&self.root, 0, false);
        printer.lines
    }
}

struct Printer<'a> {
    plan: &'a DistributedPlan,
    statement: &'a Statement<'a>,
    lines: Vec<String>,
}

impl Printer<'_> {
    fn text(&self, sql: Sql) -> String {
        self.statement.syntax.charset.decode(&sql.text(self.statement, Tables::Real(""))).into_owned()
    }

    fn label(&self, id: ColumnId) -> Sql {
        self.plan.columns.label(id).into()
    }

    fn list(&self, parts: impl Iterator<Item = Sql>, separator: &str) -> String {
        quoted(&self.text(Sql::join(parts, separator)))
    }

    fn labels(&self, ids: &[ColumnId]) -> String {
        self.list(ids.iter().map(|id| self.label(*id)), ", ")
    }

    fn expressions<'e>(&self, exprs: impl IntoIterator<Item = &'e Expr>, separator: &str) -> String {
        self.list(exprs.into_iter().map(|expr| render::expression(expr, &|id| self.label(id))), separator)
    }

    fn order(&self, keys: &[SortKey]) -> String {
        self.list(
            keys.iter()
                .map(|key| crate::sql![self.label(key.column), if key.descending { " DESC" } else { "" }]),
            ", ",
        )
    }

    fn call(&self, call: &AggregateCall) -> Sql {
        let function = if call.function == AggregateFunction::SumCounts {
            AggregateFunction::Sum
        } else {
            call.function.clone()
        };
        render::aggregate_call(&AggregateCall { function, ..call.clone() }, &|id| self.label(id))
    }

    fn line(&mut self, depth: usize, text: String) {
        self.lines.push(format!("{}{text}", "  ".repeat(depth)));
    }

    fn print(&mut self, plan: &Plan, depth: usize, merged: bool) {
        let text = match plan {
            Plan::View(view) => return self.view(view, depth, merged),
            Plan::Filter { conditions, .. } => {
                format!("Filter(condition={})", self.expressions(conditions, " AND "))
            }
            Plan::Project { columns, .. } => {
                format!("Project(columns={})", self.expressions(columns.iter().map(|(_, expr)| expr), ", "))
            }
            Plan::Join(join) => self.join(join),
            Plan::Aggregate(aggregate) => {
                let calls = self.list(aggregate.calls.iter().map(|(_, call)| self.call(call)), ", ");
                format!(
                    "{}HashAgg(group={}, calls={calls})",
                    if aggregate.partial { "Partial" } else { "" },
                    self.labels(&aggregate.keys)
                )
            }
            Plan::Window(window) => format!(
                "Window(partition={}, order={})",
                self.labels(&window.partition),
                self.order(&window.order)
            ),
            Plan::Sort { keys, merges, .. } => {
                format!("{}Sort(order={})", if *merges { "Merge" } else { "" }, self.order(keys))
            }
            Plan::Limit { offset, count, .. } => format!(
                "Limit(offset={}, fetch={})",
                offset.value(self.statement),
                count.value(self.statement)
            ),
            Plan::Union { .. } => "UnionAll".to_owned(),
            Plan::Recursive(recursive) => format!("RecursiveUnion(distinct={})", recursive.distinct),
            Plan::Share(share) => format!("ShareOuter(keys={})", self.labels(&share.keys)),
            Plan::Kept { columns, .. } => format!("KeptRows(columns={})", self.labels(columns)),
            Plan::JsonTable { document, .. } => {
                format!("JsonTable(document={})", self.expressions([document], ""))
            }
            Plan::OneRow | Plan::Scan(_) => "Values".to_owned(),
        };
        self.line(depth, text);
        for input in plan.inputs() {
            self.print(input, depth + 1, matches!(plan, Plan::Sort { merges: true, .. }));
        }
    }

    fn join(&self, join: &Join) -> String {
        let mut conditions = join.on.clone();
        let kind = match &join.kind {
            JoinKind::Inner => "inner",
            JoinKind::Left => "left",
            JoinKind::Right => "right",
            JoinKind::Full => "full",
            JoinKind::Semi => "semi",
            JoinKind::Anti => "anti",
            JoinKind::Single => "single",
            JoinKind::Mark { test, .. } => {
                conditions.extend(test.iter().flat_map(|test| test.conditions()));
                "mark"
            }
        };
        let (left, right) = (join.left.column_set(), join.right.column_set());
        let hashed = conditions.iter().any(|condition| condition.as_join_key(&left, &right).is_some());

        let (name, distribution) = match join.distribution {
            Distribution::Merge => ("MergeJoin", "shuffle"),
            Distribution::Shuffle if hashed => ("HashJoin", "shuffle"),
            _ => (if hashed { "HashJoin" } else { "NestedLoopJoin" }, "broadcast"),
        };
        format!(
            "{name}(type={kind}, distribution={distribution}, condition={})",
            self.expressions(&conditions, " AND ")
        )
    }

    fn view(&mut self, view: &View, mut depth: usize, merged: bool) {
        let partitions = match &view.placement {
            Placement::Partitioned(spread) => spread.pruning.partitions(&spread.group, self.statement),
            _ => vec![0],
        };
        if partitions.len() > 1 && !merged {
            self.line(depth, "Gather(concurrent=true)".to_owned());
            depth += 1;
        }
        let mut tables = Vec::new();
        view.plan.walk(&mut |node| {
            if let Plan::Scan(scan) = node {
                tables.push((&*scan.table, partitions.clone()));
            }
        });
        let dialect =
            Dialect { mariadb: self.statement.syntax.is_mariadb(), lock: self.plan.lock.as_deref() };
        let sql = self.text(render::fragment(view, dialect, &HashMap::new()));
        self.line(depth, logical_view(tables.into_iter(), partitions.len(), &sql));
    }
}
