//! The files that `run` writes.

use std::borrow::Cow;
use std::path::Path;

use safetensors::{Dtype, View};
use wgpu_attention::Element;
use wgpu_attention::case::Case;
use wgpu_attention::half::{bf16, f16};
use wgpu_attention::ndarray::ArrayViewD;

use super::compute::Computed;
use super::{element_of, gradient_name};
use crate::destination::Destination;
use crate::failure::{Failure, Result};

/// The content of the `--out` file.
pub(super) fn results(case: &Case, computed: &Computed) -> Result<Vec<u8>> {
    let mut tensors = vec![
        ("output".into(), Saved(computed.output.view().into_dyn(), dtype(case.element()))),
        ("lse".into(), Saved(computed.lse.view(), Dtype::F32)),
    ];
    if let Some(weights) = &computed.weights {
        tensors.push(("weights".into(), Saved(weights.view(), Dtype::F32)));
    }
    for (input, gradient) in computed.gradients.iter() {
        tensors
            .push((gradient_name(input), Saved(gradient.view(), dtype(element_of(case, input)))));
    }
    safetensors::serialize(tensors, None)
        .map_err(|error| Failure::Input(format!("cannot save the results: {error}")))
}

pub(super) fn shaders(folder: &Path, shaders: &[(String, String)]) -> Result<()> {
    std::fs::create_dir_all(folder).map_err(Failure::file("create", folder))?;
    shaders.iter().try_for_each(|(name, source)| {
        Destination::check(&folder.join(format!("{name}.wgsl")))?.write(source.as_bytes())
    })
}

fn dtype(element: Element) -> Dtype {
    match element {
        Element::F16 => Dtype::F16,
        Element::BF16 => Dtype::BF16,
        _ => Dtype::F32,
    }
}

/// An array, and the float type to save it in.
struct Saved<'a>(ArrayViewD<'a, f32>, Dtype);

impl View for Saved<'_> {
    fn dtype(&self) -> Dtype {
        self.1
    }

    fn shape(&self) -> &[usize] {
        self.0.shape()
    }

    fn data(&self) -> Cow<'_, [u8]> {
        let mut bytes = Vec::with_capacity(self.data_len());
        self.0.iter().for_each(|&value| match self.1 {
            Dtype::F16 => bytes.extend(f16::from_f32(value).to_le_bytes()),
            Dtype::BF16 => bytes.extend(bf16::from_f32(value).to_le_bytes()),
            _ => bytes.extend(value.to_le_bytes()),
        });
        bytes.into()
    }

    fn data_len(&self) -> usize {
        self.0.len() * (self.1.bitsize() / 8)
    }
}
