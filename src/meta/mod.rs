//! The catalog's store on the home shard, and what else the proxy learns from the shards: collations, table
//! sizes, id ranges and server defaults.

mod bootstrap;
mod collations;
mod sequences;
mod server;
mod sizes;
mod store;

use std::sync::Arc;

pub use bootstrap::{FORMAT_VERSION, OpenError};
pub use collations::Collations;
pub use sequences::{Sequences, Stride};
pub use server::Server;
pub use sizes::Sizes;
pub use store::{Change, Store};

use crate::catalog::{HOME, ShardId};
use crate::config::Config;
use crate::error::Result;
use crate::shard::Cluster;

pub struct Meta {
    pub cluster: Arc<Cluster>,
    /// Tells this cluster's shards and transactions from another's.
    pub cluster_id: String,
    pub server: Server,
    pub store: Store,
    pub collations: Arc<Collations>,
    pub sequences: Sequences,
    pub sizes: Sizes,
}

impl Meta {
    /// Finds the home shard, setting the cluster up if it is new, and loads the catalog.
    pub async fn open(config: &Config) -> Result<Meta, OpenError> {
        let (cluster, cluster_id) = bootstrap::open(config).await?;
        let cluster = Arc::new(cluster);
        let server = Server::read(&cluster[HOME]).await?;
        let collations = Arc::new(Collations::new(cluster.clone()));
        let store = Store::load(cluster.clone(), collations.clone(), server.folds_case).await?;
        let (sequences, sizes) = (Sequences::new(cluster.clone()), Sizes::new(cluster.clone()));
        Ok(Meta { cluster, cluster_id, server, store, collations, sequences, sizes })
    }

    /// Fails if the server at this shard's address is not that shard.
    pub async fn verify(&self, shard: ShardId) -> Result<()> {
        bootstrap::verify(&self.cluster[shard], &self.cluster_id).await
    }
}
