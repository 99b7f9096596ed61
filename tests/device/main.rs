//! Tests that need an adapter. Without one they fail.

mod drawn;
mod placed;
mod properties;
mod support;
