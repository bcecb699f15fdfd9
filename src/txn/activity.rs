//! What one client is doing on the shards, so that KILL, a timeout or the deadlock detector can stop it.

use std::ops::{Deref, DerefMut};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::catalog::ShardId;
use crate::error::{Error, Result};
use crate::shard::{Cluster, Lease, Link};

#[derive(Default)]
pub struct Activity {
    /// The shard and thread of each connection that the client holds.
    threads: Mutex<Vec<(ShardId, u32)>>,
    /// Odd while a statement runs; it rises as each begins and ends.
    statement: AtomicU64,
    /// The statement that is to stop, and the error that it is to give.
    stop: Mutex<Option<(u64, Error)>>,
    stopping: Notify,
    /// A commit must not be interrupted.
    is_committing: AtomicBool,
    is_closing: AtomicBool,
}

impl Activity {
    pub fn begin_statement(&self) {
        self.statement.fetch_add(1, Ordering::Release);
    }

    pub fn end_statement(&self) {
        self.statement.fetch_add(1, Ordering::Release);
    }

    /// A number for the statement that is running, if one is.
    pub fn running(&self) -> Option<u64> {
        Some(self.statement.load(Ordering::Acquire)).filter(|number| number % 2 == 1)
    }

    /// Asks that statement to stop; a later one is not affected.
    pub fn stop(&self, statement: u64, reason: Error) {
        let mut stop = self.stop.lock();
        if stop.as_ref().is_none_or(|(stopped, _)| *stopped < statement) {
            *stop = Some((statement, reason));
        }
        self.stopping.notify_waiters();
    }

    pub fn interrupt(&self, reason: Error) {
        if let Some(statement) = self.running() {
            self.stop(statement, reason);
        }
    }

    /// Ends the statement and then the session.
    pub fn close(&self) {
        self.is_closing.store(true, Ordering::Release);
        self.interrupt(Error::interrupted());
        self.stopping.notify_waiters();
    }

    pub fn is_closing(&self) -> bool {
        self.is_closing.load(Ordering::Acquire)
    }

    /// Fails if the running statement is to stop.
    pub fn check(&self) -> Result<()> {
        match &*self.stop.lock() {
            Some((statement, reason)) if Some(*statement) == self.running() => Err(reason.clone()),
            _ if self.is_closing() => Err(Error::interrupted()),
            _ => Ok(()),
        }
    }

    pub async fn stopped(&self) -> Error {
        loop {
            let notified = self.stopping.notified();
            if let Err(reason) = self.check() {
                return reason;
            }
            notified.await;
        }
    }

    pub fn threads(&self) -> Vec<(ShardId, u32)> {
        self.threads.lock().clone()
    }

    pub(super) fn set_committing(&self, committing: bool) {
        self.is_committing.store(committing, Ordering::Release);
    }

    /// Stops what the client's connections are running. Only the session itself may call this, while its
    /// statement is suspended: a connection that it gave back meanwhile could be running another client's.
    pub async fn kill_queries(&self, cluster: &Cluster) {
        if !self.is_committing.load(Ordering::Acquire) {
            futures::future::join_all(
                self.threads().into_iter().map(|(shard, thread)| cluster[shard].kill_query(thread)),
            )
            .await;
        }
    }
}

/// A connection in a client's hands.
pub struct Held {
    link: Lease<Link>,
    pub shard: ShardId,
    activity: Arc<Activity>,
}

impl Held {
    pub(super) fn new(link: Lease<Link>, shard: ShardId, activity: &Arc<Activity>) -> Held {
        activity.threads.lock().push((shard, link.thread));
        Held { link, shard, activity: activity.clone() }
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        self.activity.threads.lock().retain(|held| *held != (self.shard, self.link.thread));
    }
}

impl Deref for Held {
    type Target = Link;

    fn deref(&self) -> &Link {
        &self.link
    }
}

impl DerefMut for Held {
    fn deref_mut(&mut self) -> &mut Link {
        &mut self.link
    }
}
