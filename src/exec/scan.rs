//! The `LogicalView` operator: sends a fragment to its partitions and decodes their rows into batches.

use std::collections::BTreeMap;
use std::sync::Arc;

use async_stream::try_stream;
use async_trait::async_trait;
use futures::{StreamExt, TryStreamExt};

use super::gather::detach;
use super::spool::Spool;
use super::{Context, Lane, Operator};
use crate::catalog::{HOME, ShardId};
use crate::error::{Error, Result};
use crate::planner::placement::Placement;
use crate::planner::render::{Sql, Tables};
use crate::shard::{Event, Link};
use crate::sql::Statement;
use crate::value::{BATCH_BYTES, BATCH_ROWS, Batch, Column, Type, Value};
use crate::wire::Fields;

/// Statements are pipelined only while they surely fit in the socket's buffers. Beyond that, the shard could
/// block on sending rows while the proxy blocks on sending SQL.
const PIPELINE_BYTES: usize = 16 << 10;

pub(super) struct Scan {
    pub sql: Sql,
    pub placement: Placement,
    pub types: Vec<Type>,
}

pub(super) struct Target<'a> {
    pub shard: ShardId,
    partition: usize,
    qualifier: &'a str,
}

pub(super) fn targets<'a>(placement: &'a Placement, statement: &Statement) -> Vec<Target<'a>> {
    let Placement::Partitioned(spread) = placement else {
        return vec![Target { shard: HOME, partition: 0, qualifier: "" }];
    };
    let target = |partition: usize| Target {
        shard: spread.group.partitions[partition].shard,
        partition,
        qualifier: spread.group.qualifier(partition),
    };
    spread.pruning.partitions(&spread.group, statement).into_iter().map(target).collect()
}

/// Reads rows until a batch is full or the result ends. Returns the batch and whether the result has ended.
pub(super) async fn read_batch(
    link: &mut Link,
    types: &[Type],
    most_rows: usize,
    most_bytes: usize,
) -> Result<(Batch, bool)> {
    let (mut columns, mut rows, mut bytes) = (vec![Column::default(); types.len()], 0, 0);
    while rows < most_rows && bytes < most_bytes {
        match link.next().await? {
            Event::Row => {
                let mut fields = Fields(link.payload());
                for (column, kind) in columns.iter_mut().zip(types) {
                    let value = fields
                        .cell()
                        .and_then(|cell| cell.map_or(Some(Value::Null), |text| kind.parse(text)));
                    column.push(value.ok_or_else(|| {
                        Error::internal(format_args!("a shard sent a value that is no {:?}", kind.kind))
                    })?);
                }
                (rows, bytes) = (rows + 1, bytes + link.payload().len());
            }
            Event::Header(_) | Event::Column { .. } => {}
            Event::Done(_) | Event::End(_) => return Ok((Batch::new(columns, rows), true)),
        }
    }
    Ok((Batch::new(columns, rows), false))
}

impl Scan {
    /// A lane for each connection, with the number of partitions that it reads. An empty batch ends each.
    fn lanes(self: &Arc<Self>, context: &Arc<Context>) -> Vec<(Lane, usize)> {
        let mut work: BTreeMap<(ShardId, usize), Vec<String>> = BTreeMap::new();
        let shards = context.executor.meta.cluster.ids().len();
        for target in targets(&self.placement, &context.statement.get()) {
            // A partition always gets the same connection, so all fragments see it in one snapshot.
            let index = target.partition / shards % context.links.count(target.shard).max(1);
            work.entry((target.shard, index)).or_default().push(target.qualifier.to_owned());
        }
        let lane = |((shard, index), qualifiers): ((ShardId, usize), Vec<String>)| {
            let (scan, context, count) = (self.clone(), context.clone(), qualifiers.len());
            let rows = try_stream! {
                let mut link = context.links.take(shard, index).await?;
                let mut unsent = qualifiers.iter();
                for _ in 0..count {
                    let mut queued = if link.is_busy() { PIPELINE_BYTES } else { 0 };
                    while queued < PIPELINE_BYTES && let Some(qualifier) = unsent.next() {
                        let sql = scan.sql.text(&context.statement.get(), Tables::Real(qualifier));
                        queued += 2 * sql.len();
                        link.send(&sql);
                    }
                    loop {
                        let (batch, ended) = read_batch(&mut link, &scan.types, BATCH_ROWS, BATCH_BYTES).await?;
                        // A full batch of wide rows is as much work as one of narrow rows.
                        context.progress(if ended { batch.rows } else { BATCH_ROWS }).await;
                        if batch.rows > 0 {
                            yield batch;
                        }
                        if ended {
                            break;
                        }
                    }
                    yield Batch::default();
                }
            };
            (rows.boxed(), count)
        };
        work.into_iter().map(lane).collect()
    }

    /// A lane for each partition, all readable at once. Where partitions share a connection, all but the last
    /// are read ahead.
    pub async fn open_apart(self: &Arc<Self>, context: &Arc<Context>) -> Result<Vec<Lane>> {
        let split = async |(lane, count): (Lane, usize)| {
            let (mut lane, mut lanes) = (detach(lane, context), Vec::new());
            for _ in 1..count {
                let mut spool = Spool::new(context);
                while let Some(batch) = lane.try_next().await?.filter(|batch| batch.rows > 0) {
                    spool.push(batch)?;
                }
                lanes.push(spool.finish()?.read(context));
            }
            lanes.push(without_markers(lane));
            Ok::<_, Error>(lanes)
        };
        Ok(futures::future::try_join_all(self.lanes(context).into_iter().map(split))
            .await?
            .into_iter()
            .flatten()
            .collect())
    }
}

fn without_markers(lane: Lane) -> Lane {
    lane.try_filter(|batch| std::future::ready(batch.rows > 0)).boxed()
}

#[async_trait]
impl Operator for Scan {
    async fn open(self: Arc<Self>, context: Arc<Context>) -> Result<Vec<Lane>> {
        Ok(self.lanes(&context).into_iter().map(|(lane, _)| without_markers(lane)).collect())
    }
}
