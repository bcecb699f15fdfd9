//! Clean-up that happens even when this program is killed.

use std::ffi::OsStr;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result};

/// A shell that runs one command if this program ends while the watchdog is alive.
///
/// The shell blocks on a pipe that only this program holds, so any kind of exit wakes it. Unlike Linux's
/// parent-death signal, the pipe does not depend on the thread that made it, and it can remove files too.
pub struct Watchdog(Child);

impl Watchdog {
    /// `command` sees `argument` as `$1`.
    pub fn arm(command: &str, argument: impl AsRef<OsStr>) -> Result<Self> {
        Command::new("sh")
            .args(["-c", &format!("read -r line; {command}"), "shardwright-watchdog"])
            .arg(argument)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            // Out of reach of a signal sent to this program's whole group.
            .process_group(0)
            .spawn()
            .map(Self)
            .context("cannot start sh")
    }
}

impl Drop for Watchdog {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}
