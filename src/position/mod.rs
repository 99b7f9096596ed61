//! Relative position schemes, and the tables and constants that go with them.
//!
//! The distance from a query at `i` to a key at `j` is `d = j - i`, as in published checkpoints.

mod alibi;
mod mirror;
mod sinusoid;
mod t5;

use std::sync::Arc;

pub use alibi::alibi_slopes;
pub use sinusoid::{SinusoidOrder, sinusoid_table};
pub use t5::T5Buckets;

/// How a pair's distance `d = j - i` changes its score. The default is not at all.
///
/// Learned tables are [inputs](crate::Input), so that they can stay on the device.
#[derive(Clone, Debug, Default, PartialEq)]
#[must_use]
pub struct Position(pub(crate) Scheme);

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) enum Scheme {
    #[default]
    None,
    T5 {
        two_way: bool,
        max_distance: usize,
    },
    Alibi {
        slopes: Option<Arc<[f32]>>,
    },
    Shaw {
        left: usize,
        right: usize,
    },
    Xl {
        left: usize,
        right: usize,
    },
}

impl Position {
    /// No position term.
    pub fn none() -> Self {
        Self(Scheme::None)
    }

    /// T5's encoder: adds `t5_table[bucket(d), h]`, with half the buckets for each direction.
    /// Needs [`Input::T5Table`](crate::Input::T5Table), which gives the bucket count.
    pub fn t5_two_way(max_distance: usize) -> Self {
        Self(Scheme::T5 { two_way: true, max_distance })
    }

    /// T5's decoder: as [`t5_two_way`](Self::t5_two_way), with all the buckets for earlier keys.
    pub fn t5_one_way(max_distance: usize) -> Self {
        Self(Scheme::T5 { two_way: false, max_distance })
    }

    /// ALiBi: adds `-slope[h] * |d|`, with the slopes of [`alibi_slopes`].
    pub fn alibi() -> Self {
        Self(Scheme::Alibi { slopes: None })
    }

    /// ALiBi with a given slope for each head.
    pub fn alibi_with_slopes(slopes: impl IntoIterator<Item = f32>) -> Self {
        Self(Scheme::Alibi { slopes: Some(slopes.into_iter().collect()) })
    }

    /// Shaw et al.: with `t = clamp(d, -left, right) + left`, adds `shaw_keys[t]` to the key and
    /// `shaw_values[t]` to the value. Needs [`Input::ShawKeys`](crate::Input::ShawKeys).
    pub fn shaw(left: usize, right: usize) -> Self {
        Self(Scheme::Shaw { left, right })
    }

    /// Transformer-XL: with `t` as for [`shaw`](Self::shaw), the product is
    /// `(q + xl_content_bias)·k + (q + xl_position_bias)·xl_keys[t]`. Needs those three inputs.
    pub fn transformer_xl(left: usize, right: usize) -> Self {
        Self(Scheme::Xl { left, right })
    }
}

impl Scheme {
    /// The name in case files, error messages and shader templates.
    pub(crate) const fn name(&self) -> &'static str {
        match self {
            Self::None => "none",
            Self::T5 { .. } => "t5",
            Self::Alibi { .. } => "alibi",
            Self::Shaw { .. } => "shaw",
            Self::Xl { .. } => "xl",
        }
    }
}
