//! Finds weights in safetensors bytes.

use std::borrow::Cow;
use std::collections::HashMap;

use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};

use super::{Element, Layout, reserved};
use crate::error::{Error, Result};

/// The tensors of a safetensors file or of several shards, by name. It borrows their bytes.
pub struct Checkpoint<'a>(Vec<SafeTensors<'a>>);

impl<'a> Checkpoint<'a> {
    /// Reads the header, and checks it against the length of the bytes.
    ///
    /// For a model in several files, use [`from_shards`](Self::from_shards).
    pub fn new(bytes: &'a [u8]) -> Result<Self> {
        let refused = |error| Error::Format(format!("not a whole safetensors file: {error}"));
        Ok(Self(vec![SafeTensors::deserialize(bytes).map_err(refused)?]))
    }

    /// Reads all the files of a model. A name that is in two of them is refused.
    pub fn from_shards<S: AsRef<[u8]> + ?Sized + 'a>(
        shards: impl IntoIterator<Item = &'a S>,
    ) -> Result<Self> {
        let read = |(index, bytes): (usize, &'a S)| {
            SafeTensors::deserialize(bytes.as_ref()).map_err(|error| {
                Error::Format(format!("shard {index} is not a whole safetensors file: {error}"))
            })
        };
        let shards: Vec<_> = shards.into_iter().enumerate().map(read).collect::<Result<_>>()?;
        if shards.is_empty() {
            return Err(Error::presence("shards", "at least one", "none"));
        }
        let mut homes = HashMap::new();
        for (index, shard) in shards.iter().enumerate() {
            let mut names = shard.names();
            // The same files then always give the same error.
            names.sort_unstable();
            for name in names {
                if let Some(first) = homes.insert(name, index) {
                    let found = format!("it in shards {first} and {index}");
                    return Err(Error::presence(name, "this tensor in one shard", found));
                }
            }
        }
        Ok(Self(shards))
    }

    /// Whether a tensor has this name.
    pub fn contains(&self, name: &str) -> bool {
        self.find(name).is_some()
    }

    /// The name and the shape of every tensor, in the order of their names.
    pub fn shapes(&self) -> Vec<(&str, Vec<usize>)> {
        let tensors = self.0.iter().flat_map(SafeTensors::iter);
        let mut shapes: Vec<_> =
            tensors.map(|(name, view)| (name, view.shape().to_vec())).collect();
        shapes.sort_unstable();
        shapes
    }

    fn find(&self, name: &str) -> Option<TensorView<'a>> {
        self.0.iter().find_map(|shard| shard.tensor(name).ok())
    }

    /// A tensor's layout and bytes, in whole words. Only f64 changes its type, to f32.
    pub(crate) fn tensor(&self, name: &str, shape: &[usize]) -> Result<(Layout, Cow<'a, [u8]>)> {
        let absent = || Error::presence(name, format!("a tensor of shape {shape:?}"), "none");
        let view = self.find(name).ok_or_else(absent)?;
        if view.shape() != shape {
            let is_transposed = view.shape().iter().eq(shape.iter().rev());
            let found =
                format!("{:?}{}", view.shape(), if is_transposed { " (transposed?)" } else { "" });
            return Err(Error::shape(name, format!("{shape:?}"), found));
        }
        let (element, mut bytes) = stored_floats(name, &view)?;
        if bytes.len() % 4 != 0 {
            bytes.to_mut().extend([0; 2]);
        }
        Ok((Layout::from_shape(element, shape)?, bytes))
    }
}

impl std::fmt::Debug for Checkpoint<'_> {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let tensors: usize = self.0.iter().map(SafeTensors::len).sum();
        formatter.debug_struct("Checkpoint").field("tensors", &tensors).finish()
    }
}

/// The element type and the bytes that a stored tensor has on a device. F64 becomes F32.
pub(crate) fn stored_floats<'a>(
    name: &str,
    view: &TensorView<'a>,
) -> Result<(Element, Cow<'a, [u8]>)> {
    Ok(match view.dtype() {
        Dtype::F32 => (Element::F32, view.data().into()),
        Dtype::F16 => (Element::F16, view.data().into()),
        Dtype::BF16 => (Element::BF16, view.data().into()),
        Dtype::F64 => {
            let narrowed = |&wide| (f64::from_le_bytes(wide) as f32).to_le_bytes();
            let mut bytes = reserved(name, view.data().len() as u64 / 2)?;
            bytes.extend(view.data().as_chunks().0.iter().flat_map(narrowed));
            (Element::F32, bytes.into())
        }
        other => return Err(Error::element(name, "F32, F16, BF16 or F64", other)),
    })
}
