//! The Prometheus page counts each shard's work, and shows that the fast path does not parse.

use crate::support::metrics::Metrics;
use crate::support::probes::{create_numbers, error_of, only_row, rows, topology};
use crate::support::servers::{SHARD_NAMES, new_database, private_cluster};

#[tokio::test]
async fn each_shard_has_its_own_series() {
    let cluster = private_cluster("");
    let mut client = new_database(&cluster, "counted").await;
    create_numbers(&mut client, "t", 1000).await;
    let partitions = topology(&mut client, "t").await;

    let before = Metrics::scrape(&cluster);
    assert_eq!(rows::<(u32, u32)>(&mut client, "SELECT id, v FROM t").await.len(), 1000);
    for id in 1..=40 {
        assert_eq!(error_of(&mut client, &format!("INSERT INTO t VALUES ({id}, 0)")).await.code, 1062);
    }
    let after = Metrics::scrape(&cluster);

    assert!(after.samples().all(|(series, _)| series.starts_with("shardwright_")));
    for shard in SHARD_NAMES {
        let growth = |name: &str, label: Option<(&str, &str)>| {
            let labels: Vec<_> = label.into_iter().chain([("shard", shard)]).collect();
            let name = format!("shardwright_shard_{name}");
            after.total(&name, &labels) - before.total(&name, &labels)
        };
        let stored: u64 = partitions.iter().filter(|(_, on, _)| on == shard).map(|(.., rows)| rows).sum();
        assert!(growth("rows_total", None) >= stored as f64, "rows of {shard}");
        for (name, label) in [
            ("statements_total", None),
            ("errors_total", None),
            ("bytes_total", Some(("direction", "sent"))),
            ("bytes_total", Some(("direction", "received"))),
            ("latency_seconds_sum", None),
            ("latency_seconds_count", None),
            ("latency_seconds_bucket", Some(("le", "+Inf"))),
        ] {
            assert!(growth(name, label) > 0.0, "{name} {label:?} of {shard}");
        }
    }
}

#[tokio::test]
async fn a_repeated_shape_is_not_parsed_again() {
    let cluster = private_cluster("");
    let parses = || Metrics::scrape(&cluster).total("shardwright_statements_parsed_total", &[]);
    let mut client = new_database(&cluster, "shapes").await;
    create_numbers(&mut client, "t", 200).await;
    let mut look_up = async |id: u32| {
        assert_eq!(only_row::<u32>(&mut client, &format!("SELECT v FROM t WHERE id = {id}")).await, id * 10);
    };

    let at_first = parses();
    look_up(100).await;
    let once_seen = parses();
    assert!(once_seen > at_first);
    for id in 1..=200 {
        look_up(id).await;
    }
    assert_eq!(parses(), once_seen);
}
