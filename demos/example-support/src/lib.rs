//! What the examples that run whole models share: reading a model's files, the few shaders that
//! are neither attention nor a linear map, and reporting to the user.

mod files;
pub mod llama;
mod report;
mod residual;
mod shader;
mod vocabulary;

pub use files::{Files, Repository};
pub use report::{exit_code, note};
pub use residual::Residual;
pub use shader::{Operation, Shader, first_rows};
pub use vocabulary::{Embedding, argmax, check_ids};
