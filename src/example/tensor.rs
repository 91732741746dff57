//! TensorProto, as `tf.io.serialize_tensor` writes it and `tf.io.parse_tensor` reads it.

use super::dtype::{DType, Numbers};
use super::filling::Filling;
use super::flaw::Flaw;
use crate::memory::{self, Allocated, TryVec, budget};
use crate::proto::{self, FieldValue, Malformed, Parsed, Unparsed};

const MOST_DIMENSIONS: usize = 32;
const IMPOSSIBLE_SHAPE: Unparsed = Malformed("a tensor has an impossible shape");

/// Each dtype's number, and the field that lists its values one by one.
const CODES: [(DType, u64, u64); 16] = [
    (DType::F32, 1, 5),
    (DType::F64, 2, 6),
    (DType::I32, 3, 7),
    (DType::U8, 4, 7),
    (DType::I16, 5, 7),
    (DType::I8, 6, 7),
    (DType::Bytes, 7, 8),
    (DType::Str, 7, 8),
    (DType::C64, 8, 9),
    (DType::I64, 9, 10),
    (DType::Bool, 10, 11),
    (DType::U16, 17, 7),
    (DType::C128, 18, 12),
    (DType::F16, 19, 13),
    (DType::U32, 22, 16),
    (DType::U64, 23, 17),
];

fn codes(dtype: DType) -> (u64, u64) {
    let (_, code, field) = CODES.into_iter().find(|row| row.0 == dtype).expect("every dtype is listed");
    (code, field)
}

/// A TensorProto whose values are not yet decoded.
pub(crate) struct TensorProto<'a> {
    message: &'a [u8],
    code: u64,
    pub shape: Vec<usize>,
    content: &'a [u8],
}

impl<'a> TensorProto<'a> {
    pub(crate) fn parse(message: &'a [u8]) -> Parsed<Self> {
        let mut tensor = Self { message, code: 0, shape: Vec::new(), content: &[] };
        proto::fields(message, |number, value| {
            match (number, value) {
                (1, FieldValue::Varint(code)) => tensor.code = code,
                (2, FieldValue::Bytes(shape)) => parse_shape(shape, &mut tensor.shape)?,
                (4, FieldValue::Bytes(content)) => tensor.content = content,
                _ => {}
            }
            Ok::<_, Unparsed>(())
        })?;
        // NumPy limits the product of the other dimensions even when one is zero.
        let size =
            tensor.shape.iter().try_fold(16usize, |size, dimension| size.checked_mul(*dimension.max(&1)));
        match size {
            _ if tensor.code == 0 => Err(Malformed("it has no dtype, so it is not a TensorProto")),
            Some(size) if isize::try_from(size).is_ok() => Ok(tensor),
            _ => Err(IMPOSSIBLE_SHAPE),
        }
    }

    /// `None` for the types that NumPy lacks.
    pub(crate) fn dtype(&self) -> Option<DType> {
        CODES.iter().find(|row| row.1 == self.code).map(|row| row.0)
    }

    pub(crate) fn len(&self) -> usize {
        self.shape.iter().product()
    }

    pub(crate) fn check_dtype(&self, wanted: DType) -> Result<(), String> {
        match self.dtype() {
            _ if codes(wanted).0 == self.code => Ok(()),
            Some(found) => Err(format!("{wanted} was asked for, but the tensor holds {found}")),
            None => Err(format!(
                "{wanted} was asked for, but the tensor has TensorFlow's dtype number {}",
                self.code
            )),
        }
    }

    /// Appends the values of a tensor of this numeric dtype.
    pub(crate) fn numbers(&self, dtype: DType, out: &mut Numbers, filling: &mut Filling) -> Result<(), Flaw> {
        let (start, size) = (out.bytes().len(), self.len() * dtype.size());
        if !self.content.is_empty() {
            if self.content.len() != size {
                return Err(Malformed("a tensor's content does not match its shape").into());
            }
            return extend_raw(dtype, self.content, out);
        }
        self.listed_numbers(dtype, out)?;
        let listed = out.bytes().len() - start;
        if !listed.is_multiple_of(dtype.size()) {
            return Err(Malformed("a complex number lacks its second half").into());
        }
        let missing = self.check_fill(listed / dtype.size(), dtype.size(), filling)?;
        let mut last = [0; 16];
        let last = &mut last[..dtype.size()];
        if listed > 0 {
            last.copy_from_slice(&out.bytes()[start + listed - dtype.size()..]);
        }
        Ok(out.pad(missing, last)?)
    }

    /// Appends the values of a tensor of strings.
    pub(crate) fn strings(&self, out: &mut Vec<&'a [u8]>, filling: &mut Filling) -> Result<(), Flaw> {
        let start = out.len();
        if !self.content.is_empty() {
            // All the lengths come first, and then all the bytes.
            let mut bytes = self.content;
            // Each length takes a byte, so one more than there are bytes is sure to fail.
            let lengths =
                memory::collect((0..self.len().min(bytes.len() + 1)).map(|_| proto::varint(&mut bytes)))?;
            out.make_room(lengths.len())?;
            out.extend(lengths.iter().map_while(|len| bytes.split_off(..usize::try_from(*len).ok()?)));
            let is_exact = out.len() - start == lengths.len() && bytes.is_empty();
            return is_exact
                .then_some(())
                .ok_or(Malformed("a tensor's content does not match its shape").into());
        }
        proto::fields(self.message, |number, value| {
            if let (8, FieldValue::Bytes(string)) = (number, value) {
                out.try_push(string)?;
            }
            Ok::<_, Unparsed>(())
        })?;
        let missing = self.check_fill(
            out.len() - start,
            size_of::<&[u8]>() + out[start..].last().map_or(0, |last| last.len()),
            filling,
        )?;
        Ok(out.try_pad(missing, out[start..].last().copied().unwrap_or_default())?)
    }

    fn listed_numbers(&self, dtype: DType, out: &mut Numbers) -> Result<(), Flaw> {
        let (field, width) = (codes(dtype).1, dtype.component().size());
        let is_fixed = matches!(dtype.component(), DType::F32 | DType::F64);
        let mut ints = Vec::new();
        proto::fields(self.message, |number, value| {
            match (number == field, is_fixed, value) {
                (true, true, FieldValue::Bytes(packed)) if !packed.len().is_multiple_of(width) => {
                    return Err(Malformed("a packed list ends inside a number"));
                }
                (true, true, FieldValue::Bytes(packed)) => out.extend_le(packed)?,
                (true, true, FieldValue::Fixed32(bits)) if width == 4 => out.extend_le(bits)?,
                (true, true, FieldValue::Fixed64(bits)) if width == 8 => out.extend_le(bits)?,
                (true, false, FieldValue::Bytes(packed)) => proto::varints(packed, &mut ints)?,
                (true, false, FieldValue::Varint(int)) => ints.try_push(int)?,
                _ => {}
            }
            Ok(())
        })?;
        // Halves are listed as their bits.
        let (least, most) = if dtype == DType::F16 { DType::U16 } else { dtype }.int_range();
        if let Some(int) = ints.iter().map(|int| int.cast_signed()).find(|int| !(least..=most).contains(int))
        {
            return Err(format!("the tensor lists {int}, which {dtype} cannot hold").into());
        }
        Ok(out.extend_ints(ints.into_iter())?)
    }

    /// How many values must be added to `listed` ones.
    fn check_fill(&self, listed: usize, value_size: usize, filling: &mut Filling) -> Result<usize, Flaw> {
        let missing = self
            .len()
            .checked_sub(listed)
            .ok_or(Malformed("a tensor lists more values than its shape holds"))?;
        if missing.saturating_mul(value_size) > budget::FILLED_VALUES {
            return Err(format!(
                "the tensor lists {listed} values for the shape {:?}, too few to fill it from",
                self.shape
            )
            .into());
        }
        filling.admit(missing, value_size)
    }
}

/// Appends numbers from their little-endian bytes.
pub(super) fn extend_raw(dtype: DType, bytes: &[u8], out: &mut Numbers) -> Result<(), Flaw> {
    if dtype == DType::Bool && bytes.iter().any(|byte| *byte > 1) {
        return Err("bool was asked for, but a byte is neither 0 nor 1".to_owned().into());
    }
    Ok(out.extend_le(bytes)?)
}

fn parse_shape(message: &[u8], shape: &mut Vec<usize>) -> Parsed<()> {
    const UNKNOWN: Unparsed = Malformed("a tensor's shape is not fully known");
    proto::fields(message, |number, value| match (number, value) {
        (2, FieldValue::Bytes(_)) if shape.len() == MOST_DIMENSIONS => Err(IMPOSSIBLE_SHAPE),
        (2, FieldValue::Bytes(dimension)) => {
            let mut size = 0;
            proto::fields(dimension, |number, value| {
                if let (1, FieldValue::Varint(value)) = (number, value) {
                    size = value.cast_signed();
                }
                Ok::<_, Unparsed>(())
            })?;
            shape.push(usize::try_from(size).map_err(|_| UNKNOWN)?);
            Ok(())
        }
        (3, FieldValue::Varint(1..)) => Err(UNKNOWN),
        _ => Ok(()),
    })
}

/// Appends a TensorProto's dtype and shape. Its values follow, by [`put_content`] or [`put_string`].
pub(crate) fn put_head(out: &mut Vec<u8>, dtype: DType, shape: &[usize]) {
    out.push(1 << 3);
    proto::put_varint(out, codes(dtype).0);
    let mut dimensions = Vec::new();
    for size in shape {
        let mut dimension = Vec::new();
        if *size > 0 {
            dimension.push(1 << 3);
            proto::put_varint(&mut dimension, *size as u64);
        }
        proto::put_bytes(&mut dimensions, 2, &dimension);
    }
    proto::put_bytes(out, 2, &dimensions);
}

pub(crate) fn put_content(out: &mut Vec<u8>, content: &[u8]) -> Allocated {
    if content.is_empty() { Ok(()) } else { put_field(out, 4, content) }
}

pub(crate) fn put_string(out: &mut Vec<u8>, string: &[u8]) -> Allocated {
    put_field(out, 8, string)
}

fn put_field(out: &mut Vec<u8>, number: u8, bytes: &[u8]) -> Allocated {
    out.make_room(proto::field_len(bytes.len())).map(|()| proto::put_bytes(out, number, bytes))
}
