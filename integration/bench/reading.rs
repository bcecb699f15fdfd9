//! What it costs the proxy to read a row from a shard, on its own connections and through mysql_async.

use mysql_async::prelude::Queryable;
use shardwright::cli::local::Scratch;
use shardwright::config::Config;
use shardwright::shard::{Outfit, Shard};

use crate::report::{self, median};
use crate::support::servers::TEMPLATE;

const ROWS: f64 = 1e6;
const QUERY: &str = "WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 1000) \
                     SELECT a.i, b.i, REPEAT('c', 119), REPEAT('p', 59) FROM n a, n b";

/// This process's CPU time for `work`, in nanoseconds a row.
async fn cost(work: impl Future) -> f64 {
    let used = || {
        let tasks = std::fs::read_dir("/proc/self/task").unwrap().flatten();
        let statistics = tasks.filter_map(|task| std::fs::read_to_string(task.path().join("schedstat")).ok());
        statistics.filter_map(|line| line.split(' ').next()?.parse::<f64>().ok()).sum::<f64>()
    };
    let before = used();
    work.await;
    (used() - before) / ROWS
}

pub async fn run() {
    let (server, folder) = (TEMPLATE.start_server(&[]).expect("the server starts"), Scratch::new().unwrap());
    let (path, port) = (folder.path().join("config.toml"), server.endpoint().port);
    let text = format!(
        "[[users]]\nname='a'\npassword='b'\nadmin=true\n[[shards]]\nname='s'\nurl='mysql://root@127.0.0.1:{port}'"
    );
    std::fs::write(&path, text).unwrap();
    let shard = Shard::new(&Config::load(&path).unwrap().shards[0], 1).unwrap();
    let (mut link, mut driver) =
        (shard.link(&Outfit::default()).await.unwrap(), server.endpoint().connect(None).await.unwrap());
    let (mut own, mut theirs) = (Vec::new(), Vec::new());
    for _ in 0..5 {
        own.push(cost(async { link.run(QUERY.as_bytes()).await.unwrap() }).await);
        theirs.push(cost(async { driver.query_drop(QUERY).await.unwrap() }).await);
    }
    report::begin_table("CPU time to read a row of 190 bytes, in nanoseconds", &["Link", "mysql_async"]);
    report::row(&[own, theirs].map(|samples| format!("{:.0}", median(samples))));
}
