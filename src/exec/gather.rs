//! Joining lanes into one. A small query runs on its client's task, with no hand-over between threads. Once it
//! proves heavy, each lane moves to a task of its own on the worker threads.

use std::sync::Arc;

use futures::stream::{self, SelectAll};
use futures::{FutureExt, StreamExt, TryFutureExt};
use tokio::sync::{Mutex, mpsc};
use tokio::task::JoinSet;

use super::{Context, Lane, Operator};
use crate::error::{Error, Result};
use crate::value::Batch;

pub(super) fn gather(mut lanes: Vec<Lane>, context: &Arc<Context>) -> Lane {
    if lanes.len() == 1 { lanes.remove(0) } else { promotable(lanes, context.clone()) }
}

/// Lets one lane run ahead of its reader.
pub(super) fn detach(lane: Lane, context: &Arc<Context>) -> Lane {
    promotable(vec![lane], context.clone())
}

/// All of an operator's rows. It opens when they are first asked for.
pub(super) fn opened(operator: Arc<dyn Operator>, context: Arc<Context>) -> Lane {
    async move { Ok(gather(operator.open(context.clone()).await?, &context)) }.try_flatten_stream().boxed()
}

/// At least one lane for each worker thread, taking batches as they become free.
pub(super) fn fan_out(lanes: Vec<Lane>, context: &Arc<Context>) -> Vec<Lane> {
    if lanes.len() >= context.executor.parallelism {
        return lanes;
    }
    let shared = Arc::new(Mutex::new(promotable(lanes, context.clone()).fuse()));
    let take = |shared: Arc<Mutex<stream::Fuse<Lane>>>| async move {
        let batch = shared.lock().await.next().await?;
        Some((batch, shared))
    };
    (0..context.executor.parallelism).map(|_| stream::unfold(shared.clone(), take).boxed()).collect()
}

fn promotable(lanes: Vec<Lane>, context: Arc<Context>) -> Lane {
    let mut inline: SelectAll<Lane> = lanes.into_iter().collect();
    // Dropping the set aborts the tasks.
    let mut promoted: Option<(JoinSet<()>, mpsc::Receiver<Result<Batch>>)> = None;
    stream::poll_fn(move |task| {
        if promoted.is_none() && !context.is_heavy() {
            return inline.poll_next_unpin(task);
        }
        let (_, receiver) = promoted.get_or_insert_with(|| {
            let (mut tasks, (sender, receiver)) = (JoinSet::new(), mpsc::channel(2));
            for lane in std::mem::take(&mut inline) {
                tasks.spawn_on(pump(lane, sender.clone()), &context.executor.workers);
            }
            (tasks, receiver)
        });
        receiver.poll_recv(task)
    })
    .boxed()
}

async fn pump(mut lane: Lane, sender: mpsc::Sender<Result<Batch>>) {
    let forward = async {
        while let Some(batch) = lane.next().await
            && sender.send(batch).await.is_ok()
        {}
    };
    // A lane that just ended would pass for a complete one.
    if std::panic::AssertUnwindSafe(forward).catch_unwind().await.is_err() {
        let _ = sender.send(Err(Error::internal("an operator failed"))).await;
    }
}
