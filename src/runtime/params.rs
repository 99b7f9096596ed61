//! The values of shader parameters, by name. Their types and order are declared in WGSL.

use std::sync::Arc;

/// A dispatch takes from these the ones that its shader uses.
#[derive(Clone, Debug, Default)]
#[must_use]
pub(crate) struct Params(Vec<(&'static str, Param)>);

#[derive(Clone, Debug)]
pub(crate) enum Param {
    Word(u32),
    Quads(Arc<[[u32; 4]]>),
}

impl Params {
    /// Adds a value, whose name must be new.
    pub(crate) fn with(mut self, name: &'static str, value: impl Into<Param>) -> Self {
        self.set(name, value);
        self
    }

    pub(crate) fn set(&mut self, name: &'static str, value: impl Into<Param>) {
        self.expect_new(name);
        self.0.push((name, value.into()));
    }

    /// These values, and those of `other`, whose names must be new.
    pub(crate) fn and(mut self, other: &Self) -> Self {
        other.0.iter().for_each(|(name, _)| self.expect_new(name));
        self.0.extend_from_slice(&other.0);
        self
    }

    fn expect_new(&self, name: &str) {
        debug_assert!(self.words(name).is_none(), "the parameter {name} is given twice");
    }

    pub(super) fn words(&self, name: &str) -> Option<&[u32]> {
        self.0.iter().rfind(|(known, _)| *known == name).map(|(_, value)| match value {
            Param::Word(word) => std::slice::from_ref(word),
            Param::Quads(quads) => quads.as_flattened(),
        })
    }
}

macro_rules! as_word {
    ($($number:ty),*) => {$(
        impl From<$number> for Param {
            fn from(number: $number) -> Self {
                Self::Word(number as u32)
            }
        }
    )*};
}

as_word!(bool, usize, u64, i64);

impl From<u32> for Param {
    fn from(word: u32) -> Self {
        Self::Word(word)
    }
}

impl From<f32> for Param {
    fn from(number: f32) -> Self {
        Self::Word(number.to_bits())
    }
}

impl From<[usize; 4]> for Param {
    fn from(quad: [usize; 4]) -> Self {
        Self::Quads([quad.map(|number| number as u32)].into())
    }
}

impl From<&[[u32; 4]]> for Param {
    fn from(quads: &[[u32; 4]]) -> Self {
        Self::Quads(quads.into())
    }
}

#[cfg(test)]
#[cfg(debug_assertions)]
mod tests {
    use super::Params;

    #[test]
    #[should_panic(expected = "rows is given twice")]
    fn a_name_is_given_once() {
        let _ = Params::default().with("rows", 1_u32).with("rows", 2_u32);
    }

    #[test]
    #[should_panic(expected = "rows is given twice")]
    fn joined_values_share_no_name() {
        let params = Params::default().with("rows", 1_u32);
        let _ = params.clone().and(&params);
    }
}
