//! Rows that are computed once and read several times.

use std::collections::HashMap;
use std::sync::Arc;

use async_trait::async_trait;
use futures::TryStreamExt;

use super::eval::Keys;
use super::gather::opened;
use super::spool::Spool;
use super::{Context, Lane, Operator};
use crate::error::{Error, Result};
use crate::planner::plan::Slot;
use crate::value::{Batch, Column, Value};

pub(super) struct Kept(pub Slot);

#[async_trait]
impl Operator for Kept {
    async fn open(self: Arc<Self>, context: Arc<Context>) -> Result<Vec<Lane>> {
        let spool = context
            .kept
            .lock()
            .get(&self.0)
            .cloned()
            .ok_or_else(|| Error::internal("kept rows are missing"))?;
        Ok(vec![spool.read(&context)])
    }
}

/// See [`crate::planner::plan::Share`].
pub(super) struct Share {
    pub input: Arc<dyn Operator>,
    pub key_columns: Vec<usize>,
    pub keys: Keys,
    pub rows: Slot,
    pub distinct_keys: Slot,
    pub body: Arc<dyn Operator>,
}

#[async_trait]
impl Operator for Share {
    async fn open(self: Arc<Self>, context: Arc<Context>) -> Result<Vec<Lane>> {
        let (mut rows, mut distinct) = (Spool::new(&context), Spool::new(&context));
        let (mut numbers, mut reservation) = (HashMap::new(), context.reservation());
        let mut input = opened(self.input.clone(), context.clone());
        while let Some(batch) = input.try_next().await? {
            let (keys, mut firsts) = (self.keys.encode(&context, &batch).await?, Vec::new());
            let number = |row: usize| {
                Value::Int(*numbers.entry(keys.bytes(row).unwrap_or_default().to_vec()).or_insert_with(
                    || {
                        firsts.push(row as u32);
                        (distinct.rows + firsts.len()) as i128
                    },
                ))
            };
            let numbered = Batch::new(vec![(0..batch.rows).map(number).collect::<Column>()], batch.rows);
            let key_values = Batch {
                columns: self.key_columns.iter().map(|at| batch.columns[*at].clone()).collect(),
                rows: batch.rows,
            };
            distinct.push(key_values.beside(numbered.clone()).take(&firsts))?;
            // A key that is forgotten just gets a second number, and its subquery is computed twice.
            if !reservation.grow(firsts.len() * (96 + keys.memory() / batch.rows)) {
                numbers = HashMap::new();
                reservation.clear();
            }
            rows.push(batch.beside(numbered))?;
        }
        drop((input, numbers, reservation));
        let slots = [(self.rows, rows.finish()?), (self.distinct_keys, distinct.finish()?)];
        context.kept.lock().extend(slots);
        self.body.clone().open(context).await
    }
}
