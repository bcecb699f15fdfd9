//! Temporary folders.

use std::path::Path;

use anyhow::{Context, Result};
use tempfile::TempDir;

use super::watchdog::Watchdog;

/// A folder that is removed when it is dropped, or else when this program ends.
pub struct Scratch {
    folder: TempDir,
    _remover: Watchdog,
}

impl Scratch {
    pub fn new() -> Result<Self> {
        let folder = TempDir::with_prefix("shardwright-").context("cannot create a scratch folder")?;
        // The pause lets the servers that write here die first.
        let remover = Watchdog::arm(r#"sleep 1; rm -rf -- "$1""#, folder.path())?;
        Ok(Self { folder, _remover: remover })
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }
}
