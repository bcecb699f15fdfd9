//! Free loopback ports.

use std::net::{Ipv4Addr, TcpListener};
use std::ops::Range;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU16, Ordering};

use anyhow::{Context, Result};

/// Below the range of outgoing connections, one of which could otherwise take a stopped server's port.
const PORTS: Range<u16> = 12_000..32_000;

/// A port that nothing listens on, and that this program has not been given before.
pub fn free_port() -> Result<u16> {
    // A random start keeps programs that run at the same time apart.
    static NEXT: LazyLock<AtomicU16> = LazyLock::new(|| AtomicU16::new(rand::random()));
    PORTS
        .map(|_| PORTS.start + NEXT.fetch_add(1, Ordering::Relaxed) % (PORTS.end - PORTS.start))
        .find(|&port| port_is_free(port))
        .context("no loopback port is free")
}

pub fn port_is_free(port: u16) -> bool {
    TcpListener::bind((Ipv4Addr::LOCALHOST, port)).is_ok()
}
