//! The types that values are asked for in, and buffers of them.

use std::fmt;
use std::str::FromStr;

use half::f16;

use super::Kind;
use crate::error::{Error, Printable};
use crate::memory::buffer::Reusable;
use crate::memory::{self, Allocated, TryVec};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum DType {
    Bool,
    I8,
    I16,
    I32,
    I64,
    U8,
    U16,
    U32,
    U64,
    F16,
    F32,
    F64,
    C64,
    C128,
    Bytes,
    /// Bytes that are checked to be UTF-8.
    Str,
}

impl DType {
    /// In the order of the variants: NumPy's name, and the bytes in one value.
    pub(crate) const TABLE: [(Self, &'static str, usize); 16] = [
        (Self::Bool, "bool", 1),
        (Self::I8, "int8", 1),
        (Self::I16, "int16", 2),
        (Self::I32, "int32", 4),
        (Self::I64, "int64", 8),
        (Self::U8, "uint8", 1),
        (Self::U16, "uint16", 2),
        (Self::U32, "uint32", 4),
        (Self::U64, "uint64", 8),
        (Self::F16, "float16", 2),
        (Self::F32, "float32", 4),
        (Self::F64, "float64", 8),
        (Self::C64, "complex64", 8),
        (Self::C128, "complex128", 16),
        (Self::Bytes, "bytes", 0),
        (Self::Str, "str", 0),
    ];

    pub(crate) fn size(self) -> usize {
        Self::TABLE[self as usize].2
    }

    /// The type of each half of a complex number, and otherwise the type itself.
    pub(crate) fn component(self) -> Self {
        match self {
            Self::C64 => Self::F32,
            Self::C128 => Self::F64,
            other => other,
        }
    }

    pub(crate) fn is_complex(self) -> bool {
        self.component() != self
    }

    /// The kind of list that holds it. Nothing is coerced from another kind.
    pub(crate) fn kind(self) -> Kind {
        match self.component() {
            Self::Bytes | Self::Str => Kind::Bytes,
            Self::F16 | Self::F32 | Self::F64 => Kind::Float,
            _ => Kind::Int64,
        }
    }

    /// The least and greatest stored int64 that it can take. `uint64` is a bit cast, so takes any.
    pub(crate) fn int_range(self) -> (i64, i64) {
        match self {
            Self::Bool => (0, 1),
            Self::I8 | Self::I16 | Self::I32 => {
                (-1 << (8 * self.size() - 1), (1 << (8 * self.size() - 1)) - 1)
            }
            Self::U8 | Self::U16 | Self::U32 => (0, (1 << (8 * self.size())) - 1),
            _ => (i64::MIN, i64::MAX),
        }
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(Self::TABLE[*self as usize].1)
    }
}

impl FromStr for DType {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        let row = Self::TABLE.iter().find(|row| row.1 == name);
        row.map(|row| row.0).ok_or_else(|| Error::invalid(format!("unknown dtype \"{}\"", Printable(name))))
    }
}

/// The bits of some numbers, aligned for their type. A complex number takes two places.
#[derive(Clone, Debug)]
pub(crate) enum Numbers {
    Of8(Vec<u8>),
    Of16(Vec<u16>),
    Of32(Vec<u32>),
    Of64(Vec<u64>),
}

/// Evaluates an expression for the vector inside, whatever its width.
macro_rules! with_vector {
    ($numbers:expr, $vector:ident => $body:expr) => {
        match $numbers {
            Numbers::Of8($vector) => $body,
            Numbers::Of16($vector) => $body,
            Numbers::Of32($vector) => $body,
            Numbers::Of64($vector) => $body,
        }
    };
}
pub(crate) use with_vector;

impl Numbers {
    pub(crate) fn new(dtype: DType) -> Self {
        match dtype.component().size() {
            2 => Self::Of16(Vec::new()),
            4 => Self::Of32(Vec::new()),
            8 => Self::Of64(Vec::new()),
            _ => Self::Of8(Vec::new()),
        }
    }

    /// So many zeros of a dtype that is not complex.
    pub(crate) fn zeroed(dtype: DType, len: usize) -> Allocated<Self> {
        let mut numbers = Self::new(dtype);
        with_vector!(&mut numbers, vector => *vector = memory::zeroed(len)?);
        Ok(numbers)
    }

    pub(crate) fn bytes(&self) -> &[u8] {
        with_vector!(self, vector => bytemuck::cast_slice(vector))
    }

    pub(crate) fn bytes_mut(&mut self) -> &mut [u8] {
        with_vector!(self, vector => bytemuck::cast_slice_mut(vector))
    }

    /// The bytes in one place.
    pub(crate) fn width(&self) -> usize {
        match self {
            Self::Of8(_) => 1,
            Self::Of16(_) => 2,
            Self::Of32(_) => 4,
            Self::Of64(_) => 8,
        }
    }

    /// Makes room for `bytes` more bytes.
    pub(crate) fn make_room(&mut self, bytes: usize) -> Allocated {
        let places = bytes / self.width();
        with_vector!(self, vector => vector.make_room(places))
    }

    /// Appends `count` copies of a value, given as its bytes.
    pub(crate) fn pad(&mut self, count: usize, value: &[u8]) -> Allocated {
        let (start, places) = (self.bytes().len(), count * value.len() / self.width());
        with_vector!(&mut *self, vector => vector.try_pad(places, 0))?;
        if value.iter().any(|byte| *byte != 0) {
            self.bytes_mut()[start..]
                .chunks_exact_mut(value.len())
                .for_each(|place| place.copy_from_slice(value));
        }
        Ok(())
    }

    pub(crate) fn extend_le(&mut self, bytes: &[u8]) -> Allocated {
        match self {
            Self::Of8(vector) => vector.try_extend_from_slice(bytes),
            Self::Of16(vector) => {
                vector.try_extend(bytes.as_chunks().0.iter().map(|le| u16::from_le_bytes(*le)))
            }
            Self::Of32(vector) => {
                vector.try_extend(bytes.as_chunks().0.iter().map(|le| u32::from_le_bytes(*le)))
            }
            Self::Of64(vector) => {
                vector.try_extend(bytes.as_chunks().0.iter().map(|le| u64::from_le_bytes(*le)))
            }
        }
    }

    /// Appends the low bits of each integer.
    #[allow(clippy::cast_possible_truncation, clippy::unnecessary_cast, reason = "callers check the range")]
    #[inline(always)]
    pub(crate) fn extend_ints(&mut self, ints: impl ExactSizeIterator<Item = u64>) -> Allocated {
        match self {
            Self::Of8(vector) => vector.try_extend(ints.map(|int| int as u8)),
            Self::Of16(vector) => vector.try_extend(ints.map(|int| int as u16)),
            Self::Of32(vector) => vector.try_extend(ints.map(|int| int as u32)),
            Self::Of64(vector) => vector.try_extend(ints),
        }
    }

    /// Appends each float, rounded to the width.
    #[expect(clippy::cast_possible_truncation, reason = "callers check the range")]
    pub(crate) fn extend_floats(&mut self, floats: impl ExactSizeIterator<Item = f64>) -> Allocated {
        match self {
            Self::Of8(_) => unreachable!("no float has eight bits"),
            Self::Of16(vector) => vector.try_extend(floats.map(|float| f16::from_f64(float).to_bits())),
            Self::Of32(vector) => vector.try_extend(floats.map(|float| (float as f32).to_bits())),
            Self::Of64(vector) => vector.try_extend(floats.map(f64::to_bits)),
        }
    }

    /// Gives back spare capacity if there is much, since the buffer may be kept for long.
    pub(crate) fn trim(&mut self) {
        with_vector!(self, vector => if vector.capacity() / 3 * 2 > vector.len() + 16 { vector.shrink_to_fit() });
    }
}

impl Default for Numbers {
    fn default() -> Self {
        Self::Of8(Vec::new())
    }
}

impl Reusable for Numbers {
    /// The caller frees what other threads allocated, and for all but small blocks that takes it longer.
    const LEAST: usize = 1 << 10;

    fn capacity(&self) -> usize {
        self.width() * with_vector!(self, vector => vector.capacity())
    }
}

impl AsRef<[u8]> for Numbers {
    fn as_ref(&self) -> &[u8] {
        self.bytes()
    }
}

/// Whether a finite value would become infinite in a float type.
#[expect(clippy::cast_possible_truncation, reason = "that is what it tests")]
pub(crate) fn overflows(value: f64, dtype: DType) -> bool {
    value.is_finite()
        && match dtype.component() {
            DType::F16 => f16::from_f64(value).is_infinite(),
            DType::F32 => (value as f32).is_infinite(),
            _ => false,
        }
}
