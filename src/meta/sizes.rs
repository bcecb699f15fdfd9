//! Rough table sizes for the planner, from InnoDB's own running estimates.

use std::sync::Arc;
use std::time::{Duration, Instant};

use dashmap::DashMap;

use crate::catalog::{Catalog, HOME, Table};
use crate::error::Result;
use crate::planner::TableSizes;
use crate::shard::Cluster;
use crate::sql::quote;

/// Asking costs a round trip for each sampled partition, so an answer is kept this long.
const KEEP: Duration = Duration::from_secs(2);
const SAMPLED_PARTITIONS: usize = 8;

pub struct Sizes {
    cluster: Arc<Cluster>,
    known: DashMap<u64, (u64, Instant)>,
}

impl Sizes {
    pub(super) fn new(cluster: Arc<Cluster>) -> Self {
        Sizes { cluster, known: DashMap::new() }
    }

    /// A table whose shard cannot be asked is left out: the query may not need that shard.
    pub async fn of(&self, tables: &[Arc<Table>], catalog: &Catalog) -> TableSizes {
        let mut sizes = TableSizes::new();
        for table in tables {
            let fresh =
                self.known.get(&table.id).map(|entry| *entry).filter(|(_, asked)| asked.elapsed() < KEEP);
            if let Some((rows, _)) = fresh {
                sizes.insert(table.id, rows);
            } else if let Ok(rows) = self.ask(table, catalog).await {
                self.known.retain(|_, (_, asked)| asked.elapsed() < KEEP);
                self.known.insert(table.id, (rows, Instant::now()));
                sizes.insert(table.id, rows);
            }
        }
        sizes
    }

    pub fn forget(&self, table: u64) {
        self.known.remove(&table);
    }

    async fn ask(&self, table: &Table, catalog: &Catalog) -> Result<u64> {
        let places: Vec<_> = match catalog.group_of(table) {
            Some(group) => {
                group.partitions.iter().map(|partition| (partition.shard, &partition.schema)).collect()
            }
            None => vec![(HOME, &table.database)],
        };
        let sampled: Vec<_> = places.iter().step_by(places.len().div_ceil(SAMPLED_PARTITIONS)).collect();
        let mut rows = 0;
        for (shard, schema) in &sampled {
            // Unlike information_schema, EXPLAIN sees a bulk load at once.
            let sql =
                format!("EXPLAIN FORMAT=TRADITIONAL SELECT 1 FROM {}", quote::qualified(schema, &table.name));
            let plan: Vec<mysql_async::Row> = self.cluster[*shard].control().await?.query(&sql).await?;
            rows += plan.first().and_then(|row| row.get_opt::<u64, _>("rows")?.ok()).unwrap_or(0);
        }
        Ok(rows * places.len() as u64 / sampled.len() as u64)
    }
}
