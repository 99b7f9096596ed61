//! The types that tensors are stored in.

use std::ops::RangeInclusive;

use half::{bf16, f16};

use crate::error::{Error, Result};

/// How a tensor's elements are stored. Arithmetic is always in f32.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Element {
    /// IEEE single precision.
    F32,
    /// IEEE half precision. It needs no device feature.
    F16,
    /// bfloat16. It needs no device feature.
    BF16,
    /// 32-bit integers, for padding masks, page tables, token ids and the caller's own WGSL.
    U32,
    /// Bytes or booleans, for padding masks and the caller's own WGSL.
    U8,
    /// Signed bytes, for keys and values that have [scales](crate::Input::KScales).
    I8,
    /// Signed 32-bit integers, for padding masks and the [caller's own WGSL](crate::Custom::tensor).
    I32,
}

impl Element {
    pub(crate) const FLOATS: [Self; 3] = [Self::F32, Self::F16, Self::BF16];

    /// Its place in [`FLOATS`](Self::FLOATS), for a type that has been checked.
    pub(crate) fn float_index(self) -> usize {
        Self::FLOATS.iter().position(|&float| float == self).unwrap_or(0)
    }

    /// The size of one element in bytes.
    pub const fn size(self) -> usize {
        match self {
            Self::F32 | Self::U32 | Self::I32 => 4,
            Self::F16 | Self::BF16 => 2,
            Self::U8 | Self::I8 => 1,
        }
    }

    pub(crate) const fn is_float(self) -> bool {
        matches!(self, Self::F32 | Self::F16 | Self::BF16)
    }

    /// Whether it has integers that f32 would round.
    pub(crate) const fn is_wide_integer(self) -> bool {
        matches!(self, Self::U32 | Self::I32)
    }

    /// The values of a type of integers.
    pub(crate) fn integer_range(self) -> Option<RangeInclusive<i64>> {
        match self {
            Self::F32 | Self::F16 | Self::BF16 => None,
            Self::U32 => Some(0..=u32::MAX.into()),
            Self::I32 => Some(i32::MIN.into()..=i32::MAX.into()),
            Self::U8 => Some(0..=u8::MAX.into()),
            Self::I8 => Some(i8::MIN.into()..=i8::MAX.into()),
        }
    }

    pub(crate) fn check_float(self, name: impl std::fmt::Display) -> Result<()> {
        if self.is_float() { Ok(()) } else { Err(Error::element(name, "f32, f16 or bf16", self)) }
    }

    pub(crate) const fn name(self) -> &'static str {
        match self {
            Self::F32 => "f32",
            Self::F16 => "f16",
            Self::BF16 => "bf16",
            Self::U32 => "u32",
            Self::U8 => "u8",
            Self::I8 => "i8",
            Self::I32 => "i32",
        }
    }

    /// Appends the little-endian bytes of the element nearest to `value`.
    pub(crate) fn write(self, value: f32, bytes: &mut Vec<u8>) {
        match self {
            Self::F32 => bytes.extend(value.to_le_bytes()),
            Self::F16 => bytes.extend(f16::from_f32(value).to_le_bytes()),
            Self::BF16 => bytes.extend(bf16::from_f32(value).to_le_bytes()),
            Self::U32 => bytes.extend((value as u32).to_le_bytes()),
            Self::I32 => bytes.extend((value as i32).to_le_bytes()),
            Self::U8 => bytes.push(value as u8),
            Self::I8 => bytes.extend((value.round_ties_even() as i8).to_le_bytes()),
        }
    }

    /// Reads the element at the start of `bytes`. An integer that f32 would round is NaN.
    pub(crate) fn read(self, bytes: &[u8]) -> f32 {
        let half = || [bytes[0], bytes[1]];
        let word = || [bytes[0], bytes[1], bytes[2], bytes[3]];
        match self {
            Self::F32 => f32::from_le_bytes(word()),
            Self::F16 => f16::from_le_bytes(half()).to_f32(),
            Self::BF16 => bf16::from_le_bytes(half()).to_f32(),
            Self::U32 | Self::I32 | Self::U8 | Self::I8 => {
                exact_float(self.read_integer(bytes)).unwrap_or(f32::NAN)
            }
        }
    }

    /// The same for a type of integers, exactly.
    pub(crate) fn read_integer(self, bytes: &[u8]) -> i64 {
        let word = || [bytes[0], bytes[1], bytes[2], bytes[3]];
        match self {
            Self::U8 => bytes[0].into(),
            Self::I8 => bytes[0].cast_signed().into(),
            Self::I32 => i32::from_le_bytes(word()).into(),
            _ => u32::from_le_bytes(word()).into(),
        }
    }
}

/// An integer as f32, unless that would round it.
pub(crate) fn exact_float(integer: impl Into<i128>) -> Option<f32> {
    let integer = integer.into();
    Some(integer as f32).filter(|&float| float as i128 == integer)
}

impl std::fmt::Display for Element {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(self.name())
    }
}
