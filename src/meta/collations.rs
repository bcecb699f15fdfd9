//! Fetches each collation's weights from the home shard, once, when it is first needed.

use std::sync::Arc;

use dashmap::DashMap;
use tokio::sync::OnceCell;

use crate::catalog::HOME;
use crate::error::{Error, Result};
use crate::shard::{Cluster, Control, only};
use crate::value::{Collation, CollationName, SEPARATOR};

/// Characters a query: small enough for any `max_allowed_packet`.
const CHUNK: u32 = 0x8000;

pub struct Collations {
    cluster: Arc<Cluster>,
    loaded: DashMap<CollationName, Arc<OnceCell<Arc<Collation>>>>,
}

impl Collations {
    pub(super) fn new(cluster: Arc<Cluster>) -> Self {
        Collations { cluster, loaded: DashMap::new() }
    }

    pub fn if_loaded(&self, name: CollationName) -> Option<Arc<Collation>> {
        self.loaded.get(&name)?.get().cloned()
    }

    pub async fn get(&self, name: CollationName) -> Result<Arc<Collation>> {
        let cell = self.loaded.entry(name).or_default().clone();
        cell.get_or_try_init(|| self.load(name)).await.cloned()
    }

    async fn load(&self, name: CollationName) -> Result<Arc<Collation>> {
        if !name.is_known() {
            return Err(Error::unsupported(format_args!(
                "comparing strings in the collation with id {}",
                name.id()
            )));
        }
        let mut control = self.cluster[HOME].control().await?;
        let mut collation = Collation::new(name, weigh(&mut control, name, " ").await?);
        if !name.weighs_by_character() {
            return Ok(Arc::new(collation));
        }
        let separator = weigh(&mut control, name, &SEPARATOR.to_string()).await?;
        let end = if name.charset() == "utf8mb4" { 0x11_0000 } else { 0x1_0000 };
        for start in (0..end).step_by(CHUNK as usize) {
            // Surrogates, and the separator itself, get a stand-in.
            let character = |code| char::from_u32(code).filter(|each| *each != SEPARATOR).unwrap_or('?');
            let text: String = (start..start + CHUNK).flat_map(|code| [character(code), SEPARATOR]).collect();
            let all = weigh(&mut control, name, &text).await?;
            let unit = separator.len().max(1);
            let (mut weights, mut begin) = (Vec::new(), 0);
            for (index, _) in all.chunks(unit).enumerate().filter(|(_, each)| **each == separator) {
                weights.push(&all[begin..index * unit]);
                begin = (index + 1) * unit;
            }
            if weights.len() != CHUNK as usize {
                return Err(Error::internal(format_args!(
                    "the weights of {} are not one for each character",
                    name.name()
                )));
            }
            if start == 0 {
                weights[SEPARATOR as usize] = &separator;
            }
            collation.add_weights(&weights);
        }
        Ok(Arc::new(collation))
    }
}

async fn weigh(control: &mut Control, name: CollationName, text: &str) -> Result<Vec<u8>> {
    let (charset, collation) = (name.charset(), name.name());
    let text = crate::sql::quote::portable(text.as_bytes());
    only(
        control
            .query(&format!("SELECT WEIGHT_STRING(CONVERT({text} USING {charset}) COLLATE {collation})"))
            .await?,
    )
}
