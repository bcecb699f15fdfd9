//! Authentication, and the real command-line client.

use std::process::Command;

use shardwright::cli::local::{Endpoint, find_or_install_program};

use crate::support::probes::{create_numbers, run_program, server_error};
use crate::support::raw_client::{CACHING_SHA2_PASSWORD, ERROR, NATIVE_PASSWORD, OK, RawClient};
use crate::support::servers::{SHARED, TEMPLATE, new_database};

const PLUGINS: [&str; 2] = [NATIVE_PASSWORD, CACHING_SHA2_PASSWORD];

#[test]
fn both_plugins_accept_the_right_password() {
    let account = SHARED.endpoint();
    for plugin in PLUGINS {
        assert_eq!(RawClient::connect(account).log_in(account, plugin)[0], OK, "{plugin}");
    }
}

#[test]
fn wrong_credentials_get_1045() {
    let right = SHARED.endpoint();
    let wrong = [Endpoint { password: "wrong", ..right }, Endpoint { password: "", ..right }];
    for account in wrong.into_iter().chain([Endpoint { user: "stranger", ..right }]) {
        for plugin in PLUGINS {
            let verdict = RawClient::connect(account).log_in(account, plugin);
            assert_eq!(verdict[0], ERROR, "{account:?} with {plugin}");
            assert_eq!(u16::from_le_bytes([verdict[1], verdict[2]]), 1045, "{account:?} with {plugin}");
        }
    }
}

#[test]
fn each_greeting_has_its_own_nonce() {
    assert_ne!(RawClient::connect(SHARED.endpoint()).nonce, RawClient::connect(SHARED.endpoint()).nonce);
}

#[tokio::test]
async fn an_unknown_database_gets_1049() {
    assert_eq!(server_error(SHARED.endpoint().connect(Some("never_created")).await).code, 1049);
}

#[tokio::test]
async fn the_mysql_client_joins_sharded_tables() {
    create_numbers(&mut new_database(&SHARED, "login_client").await, "t", 30).await;
    let script = "USE login_client; SELECT a.id, b.v FROM t a JOIN t b ON b.id = a.v ORDER BY a.id";
    for plugin in PLUGINS {
        let (succeeded, output) = mysql_client(SHARED.endpoint(), plugin, script);
        assert!(succeeded && output.ends_with("id\tv\n1\t100\n2\t200\n3\t300\n"), "{plugin}: {output}");

        let (_, complaint) =
            mysql_client(Endpoint { password: "wrong", ..SHARED.endpoint() }, plugin, script);
        assert!(complaint.contains("ERROR 1045 (28000)"), "{plugin}: {complaint}");
    }
}

fn mysql_client(Endpoint { port, user, password }: Endpoint, plugin: &str, script: &str) -> (bool, String) {
    let installed = TEMPLATE.installation().companion("mysql");
    let program =
        installed.unwrap_or_else(|| find_or_install_program("mysql", "default-mysql-client").unwrap());
    run_program(
        Command::new(program)
            .args(["--no-defaults", "--batch", "--host=127.0.0.1", "--user", user, "--execute", script])
            .args([
                format!("--port={port}"),
                format!("--password={password}"),
                format!("--default-auth={plugin}"),
            ]),
    )
}
