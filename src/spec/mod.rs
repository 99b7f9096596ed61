//! Descriptions of what to compute. They are plain data, and know nothing about devices.

mod attention;
mod cache_shape;
mod inputs;
mod inspection;
mod outputs;
mod pattern;
pub mod position;
mod rotary;
mod shape;

pub use attention::Attention;
pub use cache_shape::CacheShape;
pub use inputs::{Arrays, Input, Inputs, Layouts};
pub(crate) use inputs::{Filled, MAX_STREAM, PADDED_LENGTHS};
pub use inspection::Inspection;
pub use outputs::{Attended, Outputs};
pub use pattern::Pattern;
pub(crate) use pattern::{Part, draw_ranks};
pub use position::Position;
pub(crate) use position::Scheme;
pub use rotary::Rotary;
pub use shape::{MAX_HEAD_SIZE, MAX_LENGTH, MAX_STORED_PAIRS, Shape};
pub(crate) use shape::{check_size, check_stored};
