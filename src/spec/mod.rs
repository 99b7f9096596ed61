//! Descriptions of what to compute. They are plain data, and know nothing about devices.

mod attention;
mod batch;
mod cache_shape;
mod custom;
mod gradients;
mod identity;
mod input;
mod inputs;
mod inspection;
mod lengths;
mod outputs;
mod page_table;
mod paging;
mod pattern;
pub mod position;
mod rotary;
mod rotary_scaling;
mod scores;
mod shape;
mod wanted;

pub use attention::Attention;
pub(crate) use batch::{Batch, GLOBAL_MASK, KEY_RANGE, KeyRange, RingItem, SEGMENT_IDS};
pub use cache_shape::CacheShape;
pub use custom::Custom;
pub(crate) use gradients::{GRAD_LSE, GRAD_OUTPUT};
pub use gradients::{Gradients, OutputGradients};
pub(crate) use identity::{Closure, Float};
pub use input::Input;
pub(crate) use input::SCALED_COLUMNS;
pub use inputs::{Arrays, Inputs, Layouts};
pub use inspection::Inspection;
pub use lengths::Lengths;
pub(crate) use lengths::{
    Filled, KEY_LENGTHS, KEY_STARTS, MAX_STREAM, PADDED_LENGTHS, QUERY_STARTS,
};
pub use outputs::{Attended, Outputs};
pub(crate) use page_table::{Capacity, PageList, PageTable};
pub use paging::Paging;
pub(crate) use pattern::{GridPart, GridRule, MOST_AXES, Part, SelectedPart, draw_ranks};
pub use pattern::{MAX_SELECTED, Pattern};
pub use position::Position;
pub(crate) use position::Scheme;
pub(crate) use rotary::MOST_ROTARY_AXES;
pub use rotary::Rotary;
pub use scores::Scores;
pub(crate) use shape::check_size;
pub use shape::{MAX_HEAD_SIZE, MAX_LENGTH, Shape};
pub use wanted::{OperationGradients, OperationTensor, WantedGradients};
