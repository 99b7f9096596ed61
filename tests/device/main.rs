//! Tests that need an adapter. Without one they fail.

mod drawn;
mod layers;
mod placed;
mod properties;
mod support;
