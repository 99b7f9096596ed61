//! The files of a Llama, Qwen2 or Qwen3 model, as transformers saves them.

mod config;
mod rope;
mod shards;

pub use config::Config;
pub use shards::read_shards;
