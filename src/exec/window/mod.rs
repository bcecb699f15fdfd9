//! Window functions over sorted input. The rows go into a spool and are read through cursors, so a partition
//! of any size needs only a few batches in memory.

mod compile;

use std::cmp::Ordering;
use std::ops::Range;
use std::sync::Arc;

use async_stream::try_stream;
use async_trait::async_trait;
use futures::{StreamExt, TryStreamExt};

use super::accumulator::{Accumulator, State};
use super::eval::{Evaluator, Keys};
use super::gather::opened;
use super::spool::{Cursor, Spool};
use super::{Context, Lane, Operator};
use crate::error::Result;
use crate::value::{Batch, Column, KeyForm, Value};

struct Window {
    input: Arc<dyn Operator>,
    width: usize,
    partition: Keys,
    order: Keys,
    calls: Vec<Call>,
}

struct Call {
    function: Function,
    start: Edge,
    end: Edge,
}

enum Function {
    RowNumber,
    Rank,
    DenseRank,
    PercentRank,
    CumeDist,
    Ntile(u64),
    /// Its evaluator gives the value, and the default if there is one.
    Shift(i128, Evaluator),
    Nth(u64, Evaluator),
    Aggregate(Box<Accumulator>),
}

enum Edge {
    Unbounded,
    Rows(i128),
    Peers,
    Value { key: usize, bound: usize, form: KeyForm, descending: bool },
}

#[async_trait]
impl Operator for Window {
    async fn open(self: Arc<Self>, context: Arc<Context>) -> Result<Vec<Lane>> {
        let (mut input, mut spool) = (opened(self.input.clone(), context.clone()), Spool::new(&context));
        // After the input's columns come the two keys, then each call's operands.
        while let Some(batch) = input.try_next().await? {
            let keys = vec![
                self.partition.encode(&context, &batch).await?,
                self.order.encode(&context, &batch).await?,
            ];
            let mut wide = batch.clone().beside(Batch::new(keys, batch.rows));
            for call in &self.calls {
                match &call.function {
                    Function::Shift(_, operands) | Function::Nth(_, operands) => {
                        wide = wide.beside(operands.evaluate(&context, &batch).await?)
                    }
                    Function::Aggregate(accumulator) => {
                        wide = wide.beside(accumulator.prepare(&context, &batch).await?)
                    }
                    _ => {}
                }
            }
            spool.push(wide)?;
        }
        drop(input);
        let spool = spool.finish()?;
        let rows = try_stream! {
            let mut pass = Pass::new(&self, &spool);
            for index in 0..spool.chunk_count() {
                let mut batch = spool.chunk(index)?;
                let results = pass.results(&self, &batch)?;
                batch.columns.truncate(self.width);
                context.progress(batch.rows).await;
                yield batch.beside(results);
            }
        };
        Ok(vec![rows.boxed()])
    }
}

/// Where the current row stands.
#[derive(Default)]
struct Place {
    row: usize,
    partition: Range<usize>,
    peers: Range<usize>,
    dense_rank: usize,
}

struct Pass {
    place: Place,
    partition_end: Cursor,
    peers_end: Cursor,
    calls: Vec<CallState>,
}

struct CallState {
    /// Where the call's operands start.
    offset: usize,
    /// For each edge, its cursor and where it last stood; edges only move forward.
    edges: [(Cursor, usize); 2],
    head: Cursor,
    tail: Cursor,
    /// The rows that `state` has taken in.
    included: Range<usize>,
    state: State,
}

impl Pass {
    fn new(window: &Window, spool: &Arc<Spool>) -> Pass {
        let cursor = spool.cursor();
        let mut next_offset = window.width + 2;
        let call = |call: &Call| {
            let offset = next_offset;
            next_offset += match &call.function {
                Function::Shift(_, operands) | Function::Nth(_, operands) => operands.types.len(),
                Function::Aggregate(accumulator) => accumulator.width(),
                _ => 0,
            };
            let edges = [(cursor.clone(), 0), (cursor.clone(), 0)];
            CallState {
                offset,
                edges,
                head: cursor.clone(),
                tail: cursor.clone(),
                included: 0..0,
                state: State::default(),
            }
        };
        Pass {
            calls: window.calls.iter().map(call).collect(),
            place: Place::default(),
            partition_end: cursor.clone(),
            peers_end: cursor,
        }
    }

    fn results(&mut self, window: &Window, batch: &Batch) -> Result<Batch> {
        let (mut results, place) = (vec![Column::default(); window.calls.len()], &mut self.place);
        let (partition_key, order_key) = (window.width, window.width + 1);
        for row in 0..batch.rows {
            if place.row == place.partition.end {
                let (key, rest) =
                    (batch.columns[partition_key].get(row), place.row..self.partition_end.rows());
                place.partition =
                    place.row..self.partition_end.skip_while(rest, partition_key, |other| *other == key)?;
                place.dense_rank = 0;
            }
            if place.row == place.peers.end {
                let key = batch.columns[order_key].get(row);
                place.peers = place.row
                    ..self
                        .peers_end
                        .skip_while(place.row..place.partition.end, order_key, |other| *other == key)?;
                place.dense_rank += 1;
            }
            for ((call, state), result) in window.calls.iter().zip(&mut self.calls).zip(&mut results) {
                result.push(state.value(call, place, batch, row)?);
            }
            place.row += 1;
        }
        Ok(Batch::new(results, batch.rows))
    }
}

impl CallState {
    fn value<'a>(
        &'a mut self,
        call: &Call,
        place: &Place,
        batch: &'a Batch,
        row: usize,
    ) -> Result<Value<'a>> {
        let (start, size) = (place.partition.start, place.partition.len());
        let count = |number: usize| Value::Int(number as i128);
        Ok(match &call.function {
            Function::RowNumber => count(place.row - start + 1),
            Function::Rank => count(place.peers.start - start + 1),
            Function::DenseRank => count(place.dense_rank),
            Function::PercentRank => {
                Value::Double((place.peers.start - start) as f64 / (size - 1).max(1) as f64)
            }
            Function::CumeDist => Value::Double((place.peers.end - start) as f64 / size as f64),
            Function::Ntile(buckets) => {
                // The first `larger` buckets hold one row more.
                let (small, larger, index) =
                    (size / *buckets as usize, size % *buckets as usize, place.row - start);
                count(
                    1 + if index < larger * (small + 1) {
                        index / (small + 1)
                    } else {
                        (index - larger) / small
                    },
                )
            }
            Function::Shift(distance, operands) => match usize::try_from(place.row as i128 + distance) {
                Ok(other) if place.partition.contains(&other) => self.head.value(other, self.offset)?,
                _ if operands.types.len() == 1 => Value::Null,
                _ => batch.columns[self.offset + 1].get(row),
            },
            Function::Nth(position, _) => {
                let mut frame = self.frame(call, place, batch, row)?;
                let wanted =
                    if *position == 0 { frame.next_back() } else { frame.nth(*position as usize - 1) };
                wanted.map_or(Ok(Value::Null), |other| self.head.value(other, self.offset))?
            }
            Function::Aggregate(accumulator) => {
                let frame = self.frame(call, place, batch, row)?;
                self.slide(accumulator, frame)?;
                accumulator.finish(&self.state)?
            }
        })
    }

    fn frame(&mut self, call: &Call, place: &Place, batch: &Batch, row: usize) -> Result<Range<usize>> {
        let (partition, mut found) = (&place.partition, [0; 2]);
        for (is_end, (edge, (cursor, last))) in
            [&call.start, &call.end].into_iter().zip(&mut self.edges).enumerate()
        {
            let side = |range: &Range<usize>| if is_end == 1 { range.end } else { range.start };
            found[is_end] = match edge {
                Edge::Unbounded => side(partition),
                Edge::Rows(distance) => ((place.row + is_end) as i128 + distance)
                    .clamp(partition.start as i128, partition.end as i128)
                    as usize,
                Edge::Peers => side(&place.peers),
                Edge::Value { key, .. } if batch.columns[*key].is_null(row) => side(&place.peers),
                Edge::Value { key, bound, form, descending } => {
                    let bound = batch.columns[*bound].get(row);
                    let is_passed = |other: &Value| {
                        let order =
                            if other.is_null() { Ordering::Less } else { form.compare(other, &bound) };
                        let order = if *descending { order.reverse() } else { order };
                        // A bound beyond the calendar is NULL, and excludes nothing.
                        if bound.is_null() && !other.is_null() {
                            is_end == 1
                        } else {
                            order.is_lt() || order.is_eq() && is_end == 1
                        }
                    };
                    *last = cursor.skip_while(partition.start.max(*last)..partition.end, *key, is_passed)?;
                    *last
                }
            };
        }
        Ok(found[0]..found[1].max(found[0]))
    }

    fn slide(&mut self, accumulator: &Accumulator, frame: Range<usize>) -> Result<()> {
        let overlaps = self.included.start <= frame.start
            && frame.start <= self.included.end
            && self.included.end <= frame.end;
        if !overlaps
            || frame.start > self.included.start
                && (frame.start == self.included.end || !accumulator.can_remove())
        {
            (self.state, self.included) = (State::default(), frame.start..frame.start);
        }
        for gone in self.included.start..frame.start {
            let (columns, row) = self.tail.at(gone)?;
            accumulator.remove(&mut self.state, &columns[self.offset..], row);
        }
        for new in self.included.end..frame.end {
            let (columns, row) = self.head.at(new)?;
            accumulator.add(&mut self.state, &columns[self.offset..], row);
        }
        self.included = frame;
        Ok(())
    }
}
