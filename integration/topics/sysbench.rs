//! sysbench runs unchanged on a table that a rule shards.

use crate::support::probes::{only_row, topology};
use crate::support::servers::{new_database, private_cluster};
use crate::support::sysbench::{DATABASE, Sysbench, TABLE_RULE};

const ROWS: u64 = 10_000;

#[tokio::test]
async fn oltp_scripts_run_as_text_and_prepared() {
    let cluster = private_cluster(TABLE_RULE);
    let mut client = new_database(&cluster, DATABASE).await;
    let sysbench = Sysbench { target: cluster.endpoint(), table_size: ROWS, threads: 2 };
    sysbench.prepare("oltp_read_write");
    assert_eq!(topology(&mut client, "sbtest1").await.len(), 8);

    for script in ["oltp_point_select", "oltp_read_write"] {
        for prepared in [false, true] {
            assert!(sysbench.run(script, prepared, 2) > 0.0, "{script} finished no transaction");
            // The scripts address the ids 1 to ROWS, and put back each row that they delete.
            let ids: (u64, u64, u64) =
                only_row(&mut client, "SELECT MIN(id), MAX(id), COUNT(*) FROM sbtest1").await;
            assert_eq!(ids, (1, ROWS, ROWS));
        }
    }
}
