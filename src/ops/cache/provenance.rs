//! What a layer's keys and values depend on, as checksums. `docs/serving.md` gives their form.

use crate::error::Result;
use crate::spec::Rotary;

/// A checksum for each of [`CAUSES`](Self::CAUSES), or 0 where that is not known.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Provenance(pub(super) [u32; 3]);

impl Provenance {
    const CAUSES: [&str; 3] = ["rotary setting", "norm of keys", "checkpoint"];

    /// `weights` are the checksums of the key and the value projection, if those were loaded.
    pub(crate) fn new(
        rotary: Option<&Rotary>,
        head_size: usize,
        norm_epsilon: Option<f32>,
        weights: Option<[u32; 2]>,
    ) -> Result<Self> {
        // The first word keeps the checksum of an absent setting from being 0.
        let checksum = |words: &[u32]| {
            let words = [words.len() as u32].into_iter().chain(words.iter().copied());
            crc32fast::hash(&Vec::from_iter(words.flat_map(u32::to_le_bytes)))
        };
        let rotation = rotary.map(|rotary| rotary.words(head_size)).transpose()?;
        Ok(Self([
            checksum(&rotation.unwrap_or_default()),
            checksum(norm_epsilon.map(f32::to_bits).as_slice()),
            weights.map_or(0, |weights| checksum(&weights)),
        ]))
    }

    /// The first cause that both know, and in which they differ.
    pub(super) fn conflict(self, other: Self) -> Option<&'static str> {
        let differs = |&cause: &usize| {
            let pair = [self.0[cause], other.0[cause]];
            pair[0] != pair[1] && !pair.contains(&0)
        };
        (0..Self::CAUSES.len()).find(differs).map(|cause| Self::CAUSES[cause])
    }
}
