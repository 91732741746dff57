//! Events from the wire. As in protobuf, a later field replaces a number and adds to a message.

use std::mem::take;

use super::{Audio, Data, Event, Histogram, Image, Plugin, Value, What};
use crate::error::{Error, ErrorKind, Result};
use crate::memory::{self, TryVec};
use crate::proto::FieldValue::{Bytes, Fixed32, Fixed64, Varint};
use crate::proto::{self, Malformed, Parsed, Unparsed};

impl<'a> Event<'a> {
    /// Decodes a record. One of another protobuf type is an error wherever that can be told.
    pub fn decode(record: &'a [u8]) -> Result<Self> {
        let mut event = Self::default();
        fields(record, |number, value| {
            match (number, value) {
                (1, Fixed64(bits)) => event.wall_time = f64::from_le_bytes(*bits),
                (2, Varint(step)) => event.step = step.cast_signed(),
                (1 | 2, _) => return Err(Malformed("its time or step is of another type")),
                (3, Bytes(version)) => event.what = What::FileVersion(text(version)?),
                (5, Bytes(summary)) => {
                    let mut values =
                        if let What::Summary(values) = take(&mut event.what) { values } else { Vec::new() };
                    merge_summary(&mut values, summary)?;
                    event.what = What::Summary(values);
                }
                (4 | 6..=9, Bytes(other)) => event.what = What::Other(number.to_le_bytes()[0], other),
                _ => {}
            }
            Ok(())
        })
        .map_err(unparsed)?;
        Ok(event)
    }
}

pub(super) fn unparsed(cause: Unparsed) -> Error {
    cause.into_error(|why| {
        ErrorKind::ExampleDecode { feature: None, reason: format!("the record is not a valid Event: {why}") }
            .into()
    })
}

#[inline(always)]
fn fields<'a>(message: &'a [u8], visit: impl FnMut(u64, proto::FieldValue<'a>) -> Parsed<()>) -> Parsed<()> {
    proto::fields(message, visit)
}

fn text(bytes: &[u8]) -> Parsed<&str> {
    str::from_utf8(bytes).map_err(|_| Malformed("a name is not UTF-8"))
}

fn merge_summary<'a>(values: &mut Vec<Value<'a>>, summary: &'a [u8]) -> Parsed<()> {
    fields(summary, |number, field| {
        if let (1, Bytes(message)) = (number, field) {
            memory::check()?;
            // A value is large, and this way it is built in place.
            values.make_room(1)?;
            values.push(value(message)?);
        }
        Ok(())
    })
}

fn value(message: &[u8]) -> Parsed<Value<'_>> {
    let (mut value, mut node_name) = (Value::default(), "");
    fields(message, |number, field| {
        match (number, field) {
            (1, Bytes(tag)) => value.tag = text(tag)?,
            (7, Bytes(name)) => node_name = text(name)?,
            (9, Bytes(metadata)) => merge_metadata(&mut value.plugin, metadata)?,
            (2, Fixed32(bits)) => value.data = Data::Scalar(f32::from_le_bytes(*bits)),
            (3..=6 | 8, Bytes(message)) => value.data = merged_data(take(&mut value.data), number, message)?,
            _ => {}
        }
        Ok(())
    })?;
    // The oldest tensor summaries have no tag.
    Ok(Value { tag: if value.tag.is_empty() { node_name } else { value.tag }, ..value })
}

fn merged_data<'a>(earlier: Data<'a>, number: u64, message: &'a [u8]) -> Parsed<Data<'a>> {
    Ok(match (number, earlier) {
        (4, Data::Image(image)) => Data::Image(merged_image(image, message)?),
        (4, _) => Data::Image(merged_image(Image::default(), message)?),
        (5, Data::Histogram(histogram)) => Data::Histogram(merged_histogram(histogram, message)?),
        (5, _) => Data::Histogram(merged_histogram(Histogram::default(), message)?),
        (6, Data::Audio(audio)) => Data::Audio(merged_audio(audio, message)?),
        (6, _) => Data::Audio(merged_audio(Audio::default(), message)?),
        (8, Data::Tensor(tensor)) => Data::Tensor(tensor.merged(message)?),
        (8, _) => Data::Tensor(message.into()),
        _ => Data::Nothing,
    })
}

fn merge_metadata<'a>(plugin: &mut Option<Plugin<'a>>, metadata: &'a [u8]) -> Parsed<()> {
    fields(metadata, |number, field| {
        let (1, Bytes(message)) = (number, field) else { return Ok(()) };
        let plugin = plugin.get_or_insert_default();
        fields(message, |number, field| {
            match (number, field) {
                (1, Bytes(name)) => plugin.name = text(name)?,
                (2, Bytes(content)) => plugin.content = content,
                _ => {}
            }
            Ok(())
        })
    })
}

#[expect(clippy::cast_possible_truncation, reason = "protobuf reads a 32-bit field that way")]
fn merged_image<'a>(mut image: Image<'a>, message: &'a [u8]) -> Parsed<Image<'a>> {
    fields(message, |number, field| {
        match (number, field) {
            (1, Varint(height)) => image.height = height as u32,
            (2, Varint(width)) => image.width = width as u32,
            (3, Varint(colorspace)) => image.colorspace = colorspace as u32,
            (4, Bytes(encoded)) => image.encoded = encoded.into(),
            _ => {}
        }
        Ok(())
    })?;
    Ok(image)
}

fn merged_histogram(mut histogram: Histogram, message: &[u8]) -> Parsed<Histogram> {
    fields(message, |number, field| {
        let list = if number == 6 { &mut histogram.limits } else { &mut histogram.counts };
        match (number, field) {
            (1, Fixed64(bits)) => histogram.min = f64::from_le_bytes(*bits),
            (2, Fixed64(bits)) => histogram.max = f64::from_le_bytes(*bits),
            (3, Fixed64(bits)) => histogram.count = f64::from_le_bytes(*bits),
            (4, Fixed64(bits)) => histogram.sum = f64::from_le_bytes(*bits),
            (5, Fixed64(bits)) => histogram.sum_squares = f64::from_le_bytes(*bits),
            (6 | 7, Fixed64(bits)) => list.try_push(f64::from_le_bytes(*bits))?,
            (6 | 7, Bytes(packed)) => {
                list.try_extend(proto::packed_fixed(packed)?.iter().copied().map(f64::from_le_bytes))?
            }
            _ => {}
        }
        Ok(())
    })?;
    Ok(histogram)
}

fn merged_audio<'a>(mut audio: Audio<'a>, message: &'a [u8]) -> Parsed<Audio<'a>> {
    fields(message, |number, field| {
        match (number, field) {
            (1, Fixed32(bits)) => audio.sample_rate = f32::from_le_bytes(*bits),
            (2, Varint(channels)) => audio.channels = channels,
            (3, Varint(frames)) => audio.frames = frames,
            (4, Bytes(encoded)) => audio.encoded = encoded,
            (5, Bytes(content_type)) => audio.content_type = text(content_type)?,
            _ => {}
        }
        Ok(())
    })?;
    Ok(audio)
}
