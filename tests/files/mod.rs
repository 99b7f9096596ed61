//! Finds the test vectors, and writes case files.
#![allow(dead_code, reason = "each test binary uses a part")]

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};

use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};
use wgpu_attention::half::{bf16, f16};

pub(crate) fn vectors() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/vectors")
}

/// The path of a vector such as `edges/dilated`.
pub(crate) fn vector(name: &str) -> PathBuf {
    vectors().join(format!("{name}.safetensors"))
}

/// A safetensors file that a test can edit.
#[derive(Clone, Debug, Default)]
pub(crate) struct File {
    pub(crate) tensors: BTreeMap<String, (Dtype, Vec<usize>, Vec<u8>)>,
    pub(crate) metadata: HashMap<String, String>,
}

impl File {
    pub(crate) fn open(path: impl AsRef<Path>) -> Self {
        let bytes = std::fs::read(path).unwrap();
        let tensors = SafeTensors::deserialize(&bytes).unwrap().tensors().into_iter();
        let owned = |view: TensorView| (view.dtype(), view.shape().to_vec(), view.data().to_vec());
        let header = SafeTensors::read_metadata(&bytes).unwrap().1;
        Self {
            tensors: tensors.map(|(name, view)| (name, owned(view))).collect(),
            metadata: header.metadata().clone().unwrap_or_default(),
        }
    }

    pub(crate) fn vector(name: &str) -> Self {
        Self::open(vector(name))
    }

    /// Plain attention over one head, with every element of `q`, `k` and `v` equal to 1.
    pub(crate) fn plain(tokens: usize, size: usize) -> Self {
        let add = |file: Self, name| file.with(name, Dtype::F32, &[tokens, size], &[1.0]);
        ["q", "k", "v"].into_iter().fold(Self::default(), add)
    }

    /// Adds or replaces a tensor, repeating `values` until it is full.
    pub(crate) fn with(
        mut self,
        name: &str,
        dtype: Dtype,
        shape: &[usize],
        values: &[f64],
    ) -> Self {
        let values = values.iter().cycle().take(shape.iter().product());
        let bytes = values.flat_map(|&value| match dtype {
            Dtype::F64 => value.to_le_bytes().to_vec(),
            Dtype::F32 => (value as f32).to_le_bytes().to_vec(),
            Dtype::F16 => f16::from_f64(value).to_le_bytes().to_vec(),
            Dtype::BF16 => bf16::from_f64(value).to_le_bytes().to_vec(),
            _ => (value as i64).to_le_bytes()[..dtype.bitsize() / 8].to_vec(),
        });
        self.tensors.insert(name.into(), (dtype, shape.to_vec(), bytes.collect()));
        self
    }

    pub(crate) fn without(mut self, name: &str) -> Self {
        self.tensors.remove(name).unwrap();
        self
    }

    pub(crate) fn renamed(mut self, from: &str, to: &str) -> Self {
        let tensor = self.tensors.remove(from).unwrap();
        self.tensors.insert(to.into(), tensor);
        self
    }

    pub(crate) fn reshaped(mut self, name: &str, shape: &[usize]) -> Self {
        self.tensors.get_mut(name).unwrap().1 = shape.to_vec();
        self
    }

    /// The same values in another type.
    pub(crate) fn retyped(self, name: &str, dtype: Dtype) -> Self {
        let (shape, values) = (self.shape(name).to_vec(), self.values(name));
        self.with(name, dtype, &shape, &values)
    }

    pub(crate) fn with_metadata(mut self, key: &str, value: &str) -> Self {
        self.metadata.insert(key.into(), value.into());
        self
    }

    pub(crate) fn described(self, description: &str) -> Self {
        self.with_metadata("attention", description)
    }

    pub(crate) fn shape(&self, name: &str) -> &[usize] {
        &self.tensors[name].1
    }

    /// The elements of a tensor. Integers must not be negative.
    pub(crate) fn values(&self, name: &str) -> Vec<f64> {
        let (dtype, _, bytes) = &self.tensors[name];
        let read = |element: &[u8]| {
            let bits = element.iter().rev().fold(0, |bits, &byte| bits << 8 | u64::from(byte));
            match dtype {
                Dtype::F64 => f64::from_bits(bits),
                Dtype::F32 => f32::from_bits(bits as u32).into(),
                Dtype::F16 => f16::from_bits(bits as u16).into(),
                Dtype::BF16 => bf16::from_bits(bits as u16).into(),
                _ => bits as f64,
            }
        };
        bytes.chunks(dtype.bitsize() / 8).map(read).collect()
    }

    pub(crate) fn bytes(&self) -> Vec<u8> {
        let views = self.tensors.iter().map(|(name, (dtype, shape, bytes))| {
            (name, TensorView::new(*dtype, shape.clone(), bytes).unwrap())
        });
        let metadata = Some(self.metadata.clone()).filter(|metadata| !metadata.is_empty());
        safetensors::serialize(views, metadata).unwrap()
    }
}
