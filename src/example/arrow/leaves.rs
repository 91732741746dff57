//! The values at the bottom of an Arrow column. Numbers and strings are used where they lie.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Date64Type, Decimal32Type, Decimal64Type, Decimal128Type, Decimal256Type};
use arrow_array::{Array, ArrayRef};
use arrow_buffer::{Buffer, i256};
use arrow_schema::DataType;

use super::PLAIN_TYPES;
use crate::error::Problem;
use crate::example::Kind;
use crate::example::dtype::DType;
use crate::example::encode::{Leaves, Refusal, Strings};
use crate::example::spec::Spec;
use crate::memory;

const MILLISECONDS_IN_A_DAY: i64 = 86_400_000;

/// Gives the row that a value is written in. One without a row may hold anything.
type RowOf<'a> = &'a dyn Fn(usize) -> Option<usize>;

pub(super) fn leaves(array: &ArrayRef, spec: Option<&Spec>, row_of: RowOf<'_>) -> Result<Leaves, Refusal> {
    let strings = |strings: Arc<dyn Strings>| Ok(Leaves::Strings(strings));
    macro_rules! decimals {
        ($type:ty, $scale:expr) => {{
            let values = array.as_primitive::<$type>().values();
            decimals(values.iter().map(|value| i256::from(*value)), *$scale, spec, row_of)
        }};
    }
    let dtype = match array.data_type() {
        DataType::Null => return Ok(Leaves::Untyped),
        DataType::Boolean => {
            let bytes = memory::vector(array.as_boolean().values().iter().map(u8::from))?;
            return Ok(Leaves::Numbers(DType::Bool, Arc::new(bytes)));
        }
        DataType::Binary => return strings(Arc::new(array.as_binary::<i32>().clone())),
        DataType::LargeBinary => return strings(Arc::new(array.as_binary::<i64>().clone())),
        DataType::BinaryView => return strings(Arc::new(array.as_binary_view().clone())),
        DataType::FixedSizeBinary(_) => return strings(Arc::new(array.as_fixed_size_binary().clone())),
        DataType::Utf8 => return strings(Arc::new(array.as_string::<i32>().clone())),
        DataType::LargeUtf8 => return strings(Arc::new(array.as_string::<i64>().clone())),
        DataType::Utf8View => return strings(Arc::new(array.as_string_view().clone())),
        DataType::Dictionary(..) => return categories(array, spec, row_of),
        DataType::Date64 => return days(array.as_primitive::<Date64Type>().values(), row_of),
        DataType::Decimal32(_, scale) => return decimals!(Decimal32Type, scale),
        DataType::Decimal64(_, scale) => return decimals!(Decimal64Type, scale),
        DataType::Decimal128(_, scale) => return decimals!(Decimal128Type, scale),
        DataType::Decimal256(_, scale) => return decimals!(Decimal256Type, scale),
        DataType::Date32 | DataType::Time32(_) => DType::I32,
        DataType::Timestamp(..) | DataType::Time64(_) | DataType::Duration(_) => DType::I64,
        other => PLAIN_TYPES.into_iter().find(|(_, plain)| plain == other).ok_or_else(|| unfit(other))?.0,
    };
    let data = array.to_data();
    let values = data.buffers()[0].slice_with_length(data.offset() * dtype.size(), data.len() * dtype.size());
    Ok(Leaves::Numbers(dtype, Arc::new(Memory(values))))
}

fn unfit(kind: &DataType) -> Problem {
    let hint = match kind {
        DataType::Interval(_) => "months and days differ in length, so turn it into a number of seconds",
        DataType::Union(..) => "give each of its members a column of its own",
        DataType::RunEndEncoded(..) => "decode it first, as with pyarrow.compute.run_end_decode",
        _ => "cast the column first",
    };
    Problem::hinted(format!("an Example cannot hold the Arrow type {kind}"), hint)
}

/// Converts each value to the bytes of an 8-byte `dtype`.
fn converted<T>(
    values: impl ExactSizeIterator<Item = T>,
    dtype: DType,
    row_of: RowOf<'_>,
    convert: impl Fn(T) -> Result<[u8; 8], Problem>,
) -> Result<Leaves, Refusal> {
    let mut out = memory::with_capacity(8 * values.len())?;
    for (index, value) in values.enumerate() {
        let pass = |problem| row_of(index).map_or(Ok([0; 8]), |row| Err(Refusal::in_row(row, problem)));
        out.extend_from_slice(&convert(value).or_else(pass)?);
    }
    Ok(Leaves::Numbers(dtype, Arc::new(out)))
}

fn days(milliseconds: &[i64], row_of: RowOf<'_>) -> Result<Leaves, Refusal> {
    converted(milliseconds.iter(), DType::I64, row_of, |time| match time % MILLISECONDS_IN_A_DAY {
        0 => Ok((time / MILLISECONDS_IN_A_DAY).to_ne_bytes()),
        _ => Err(Problem::hinted("its date has a time of day", "cast the column to a timestamp")),
    })
}

/// Each value is `digits` times ten to the power of `-scale`.
fn decimals(
    digits: impl ExactSizeIterator<Item = i256>,
    scale: i8,
    spec: Option<&Spec>,
    row_of: RowOf<'_>,
) -> Result<Leaves, Refusal> {
    let dtype = match spec.map(|spec| spec.dtype) {
        Some(DType::U64) => DType::U64,
        Some(dtype) if dtype.kind() == Kind::Int64 => DType::I64,
        Some(DType::F16 | DType::F32) => DType::F64,
        _ if scale <= 0 => DType::I64,
        _ => DType::F64,
    };
    let power = i256::from(10).checked_pow(scale.unsigned_abs().into());
    if dtype == DType::F64 {
        // Dividing one exact double by another rounds correctly, and only so far are powers of ten exact.
        let divisor = power.filter(|_| (0..=22).contains(&scale)).and_then(i256::to_i128);
        return converted(digits, dtype, row_of, |digits| {
            let small = digits.to_i128().filter(|digits| digits.unsigned_abs() < 1 << 53);
            let quotient = small.zip(divisor).map(|(digits, divisor)| digits as f64 / divisor as f64);
            Ok(quotient.unwrap_or_else(|| nearest_float(digits, scale)).to_ne_bytes())
        });
    }
    converted(digits, dtype, row_of, |digits| {
        let whole = power.and_then(|power| match scale {
            ..=0 => digits.checked_mul(power),
            _ => (digits % power == i256::ZERO).then(|| digits / power),
        });
        let bytes = whole.and_then(i256::to_i128).and_then(|whole| match dtype {
            DType::U64 => u64::try_from(whole).ok().map(u64::to_ne_bytes),
            _ => i64::try_from(whole).ok().map(i64::to_ne_bytes),
        });
        bytes.ok_or_else(|| {
            let shown =
                whole.map_or_else(|| format!("{digits}e{}", -i16::from(scale)), |int| int.to_string());
            let hint =
                "cast the column to text to keep it, or give it the spec Fixed(\"float32\") to round it";
            let problem = Problem::hinted(format!("{dtype} cannot hold the decimal {shown}"), hint);
            Problem { offers_rounding: true, ..problem }
        })
    })
}

fn nearest_float(digits: i256, scale: i8) -> f64 {
    format!("{digits}e{}", -i16::from(scale)).parse().expect("digits and an exponent make a float")
}

fn categories(array: &ArrayRef, spec: Option<&Spec>, row_of: RowOf<'_>) -> Result<Leaves, Refusal> {
    let dictionary = array.as_any_dictionary();
    if dictionary.values().is_empty() {
        // Every row is null, and there is no value for their keys to point at.
        return leaves(dictionary.values(), spec, row_of).map(|_| Leaves::Untyped);
    }
    let keys = dictionary.normalized_keys();
    let first_row = |value| (0..keys.len()).filter(|leaf| keys[*leaf] == value).find_map(row_of);
    Ok(match leaves(dictionary.values(), spec, &first_row)? {
        Leaves::Untyped => Leaves::Untyped,
        Leaves::Strings(values) => Leaves::Strings(Arc::new(Categories { keys, values })),
        Leaves::Numbers(dtype, values) => {
            let values = (*values).as_ref();
            let mut taken = memory::with_capacity(keys.len() * dtype.size())?;
            keys.iter()
                .for_each(|key| taken.extend_from_slice(&values[key * dtype.size()..][..dtype.size()]));
            Leaves::Numbers(dtype, Arc::new(taken))
        }
    })
}

struct Memory(Buffer);

impl AsRef<[u8]> for Memory {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

struct Categories {
    keys: Vec<usize>,
    values: Arc<dyn Strings>,
}

impl Strings for Categories {
    fn get(&self, index: usize) -> &[u8] {
        self.values.get(self.keys[index])
    }
}

macro_rules! arrays_of_strings {
    ($($array:ident),*) => {$(
        impl Strings for arrow_array::$array {
            fn get(&self, index: usize) -> &[u8] {
                // What a null points at is undefined.
                if self.is_null(index) { &[] } else { self.value(index).as_ref() }
            }
        }
    )*};
}

arrays_of_strings!(
    BinaryArray,
    LargeBinaryArray,
    BinaryViewArray,
    FixedSizeBinaryArray,
    StringArray,
    LargeStringArray,
    StringViewArray
);
