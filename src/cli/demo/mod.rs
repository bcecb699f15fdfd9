//! `shardwright demo`: a local cluster with a small shop in it, and a tour of three joins.

mod shop;
mod table;
mod tour;

use std::path::Path;

use anyhow::{Result, ensure};
use tokio::signal::unix::{SignalKind, signal};

use super::local::{Cluster, ClusterOptions, Installation, Requirement, Template, port_is_free};

const SHARDS: usize = 2;
const USUAL_PORT: u16 = 3307;
const USUAL_METRICS_PORT: u16 = 9307;

#[derive(clap::Args, Debug)]
pub struct Args {
    /// Loopback port for MySQL clients [default: 3307, or any free port if that is taken]
    #[arg(long, value_parser = clap::value_parser!(u16).range(1..))]
    port: Option<u16>,

    /// Loopback port for /metrics [default: 9307, or any free port if that is taken]
    #[arg(long, value_parser = clap::value_parser!(u16).range(1..))]
    metrics_port: Option<u16>,
}

/// Runs until Ctrl-C or SIGTERM, then stops every server and removes their data.
pub async fn run(args: Args) -> Result<()> {
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    tokio::select! {
        // A Ctrl-C also ends a running installer; that failure is not worth reporting.
        biased;
        _ = interrupt.recv() => {}
        _ = terminate.recv() => {}
        failure = present(args) => return failure,
    }
    println!("\nThe demo has stopped.");
    Ok(())
}

/// Returns only on failure. Dropping the future drops the cluster, which stops its servers.
async fn present(args: Args) -> Result<()> {
    let options = ClusterOptions {
        port: choose_port(args.port, USUAL_PORT)?,
        metrics_port: choose_port(args.metrics_port, USUAL_METRICS_PORT)?,
        settings: format!("[executor]\nbroadcast_join_rows = {}\n", shop::BROADCAST_JOIN_ROWS),
    };
    let (installation, cluster) = tokio::task::spawn_blocking(|| start_cluster(options)).await??;

    let mut connection = cluster.endpoint().create_database(shop::DATABASE).await?;
    shop::load(&mut connection).await?;
    tour::show_joins(&mut connection).await?;
    connection.disconnect().await?;

    print_invitation(&installation, &cluster);
    std::future::pending().await
}

/// `None` stands for any free port.
fn choose_port(requested: Option<u16>, usual: u16) -> Result<Option<u16>> {
    let Some(port) = requested else {
        return Ok(port_is_free(usual).then_some(usual));
    };
    ensure!(port_is_free(port), "port {port} is not available: choose another, or leave the option out");
    Ok(Some(port))
}

fn start_cluster(options: ClusterOptions) -> Result<(Installation, Cluster)> {
    let installation = Installation::find_or_install(Requirement::AnySupported)?;
    println!("Starting {SHARDS} {installation} shards and the proxy in scratch folders");
    let shards = Template::initialise(installation.clone())?.start_servers(SHARDS, &[])?;
    Ok((installation, Cluster::start(&std::env::current_exe()?, shards, options)?))
}

fn print_invitation(installation: &Installation, cluster: &Cluster) {
    let client = installation.companion("mysql").or_else(|| installation.companion("mariadb"));
    let endpoint = cluster.endpoint();
    println!("\nThe cluster is yours. Connect from another terminal:\n");
    println!(
        "  {} -h 127.0.0.1 -P {} -u {} -p{} {}\n",
        client.as_deref().unwrap_or(Path::new("mysql")).display(),
        endpoint.port,
        endpoint.user,
        endpoint.password,
        shop::DATABASE,
    );
    println!("Try SHOW TOPOLOGY FROM orders, or put EXPLAIN before any query.");
    println!("Configuration: {}", cluster.proxy.config_path().display());
    println!("Metrics:       http://127.0.0.1:{}/metrics", cluster.metrics_port());
    println!("Press Ctrl-C to stop the servers and remove their data.");
}
