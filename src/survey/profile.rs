//! Profiles: the configurations to use on one adapter.

use crate::error::{Error, Result};
use crate::kernels::{Pin, candidates};
use crate::ops::Context;

/// The configurations to use on one adapter in place of the defaults. They change only the speed.
///
/// `wgpu-attention tune` saves one. To make one yourself, start from `Engine::profile`.
#[derive(Clone, Debug, PartialEq)]
#[must_use]
pub struct Profile {
    pub(super) adapter: String,
    pub(super) pins: Vec<Pin>,
}

impl Profile {
    /// Chooses one of a family's `Engine::configurations` for head sizes up to `most_head_size`.
    /// It replaces an earlier choice for the same family and size. Of the choices that cover a
    /// head size, that with the lowest `most_head_size` counts.
    pub fn with(mut self, family: &str, most_head_size: usize, configuration: &str) -> Self {
        self.pins.retain(|pin| pin.family != family || pin.most_head_size != most_head_size);
        let (family, configuration) = (family.into(), configuration.into());
        self.pins.push(Pin { family, configuration, most_head_size });
        self
    }
}

impl Context {
    pub(crate) fn profile(&self) -> Profile {
        Profile { adapter: self.runtime.capabilities().adapter.clone(), pins: self.pins.to_vec() }
    }

    pub(crate) fn with_profile(&self, profile: &Profile) -> Result<Self> {
        let adapter = &self.runtime.capabilities().adapter;
        if profile.adapter != *adapter {
            let expected = format!("{adapter:?}, which is in use (run `tune` on it)");
            return Err(Error::value(
                "the profile's adapter",
                expected,
                format!("{:?}", profile.adapter),
            ));
        }
        profile.pins.iter().try_for_each(Pin::check)?;
        let mut context = self.clone();
        context.pins = profile.pins.as_slice().into();
        Ok(context)
    }

    pub(crate) fn configurations(
        &self,
        family: &str,
        head_size: usize,
    ) -> Result<Vec<&'static str>> {
        let context = self.for_family(if self.supports(family) { family } else { "portable" });
        candidates(&context.hardware_for(true)?, family, head_size)
    }
}
