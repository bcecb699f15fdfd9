//! UNION ALL, and the recursive union of a CTE. The inputs already have the union's types.

use std::collections::HashSet;
use std::sync::Arc;

use async_stream::try_stream;
use async_trait::async_trait;
use futures::{StreamExt, TryStreamExt};

use super::eval::Keys;
use super::gather::opened;
use super::spool::Spool;
use super::{Context, Lane, Operator};
use crate::error::{Code, Error, Result};
use crate::planner::plan::Slot;
use crate::value::{Batch, Kind, Type};

pub(super) struct Union(pub Vec<Arc<dyn Operator>>);

#[async_trait]
impl Operator for Union {
    async fn open(self: Arc<Self>, context: Arc<Context>) -> Result<Vec<Lane>> {
        Ok(vec![
            futures::stream::iter(self.0.clone())
                .flat_map(move |input| opened(input, context.clone()))
                .boxed(),
        ])
    }
}

pub(super) struct Recursive {
    pub anchor: Arc<dyn Operator>,
    pub step: Arc<dyn Operator>,
    pub slot: Slot,
    pub types: Vec<Type>,
    /// With UNION DISTINCT.
    pub keys: Option<Keys>,
}

impl Recursive {
    /// The first round fixes the columns' lengths, and MySQL refuses a later value that is longer.
    fn check_lengths(&self, batch: &Batch) -> Result<()> {
        for (column, kind) in
            batch.columns.iter().zip(&self.types).filter(|(_, kind)| kind.kind == Kind::Text)
        {
            let most = (kind.length / kind.collation.bytes_per_character()) as usize;
            let too_long = |text: &[u8]| {
                text.len() > most
                    && String::from_utf8_lossy(text).trim_end_matches(' ').chars().count() > most
            };
            if (0..batch.rows).filter_map(|row| column.bytes(row)).any(too_long) {
                return Err(Error::new(
                    Code(1406, *b"22001"),
                    "Data too long for a column of a recursive query",
                ));
            }
        }
        Ok(())
    }
}

fn too_many_rounds(rounds: u64) -> Error {
    let advice = "Try increasing @@cte_max_recursion_depth to a larger value.";
    Error::new(
        Code::RECURSION_LIMIT,
        format_args!("Recursive query aborted after {rounds} iterations. {advice}"),
    )
}

#[async_trait]
impl Operator for Recursive {
    async fn open(self: Arc<Self>, context: Arc<Context>) -> Result<Vec<Lane>> {
        let most_rounds = context.outfit.settings.number("cte_max_recursion_depth").unwrap_or(1000);
        let rows = try_stream! {
            let (mut seen, mut reservation) = (HashSet::new(), context.reservation());
            for round in 0.. {
                if round > most_rounds {
                    Err(too_many_rounds(round))?;
                }
                let mut input = opened(if round == 0 { &self.anchor } else { &self.step }.clone(), context.clone());
                let mut added = Spool::new(&context);
                while let Some(mut batch) = input.try_next().await? {
                    if round > 0 {
                        self.check_lengths(&batch)?;
                    }
                    if let Some(keys) = &self.keys {
                        let keys = keys.encode(&context, &batch).await?;
                        let is_new = |row: &u32| seen.insert(keys.bytes(*row as usize).unwrap_or_default().to_vec());
                        let before = batch.rows;
                        batch = batch.keep(&(0..before as u32).filter(is_new).collect::<Vec<_>>());
                        reservation.require(batch.rows * (64 + keys.memory() / before), "the distinct rows of a recursive query")?;
                    }
                    if batch.rows > 0 {
                        added.push(batch.clone())?;
                        yield batch;
                    }
                }
                if added.rows == 0 {
                    break;
                }
                let added = added.finish()?;
                context.kept.lock().insert(self.slot, added);
            }
        };
        Ok(vec![rows.boxed()])
    }
}
