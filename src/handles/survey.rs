//! Checks and profiles of an engine's device.

use std::marker::PhantomData;

use super::{Engine, Runner};
use crate::error::Result;
use crate::survey::{Profile, Verdict};

impl<R: Runner> Engine<R> {
    /// Runs every kernel that the device supports against the reference, on built-in problems.
    ///
    /// It uses the engine's profile, and ignores its kernel, its tiling and its trust in the device.
    /// It compiles full-size tiles, which can take minutes, so `report` gets each verdict at once.
    pub async fn check(&self, report: impl FnMut(&Verdict)) -> Vec<Verdict> {
        self.0.check(report).await
    }

    /// The configurations of a [kernel family](super::Plan::tiles) that the device can run at a
    /// head size, with the default first. There are none if it cannot run the family.
    ///
    /// Those of `matrix` all have the side that this engine uses, and that side is checked first.
    pub fn configurations(&self, family: &str, head_size: usize) -> Result<Vec<&'static str>> {
        self.0.configurations(family, head_size)
    }

    /// The profile that this engine plans with. A new engine's names the adapter and chooses nothing.
    pub fn profile(&self) -> Profile {
        self.0.profile()
    }

    /// A copy that plans with this profile in place of its own. A profile from another adapter is
    /// refused, and so is one that names an unknown family or configuration.
    pub fn with_profile(&self, profile: &Profile) -> Result<Self> {
        self.0.with_profile(profile).map(|context| Self(context, PhantomData))
    }
}
