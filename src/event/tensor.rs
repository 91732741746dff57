//! The arrays in events.

use std::borrow::Cow;

use super::decode::unparsed;
use crate::error::{Counted, Error, ErrorKind, Result};
use crate::example::dtype::{DType, Numbers};
use crate::example::filling::Filling;
use crate::example::tensor;
use crate::memory::{self, Allocated, TryVec};

/// A serialized TensorProto. It is decoded only when it is asked about.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Tensor<'a>(Cow<'a, [u8]>);

/// A tensor's values.
pub(crate) enum TensorValues<'a> {
    Numbers(DType, Numbers),
    Strings(Vec<&'a [u8]>),
}

mod sealed {
    pub trait Sealed: bytemuck::Pod {
        const DTYPE: &str;
    }
}

/// A number that a [`Tensor`] can hold: an integer of 8 to 64 bits, `f32` or `f64`.
pub trait Element: sealed::Sealed {}

macro_rules! elements {
    ($($type:ty: $name:literal),*) => {$(
        impl sealed::Sealed for $type {
            const DTYPE: &str = $name;
        }
        impl Element for $type {}
    )*};
}

elements!(i8: "int8", i16: "int16", i32: "int32", i64: "int64", f32: "float32");
elements!(u8: "uint8", u16: "uint16", u32: "uint32", u64: "uint64", f64: "float64");

impl Tensor<'_> {
    /// A tensor of numbers in row-major order, which must fill the shape.
    pub fn from_numbers<T: Element>(shape: &[usize], numbers: &[T]) -> Result<Self> {
        Self::from_content(T::DTYPE.parse()?, shape, bytemuck::cast_slice(numbers))
    }

    /// The same for strings.
    pub fn from_strings(shape: &[usize], strings: &[impl AsRef<[u8]>]) -> Result<Self> {
        let mut out = head(DType::Bytes, shape, strings.len())?;
        strings.iter().try_for_each(|string| tensor::put_string(&mut out, string.as_ref()))?;
        Ok(out.into())
    }

    pub(crate) fn from_content(dtype: DType, shape: &[usize], content: &[u8]) -> Result<Self> {
        let mut out = head(dtype, shape, content.len() / dtype.size())?;
        tensor::put_content(&mut out, content)?;
        Ok(out.into())
    }

    /// The serialized message.
    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }

    /// Its dimensions.
    pub fn shape(&self) -> Result<Vec<usize>> {
        Ok(self.parse()?.shape)
    }

    /// Its values, if they are of this type.
    pub fn numbers<T: Element>(&self) -> Result<Vec<T>> {
        match self.values_of(T::DTYPE.parse()?, &mut Filling::default())? {
            TensorValues::Numbers(_, numbers) => Ok(memory::copy(bytemuck::cast_slice(numbers.bytes()))?),
            TensorValues::Strings(_) => unreachable!("the dtype was checked"),
        }
    }

    /// Its values, if they are strings.
    pub fn strings(&self) -> Result<Vec<&[u8]>> {
        match self.values_of(DType::Bytes, &mut Filling::default())? {
            TensorValues::Strings(strings) => Ok(strings),
            TensorValues::Numbers(..) => unreachable!("the dtype was checked"),
        }
    }

    /// `None` for the types that NumPy lacks.
    pub(crate) fn values(&self, filling: &mut Filling) -> Result<Option<TensorValues<'_>>> {
        self.parse()?.dtype().map(|dtype| self.values_of(dtype, filling)).transpose()
    }

    /// With another message merged into it, which protobuf does by appending.
    pub(super) fn merged(self, more: &[u8]) -> Allocated<Self> {
        let mut bytes = match self.0 {
            Cow::Borrowed(bytes) => memory::copy(bytes)?,
            Cow::Owned(bytes) => bytes,
        };
        bytes.try_extend_from_slice(more).map(|()| bytes.into())
    }

    pub(super) fn as_scalar(&self) -> Option<f64> {
        let tensor = tensor::TensorProto::parse(&self.0).ok().filter(|tensor| tensor.len() == 1)?;
        let dtype = tensor.dtype().filter(|dtype| dtype.size() > 0 && !dtype.is_complex())?;
        let mut numbers = Numbers::new(dtype);
        tensor.numbers(dtype, &mut numbers, &mut Filling::default()).ok()?;
        Some(match (dtype, numbers) {
            (DType::F16, Numbers::Of16(bits)) => half::f16::from_bits(bits[0]).into(),
            (DType::F32, Numbers::Of32(bits)) => f32::from_bits(bits[0]).into(),
            (DType::F64, Numbers::Of64(bits)) => f64::from_bits(bits[0]),
            (DType::I8, Numbers::Of8(bits)) => bits[0].cast_signed().into(),
            (DType::I16, Numbers::Of16(bits)) => bits[0].cast_signed().into(),
            (DType::I32, Numbers::Of32(bits)) => bits[0].cast_signed().into(),
            (DType::I64, Numbers::Of64(bits)) => bits[0].cast_signed() as f64,
            (_, Numbers::Of8(bits)) => bits[0].into(),
            (_, Numbers::Of16(bits)) => bits[0].into(),
            (_, Numbers::Of32(bits)) => bits[0].into(),
            (_, Numbers::Of64(bits)) => bits[0] as f64,
        })
    }

    fn parse(&self) -> Result<tensor::TensorProto<'_>> {
        tensor::TensorProto::parse(&self.0).map_err(unparsed)
    }

    fn values_of(&self, dtype: DType, filling: &mut Filling) -> Result<TensorValues<'_>> {
        let tensor = self.parse()?;
        tensor.check_dtype(dtype).map_err(Error::invalid)?;
        let (mut numbers, mut strings) = (Numbers::new(dtype), Vec::new());
        let decoded = match dtype {
            DType::Bytes => tensor.strings(&mut strings, filling).map(|()| TensorValues::Strings(strings)),
            _ => tensor.numbers(dtype, &mut numbers, filling).map(|()| TensorValues::Numbers(dtype, numbers)),
        };
        decoded.map_err(|flaw| {
            flaw.into_error(unparsed, |problem| {
                problem.into_error(|reason| ErrorKind::ExampleDecode { feature: None, reason })
            })
        })
    }
}

fn head(dtype: DType, shape: &[usize], count: usize) -> Result<Vec<u8>> {
    if shape.iter().try_fold(1_usize, |len, size| len.checked_mul(*size)) != Some(count) {
        return Err(Error::invalid(format!("{} cannot fill the shape {shape:?}", Counted(count, "value"))));
    }
    let mut out = Vec::new();
    tensor::put_head(&mut out, dtype, shape);
    Ok(out)
}

impl<'a> From<&'a [u8]> for Tensor<'a> {
    fn from(serialized: &'a [u8]) -> Self {
        Self(serialized.into())
    }
}

impl From<Vec<u8>> for Tensor<'_> {
    fn from(serialized: Vec<u8>) -> Self {
        Self(serialized.into())
    }
}
