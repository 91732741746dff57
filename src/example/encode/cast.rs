//! Converts numbers between dtypes, and refuses any that would change more than was asked for.

use half::f16;

use super::input::Refusal;
use crate::error::Problem;
use crate::example::Kind;
use crate::example::dtype::{self, DType, Numbers};
use crate::memory::{self, Allocated, TryVec};

/// Any real number of any dtype, exactly.
#[derive(Clone, Copy)]
pub(crate) enum Number {
    Int(i128),
    Float(f64),
}

/// Single values, by the rules for a column.
impl Number {
    pub(crate) fn to_int64(self) -> Result<i64, Problem> {
        let target = Target { meant: DType::I64, stored: DType::I64, is_chosen: false };
        whole(self).and_then(|int| int.try_into().ok()).ok_or_else(|| target.why_not(self))
    }

    /// `is_chosen` says that the user has asked for the rounding.
    #[expect(clippy::cast_possible_truncation, reason = "it has been tested for that")]
    pub(crate) fn to_float32(self, is_chosen: bool) -> Result<f32, Problem> {
        let target = Target { meant: DType::F32, stored: DType::F32, is_chosen };
        target.fit_float(self).map(|float| float as f32).ok_or_else(|| target.why_not(self))
    }
}

/// From 2^24 on, float32 cannot tell numbers apart that differ by one, such as times and ids.
#[inline]
#[expect(clippy::cast_possible_truncation, reason = "it tests for that")]
pub(crate) fn is_large_and_rounded(float: f64) -> bool {
    float.abs() >= f64::from(1 << 24) && f64::from(float as f32) != float
}

/// Calls `visit` with the index and value of each number, or each half of a complex one.
#[inline(always)]
fn for_each<E>(
    dtype: DType,
    bytes: &[u8],
    mut visit: impl FnMut(usize, Number) -> Result<(), E>,
) -> Result<(), E> {
    macro_rules! each {
        ($variant:ident, $type:ty) => {
            (bytes.as_chunks().0.iter().enumerate()).try_for_each(|(index, bytes)| {
                visit(index, Number::$variant(<$type>::from_ne_bytes(*bytes).into()))
            })
        };
    }
    match dtype.component() {
        DType::Bool => bytes
            .iter()
            .enumerate()
            .try_for_each(|(index, byte)| visit(index, Number::Int((*byte != 0).into()))),
        DType::I8 => each!(Int, i8),
        DType::I16 => each!(Int, i16),
        DType::I32 => each!(Int, i32),
        DType::I64 => each!(Int, i64),
        DType::U8 => each!(Int, u8),
        DType::U16 => each!(Int, u16),
        DType::U32 => each!(Int, u32),
        DType::U64 => each!(Int, u64),
        DType::F16 => each!(Float, f16),
        DType::F32 => each!(Float, f32),
        _ => each!(Float, f64),
    }
}

/// What a conversion must achieve.
#[derive(Clone, Copy)]
pub(super) struct Target {
    /// The dtype that the values must fit, and will be read as.
    pub meant: DType,
    /// The dtype that they are stored in.
    pub stored: DType,
    /// Whether a spec asked for `meant`, and so for its rounding.
    pub is_chosen: bool,
}

impl Target {
    /// Whether numbers of this dtype can be stored as they are, unchecked.
    pub(super) fn takes_as_is(self, from: DType) -> bool {
        (from == self.meant && from.size() == self.stored.size() && from != DType::Bool)
            || (from, self.meant, self.stored) == (DType::F32, DType::F64, DType::F32)
    }

    /// The index of each large number that is rounded though no spec asked for that.
    pub(super) fn large_rounded(self, from: DType, bytes: &[u8]) -> impl Iterator<Item = usize> {
        let may_round =
            (from, self.stored) == (DType::F64, DType::F32) && (!self.is_chosen || self.meant == from);
        let floats =
            bytes.as_chunks().0.iter().take_while(move |_| may_round).map(|bytes| f64::from_ne_bytes(*bytes));
        floats.enumerate().filter_map(|(index, float)| is_large_and_rounded(float).then_some(index))
    }

    /// Converts, asking `refuse` about each value that does not fit. If it lets one pass, that becomes zero.
    pub(super) fn convert(
        self,
        from: DType,
        bytes: &[u8],
        mut refuse: impl FnMut(usize, Problem) -> Result<(), Refusal>,
    ) -> Result<Numbers, Refusal> {
        let mut out = Numbers::new(self.stored);
        let count = bytes.len() / from.component().size();
        out.make_room(count * self.stored.component().size())?;
        if self.meant.kind() == Kind::Int64 {
            let (least, most) = match self.meant {
                DType::U64 => (0, u64::MAX.into()),
                other => (other.int_range().0.into(), other.int_range().1.into()),
            };
            let fit = |number| whole(number).filter(|int| (least..=most).contains(int)).map(low_bits);
            in_groups(
                from,
                bytes,
                fit,
                |index, number| refuse(index, self.why_not(number)),
                |ints| out.extend_ints(ints.iter().copied()),
            )?;
        } else {
            let fit = |number| self.fit_float(number);
            in_groups(
                from,
                bytes,
                fit,
                |index, number| refuse(index, self.why_not(number)),
                |floats| out.extend_floats(floats.iter().copied()),
            )?;
        }
        Ok(out)
    }

    #[inline]
    #[expect(clippy::cast_possible_truncation, reason = "it tests for that")]
    fn fit_float(self, number: Number) -> Option<f64> {
        let float = match number {
            Number::Float(float) => float,
            Number::Int(int) => int as f64,
        };
        let narrowest = if self.meant.component() == DType::F64 { self.stored } else { self.meant };
        if dtype::overflows(float, narrowest) {
            return None;
        }
        let is_kept = match number {
            _ if self.is_chosen && narrowest == self.meant && narrowest.component() != DType::F64 => true,
            Number::Int(int) if narrowest.component() == DType::F64 => float as i128 == int,
            Number::Int(int) => float as f32 as i128 == int,
            // A whole number is likely an id or a time, of which rounding would merge neighbours.
            Number::Float(_) => {
                narrowest.component() == DType::F64
                    || f64::from(float as f32) == float
                    || !(float.abs() < 2f64.powi(53) && (float as i64) as f64 == float)
            }
        };
        is_kept.then_some(float)
    }

    #[cold]
    fn why_not(self, number: Number) -> Problem {
        let (text, meant) = match number {
            Number::Int(int) => (int.to_string(), self.meant),
            Number::Float(float) => (format!("{float:?}"), self.meant),
        };
        let roundable = |reason, hint| Problem { offers_rounding: true, ..Problem::hinted(reason, hint) };
        let too_large = |limit: &str| {
            Problem::hinted(format!("{text} is too large for {limit}"), "Raw(\"float64\", shape) keeps it")
        };
        match (number, meant.kind()) {
            (Number::Int(_), Kind::Int64) if !self.is_chosen => roundable(
                format!("{text} is too large for int64"),
                "with the spec Fixed(\"uint64\") its bits are stored",
            ),
            (Number::Float(float), Kind::Float)
                if dtype::overflows(float, self.stored) && self.stored != meant =>
            {
                too_large("float32, the only float type that an Example stores")
            }
            (Number::Float(float), Kind::Float) if dtype::overflows(float, meant) => {
                too_large(&meant.to_string())
            }
            (_, Kind::Float) if self.stored == DType::F32 && meant != DType::F16 => roundable(
                format!(
                    "float32, the only float type that an Example stores, would change the whole number {text}"
                ),
                "in features=, Fixed(\"int64\") or Raw(\"float64\", shape) keeps it, and Fixed(\"float32\") rounds it",
            ),
            _ => format!("{meant} cannot hold {text}").into(),
        }
    }
}

#[inline]
#[expect(clippy::cast_possible_truncation, reason = "it tests for that")]
fn whole(number: Number) -> Option<i128> {
    match number {
        Number::Int(int) => Some(int),
        Number::Float(float) => (float as i128 as f64 == float).then_some(float as i128),
    }
}

#[inline]
#[expect(clippy::cast_possible_truncation, reason = "two's complement is wanted")]
fn low_bits(int: i128) -> u64 {
    int as u64
}

/// Passes the fitted numbers on in groups, so that the choice of output type is not made for each.
#[inline(always)]
fn in_groups<T: Copy + Default>(
    from: DType,
    bytes: &[u8],
    fit: impl Fn(Number) -> Option<T>,
    mut refuse: impl FnMut(usize, Number) -> Result<(), Refusal>,
    mut emit: impl FnMut(&[T]) -> Allocated,
) -> Result<(), Refusal> {
    const GROUP: usize = 64;
    let size = from.component().size();
    let mut group = [T::default(); GROUP];
    for (first, bytes) in (0..).step_by(GROUP).zip(bytes.chunks(GROUP * size)) {
        for_each(from, bytes, |index, number| {
            group[index % GROUP] = match fit(number) {
                Some(value) => value,
                None => refuse(first + index, number).map(|()| T::default())?,
            };
            Ok::<_, Refusal>(())
        })?;
        emit(&group[..bytes.len() / size])?;
    }
    Ok(())
}

/// Appends numbers of another dtype, changing both to one that holds them all exactly.
pub(crate) fn join(
    dtype: &mut DType,
    all: &mut Vec<u8>,
    more_dtype: DType,
    more: &[u8],
) -> Result<(), Refusal> {
    let candidates: &[DType] = match [*dtype, more_dtype] {
        both if both.map(DType::is_complex) == [true; 2] => &[DType::C128],
        both if both.map(DType::is_complex) != [false; 2] => &[],
        both if both.map(DType::kind) == [Kind::Int64; 2] && *dtype == DType::U64 => {
            &[DType::U64, DType::I64]
        }
        both if both.map(DType::kind) == [Kind::Int64; 2] => &[DType::I64, DType::U64],
        _ => &[DType::F64],
    };
    for common in candidates.iter().copied() {
        let target = Target { meant: common, stored: common, is_chosen: false };
        let exactly = |from, bytes: &[u8]| match target.convert(from, bytes, |_, reason| Err(reason.into())) {
            Err(Refusal::Unfit(..)) => Ok(None),
            other => other.map(Some),
        };
        let Some(more) = exactly(more_dtype, more)? else { continue };
        if *dtype != common {
            let Some(earlier) = exactly(*dtype, all)? else { continue };
            (*dtype, *all) = (common, memory::copy(earlier.bytes())?);
        }
        return Ok(all.try_extend_from_slice(more.bytes())?);
    }
    Err(format!("no single type holds both its {dtype} and its {more_dtype} values exactly").into())
}
