//! AUTO_INCREMENT for tables that span shards. The catalog holds each table's counter, and a proxy leases
//! ranges from it, so most statements need no round trip.

use std::sync::Arc;

use dashmap::DashMap;
use tokio::sync::Mutex;

use crate::catalog::physical::SYSTEM;
use crate::catalog::{HOME, Table};
use crate::error::{Error, Result};
use crate::shard::{Cluster, only};

/// Ids that a lease holds beyond those needed now. A crash loses them, so small types lease fewer.
const SPARE: i128 = 1000;

/// `auto_increment_increment` and `auto_increment_offset`.
#[derive(Clone, Copy)]
pub struct Stride {
    pub increment: i128,
    pub offset: i128,
}

/// The ids from `next` up to, but without, `end`.
#[derive(Default)]
struct Lease {
    next: i128,
    end: i128,
}

pub struct Sequences {
    cluster: Arc<Cluster>,
    leases: DashMap<u64, Arc<Mutex<Lease>>>,
}

/// Fills the gaps of `wanted` in row order, as InnoDB does. Returns the ids and the counter after them.
fn number(wanted: &[Option<i128>], mut next: i128, stride: Stride) -> (Vec<i128>, i128) {
    let offset = if stride.offset > stride.increment { 1 } else { stride.offset };
    let id = |given: &Option<i128>| {
        let id = given.unwrap_or(next + (offset - next).rem_euclid(stride.increment));
        next = next.max(id + 1);
        id
    };
    (wanted.iter().map(id).collect(), next)
}

impl Sequences {
    pub(super) fn new(cluster: Arc<Cluster>) -> Self {
        Sequences { cluster, leases: DashMap::new() }
    }

    /// An id for each row: the given one, which raises the counter, or a new one.
    pub async fn assign(&self, table: &Table, wanted: &[Option<i128>], stride: Stride) -> Result<Vec<i128>> {
        let lease = self.leases.entry(table.id).or_default().clone();
        let mut lease = lease.lock().await;
        let (mut ids, mut next) = number(wanted, lease.next, stride);
        if next > lease.end {
            let mut control = self.cluster[HOME].control().await?;
            control.begin().await?;
            let stored = parse(only(
                control
                    .select(
                        &format!("SELECT next FROM {SYSTEM}.sequences WHERE id = ? FOR UPDATE"),
                        (table.id,),
                    )
                    .await?,
            )?)?;
            // If nobody has leased since, the new range continues the old one and ids stay dense.
            (ids, next) = number(wanted, if stored == lease.end { lease.next } else { stored }, stride);
            let largest = table
                .auto_increment()
                .and_then(|at| table.columns[at].integer_range())
                .map_or(0, |range| *range.end());
            let end = next + SPARE.min(largest / 10_000);
            control
                .execute(
                    &format!("UPDATE {SYSTEM}.sequences SET next = ? WHERE id = ?"),
                    (end.to_string(), table.id),
                )
                .await?;
            control.commit().await?;
            lease.end = end;
        }
        lease.next = next;
        Ok(ids)
    }

    /// The id that the next row would get.
    pub async fn peek(&self, table: &Table) -> Result<i128> {
        let lease = self.leases.entry(table.id).or_default().clone();
        let lease = lease.lock().await;
        let sql = format!("SELECT next FROM {SYSTEM}.sequences WHERE id = ?");
        let stored = parse(only(self.cluster[HOME].control().await?.select(&sql, (table.id,)).await?)?)?;
        Ok(if stored == lease.end { lease.next } else { stored })
    }

    /// Drops the lease of a table that is gone or whose counter was reset.
    pub fn forget(&self, table: u64) {
        self.leases.remove(&table);
    }

    /// Hands unused ids back, so that a clean restart leaves no gap.
    pub async fn release(&self) -> Result<()> {
        let leases: Vec<_> = self.leases.iter().map(|entry| (*entry.key(), entry.value().clone())).collect();
        for (table, lease) in leases {
            let Lease { next, end } = std::mem::take(&mut *lease.lock().await);
            let sql =
                format!("UPDATE {SYSTEM}.sequences SET next = {next} WHERE id = {table} AND next = {end}");
            self.cluster[HOME].control().await?.run(&sql).await?;
        }
        Ok(())
    }
}

fn parse(stored: String) -> Result<i128> {
    stored.parse().map_err(Error::internal)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_explicit_id_raises_the_counter_for_later_rows() {
        assert_eq!(
            number(&[None, Some(100), None, Some(7)], 4, Stride { increment: 1, offset: 1 }),
            (vec![4, 100, 101, 7], 102)
        );
        assert_eq!(number(&[None, None], 6, Stride { increment: 10, offset: 5 }), (vec![15, 25], 26));
    }
}
