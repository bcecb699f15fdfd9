//! The built side of a join: its rows, and for each matcher an index from key to rows.

use std::hash::BuildHasher;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use hashbrown::{DefaultHashBuilder, HashTable};

use super::{HashJoin, RIGHT};
use crate::error::{Error, Result};
use crate::exec::{Context, Reservation};
use crate::planner::plan::JoinKind;
use crate::value::Batch;

/// Ends a chain of entries.
pub(super) const NO_ROW: u32 = u32::MAX;

/// An entry and its share of the hash table.
pub(super) const BYTES_PER_ROW: usize = 36;

pub(super) struct Table {
    pub batches: Arc<[Batch]>,
    /// For each matcher, an index for each worker's share of the keys.
    indexes: Vec<Vec<Index>>,
    hasher: DefaultHashBuilder,
    /// For right and full joins: whether each row of each batch has found a partner.
    pub matched: Vec<Vec<AtomicBool>>,
    _reservation: Reservation,
}

/// A row, in a chain of those with its key.
#[derive(Clone, Copy)]
pub(super) struct Entry {
    pub batch: u32,
    pub row: u32,
    pub next: u32,
}

pub(super) struct Index {
    /// Each key's first bytes and first entry. Most keys are short enough to need no look at the row.
    heads: HashTable<(u64, u32)>,
    entries: Vec<Entry>,
}

const PREFIX: usize = 7;

/// The key's length and first bytes.
#[inline]
fn summary(key: &[u8]) -> u64 {
    key.iter().take(PREFIX).fold(key.len().min(255) as u64, |summary, byte| summary << 8 | u64::from(*byte))
}

#[inline]
fn owner(hash: u64, workers: usize) -> usize {
    // hashbrown uses the lowest and the highest bits.
    ((hash >> 32 & 0xffff) as usize * workers) >> 16
}

fn key_of<'a>(batches: &'a [Batch], column: usize, entry: &Entry) -> &'a [u8] {
    batches[entry.batch as usize].columns[column].bytes(entry.row as usize).unwrap_or_default()
}

impl Index {
    fn build(
        batches: &[Batch],
        column: usize,
        hasher: &DefaultHashBuilder,
        worker: usize,
        workers: usize,
    ) -> Index {
        let expected = batches.iter().map(|batch| batch.rows).sum::<usize>() / workers;
        let (mut heads, mut entries) =
            (HashTable::<(u64, u32)>::with_capacity(expected), Vec::<Entry>::with_capacity(expected));
        for (batch, keys) in (0u32..).zip(batches.iter().map(|batch| &batch.columns[column])) {
            for (row, key) in (0..keys.len()).filter_map(|row| Some((row as u32, keys.bytes(row)?))) {
                let (hash, short, number) = (hasher.hash_one(key), summary(key), entries.len() as u32);
                if owner(hash, workers) != worker {
                    continue;
                }
                let whole = |entry: u32| key_of(batches, column, &entries[entry as usize]);
                let same = |(other, entry): &(u64, u32)| {
                    *other == short && (key.len() <= PREFIX || whole(*entry) == key)
                };
                let head = heads
                    .entry(hash, same, |(_, entry)| hasher.hash_one(whole(*entry)))
                    .or_insert((short, NO_ROW))
                    .into_mut();
                let next = std::mem::replace(&mut head.1, number);
                entries.push(Entry { batch, row, next });
            }
        }
        Index { heads, entries }
    }

    #[inline]
    pub fn entry(&self, number: u32) -> Entry {
        self.entries[number as usize]
    }
}

impl Table {
    pub async fn build(
        join: &HashJoin,
        batches: Vec<Batch>,
        reservation: Reservation,
        workers: usize,
        context: &Context,
    ) -> Result<Table> {
        let (batches, hasher, mut indexes): (Arc<[Batch]>, _, _) =
            (batches.into(), DefaultHashBuilder::default(), Vec::new());
        for column in (0..join.matchers.len()).map(|matcher| join.widths[RIGHT] + matcher) {
            indexes.push(if workers == 1 {
                vec![Index::build(&batches, column, &hasher, 0, 1)]
            } else {
                let share = |worker| {
                    let (batches, hasher) = (batches.clone(), hasher.clone());
                    context
                        .executor
                        .workers
                        .spawn(async move { Index::build(&batches, column, &hasher, worker, workers) })
                };
                futures::future::try_join_all((0..workers).map(share)).await.map_err(Error::internal)?
            });
        }
        let flags = |batch: &Batch| (0..batch.rows).map(|_| AtomicBool::new(false)).collect();
        let matched = batches
            .iter()
            .filter(|_| matches!(join.kind, JoinKind::Right | JoinKind::Full))
            .map(flags)
            .collect();
        Ok(Table { batches, indexes, hasher, matched, _reservation: reservation })
    }

    /// The index that has the key, and the first entry with it.
    #[inline]
    pub fn find(&self, matcher: usize, column: usize, key: &[u8]) -> Option<(&Index, u32)> {
        let (hash, short, shares) = (self.hasher.hash_one(key), summary(key), &self.indexes[matcher]);
        let index = &shares[owner(hash, shares.len())];
        let same = |(other, entry): &(u64, u32)| {
            *other == short
                && (key.len() <= PREFIX || key_of(&self.batches, column, &index.entry(*entry)) == key)
        };
        index.heads.find(hash, same).map(|(_, first)| (index, *first))
    }
}
