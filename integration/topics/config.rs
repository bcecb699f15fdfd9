//! A bad configuration stops the proxy with its file, its line and a remedy.

use std::fs;
use std::path::Path;
use std::process::Command;

use shardwright::cli::local::{Scratch, free_port};

use crate::support::probes::run_program;
use crate::support::servers::BINARY;

#[test]
fn a_mistake_is_reported_with_file_line_and_remedy() {
    let [listen, metrics, shard] = [(); 3].map(|()| free_port().unwrap());
    let valid = format!(
        "listen = \"127.0.0.1:{listen}\"\nmetrics_listen = \"127.0.0.1:{metrics}\"\n\n\
         [[users]]\nname = \"app\"\npassword = \"secret\"\nadmin = true\n\n\
         [[shards]]\nname = \"s0\"\nurl = \"mysql://root@127.0.0.1:{shard}\"\n\n\
         [executor]\nmemory_limit = \"1GiB\"\n"
    );
    for (right, wrong, line, remedy) in [
        ("metrics_listen", "metric_listen", 2, "metrics_listen"),
        ("password", "pasword", 6, "password"),
        ("true", "\"yes\"", 7, "boolean"),
        ("\"s0\"", "\"s0", 10, "string"),
        ("mysql://", "postgres://", 11, "mysql://"),
        ("1GiB", "plenty", 14, "iB"),
    ] {
        let folder = Scratch::new().unwrap();
        let path = folder.path().join("mistaken.toml");
        fs::write(&path, valid.replace(right, wrong)).unwrap();
        let message = complaint_about(&path);
        let names_line =
            [format!("line {line}"), format!("toml:{line}")].iter().any(|form| message.contains(form));
        assert!(message.contains("mistaken.toml") && names_line, "{wrong} is on line {line}:\n{message}");
        assert!(message.contains(remedy), "the remedy for {wrong} mentions {remedy}:\n{message}");
    }
}

#[test]
fn a_missing_file_is_named() {
    let folder = Scratch::new().unwrap();
    let message = complaint_about(&folder.path().join("absent.toml"));
    assert!(message.contains("absent.toml"), "{message}");
}

fn complaint_about(config: &Path) -> String {
    let (succeeded, message) = run_program(Command::new(BINARY).args(["serve", "--config"]).arg(config));
    assert!(!succeeded && !message.contains("panicked"), "{message}");
    message
}
