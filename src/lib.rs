//! Shardwright.
pub mod cli;
