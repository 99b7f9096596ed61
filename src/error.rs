//! The crate's one error type.

use std::fmt::Display;

/// A result with this crate's [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call was refused or failed. A refused call records nothing and changes nothing.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A setting, or a tensor's content, is out of range.
    #[error("{0}")]
    Value(Mismatch),
    /// A tensor's shape or strides do not fit.
    #[error("wrong shape for {0}")]
    Shape(Mismatch),
    /// A tensor's element type does not fit.
    #[error("wrong element type for {0}")]
    Element(Mismatch),
    /// A buffer is too short, lacks a usage, or holds an output that overlaps another tensor.
    #[error("unusable buffer for {0}")]
    Buffer(Mismatch),
    /// A tensor that the call needs is absent, or one that it cannot use is present.
    #[error("{0}")]
    Presence(Mismatch),
    /// A size is past a limit of the device or of this crate.
    #[error("past a limit: {0}")]
    Limit(Mismatch),
    /// Work came out of its order: twice, too early, too late, or after work that it needs was dropped.
    #[error("out of order: {0}")]
    Order(Mismatch),
    /// Bytes or text are not in the format that they should be.
    #[error("{0}")]
    Format(String),
    /// No adapter could be opened.
    #[error(
        "no usable graphics adapter ({0}). Without a GPU, install the software driver lavapipe: \
         `sudo apt-get install mesa-vulkan-drivers libvulkan1` on Debian and Ubuntu"
    )]
    NoAdapter(String),
    /// The device ran out of memory, was lost, or rejected a command.
    #[error("the device failed: {0}")]
    Device(String),
    /// The caller [cancelled](crate::handles::Engine::with_cancellation) the work between two slices.
    #[error("the work was cancelled")]
    Cancelled,
}

/// Which argument was wrong, what was expected and what came.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{argument}: expected {expected}, found {found}")]
#[non_exhaustive]
pub struct Mismatch {
    /// The argument's name. Tensors go by their names in case files, such as `key_mask`.
    pub argument: String,
    /// What would have been accepted.
    pub expected: String,
    /// What came instead.
    pub found: String,
}

impl Mismatch {
    /// Describes a wrong argument.
    pub fn new(argument: impl Display, expected: impl Display, found: impl Display) -> Self {
        Self {
            argument: argument.to_string(),
            expected: expected.to_string(),
            found: found.to_string(),
        }
    }
}

macro_rules! constructors {
    ($($name:ident => $variant:ident),*) => {
        impl Error {$(
            pub(crate) fn $name(
                argument: impl Display,
                expected: impl Display,
                found: impl Display,
            ) -> Self {
                Self::$variant(Mismatch::new(argument, expected, found))
            }
        )*}
    };
}

constructors!(
    value => Value,
    shape => Shape,
    element => Element,
    buffer => Buffer,
    presence => Presence,
    limit => Limit,
    order => Order
);
