//! The operators that hold nothing back: filter, projection, `JSON_TABLE` and limit.

use std::sync::Arc;

use async_stream::try_stream;
use async_trait::async_trait;
use futures::{StreamExt, TryStreamExt};

use super::eval::{Delegate, Evaluator, Predicate};
use super::gather::opened;
use super::{Context, Lane, Operator};
use crate::error::Result;
use crate::planner::plan::Amount;

pub(super) enum Step {
    Filter(Predicate),
    Project(Evaluator),
    /// Joins each row with its `JSON_TABLE`.
    Expand(Delegate),
}

pub(super) struct Rowwise {
    pub input: Arc<dyn Operator>,
    pub step: Step,
}

#[async_trait]
impl Operator for Rowwise {
    async fn open(self: Arc<Self>, context: Arc<Context>) -> Result<Vec<Lane>> {
        let lane = |mut input: Lane| {
            let (operator, context) = (self.clone(), context.clone());
            let rows = try_stream! {
                while let Some(batch) = input.try_next().await? {
                    let batch = match &operator.step {
                        Step::Project(evaluator) => evaluator.evaluate(&context, &batch).await?,
                        Step::Expand(table) => table.expand(&context, &batch).await?,
                        Step::Filter(predicate) => batch.keep(&predicate.select(&context, &batch).await?),
                    };
                    if batch.rows > 0 {
                        yield batch;
                    }
                }
            };
            rows.boxed()
        };
        Ok(self.input.clone().open(context.clone()).await?.into_iter().map(lane).collect())
    }
}

pub(super) struct Limit {
    pub input: Arc<dyn Operator>,
    pub offset: Amount,
    pub count: Amount,
}

#[async_trait]
impl Operator for Limit {
    async fn open(self: Arc<Self>, context: Arc<Context>) -> Result<Vec<Lane>> {
        let statement = context.statement.get();
        let (mut skip, mut wanted) =
            (self.offset.value(&statement) as usize, self.count.value(&statement) as usize);
        let mut input = opened(self.input.clone(), context.clone());
        let rows = try_stream! {
            while wanted > 0 {
                let Some(batch) = input.try_next().await? else { break };
                let start = skip.min(batch.rows);
                let taken = wanted.min(batch.rows - start);
                (skip, wanted) = (skip - start, wanted - taken);
                if taken > 0 {
                    yield batch.slice(start..start + taken);
                }
            }
        };
        Ok(vec![rows.boxed()])
    }
}
