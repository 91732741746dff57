//! Checks a column against its spec, if it has one, and brings its values into the wire's types.

use std::ops::Range;
use std::sync::Arc;

use super::cast::Target;
use super::input::{Bounds, Input, Leaves, Refusal, Shapes};
use super::record::Strings;
use crate::error::Problem;
use crate::example::dtype::DType;
use crate::example::spec::{Extent, Place, Spec, Storage};
use crate::example::{Kind, tensor};
use crate::memory::{self, Allocated, TryVec};

/// Afterwards any numbers are 64-bit integers or 32-bit floats, and encoding cannot fail.
pub(super) fn conform(mut input: Input, spec: Option<&Spec>) -> Result<Input, Refusal> {
    let Some(spec) = spec else {
        if let Leaves::Numbers(from, _) = input.leaves {
            input.leaves = convert(&input, target(from, None))?;
        }
        return Ok(input);
    };
    if !spec.partitions.is_empty() {
        return Err(Problem::hinted(
            "its spec spans several keys, so it is for reading",
            "write each key by itself",
        )
        .into());
    }
    let dtype = spec.dtype;
    // Bytes under a raw spec are taken to be the array's already.
    let is_packed = spec.storage == Storage::Raw && matches!(input.leaves, Leaves::Strings(_));
    check_cells(&mut input, spec, is_packed)?;
    input.leaves = match (&input.leaves, dtype.kind()) {
        _ if is_packed => return Ok(input),
        (Leaves::Untyped, Kind::Bytes) => Leaves::Strings(Arc::new(Vec::<Vec<u8>>::new())),
        (Leaves::Untyped, _) if spec.storage == Storage::List => {
            Leaves::Numbers(wire_dtype(dtype), Arc::new([]))
        }
        (Leaves::Untyped, _) => Leaves::Numbers(dtype, Arc::new([])),
        (Leaves::Strings(strings), Kind::Bytes) => {
            let leaves = if dtype == DType::Str { 0..input.cells.start(input.cells.len) } else { 0..0 };
            let broken = leaves.filter(|leaf| str::from_utf8(strings.get(*leaf)).is_err());
            if let Some(row) = broken.into_iter().find_map(|leaf| input.row_of_leaf(leaf)) {
                return Err(Refusal::in_row(row, "its spec says str, but the bytes are not UTF-8"));
            }
            input.leaves.clone()
        }
        (Leaves::Strings(_), _) => {
            return Err(format!("its spec says {dtype}, but it holds bytes or text").into());
        }
        (Leaves::Numbers(from, _), Kind::Bytes) => {
            return Err(format!("its spec says {dtype}, but it holds {from}").into());
        }
        (Leaves::Numbers(from, _), _) => convert(&input, target(*from, Some(spec)))?,
    };
    Ok(if spec.storage == Storage::List { input } else { pack(input, spec)? })
}

/// Whether conforming rounds a large number that is written, though no spec asked for that.
pub(super) fn rounds_large_numbers(input: &Input, spec: Option<&Spec>) -> bool {
    let Leaves::Numbers(from, bytes) = &input.leaves else { return false };
    target(*from, spec).large_rounded(*from, (**bytes).as_ref()).any(|leaf| input.row_of_leaf(leaf).is_some())
}

fn target(from: DType, spec: Option<&Spec>) -> Target {
    let meant = spec.map_or(wire_dtype(from), |spec| spec.dtype);
    let is_packed = spec.is_some_and(|spec| spec.storage != Storage::List);
    Target { meant, stored: if is_packed { meant } else { wire_dtype(meant) }, is_chosen: spec.is_some() }
}

fn wire_dtype(dtype: DType) -> DType {
    if dtype.kind() == Kind::Float { DType::F32 } else { DType::I64 }
}

fn convert(input: &Input, target: Target) -> Result<Leaves, Refusal> {
    let Leaves::Numbers(from, bytes) = &input.leaves else { return Ok(input.leaves.clone()) };
    if from.is_complex() != target.stored.is_complex() {
        let reason = format!("{from} values cannot be stored as {}", target.stored);
        let hint = "give it a Raw or Tensor spec of a complex dtype";
        return Err(if from.is_complex() { Problem::hinted(reason, hint).into() } else { reason.into() });
    }
    if target.takes_as_is(*from) {
        return Ok(Leaves::Numbers(target.stored, Arc::clone(bytes)));
    }
    let halves = 1 + usize::from(from.is_complex());
    let refuse = |index: usize, problem: Problem| {
        input.row_of_leaf(index / halves).map_or(Ok(()), |row| Err(Refusal::in_row(row, problem)))
    };
    Ok(Leaves::Numbers(target.stored, Arc::new(target.convert(*from, (**bytes).as_ref(), refuse)?)))
}

/// Checks that each cell could be read back by the spec.
fn check_cells(input: &mut Input, spec: &Spec, is_packed: bool) -> Result<(), Refusal> {
    if let (Some(lists), Place::List { required: true }) = (&input.lists, spec.place)
        && let Some(row) = (0..lists.len).find(|row| !lists.has(*row))
    {
        return Err(Refusal::in_row(row, "it is missing, which its spec does not allow"));
    }
    let is_uniform = matches!((&input.cells.bounds, &input.shapes), (Bounds::Stride(_), Shapes::Alike(_)))
        && input.cells.present.is_none()
        && input.lists.is_none()
        && !is_packed;
    let keeps_given_shape = (spec.storage, spec.extent) == (Storage::Tensor, Extent::Any);
    for cell in 0..if is_uniform { input.cells.len.min(1) } else { input.cells.len } {
        let leaves = input.cells.range(cell);
        let checked = match &input.leaves {
            _ if !input.cells.has(cell) && spec.is_optional() => Ok(()),
            _ if !input.cells.has(cell) => {
                Err("it is missing or null, and its spec has no default and is not nullable".into())
            }
            _ if leaves.is_empty() && spec.nullable => Ok(()),
            Leaves::Strings(strings) if is_packed => check_packed(&**strings, leaves, spec),
            _ => spec.check_count(leaves.len()).and_then(|()| {
                // A flat list fits any shape of its size, but an array of another shape is a mistake.
                let shape = (spec.rank() > 1).then(|| input.shape_of(cell));
                shape
                    .flatten()
                    .filter(|shape| keeps_given_shape || (shape.len() > 1 && shape[0] > 0))
                    .map_or(Ok(()), |shape| Ok(spec.check_shape(&shape)?))
            }),
        };
        if let Err(reason) = checked
            && let Some(row) = input.row_around(cell)
        {
            return Err(Refusal::in_row(row, reason));
        }
    }
    Ok(())
}

fn check_packed(strings: &dyn Strings, leaves: Range<usize>, spec: &Spec) -> Result<(), Problem> {
    match (leaves.len() == 1).then(|| strings.get(leaves.start).len()) {
        Some(len) if len.is_multiple_of(spec.dtype.size()) => spec.check_count(len / spec.dtype.size()),
        _ => Err(format!("it is neither an array of {0} nor the bytes of one", spec.dtype).into()),
    }
}

/// Turns each cell's values into one bytes value.
fn pack(mut input: Input, spec: &Spec) -> Allocated<Input> {
    let mut packed = memory::with_capacity(input.cells.len)?;
    for cell in 0..input.cells.len {
        memory::check()?;
        let (leaves, mut out) = (input.cells.range(cell), Vec::new());
        if input.row_of_cell(cell).is_none() {
            packed.push(out);
            continue;
        }
        if spec.storage == Storage::Tensor {
            let shape = match spec.extent {
                Extent::One => Some(spec.shape.clone()),
                Extent::Many => Some([&[leaves.len() / spec.width()], &spec.shape[..]].concat()),
                Extent::Any => input.shape_of(cell),
            };
            tensor::put_head(&mut out, spec.dtype, &shape.expect("shapes are recorded for tensors"));
        }
        match &input.leaves {
            Leaves::Numbers(dtype, bytes) => {
                let content = &(**bytes).as_ref()[leaves.start * dtype.size()..leaves.end * dtype.size()];
                if spec.storage == Storage::Raw {
                    out.try_extend_from_slice(content)?
                } else {
                    tensor::put_content(&mut out, content)?
                }
            }
            Leaves::Strings(strings) => {
                leaves.into_iter().try_for_each(|leaf| tensor::put_string(&mut out, strings.get(leaf)))?
            }
            Leaves::Untyped => {}
        }
        packed.push(out);
    }
    input.leaves = Leaves::Strings(Arc::new(packed));
    input.cells.bounds = Bounds::Stride(1);
    Ok(input)
}
