//! Drives sysbench's OLTP scripts.

use std::process::Command;

use shardwright::cli::local::{Endpoint, find_or_install_program};

use super::probes::run_program;

pub const DATABASE: &str = "sbtest";

/// Shards sysbench's table, whose CREATE TABLE names no layout.
pub const TABLE_RULE: &str = "[tables.\"sbtest.sbtest1\"]\nshard_by = \"id\"\npartitions = 8\n";

#[derive(Clone, Copy)]
pub struct Sysbench {
    pub target: Endpoint,
    pub table_size: u64,
    pub threads: u32,
}

impl Sysbench {
    /// Creates and fills the table that all the scripts use.
    pub fn prepare(self, script: &str) {
        self.invoke(script, &["prepare"]);
    }

    /// Runs `script` and returns its transactions per second. Any error but a lock conflict fails the run.
    pub fn run(self, script: &str, prepared: bool, seconds: u32) -> f64 {
        let mode = if prepared { "--db-ps-mode=auto" } else { "--db-ps-mode=disable" };
        let report = self.invoke(script, &[mode, &format!("--time={seconds}"), "--rand-type=uniform", "run"]);
        let line = report.lines().find(|line| line.trim_start().starts_with("transactions:"));
        let rate = line.and_then(|line| line.split_once('(')?.1.split(' ').next()?.parse().ok());
        rate.unwrap_or_else(|| panic!("sysbench reported no rate:\n{report}"))
    }

    fn invoke(self, script: &str, arguments: &[&str]) -> String {
        let Self { target: Endpoint { port, user, password }, table_size, threads } = self;
        let mut command = Command::new(find_or_install_program("sysbench", "sysbench").unwrap());
        command
            .args([script, "--db-driver=mysql", "--mysql-host=127.0.0.1", "--tables=1"])
            .args([format!("--mysql-port={port}"), format!("--mysql-db={DATABASE}")])
            .args([format!("--mysql-user={user}"), format!("--mysql-password={password}")])
            .args([format!("--table-size={table_size}"), format!("--threads={threads}")])
            .args(arguments);
        let (succeeded, report) = run_program(&mut command);
        assert!(succeeded && !report.contains("FATAL"), "{script} {arguments:?}:\n{report}");
        report
    }
}
