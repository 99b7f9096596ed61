//! Finds the files that hold the weights.

use std::collections::{BTreeSet, HashMap};

use anyhow::Result;
use serde::Deserialize;

use crate::Files;

const WHOLE: &str = "model.safetensors";
const INDEX: &str = "model.safetensors.index.json";

#[derive(Deserialize)]
struct Index {
    /// Each tensor's file.
    weight_map: HashMap<String, String>,
}

/// The bytes of each file of weights.
pub fn read_shards(files: &Files) -> Result<Vec<Vec<u8>>> {
    if files.contains(WHOLE) || !files.contains(INDEX) {
        return Ok(vec![files.safetensors(WHOLE)?]);
    }
    let names: BTreeSet<_> = files.json::<Index>(INDEX)?.weight_map.into_values().collect();
    names.iter().map(|name| files.safetensors(name)).collect()
}
