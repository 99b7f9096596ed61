//! Descriptions of what to compute. They are plain data, and know nothing about devices.

mod attention;
mod cache_shape;
mod custom;
mod gradients;
mod inputs;
mod inspection;
mod outputs;
mod pattern;
mod rotary;
mod shape;

pub use attention::Attention;
pub use cache_shape::CacheShape;
pub use custom::Custom;
pub(crate) use gradients::{GRAD_LSE, GRAD_OUTPUT};
pub use gradients::{Gradients, OutputGradients};
pub use inputs::{Arrays, Input, Inputs, Layouts};
pub(crate) use inputs::{Filled, MAX_STREAM, PADDED_LENGTHS};
pub use inspection::Inspection;
pub use outputs::{Attended, Outputs};
pub use pattern::Pattern;
pub(crate) use pattern::{GridPart, GridRule, MOST_AXES, Part, draw_ranks};
pub use rotary::Rotary;
pub(crate) use shape::check_size;
pub use shape::{MAX_HEAD_SIZE, MAX_LENGTH, Shape};
