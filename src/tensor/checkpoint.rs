//! Finds weights in safetensors bytes.

use std::borrow::Cow;

use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};

use super::{Element, Layout, reserved};
use crate::error::{Error, Result};

/// The tensors of a safetensors file, by name. It borrows the file's bytes.
pub struct Checkpoint<'a>(SafeTensors<'a>);

impl<'a> Checkpoint<'a> {
    /// Reads the header, and checks it against the length of the bytes.
    pub fn new(bytes: &'a [u8]) -> Result<Self> {
        let refused = |error| Error::Format(format!("not a whole safetensors file: {error}"));
        SafeTensors::deserialize(bytes).map(Self).map_err(refused)
    }

    /// Whether a tensor has this name.
    pub fn contains(&self, name: &str) -> bool {
        self.0.tensor(name).is_ok()
    }

    /// A tensor's layout and bytes, in whole words. Only f64 changes its type, to f32.
    pub(crate) fn tensor(&self, name: &str, shape: &[usize]) -> Result<(Layout, Cow<'a, [u8]>)> {
        let absent = |_| Error::presence(name, format!("a tensor of shape {shape:?}"), "none");
        let view = self.0.tensor(name).map_err(absent)?;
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
        formatter.debug_struct("Checkpoint").field("tensors", &self.0.len()).finish()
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
