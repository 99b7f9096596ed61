//! Descriptions of what to compute. They are plain data, and know nothing about devices.

mod attention;
mod cache_shape;
mod custom;
mod gradients;
mod inputs;
mod inspection;
mod items;
mod outputs;
mod paging;
mod pattern;
mod rotary;
mod rotary_scaling;
mod shape;

pub use attention::Attention;
pub use cache_shape::CacheShape;
pub use custom::Custom;
pub(crate) use gradients::{GRAD_LSE, GRAD_OUTPUT};
pub use gradients::{Gradients, OutputGradients};
pub(crate) use inputs::SCALED_COLUMNS;
pub use inputs::{Arrays, Input, Inputs, Layouts};
pub use inspection::Inspection;
pub(crate) use items::{
    Capacity, Filled, Items, MAX_STREAM, PADDED_LENGTHS, PageList, PageTable, QUERY_STARTS,
};
pub use outputs::{Attended, Outputs};
pub use paging::Paging;
pub use pattern::Pattern;
pub(crate) use pattern::{GridPart, GridRule, MOST_AXES, Part, draw_ranks};
pub use rotary::Rotary;
pub(crate) use shape::check_size;
pub use shape::{MAX_HEAD_SIZE, MAX_LENGTH, Shape};
