//! One picture, from its file's bytes to its place in an array.

use std::ops::Range;

use fast_image_resize::Resizer;

use super::convert::convert;
use super::formats::{self, Source};
use super::framing::Framing;
use super::resize::{Resize, mirror};
use super::{Channels, Failure, Format, ImageSpec};
use crate::error::Problem;
use crate::example::dtype::Numbers;
use crate::memory::buffer::Reusable;
use crate::memory::{self, Allocated};
use crate::shuffle::derive;

/// How a picture gets its box and its flip.
#[derive(Clone, Copy)]
pub(super) enum Choice {
    Seeded(u64),
    /// Its group has chosen, perhaps on a picture of another size.
    Shared(Framing),
}

/// The buffers that are kept from one picture to the next. Their type aligns them for either depth.
#[derive(Default)]
pub(super) struct Workspace {
    decoded: Vec<u16>,
    converted: Vec<u16>,
    resizer: Resizer,
}

impl Reusable for Workspace {
    const LEAST: usize = 1;

    fn capacity(&self) -> usize {
        2 * (self.decoded.capacity() + self.converted.capacity()) + self.resizer.size_of_internal_buffers()
    }
}

/// The first `len` bytes of a buffer, to be overwritten.
fn room(buffer: &mut Vec<u16>, len: usize) -> Allocated<&mut [u8]> {
    if buffer.len() < len.div_ceil(2) {
        *buffer = Vec::new();
        *buffer = memory::zeroed(len.div_ceil(2))?;
    }
    Ok(&mut bytemuck::cast_slice_mut(buffer)[..len])
}

/// Reads a picture's header, and checks that it can give what the spec asks for.
pub(super) fn open<'a>(spec: &ImageSpec, data: &'a [u8]) -> Result<Source<'a>, Failure> {
    let source = Source::open(data, spec.channels == Channels::Index)?;
    if source.format.is_deep && !spec.is_deep && !spec.is_lenient {
        let reason = "the picture has values of 16 bits, which uint8 cannot hold";
        return Err(Problem::hinted(reason, "pass dtype=\"uint16\"").into());
    }
    if spec.channels == Channels::Index && source.format.channels > 1 {
        let count = source.format.channels;
        return Err(format!(
            "channels=\"index\" needs a palette or plain grey, but the picture has {count} channels"
        )
        .into());
    }
    Ok(source)
}

fn is_passed_on(spec: &ImageSpec, data: &[u8]) -> bool {
    spec.is_lenient && !formats::is_known(data)
}

/// The shape of the result.
pub(super) fn shape_of(spec: &ImageSpec, data: &[u8]) -> Result<Vec<usize>, Failure> {
    match spec.shape() {
        Some(shape) => Ok(shape),
        None if is_passed_on(spec, data) => Ok(vec![data.len()]),
        None => open(spec, data).map(|source| spec.format(source.own_channels).shape(source.size)),
    }
}

/// Overwrites `target`, which has the room that [`shape_of`] gives.
pub(super) fn render(
    spec: &ImageSpec,
    data: &[u8],
    choice: Choice,
    target: &mut [u8],
    workspace: &mut Workspace,
) -> Result<(), Failure> {
    if is_passed_on(spec, data) {
        let bytes = Format { channels: 1, is_deep: false };
        convert(data, bytes, target, Format { is_deep: spec.is_deep, ..bytes }, true);
        return Ok(());
    }
    let source = open(spec, data)?;
    let (size, format) = (spec.size.unwrap_or(source.size), spec.format(source.own_channels));
    let framing = match choice {
        Choice::Seeded(seed) => Framing::draw(spec, source.size, seed),
        Choice::Shared(framing) => framing.scaled_to(source.size),
    };
    if size != source.size || !framing.rows.is_whole() || !framing.columns.is_whole() {
        return read_resized(
            source,
            Resize { spec, framing, format, size, has_padding: false },
            target,
            workspace,
        );
    }
    let own_format = source.format;
    if format == own_format {
        source.read(0..size.height, target)?;
    } else {
        let decoded = read_rows(source, 0..size.height, &mut workspace.decoded)?;
        convert(decoded, own_format, target, format, spec.channels == Channels::Index);
    }
    if framing.is_flipped {
        mirror(target, size.width, format);
    }
    Ok(())
}

fn read_resized(
    mut source: Source<'_>,
    resize: Resize<'_>,
    target: &mut [u8],
    Workspace { decoded, converted, resizer }: &mut Workspace,
) -> Result<(), Failure> {
    let Resize { spec, framing, format, size, .. } = resize;
    // The horizontal pass takes half the time on four channels that it takes on three.
    let has_padding = format == source.format && source.pad_pixels();
    let (own_format, width) = (source.format, source.size.width);
    let mut pixels = read_rows(source, framing.rows.pixels(), decoded)?;
    if has_padding {
        let resized = room(converted, size.height as usize * size.width as usize * own_format.bytes())?;
        Resize { format: own_format, has_padding, ..resize }.run(pixels, width, resized, resizer)?;
        convert(resized, own_format, target, format, false);
        return Ok(());
    }
    if format != own_format {
        let converted = room(converted, pixels.len() / own_format.bytes() * format.bytes())?;
        convert(pixels, own_format, converted, format, spec.channels == Channels::Index);
        pixels = converted;
    }
    Ok(resize.run(pixels, width, target, resizer)?)
}

/// Decodes into `buffer` at least the rows that are `wanted`, and returns just those.
fn read_rows<'b>(
    source: Source<'_>,
    wanted: Range<u32>,
    buffer: &'b mut Vec<u16>,
) -> Result<&'b [u8], Failure> {
    let (rows, stride) =
        (source.rows_for(wanted.clone()), source.size.width as usize * source.format.bytes());
    let decoded = room(buffer, rows.len() * stride)?;
    source.read(rows.clone(), decoded)?;
    Ok(&decoded[(wanted.start - rows.start) as usize * stride..][..wanted.len() * stride])
}

/// A picture that belongs to no record, with its shape.
pub(crate) fn render_alone(
    spec: &ImageSpec,
    data: &[u8],
    seed: u64,
) -> Result<(Vec<usize>, Numbers), Failure> {
    let shape = shape_of(spec, data)?;
    let mut pixels = Numbers::zeroed(spec.dtype(), shape.iter().product())?;
    let choice = Choice::Seeded(derive(seed, 0));
    render(spec, data, choice, pixels.bytes_mut(), &mut Workspace::default())?;
    Ok((shape, pixels))
}
