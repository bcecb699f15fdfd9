//! `shardwright demo`, run from an empty folder as a newcomer would.

use std::fs;
use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::sync::mpsc;
use std::time::Duration;

use nix::sys::signal::Signal;
use shardwright::cli::local::{Endpoint, Process, Scratch, free_port};

use crate::support::probes::{only_row, wait_until};
use crate::support::servers::{BINARY, TEMPLATE};

struct Demo {
    process: Process,
    output: String,
    /// The port for clients, then those of the shards.
    ports: Vec<u16>,
    folder: Scratch,
}

impl Demo {
    /// Returns once the demo waits for Ctrl-C.
    fn start() -> Self {
        // The demo then finds the tests' server, and has no reason to install another.
        TEMPLATE.installation();
        let (folder, port) = (Scratch::new().unwrap(), free_port().unwrap());
        let mut command = Command::new(BINARY);
        command.args([
            "demo",
            &format!("--port={port}"),
            &format!("--metrics-port={}", free_port().unwrap()),
        ]);
        command.current_dir(folder.path()).env("TMPDIR", folder.path()).stdout(Stdio::piped());
        let mut process = Process::spawn(&mut command).unwrap();

        let (sender, lines) = mpsc::channel();
        let stdout = BufReader::new(process.take_stdout().unwrap());
        std::thread::spawn(move || {
            stdout.lines().map_while(Result::ok).for_each(|line| _ = sender.send(line))
        });
        let mut output = String::new();
        while !output.contains("Press Ctrl-C") {
            let line = lines.recv_timeout(Duration::from_secs(120));
            output += &(line.unwrap_or_else(|error| panic!("{error}, after:\n{output}")) + "\n");
        }

        let config_path = output.lines().find_map(|line| line.strip_prefix("Configuration: ")).unwrap();
        let config = fs::read_to_string(config_path).unwrap();
        let urls = config.lines().filter(|line| line.starts_with("url"));
        let shard_ports =
            urls.map(|url| url.trim_end_matches('"').rsplit(':').next().unwrap().parse().unwrap());
        let ports = [port].into_iter().chain(shard_ports).collect();
        Self { process, output, ports, folder }
    }

    fn left_nothing(&self) -> bool {
        let listens = |&port: &u16| std::net::TcpStream::connect(("127.0.0.1", port)).is_ok();
        !self.ports.iter().any(listens) && fs::read_dir(self.folder.path()).unwrap().next().is_none()
    }
}

#[tokio::test]
async fn it_shows_three_joins_serves_the_shop_and_stops_on_ctrl_c() {
    let mut demo = Demo::start();
    let (output, port) = (&demo.output, demo.ports[0]);
    let plans: Vec<_> = output.split("Plan:").skip(1).collect();
    let [colocated, broadcast, shuffle] = plans[..] else { panic!("not three plans:\n{output}") };
    assert!(
        colocated.matches("LogicalView(").count() == 1 && !colocated.contains("HashJoin("),
        "{colocated}"
    );
    assert!(broadcast.contains("HashJoin(type=inner, distribution=broadcast"), "{broadcast}");
    assert!(shuffle.contains("HashJoin(type=inner, distribution=shuffle"), "{shuffle}");

    assert!(output.contains(&format!("mysql -h 127.0.0.1 -P {port} -u app -psecret shop")), "{output}");
    let mut client = Endpoint { port, user: "app", password: "secret" }.connect(Some("shop")).await.unwrap();
    assert_eq!(only_row::<u64>(&mut client, "SELECT COUNT(*) FROM orders").await, 50_000);

    assert!(demo.process.end_with(Signal::SIGINT).unwrap().success());
    assert!(demo.left_nothing());
}

#[tokio::test]
async fn its_servers_and_files_go_even_when_it_is_killed() {
    let mut demo = Demo::start();
    assert!(!demo.left_nothing());
    demo.process.end_with(Signal::SIGKILL).unwrap();
    wait_until("the servers and their files are gone", async || demo.left_nothing()).await;
}
