//! Bytes that break the protocol cost their sender its connection at most, and nobody else anything.

use crate::support::probes::{create_numbers, execute, only_row};
use crate::support::raw_client::{CACHING_SHA2_PASSWORD, ERROR, OK, RawClient, packet};
use crate::support::servers::{SHARED, new_database, session};

const COM_PING: u8 = 0x0e;
const COM_STMT_PREPARE: u8 = 0x16;
const COM_STMT_EXECUTE: u8 = 0x17;
const UNFINISHED_PACKET: &[u8] = &[0xff, 0xff, 0xff, 0, 3, b'S'];

#[tokio::test]
async fn before_login() {
    let unterminated_user = [&[0x00, 0x82, 0x08, 0x00][..], &[0; 28], b"app"].concat();
    beside_a_transaction("malformed_before_login", || {
        for bytes in [
            &packet(1, &[])[..],
            &packet(1, &[0x00, 0x02]),
            &packet(1, &[0xff; 20]),
            &packet(1, &unterminated_user),
            &packet(9, &[0; 40]),
            b"GET / HTTP/1.1\r\n\r\n",
            UNFINISHED_PACKET,
        ] {
            assert_rejected(RawClient::connect(SHARED.endpoint()), bytes);
        }
    })
    .await;
}

#[tokio::test]
async fn after_login() {
    beside_a_transaction("malformed_after_login", || {
        for bytes in [
            &packet(0, &[])[..],
            &packet(0, &[0xee]),
            &packet(7, &[COM_PING]),
            &packet(0, &[COM_STMT_EXECUTE, 1]),
            &packet(0, &[COM_STMT_EXECUTE, 99, 0, 0, 0, 0, 1, 0, 0, 0]),
            UNFINISHED_PACKET,
        ] {
            assert_rejected(logged_in(), bytes);
        }
    })
    .await;
}

#[tokio::test]
async fn in_the_parameters_of_a_prepared_statement() {
    // After a NULL bitmap: whether types follow, the type, and the value.
    let faults: [&[u8]; 5] = [
        &[],
        &[0, 0],
        &[0, 1, 0x08],
        &[0, 1, 0x08, 0, 1, 2],
        &[0, 1, 0xfd, 0, 0xfe, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0x7f],
    ];
    beside_a_transaction("malformed_parameters", || {
        for parameters in faults {
            let mut client = logged_in();
            client.send_command(&[&[COM_STMT_PREPARE][..], b"SELECT ?"].concat());
            let prepared = client.receive().unwrap();
            assert_eq!(prepared[0], OK);
            // One parameter and one column, each followed by an end marker.
            for _ in 0..4 {
                client.receive().unwrap();
            }
            let execute = [&[COM_STMT_EXECUTE], &prepared[1..5], &[0, 1, 0, 0, 0], parameters].concat();
            assert_rejected(client, &packet(0, &execute));
        }
    })
    .await;
}

/// Checks that another client's open transaction lives through `misbehave`.
async fn beside_a_transaction(database: &str, misbehave: impl FnOnce()) {
    let mut bystander = new_database(&SHARED, database).await;
    create_numbers(&mut bystander, "t", 20).await;
    execute(&mut bystander, "BEGIN").await;
    execute(&mut bystander, "UPDATE t SET v = 1").await;
    misbehave();
    execute(&mut bystander, "COMMIT").await;
    assert_eq!(only_row::<u64>(&mut session(&SHARED, database).await, "SELECT SUM(v) FROM t").await, 20);
}

fn logged_in() -> RawClient {
    let mut client = RawClient::connect(SHARED.endpoint());
    assert_eq!(client.log_in(SHARED.endpoint(), CACHING_SHA2_PASSWORD)[0], OK);
    client
}

fn assert_rejected(mut client: RawClient, bytes: &[u8]) {
    client.send_bytes(bytes);
    client.stop_sending();
    while let Some(reply) = client.receive() {
        assert_eq!(reply.first(), Some(&ERROR), "{bytes:02x?} got {reply:02x?}");
    }
}
