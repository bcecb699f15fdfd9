//! A logical table or view.

use serde::{Deserialize, Serialize};

use super::Column;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Table {
    pub id: u64,
    pub database: String,
    pub name: String,
    pub columns: Vec<Column>,
    /// The primary key comes first.
    pub unique_keys: Vec<UniqueKey>,
    pub layout: Layout,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Layout {
    /// Whole on the home shard, as is a view that reads no sharded table.
    Single,
    Broadcast,
    Sharded {
        group: u64,
        key: Vec<String>,
        /// What `SHOW CREATE TABLE` prints.
        clause: String,
    },
    /// A view over sharded tables. The planner expands its query.
    View {
        query: String,
    },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct UniqueKey {
    pub name: String,
    /// Each column with its prefix length, if the key has only a prefix of it. Empty for a functional key.
    pub parts: Vec<(String, Option<u32>)>,
    pub guard: Option<Guard>,
}

/// A hidden table that keeps a key unique across partitions when the key lacks the shard key. It holds the
/// key's columns and the shard key's, is sharded by the former, and is written in the same transaction.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Guard {
    pub table: String,
    pub group: u64,
    pub sharded_by: Vec<String>,
    pub columns: Vec<String>,
}

impl Table {
    pub fn position(&self, column: &str) -> Option<usize> {
        self.columns.iter().position(|each| each.is_named(column))
    }

    pub fn positions<'a>(&self, columns: impl IntoIterator<Item = &'a String>) -> Vec<usize> {
        columns.into_iter().filter_map(|column| self.position(column)).collect()
    }

    pub fn shard_key(&self) -> &[String] {
        if let Layout::Sharded { key, .. } = &self.layout { key } else { &[] }
    }

    pub fn auto_increment(&self) -> Option<usize> {
        self.columns.iter().position(|column| column.auto_increment)
    }

    pub fn guards(&self) -> impl Iterator<Item = (&UniqueKey, &Guard)> {
        self.unique_keys.iter().filter_map(|key| Some((key, key.guard.as_ref()?)))
    }

    /// Whether a statement that only reads it can go to the home shard as written.
    pub fn is_whole_at_home(&self) -> bool {
        matches!(self.layout, Layout::Single | Layout::Broadcast)
    }

    pub fn full_name(&self) -> String {
        format!("{}.{}", self.database, self.name)
    }
}

impl UniqueKey {
    pub fn columns(&self) -> impl Iterator<Item = &String> {
        self.parts.iter().map(|(column, _)| column)
    }
}
