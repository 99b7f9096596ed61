//! Elements, layouts and host arrays. Nothing here knows about attention.

mod allocate;
mod checkpoint;
mod element;
mod extent;
mod host;
mod layout;
mod overlap;
mod storing;

pub use allocate::MAX_STORED_PAIRS;
pub(crate) use allocate::{check_stored, collect_array, reserved};
pub use checkpoint::Checkpoint;
#[cfg(feature = "case")]
pub(crate) use checkpoint::stored_floats;
pub use element::Element;
pub(crate) use element::exact_float;
pub(crate) use extent::{Extent, check_floats, check_shape, each_item, with_columns};
pub use host::HostTensor;
pub use layout::Layout;
pub(crate) use layout::{Window, too_many_axes};
pub(crate) use storing::Storing;
