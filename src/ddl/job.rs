//! A job is the list of steps that bring the shards in line with the catalog.
//!
//! Before a change starts, its job holds the steps that undo it. The transaction that commits the change to the
//! catalog swaps them for the steps that complete it. Whenever a proxy dies, running the stored steps is right.

use serde::{Deserialize, Serialize};

use super::Ddl;
use crate::catalog::ShardId;
use crate::error::{Error, Result};
use crate::meta::Change;

/// What a step wants gone is not there: no such column or key, database or table, or a name that none can have.
const ALREADY_DONE: [u16; 7] = [1091, 1049, 1146, 1059, 1102, 1103, 1300];

/// Each step may run any number of times.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Step {
    Run {
        shard: ShardId,
        sql: String,
    },
    /// Make the catalog and the prototype agree with the single table of this name, or with its absence.
    Mirror {
        database: String,
        table: String,
    },
}

impl From<(ShardId, String)> for Step {
    fn from((shard, sql): (ShardId, String)) -> Step {
        Step::Run { shard, sql }
    }
}

pub(super) struct Job<'a> {
    ddl: &'a Ddl,
    id: u64,
    undo: Vec<Step>,
}

fn encode(steps: &[Step]) -> Result<String> {
    serde_json::to_string(steps).map_err(Error::internal)
}

impl Ddl {
    pub(super) async fn job(&self) -> Result<Job<'_>> {
        Ok(Job { ddl: self, id: self.meta.store.new_id().await?, undo: Vec::new() })
    }

    pub(super) async fn finish_jobs(&self) -> Result<()> {
        for (id, steps) in self.meta.store.jobs().await? {
            for step in serde_json::from_str::<Vec<Step>>(&steps).map_err(Error::internal)? {
                let done = match step {
                    Step::Run { shard, sql } => self.run_on_shards(&[(shard, sql)]).await,
                    Step::Mirror { database, table } => self.mirror(&database, &table).await,
                };
                done.or_else(|error| if ALREADY_DONE.contains(&error.code.0) { Ok(()) } else { Err(error) })?;
            }
            self.meta.store.delete_job(id).await?;
        }
        Ok(())
    }
}

impl Job<'_> {
    /// Records how to undo what is about to be done.
    pub async fn before(&mut self, undo: impl IntoIterator<Item = impl Into<Step>>) -> Result<()> {
        self.undo.extend(undo.into_iter().map(Into::into));
        self.ddl.meta.store.save_job(self.id, &encode(&self.undo)?).await
    }

    /// The point of no return.
    pub async fn commit(&self, change: Change, rest: Vec<(ShardId, String)>) -> Result<()> {
        let steps: Vec<Step> = rest.into_iter().map(Step::from).collect();
        self.ddl.meta.store.commit(Change { job: Some((self.id, encode(&steps)?)), ..change }).await
    }

    /// Runs whichever steps are stored. If that fails, they stay and are tried again later.
    pub async fn end<T>(self, outcome: Result<T>) -> Result<T> {
        if let Err(error) = self.ddl.finish_jobs().await {
            tracing::warn!(%error, "a schema change will be finished later");
        }
        outcome
    }
}
