//! A shared cache with a bound. Keys hold the catalog's version, so DDL leaves old entries unreachable.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use dashmap::DashMap;

/// An entry takes about this many bytes for each byte of its statement.
const BYTES_PER_KEY_BYTE: usize = 40;
const CAPACITY: usize = 32 << 20;
/// A statement this long hardly repeats, and would push out many that do.
const LONGEST_KEY: usize = 32 << 10;

pub(super) struct Cache<T> {
    entries: DashMap<Box<[u8]>, Arc<T>, hashbrown::DefaultHashBuilder>,
    bytes: AtomicUsize,
}

impl<T> Default for Cache<T> {
    fn default() -> Self {
        Cache { entries: DashMap::default(), bytes: AtomicUsize::new(0) }
    }
}

impl<T> Cache<T> {
    pub fn get(&self, key: &[u8]) -> Option<Arc<T>> {
        self.entries.get(key).map(|entry| entry.clone())
    }

    /// A full cache starts afresh: the statements in use are back after one miss each.
    pub fn insert(&self, key: &[u8], value: T) -> Arc<T> {
        let value = Arc::new(value);
        if key.len() <= LONGEST_KEY {
            if self.bytes.fetch_add(key.len() * BYTES_PER_KEY_BYTE, Ordering::Relaxed) > CAPACITY {
                self.entries.clear();
                self.bytes.store(0, Ordering::Relaxed);
            }
            self.entries.insert(key.into(), value.clone());
        }
        value
    }
}
