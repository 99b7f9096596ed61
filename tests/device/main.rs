//! Tests that need an adapter. Without one they fail.

mod drawn;
mod inspection;
mod layers;
mod placed;
mod properties;
mod support;
