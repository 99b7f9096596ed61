//! Fine-tunes a Llama-style model with LoRA on packed sequences. Attention, the linear maps and the
//! norms are wgpu-attention's in both passes, and four small shaders do the rest.

mod adapters;
mod attention;
mod feed_forward;
mod model;
mod stage;
mod text;

pub use adapters::{ADAPTER_FILES, Adapters};
use example_support::Repository;
pub use model::Model;
pub use text::{Packed, Text};

/// The model that is trained unless the user names another.
pub const SMOLLM2: Repository = Repository {
    owner: "HuggingFaceTB",
    model: "SmolLM2-135M",
    files: &["config.json", "generation_config.json", "tokenizer.json", "model.safetensors"],
};

/// The text that it learns unless the user names another.
pub const LIGHTHOUSE: &[u8] = include_bytes!("../lighthouse.txt");
