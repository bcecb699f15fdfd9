//! Joining when the right side does not fit in memory. Both sides are split by key, again if need be. A part
//! that splitting does not shrink, because one key holds it, is built block by block instead.

use std::sync::Arc;

use async_stream::try_stream;
use futures::{StreamExt, TryStreamExt};
use parking_lot::Mutex;

use super::probe::Outcome;
use super::table::Table;
use super::{HashJoin, LEFT, RIGHT};
use crate::error::Result;
use crate::exec::gather::gather;
use crate::exec::spool::{Partitioner, Spool};
use crate::exec::{Context, Lane, Reservation};

struct Part {
    left: Arc<Spool>,
    right: Arc<Spool>,
    level: u64,
    may_split: bool,
}

impl HashJoin {
    /// `held` covers the first batches of `right`.
    pub(super) async fn spilled(
        self: Arc<Self>,
        right: Lane,
        held: Reservation,
        context: &Arc<Context>,
    ) -> Result<Vec<Lane>> {
        let right = self.split(RIGHT, right, 0, context).await?;
        drop(held);
        let left = self.split(LEFT, gather(self.keyed(LEFT, context).await?, context), 0, context).await?;
        let queue = Arc::new(Mutex::new(parts(left, right, 0)));
        Ok((0..context.executor.parallelism)
            .map(|_| self.clone().work_through(queue.clone(), context.clone()))
            .collect())
    }

    async fn split(
        &self,
        side: usize,
        mut rows: Lane,
        level: u64,
        context: &Context,
    ) -> Result<Vec<Arc<Spool>>> {
        let Some(keys) = &self.shared_keys else {
            return Ok(vec![Spool::on_disk(context).fill(rows).await?]);
        };
        let mut partitioner = Partitioner::new(context, level);
        while let Some(batch) = rows.try_next().await? {
            partitioner.push(&batch, &keys[side].encode(context, &batch).await?, 0..batch.rows as u32)?;
        }
        partitioner.finish()
    }

    fn work_through(self: Arc<Self>, queue: Arc<Mutex<Vec<Part>>>, context: Arc<Context>) -> Lane {
        let rows = try_stream! {
            let next_part = || queue.lock().pop();
            while let Some(Part { left, right, level, may_split }) = next_part() {
                let mut outcomes: Vec<Vec<Outcome>> = vec![Vec::new(); left.chunk_count()];
                let mut next_chunk = 0;
                loop {
                    let (mut block, mut reservation, mut fits) = (Vec::new(), context.reservation(), true);
                    while fits && next_chunk < right.chunk_count() {
                        let batch = right.chunk(next_chunk)?;
                        (fits, next_chunk) = (reservation.grow(self.memory_for(&batch)), next_chunk + 1);
                        block.push(batch);
                    }
                    let is_last = next_chunk == right.chunk_count();
                    // Reading the left side a few times is cheaper than writing both again.
                    if may_split && block.len() == next_chunk && 3 * next_chunk < right.chunk_count() {
                        drop((block, reservation));
                        let right = self.split(RIGHT, right.read(&context), level + 1, &context).await?;
                        let left = self.split(LEFT, left.read(&context), level + 1, &context).await?;
                        queue.lock().extend(parts(left, right, level + 1));
                        break;
                    }
                    let table = Table::build(&self, block, reservation, 1, &context).await?;
                    for (index, outcomes) in outcomes.iter_mut().enumerate() {
                        let batch = left.chunk(index)?;
                        context.progress(batch.rows).await;
                        outcomes.resize(batch.rows, Outcome::Unmatched);
                        let mut probe = self.probe(&table, &batch, outcomes);
                        while let Some(pairs) = probe.next(&context).await? {
                            yield pairs;
                        }
                        if is_last && let Some(rest) = self.conclude(&batch, &std::mem::take(outcomes)) {
                            yield rest;
                        }
                    }
                    for rest in self.unmatched_right(&table) {
                        yield rest;
                    }
                    if is_last {
                        break;
                    }
                }
            }
        };
        rows.boxed()
    }
}

fn parts(left: Vec<Arc<Spool>>, right: Vec<Arc<Spool>>, level: u64) -> Vec<Part> {
    let total: usize = right.iter().map(|part| part.rows).sum();
    left.into_iter()
        .zip(right)
        .map(|(left, right)| Part { may_split: 2 * right.rows < total, left, right, level })
        .collect()
}
