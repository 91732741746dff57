//! One line of JSON as a tree that borrows its text.
//!
//! The parser's own tree cannot report a shortage of memory, and loses the digits of large numbers.

use std::borrow::Cow;

use jiter::{Jiter, JiterError, Peek};

use super::bad_line;
use crate::error::{Error, Result};
use crate::memory::{self, Allocated, NoMemory, TryVec};
use crate::position::Position;

/// It bounds the recursion here, and in all that walks the tree.
const DEEPEST: usize = 64;
/// From this length on, the parser's own buffer for a string with escapes is worth asking about.
const LONG_LINE: usize = 1 << 16;
const ARRAY_HINT: &str = "`jq -c '.[]'` makes lines of an array";

/// Sorted by key, and with each key once.
pub(super) type Members<'a> = Vec<(Cow<'a, str>, Json<'a>)>;

#[derive(Default)]
pub(super) enum Json<'a> {
    #[default]
    Null,
    /// `true` and `false` are 1 and 0.
    Int(i64),
    /// The digits of an integer beyond int64.
    Large(&'a str),
    Float(f64),
    Text(Cow<'a, str>),
    List(Vec<Json<'a>>),
    Object(Members<'a>),
}

pub(super) fn place_of(members: &Members<'_>, key: &str) -> Option<usize> {
    members.binary_search_by(|(known, _)| (**known).cmp(key)).ok()
}

pub(super) fn member<'m, 'a>(members: &'m Members<'a>, key: &str) -> Option<&'m Json<'a>> {
    place_of(members, key).map(|place| &members[place].1)
}

/// An error of syntax has its column as the offset.
pub(super) fn parse(line: &str) -> Result<Members<'_>> {
    if line.len() >= LONG_LINE {
        memory::probe(2 * line.len())?;
    }
    let mut parser = Parser { line, jiter: Jiter::new(line.as_bytes()).with_allow_inf_nan() };
    match parser.whole() {
        Ok(Json::Object(members)) => Ok(members),
        Ok(_) => Err(bad_line("each line must hold one object").with_hint(ARRAY_HINT)),
        Err(Stop::Other(error)) => Err(error),
        Err(Stop::Syntax(cause)) => {
            let column = 1 + line.char_indices().take_while(|(at, _)| *at < cause.index).count() as u64;
            let error = bad_line(format!("not one whole JSON object ({})", cause.error_type))
                .at(Position { offset: column, record: 0 });
            Err(match line {
                _ if line.starts_with('[') => error.with_hint(ARRAY_HINT),
                _ if line.contains('\0') => error.with_hint("pass --encoding utf-16"),
                _ => error,
            })
        }
    }
}

type Parsed<T> = std::result::Result<T, Stop>;

enum Stop {
    Syntax(JiterError),
    Other(Error),
}

impl From<JiterError> for Stop {
    fn from(cause: JiterError) -> Self {
        Self::Syntax(cause)
    }
}

impl From<NoMemory> for Stop {
    fn from(shortage: NoMemory) -> Self {
        Self::Other(shortage.into())
    }
}

struct Parser<'a> {
    line: &'a str,
    jiter: Jiter<'a>,
}

impl<'a> Parser<'a> {
    fn whole(&mut self) -> Parsed<Json<'a>> {
        let peek = self.jiter.peek()?;
        let value = self.value(peek, 0)?;
        self.jiter.finish()?;
        Ok(value)
    }

    fn value(&mut self, peek: Peek, depth: usize) -> Parsed<Json<'a>> {
        Ok(match peek {
            Peek::Null => self.jiter.known_null().map(|()| Json::Null)?,
            Peek::True | Peek::False => Json::Int(self.jiter.known_bool(peek)?.into()),
            Peek::String => Json::Text(kept(self.line, self.jiter.known_str()?)?),
            Peek::Array | Peek::Object if depth == DEEPEST => {
                return Err(Stop::Other(bad_line("its lists or objects are nested too deeply")));
            }
            Peek::Array => {
                let (mut items, mut next) = (Vec::new(), self.jiter.known_array()?);
                while let Some(peek) = next {
                    items.try_push(self.value(peek, depth + 1)?)?;
                    next = self.jiter.array_step()?;
                }
                Json::List(items)
            }
            Peek::Object => Json::Object(self.members(depth)?),
            _ => {
                let start = self.jiter.current_index();
                let len = self.jiter.next_number_bytes()?.len();
                number(&self.line[start..start + len]).map_err(Stop::Other)?
            }
        })
    }

    fn members(&mut self, depth: usize) -> Parsed<Members<'a>> {
        let (mut members, line) = (Members::new(), self.line);
        let mut next = self.jiter.known_object()?.map(|key| kept(line, key)).transpose()?;
        while let Some(key) = next {
            let peek = self.jiter.peek()?;
            members.try_push((key, self.value(peek, depth + 1)?))?;
            next = self.jiter.next_key()?.map(|key| kept(line, key)).transpose()?;
        }
        members.sort_unstable_by(|a, b| a.0.cmp(&b.0));
        match members.windows(2).find(|pair| pair[0].0 == pair[1].0) {
            Some(pair) => Err(Stop::Other(comes_twice(&pair[0].0))),
            None => Ok(members),
        }
    }
}

/// The start of some text, for a message.
pub(super) fn excerpt(text: &str) -> String {
    text.chars().take(50).collect()
}

#[cold]
pub(super) fn comes_twice(key: &str) -> Error {
    bad_line(format!("the key '{}' comes twice", excerpt(key)))
}

/// The parser gives a part of the line, or for a string with escapes a part of a buffer that it reuses.
fn kept<'a>(line: &'a str, text: &str) -> Allocated<Cow<'a, str>> {
    if line.as_bytes().as_ptr_range().contains(&text.as_ptr()) {
        let start = text.as_ptr().addr() - line.as_ptr().addr();
        return Ok(Cow::Borrowed(&line[start..start + text.len()]));
    }
    memory::copy_text(text).map(Cow::Owned)
}

fn number(digits: &str) -> Result<Json<'_>> {
    if digits.bytes().all(|byte| byte.is_ascii_digit() || byte == b'-') {
        return Ok(digits.parse().map_or(Json::Large(digits), Json::Int));
    }
    float(digits).map(Json::Float)
}

pub(super) fn float(digits: &str) -> Result<f64> {
    let is_kept = |float: &f64| !float.is_infinite() || digits.ends_with("Infinity");
    let too_large = || bad_line(format!("{} is too large for a float", excerpt(digits)));
    digits.parse().ok().filter(is_kept).ok_or_else(too_large)
}
