//! TensorProto, as `tf.io.serialize_tensor` writes it and `tf.io.parse_tensor` reads it.

use super::dtype::{DType, Numbers};
use crate::proto::{self, Malformed, Parsed, Value};

/// A short list of values stands for a tensor filled with its last one, so a few bytes can ask for
/// any amount of memory. This is the most that they may add.
const MOST_FILL: usize = 256 << 20;
const MOST_DIMENSIONS: usize = 32;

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

/// Why a tensor could not be read.
pub(crate) enum Flaw {
    Malformed(Malformed),
    Unfit(String),
}

impl From<Malformed> for Flaw {
    fn from(malformed: Malformed) -> Self {
        Self::Malformed(malformed)
    }
}

impl From<String> for Flaw {
    fn from(reason: String) -> Self {
        Self::Unfit(reason)
    }
}

/// A TensorProto whose values are not yet decoded.
pub(crate) struct Tensor<'a> {
    message: &'a [u8],
    code: u64,
    pub shape: Vec<usize>,
    content: &'a [u8],
}

impl<'a> Tensor<'a> {
    pub(crate) fn parse(message: &'a [u8]) -> Parsed<Self> {
        let mut tensor = Self { message, code: 0, shape: Vec::new(), content: &[] };
        proto::fields(message, |number, value| {
            match (number, value) {
                (1, Value::Varint(code)) => tensor.code = code,
                (2, Value::Bytes(shape)) => parse_shape(shape, &mut tensor.shape)?,
                (4, Value::Bytes(content)) => tensor.content = content,
                _ => {}
            }
            Ok::<_, Malformed>(())
        })?;
        // NumPy limits the product of the other dimensions even when one is zero.
        let size =
            tensor.shape.iter().try_fold(16usize, |size, dimension| size.checked_mul(*dimension.max(&1)));
        match size {
            _ if tensor.code == 0 => Err(Malformed("it is not a TensorProto, having no dtype")),
            Some(size) if isize::try_from(size).is_ok() && tensor.shape.len() <= MOST_DIMENSIONS => {
                Ok(tensor)
            }
            _ => Err(Malformed("a tensor has an impossible shape")),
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
    pub(crate) fn numbers(&self, dtype: DType, out: &mut Numbers) -> Result<(), Flaw> {
        let (start, size) = (out.bytes().len(), self.len() * dtype.size());
        if !self.content.is_empty() {
            if self.content.len() != size {
                return Err(Malformed("a tensor's content does not match its shape").into());
            }
            return Ok(extend_raw(dtype, self.content, out)?);
        }
        self.listed_numbers(dtype, out)?;
        let listed = out.bytes().len() - start;
        if !listed.is_multiple_of(dtype.size()) {
            return Err(Malformed("a complex number lacks its second half").into());
        }
        let missing = self.check_fill(listed / dtype.size(), dtype.size())?;
        if !out.reserve(missing * dtype.size()) {
            return Err(format!("there is no memory for a tensor of the shape {:?}", self.shape).into());
        }
        let mut last = [0; 16];
        let last = &mut last[..dtype.size()];
        if listed > 0 {
            last.copy_from_slice(&out.bytes()[start + listed - dtype.size()..]);
        }
        (0..missing).for_each(|_| out.extend_le(last));
        Ok(())
    }

    /// Appends the values of a tensor of strings.
    pub(crate) fn strings(&self, out: &mut Vec<&'a [u8]>) -> Result<(), Flaw> {
        let start = out.len();
        if !self.content.is_empty() {
            // All the lengths come first, and then all the bytes.
            let mut bytes = self.content;
            let lengths = (0..self.len()).map(|_| proto::varint(&mut bytes)).collect::<Parsed<Vec<_>>>()?;
            out.extend(lengths.iter().map_while(|len| bytes.split_off(..usize::try_from(*len).ok()?)));
            let is_exact = out.len() - start == lengths.len() && bytes.is_empty();
            return is_exact
                .then_some(())
                .ok_or(Malformed("a tensor's content does not match its shape").into());
        }
        proto::fields(self.message, |number, value| {
            if let (8, Value::Bytes(string)) = (number, value) {
                out.push(string);
            }
            Ok::<_, Malformed>(())
        })?;
        let missing = self.check_fill(
            out.len() - start,
            size_of::<&[u8]>() + out[start..].last().map_or(0, |last| last.len()),
        )?;
        out.try_reserve(missing)
            .map_err(|_| format!("there is no memory for a tensor of the shape {:?}", self.shape))?;
        out.resize(out.len() + missing, out[start..].last().copied().unwrap_or_default());
        Ok(())
    }

    fn listed_numbers(&self, dtype: DType, out: &mut Numbers) -> Result<(), Flaw> {
        let (field, width) = (codes(dtype).1, dtype.component().size());
        let is_fixed = matches!(dtype.component(), DType::F32 | DType::F64);
        let mut ints = Vec::new();
        proto::fields(self.message, |number, value| {
            match (number == field, is_fixed, value) {
                (true, true, Value::Bytes(packed)) if !packed.len().is_multiple_of(width) => {
                    return Err(Malformed("a packed list ends inside a number"));
                }
                (true, true, Value::Bytes(packed)) => out.extend_le(packed),
                (true, true, Value::Fixed32(bits)) if width == 4 => out.extend_le(bits),
                (true, true, Value::Fixed64(bits)) if width == 8 => out.extend_le(bits),
                (true, false, Value::Bytes(packed)) => proto::varints(packed, &mut ints)?,
                (true, false, Value::Varint(int)) => ints.push(int),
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
        out.extend_ints(ints.into_iter());
        Ok(())
    }

    /// How many values must be added to `listed` ones.
    fn check_fill(&self, listed: usize, value_size: usize) -> Result<usize, Flaw> {
        let missing = self
            .len()
            .checked_sub(listed)
            .ok_or(Malformed("a tensor lists more values than its shape holds"))?;
        if missing.saturating_mul(value_size) > MOST_FILL {
            return Err(format!(
                "the tensor lists {listed} values for the shape {:?}, too few to fill it from",
                self.shape
            )
            .into());
        }
        Ok(missing)
    }
}

/// Appends numbers from their little-endian bytes.
pub(super) fn extend_raw(dtype: DType, bytes: &[u8], out: &mut Numbers) -> Result<(), String> {
    if dtype == DType::Bool && bytes.iter().any(|byte| *byte > 1) {
        return Err("bool was asked for, but a byte is neither 0 nor 1".to_owned());
    }
    out.extend_le(bytes);
    Ok(())
}

fn parse_shape(message: &[u8], shape: &mut Vec<usize>) -> Parsed<()> {
    const UNKNOWN: Malformed = Malformed("a tensor's shape is not fully known");
    proto::fields(message, |number, value| match (number, value) {
        (2, Value::Bytes(dimension)) => {
            let mut size = 0;
            proto::fields(dimension, |number, value| {
                if let (1, Value::Varint(value)) = (number, value) {
                    size = value.cast_signed();
                }
                Ok::<_, Malformed>(())
            })?;
            shape.push(usize::try_from(size).map_err(|_| UNKNOWN)?);
            Ok(())
        }
        (3, Value::Varint(1..)) => Err(UNKNOWN),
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

pub(crate) fn put_content(out: &mut Vec<u8>, content: &[u8]) {
    if !content.is_empty() {
        proto::put_bytes(out, 4, content);
    }
}

pub(crate) fn put_string(out: &mut Vec<u8>, string: &[u8]) {
    proto::put_bytes(out, 8, string);
}
