//! Records as JSON Lines that lose nothing. `docs/command.md` specifies them.

use std::collections::HashMap;
use std::fmt::Write;

use base64::prelude::{BASE64_STANDARD, Engine};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;

use crate::error::steers_terminal;
use crate::example::encode::LIST_PREFIX;
use crate::example::{Example, Feature};
use crate::proto;

/// Larger integers change in programs that hold every number as a double.
const SAFE_INTEGER: u64 = 1 << 53;

#[pyclass(module = "tfrecord_rs._native")]
#[derive(Default)]
pub(super) struct JsonLines {
    /// The kind of each name's bare lists. A reader takes those to be all of one kind, so others say theirs.
    bare: HashMap<String, &'static str>,
}

#[pymethods]
impl JsonLines {
    #[new]
    fn new() -> Self {
        Self::default()
    }

    fn encode(&mut self, py: Python<'_>, records: Vec<PyBackedBytes>) -> Vec<u8> {
        let mut out = String::new();
        py.detach(|| records.iter().for_each(|record| self.put_line(&mut out, record)));
        out.into_bytes()
    }
}

impl JsonLines {
    fn put_line(&mut self, out: &mut String, record: &[u8]) {
        out.push('{');
        match (as_example(record), str::from_utf8(record)) {
            (Some(example), _) => self.put_members(out, &example),
            (None, Ok(text)) => put_string(put(out, "\"$text\":"), text),
            (None, Err(_)) => put_string(put(out, "\"$base64\":"), &BASE64_STANDARD.encode(record)),
        }
        out.push_str("}\n");
    }

    fn put_members(&mut self, out: &mut String, Example { features, feature_lists }: &Example) {
        for (key, feature) in features {
            put_string(separate(out), key);
            self.put_feature(put(out, ":"), key, feature);
        }
        let mut renamed = Vec::new();
        for (key, steps) in feature_lists {
            let mut name = key.clone();
            while features.contains_key(&name)
                || renamed.contains(&name)
                || (name != *key && feature_lists.contains_key(&name))
            {
                name.insert_str(0, LIST_PREFIX);
            }
            put_string(separate(out), &name);
            let is_bare = name == *key && !steps.is_empty();
            out.push_str(if is_bare { ":[" } else { ":{\"steps\":[" });
            steps.iter().for_each(|step| self.put_feature(separate(out), &name, step));
            out.push(']');
            if name != *key {
                put_string(put(out, ",\"key\":"), key);
                renamed.push(name);
            }
            out.push_str(if is_bare { "" } else { "}" });
        }
    }

    fn put_feature(&mut self, out: &mut String, name: &str, feature: &Feature) {
        let (kind, is_empty, is_plain) = match feature {
            Feature::None => return out.push_str("{}"),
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
            self.bare.insert(name.to_owned(), kind);
        }
        let is_bare = is_plain && self.bare.get(name) == Some(&kind);
        if !is_bare {
            put(put(put(out, "{\""), kind), "\":");
        }
        out.push('[');
        match feature {
            Feature::Int64(ints) if is_plain => ints.iter().for_each(|int| put_shown(separate(out), int)),
            Feature::Int64(ints) => {
                ints.iter().for_each(|int| put_shown(separate(out), format_args!("\"{int}\"")))
            }
            Feature::Float(floats) => floats.iter().for_each(|float| put_float(separate(out), *float)),
            Feature::Bytes(strings) if is_plain => {
                strings.iter().for_each(|string| put_string(separate(out), &String::from_utf8_lossy(string)))
            }
            Feature::Bytes(strings) => {
                strings.iter().for_each(|string| put_string(separate(out), &BASE64_STANDARD.encode(string)))
            }
            Feature::None => {}
        }
        out.push_str(if is_bare { "]" } else { "]}" });
    }
}

/// Another message can pass for an Example and lose its further fields, so those rule it out.
fn as_example(record: &[u8]) -> Option<Example> {
    let is_known = |number, value| {
        if matches!((number, value), (1 | 2, proto::Value::Bytes(_))) {
            Ok(())
        } else {
            Err(proto::Malformed(""))
        }
    };
    proto::fields(record, is_known).ok()?;
    Example::decode(record).ok()
}

fn put<'a>(out: &'a mut String, text: &str) -> &'a mut String {
    out.push_str(text);
    out
}

/// Adds a comma, unless a list or object has just begun.
fn separate(out: &mut String) -> &mut String {
    if out.ends_with(['[', '{']) { out } else { put(out, ",") }
}

fn put_shown(out: &mut String, value: impl std::fmt::Display) {
    write!(out, "{value}").expect("a string takes anything");
}

/// The shortest digits, unless they would come back as another float32 or as another whole number.
#[expect(clippy::cast_possible_truncation, reason = "it rounds as a reader will")]
fn put_float(out: &mut String, float: f32) {
    if !float.is_finite() {
        return out.push_str(if float.is_nan() {
            "\"NaN\""
        } else if float > 0.0 {
            "\"Infinity\""
        } else {
            "\"-Infinity\""
        });
    }
    let start = out.len();
    put_shown(out, format_args!("{float:?}"));
    if float.fract() == 0.0 || out[start..].parse::<f64>().map(|read| read as f32) != Ok(float) {
        out.truncate(start);
        put_shown(out, format_args!("{:?}", f64::from(float)));
    }
}

/// JSON itself would let some characters through that steer a terminal.
fn put_string(out: &mut String, text: &str) {
    out.push('"');
    for character in text.chars() {
        match character {
            '"' | '\\' => put(out, "\\").push(character),
            '\n' => out.push_str("\\n"),
            _ if steers_terminal(character) => {
                put_shown(out, format_args!("\\u{:04x}", u32::from(character)))
            }
            _ => out.push(character),
        }
    }
    out.push('"');
}
