//! A slow client slows the shards; it does not fill the proxy.

use std::time::Duration;

use mysql_async::prelude::Queryable;

use crate::support::probes::{create_numbers, peak_memory_mib};
use crate::support::servers::{new_database, private_cluster};

const ROWS: u64 = 65_536;
const ROW_BYTES: usize = 16 * 1024;

#[tokio::test]
async fn a_gigabyte_reaches_a_slow_client_in_little_memory() {
    let cluster = private_cluster("");
    let mut client = new_database(&cluster, "streaming").await;
    create_numbers(&mut client, "t", ROWS).await;

    let query = format!("SELECT id, REPEAT(id % 10, {ROW_BYTES}) FROM t");
    let mut result = client.query_iter(query).await.unwrap();
    let (mut count, mut id_sum) = (0, 0);
    while let Some(row) = result.next().await.unwrap() {
        // Long enough for the shards to send hundreds of megabytes, if the proxy let them.
        if count % (ROWS / 4) == 0 {
            tokio::time::sleep(Duration::from_secs(2)).await;
        }
        let (id, filler): (u64, Vec<u8>) = mysql_async::from_row(row);
        assert!(filler == [b'0' + (id % 10) as u8].repeat(ROW_BYTES), "row {id} is damaged");
        (count, id_sum) = (count + 1, id_sum + id);
    }
    assert_eq!((count, id_sum), (ROWS, ROWS * (ROWS + 1) / 2));
    let peak = peak_memory_mib(&cluster);
    assert!(peak < 100, "the proxy held {peak} MiB");
}
