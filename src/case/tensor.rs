//! Reads a stored tensor as numbers, flags or integers, whatever type it was saved in.

use half::{bf16, f16};
use ndarray::{Array, Array1, Array2, ArrayD, Axis, Dimension};
use safetensors::Dtype;
use safetensors::tensor::TensorView;

use super::names::excerpt;
use crate::error::{Error, Result};
use crate::spec::Custom;
use crate::tensor::{
    Element, HostTensor, collect_array, exact_float, stored_floats, too_many_axes,
};

pub(super) struct StoredTensor<'a> {
    name: &'static str,
    view: TensorView<'a>,
}

/// One stored element, without loss.
#[derive(Clone, Copy)]
enum Scalar {
    Float(f64),
    Integer(i128),
}

impl<'a> StoredTensor<'a> {
    pub(super) fn new(name: &'static str, view: TensorView<'a>) -> Self {
        Self { name, view }
    }

    pub(super) fn shape(&self) -> &[usize] {
        self.view.shape()
    }

    /// Floats that keep their type on the device. F64 becomes F32.
    pub(super) fn numbers(&self) -> Result<HostTensor<'static>> {
        let (values, element) = self.widened()?;
        Ok(HostTensor::new(values, element))
    }

    /// As [`numbers`](Self::numbers), for keys and values, which may be I8 too.
    pub(super) fn numbers_or_bytes(&self) -> Result<HostTensor<'static>> {
        if self.view.dtype() != Dtype::I8 {
            return self.numbers();
        }
        Ok(HostTensor::new(self.integers("integers", |byte| Some(byte as f32))?, Element::I8))
    }

    pub(super) fn floats(&self) -> Result<ArrayD<f32>> {
        Ok(self.widened()?.0)
    }

    fn widened(&self) -> Result<(ArrayD<f32>, Element)> {
        if self.view.dtype() == Dtype::BOOL && self.name == "bias" {
            return Err(
                self.wrong_type("floats (a boolean mask belongs in mask, with a mask part)")
            );
        }
        let (element, bytes) = stored_floats(self.name, &self.view)?;
        let values = bytes.chunks_exact(element.size()).map(|bytes| element.read(bytes));
        Ok((collect_array(self.name, self.shape(), values)?, element))
    }

    /// A mask. Negative entries are refused, since they mark an additive one, where 0 is visible.
    pub(super) fn flags(&self) -> Result<ArrayD<bool>> {
        let expected = "0 to hide and 1 to keep (an additive mask belongs in bias)";
        self.convert(expected, |scalar| match scalar {
            Scalar::Float(value) => (value == 0.0 || value == 1.0).then_some(value == 1.0),
            Scalar::Integer(value) => (value >= 0).then_some(value > 0),
        })
    }

    /// The numbers, flags or integers of `user_<name>`.
    pub(super) fn of_user(&self, name: &str, custom: &Custom) -> Result<HostTensor<'static>> {
        let renamed = |error| match error {
            Error::Value(wrong) => {
                Error::value(format!("user_{}", excerpt(name)), wrong.expected, wrong.found)
            }
            other => other,
        };
        let expected = format!("integers that fit an i32, for int_{}", excerpt(name));
        match self.view.dtype() {
            Dtype::BOOL => return Ok(self.flags()?.into()),
            Dtype::F64 => {
                if let Some(rounded) = self.rounded_count() {
                    let found = format!("{rounded} in F64, which f32 would round");
                    return Err(renamed(Error::value(name, expected, found)));
                }
            }
            _ => {}
        }
        if self.has_floats() {
            return self.numbers();
        }
        match self.integers(&expected, |integer| i32::try_from(integer).ok()) {
            Ok(integers) => Ok(integers.into()),
            Err(error) if custom.reads_integers_of(name) => Err(renamed(error)),
            // Wider integers serve as floats, if those hold them.
            Err(_) => self.integers(&expected, exact_float).map(Into::into).map_err(renamed),
        }
    }

    /// In F64 of only whole numbers, one that f32 would round and that may be an id or a timestamp.
    /// A mask's large numbers are negative, or past those that F64 can count.
    fn rounded_count(&self) -> Option<f64> {
        let values = || self.elements(f64::from_le_bytes);
        let is_rounded = |&value: &f64| {
            (0.0..2_f64.powi(53)).contains(&value) && f64::from(value as f32) != value
        };
        values().all(|value| value.fract() == 0.0).then(|| values().find(is_rounded))?
    }

    /// How many times each block is listed.
    pub(super) fn counts(&self) -> Result<ArrayD<u32>> {
        self.convert("whole numbers from 0 to 2^32 - 1", |scalar| match scalar {
            Scalar::Float(value) => Some(value as u32).filter(|&count| f64::from(count) == value),
            Scalar::Integer(value) => value.try_into().ok(),
        })
    }

    /// Labels that are only compared, so the wrap of a large U64 does no harm.
    pub(super) fn ids(&self) -> Result<ArrayD<i64>> {
        self.integers("integers", |id| Some(id as i64))
    }

    pub(super) fn lengths(&self) -> Result<Array1<usize>> {
        let lengths = self.integers("lengths from 0 to the capacity", |n| n.try_into().ok())?;
        with_axes(self.name, lengths)
    }

    pub(super) fn starts(&self) -> Result<Array1<usize>> {
        with_axes(self.name, self.integers("starts that ascend from 0", |n| n.try_into().ok())?)
    }

    pub(super) fn pages(&self) -> Result<Array2<i32>> {
        with_axes(self.name, self.indices()?)
    }

    /// Of pages or keys. An entry may be unused and hold anything, so one that is far out only stays so.
    pub(super) fn indices(&self) -> Result<ArrayD<i32>> {
        if self.view.dtype() == Dtype::BOOL {
            return Err(self.wrong_type("an integer type"));
        }
        self.integers("indices", |index| Some(index.clamp(i32::MIN.into(), i32::MAX.into()) as i32))
    }

    fn has_floats(&self) -> bool {
        matches!(self.view.dtype(), Dtype::F16 | Dtype::BF16 | Dtype::F32 | Dtype::F64)
    }

    fn integers<T>(&self, expected: &str, read: impl Fn(i128) -> Option<T>) -> Result<ArrayD<T>> {
        if self.has_floats() {
            return Err(self.wrong_type("an integer type"));
        }
        self.convert(expected, |scalar| match scalar {
            Scalar::Integer(value) => read(value),
            Scalar::Float(_) => None,
        })
    }

    /// Converts every element, or names the first one that `read` refuses.
    fn convert<T>(&self, expected: &str, read: impl Fn(Scalar) -> Option<T>) -> Result<ArrayD<T>> {
        let found = match self.scalars()?.find(|&scalar| read(scalar).is_none()) {
            Some(Scalar::Float(value)) => format!("{value:?}"),
            Some(Scalar::Integer(value)) => value.to_string(),
            None => return collect_array(self.name, self.shape(), self.scalars()?.flat_map(read)),
        };
        Err(Error::value(self.name, expected, found))
    }

    fn scalars(&self) -> Result<Box<dyn Iterator<Item = Scalar> + '_>> {
        macro_rules! read_as {
            ($variant:ident, $stored:ty) => {
                Box::new(
                    self.elements(<$stored>::from_le_bytes).map(|x| Scalar::$variant(x.into())),
                )
            };
        }
        Ok(match self.view.dtype() {
            Dtype::BOOL => Box::new(self.elements(|[byte]| Scalar::Integer((byte != 0).into()))),
            Dtype::U8 => read_as!(Integer, u8),
            Dtype::I8 => read_as!(Integer, i8),
            Dtype::U16 => read_as!(Integer, u16),
            Dtype::I16 => read_as!(Integer, i16),
            Dtype::U32 => read_as!(Integer, u32),
            Dtype::I32 => read_as!(Integer, i32),
            Dtype::U64 => read_as!(Integer, u64),
            Dtype::I64 => read_as!(Integer, i64),
            Dtype::F16 => read_as!(Float, f16),
            Dtype::BF16 => read_as!(Float, bf16),
            Dtype::F32 => read_as!(Float, f32),
            Dtype::F64 => read_as!(Float, f64),
            _ => return Err(self.wrong_type("BOOL, an integer type, F32, F16, BF16 or F64")),
        })
    }

    fn elements<T, const SIZE: usize>(
        &self,
        read: impl Fn([u8; SIZE]) -> T,
    ) -> impl Iterator<Item = T> {
        self.view.data().as_chunks().0.iter().copied().map(read)
    }

    fn wrong_type(&self, expected: &str) -> Error {
        Error::element(self.name, expected, self.view.dtype())
    }
}

/// Adds or drops leading axes of length 1, to give the array as many axes as `D` has.
pub(super) fn with_axes<T, D: Dimension>(name: &str, mut array: ArrayD<T>) -> Result<Array<T, D>> {
    let axes = D::NDIM.unwrap_or(array.ndim());
    let found = format!("{:?}", array.shape());
    while array.ndim() > axes && array.shape()[0] == 1 {
        array.index_axis_inplace(Axis(0), 0);
    }
    if axes == 4 && array.ndim() > axes {
        return Err(too_many_axes(name, array.shape()));
    }
    while array.ndim() < axes {
        array.insert_axis_inplace(Axis(0));
    }
    let expected = if axes == 1 { "one axis".into() } else { format!("at most {axes} axes") };
    array.into_dimensionality().map_err(|_| Error::shape(name, expected, found))
}
