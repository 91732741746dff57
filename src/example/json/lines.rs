//! Records as JSON Lines that lose nothing.

use std::collections::HashMap;
use std::fmt::Write;

use base64::display::Base64Display;
use base64::prelude::BASE64_STANDARD;

use crate::error::{Result, steers_terminal};
use crate::example::spec::LIST_PREFIX;
use crate::example::{Example, Feature};
use crate::memory::{self, Allocated};
use crate::proto;

/// Larger integers change in programs that hold every number as a double.
const SAFE_INTEGER: u64 = 1 << 53;

#[derive(Default)]
pub(crate) struct JsonLines {
    /// The kind of each name's bare lists. A reader takes those to be all of one kind, so others say theirs.
    /// With it goes whether the name has had values in a context. Until then, `[]` there would read as no steps.
    bare: HashMap<String, (&'static str, bool)>,
}

impl JsonLines {
    pub(crate) fn put_line(&mut self, out: &mut String, record: &[u8]) -> Result<()> {
        make_room(out, 0)?;
        out.push('{');
        match (as_example(record)?, str::from_utf8(record)) {
            (Some(example), _) => self.put_members(out, &example)?,
            (None, Ok(text)) => put_string(put(out, "\"$text\":"), text)?,
            (None, Err(_)) => put_base64(put(out, "\"$base64\":"), record)?,
        }
        out.push_str("}\n");
        Ok(())
    }

    fn put_members(&mut self, out: &mut String, Example { features, feature_lists }: &Example) -> Allocated {
        for (key, feature) in features {
            put_string(separate(out), key)?;
            self.put_feature(put(out, ":"), key, feature, false)?;
        }
        let mut renamed = Vec::new();
        for (key, steps) in feature_lists {
            let mut name = memory::copy_text(key)?;
            while features.contains_key(&name)
                || renamed.contains(&name)
                || (name != *key && feature_lists.contains_key(&name))
            {
                name.insert_str(0, LIST_PREFIX);
            }
            put_string(separate(out), &name)?;
            let is_bare = name == *key && !steps.is_empty();
            out.push_str(if is_bare { ":[" } else { ":{\"steps\":[" });
            steps.iter().try_for_each(|step| self.put_feature(separate(out), &name, step, true))?;
            out.push(']');
            if name != *key {
                put_string(put(out, ",\"key\":"), key)?;
                renamed.push(name);
            }
            out.push_str(if is_bare { "" } else { "}" });
        }
        Ok(())
    }

    fn put_feature(&mut self, out: &mut String, name: &str, feature: &Feature, is_step: bool) -> Allocated {
        make_room(out, 0)?;
        let (kind, is_empty, is_plain) = match feature {
            Feature::None => {
                out.push_str("{}");
                return Ok(());
            }
            Feature::Int64(ints) => {
                ("int64", ints.is_empty(), ints.iter().all(|int| int.unsigned_abs() <= SAFE_INTEGER))
            }
            Feature::Float(floats) => {
                ("float32", floats.is_empty(), floats.iter().all(|float| float.is_finite()))
            }
            Feature::Bytes(strings) if strings.iter().all(|string| str::from_utf8(string).is_ok()) => {
                ("text", strings.is_empty(), true)
            }
            Feature::Bytes(_) => ("base64", false, false),
        };
        if is_plain && !is_empty && !self.bare.contains_key(name) {
            self.bare.try_reserve(1)?;
            self.bare.insert(memory::copy_text(name)?, (kind, false));
        }
        let is_bare = self.bare.get_mut(name).is_some_and(|(bare, is_in_context)| {
            *is_in_context |= !is_step && !is_empty;
            is_plain && *bare == kind && (is_step || *is_in_context)
        });
        if !is_bare {
            put(put(put(out, "{\""), kind), "\":");
        }
        out.push('[');
        match feature {
            Feature::Int64(ints) if is_plain => {
                ints.iter().try_for_each(|int| put_shown(separate(out), int))?
            }
            Feature::Int64(ints) => {
                ints.iter().try_for_each(|int| put_shown(separate(out), format_args!("\"{int}\"")))?
            }
            Feature::Float(floats) => floats.iter().try_for_each(|float| put_float(separate(out), *float))?,
            Feature::Bytes(strings) if is_plain => strings
                .iter()
                .try_for_each(|string| put_string(separate(out), &String::from_utf8_lossy(string)))?,
            Feature::Bytes(strings) => {
                strings.iter().try_for_each(|string| put_base64(separate(out), string))?
            }
            Feature::None => {}
        }
        out.push_str(if is_bare { "]" } else { "]}" });
        Ok(())
    }
}

/// Another message can pass for an Example and lose its further fields, so those rule it out.
fn as_example(record: &[u8]) -> Result<Option<Example>> {
    let is_known = |number, value| {
        if matches!((number, value), (1 | 2, proto::FieldValue::Bytes(_))) {
            Ok(())
        } else {
            Err(proto::Malformed(""))
        }
    };
    match proto::fields(record, is_known).map(|()| Example::decode(record)) {
        Ok(Err(error)) if error.is_out_of_memory() => Err(error),
        decoded => Ok(decoded.ok().and_then(Result::ok)),
    }
}

/// Makes room for `len` bytes, and for a number and all the punctuation that can come before the next call.
#[inline]
fn make_room(out: &mut String, len: usize) -> Allocated {
    let len = len + 128;
    if len > out.capacity() - out.len() { Ok(out.try_reserve(len)?) } else { Ok(()) }
}

fn put<'a>(out: &'a mut String, text: &str) -> &'a mut String {
    out.push_str(text);
    out
}

/// Adds a comma, unless a list or object has just begun.
fn separate(out: &mut String) -> &mut String {
    if out.ends_with(['[', '{']) { out } else { put(out, ",") }
}

fn put_shown(out: &mut String, value: impl std::fmt::Display) -> Allocated {
    make_room(out, 0).map(|()| write!(out, "{value}").expect("a string takes anything"))
}

fn put_base64(out: &mut String, bytes: &[u8]) -> Allocated {
    make_room(out, bytes.len().div_ceil(3) * 4)?;
    put_shown(out, format_args!("\"{}\"", Base64Display::new(bytes, &BASE64_STANDARD)))
}

/// The shortest digits, unless they would come back as another float32 or as another whole number.
#[expect(clippy::cast_possible_truncation, reason = "it rounds as a reader will")]
fn put_float(out: &mut String, float: f32) -> Allocated {
    if !float.is_finite() {
        return put_string(
            out,
            if float.is_nan() {
                "NaN"
            } else if float > 0.0 {
                "Infinity"
            } else {
                "-Infinity"
            },
        );
    }
    let start = out.len();
    put_shown(out, format_args!("{float:?}"))?;
    if float.fract() == 0.0 || out[start..].parse::<f64>().map(|read| read as f32) != Ok(float) {
        out.truncate(start);
        put_shown(out, format_args!("{:?}", f64::from(float)))?;
    }
    Ok(())
}

/// JSON itself would let some characters through that steer a terminal.
fn put_string(out: &mut String, text: &str) -> Allocated {
    out.push('"');
    for character in text.chars() {
        make_room(out, 0)?;
        match character {
            '"' | '\\' => put(out, "\\").push(character),
            '\n' => out.push_str("\\n"),
            _ if steers_terminal(character) => {
                put_shown(out, format_args!("\\u{:04x}", u32::from(character)))?
            }
            _ => out.push(character),
        }
    }
    put_shown(out, '"')
}
