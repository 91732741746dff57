//! Writes one record as every parser likes it: key then value, both present, one packed run.

use std::ops::Range;

use crate::example::Kind;
use crate::memory::{self, Allocated, TryVec};
use crate::proto::{self, field_len};

/// Byte strings, wherever they lie.
pub(crate) trait Strings: Send + Sync {
    fn get(&self, index: usize) -> &[u8];
}

impl<T: AsRef<[u8]> + Send + Sync> Strings for Vec<T> {
    fn get(&self, index: usize) -> &[u8] {
        self[index].as_ref()
    }
}

/// One Feature's values. Numbers are native-endian, and need no alignment.
#[derive(Clone)]
pub(crate) enum Payload<'a> {
    NoKind,
    Strings(&'a dyn Strings, Range<usize>),
    Floats(&'a [[u8; 4]]),
    Ints(&'a [[u8; 8]]),
}

/// A record under construction. Its buffers serve one record after another.
#[derive(Default)]
pub(crate) struct Record {
    context: Vec<u8>,
    lists: Vec<u8>,
    steps: Vec<u8>,
    varints: Vec<u8>,
}

/// The start of the entry for a short key with one number, whose lengths lack only the number's.
pub(crate) struct ScalarHead {
    bytes: [u8; Self::ROOM],
    len: usize,
}

impl ScalarHead {
    const ROOM: usize = 64;

    pub(crate) fn new(key: &[u8], kind: Kind) -> Option<Self> {
        let len = u8::try_from(key.len()).ok().filter(|len| usize::from(*len) + 10 + 16 <= Self::ROOM)?;
        let head = [&[0x0a, len + 8, 0x0a, len], key, &[0x12, 4, (kind as u8) << 3 | 2, 2, 0x0a, 0]].concat();
        let mut bytes = [0; Self::ROOM];
        bytes[..head.len()].copy_from_slice(&head);
        Some(Self { bytes, len: head.len() })
    }
}

impl Record {
    pub(crate) fn put_feature(&mut self, key: &[u8], payload: Payload<'_>) -> Allocated {
        put_feature(&mut self.context, &mut self.varints, payload, |out, len| put_entry_head(out, key, len))
    }

    /// The same bytes as [`Record::put_feature`] gives for one number, which is the first `len` of `value`.
    ///
    /// [`Record::expect_scalars`] should have made room for it.
    #[inline(always)]
    pub(crate) fn put_scalar(&mut self, head: &ScalarHead, value: [u8; 16], len: u8) {
        let start = self.context.len();
        // Copies of a fixed length need no call, and the surplus is cut off again.
        self.context.extend_from_slice(&head.bytes);
        let entry = &mut self.context[start..];
        entry[head.len..head.len + 16].copy_from_slice(&value);
        for at in [1, head.len - 5, head.len - 3, head.len - 1] {
            entry[at] = head.bytes[at] + len;
        }
        self.context.truncate(start + head.len + usize::from(len));
    }

    #[inline(always)]
    pub(crate) fn expect_scalars(&mut self, count: usize) -> Allocated {
        self.context.make_room(count * size_of::<ScalarHead>())
    }

    pub(crate) fn put_list<'a>(&mut self, key: &[u8], steps: impl Iterator<Item = Payload<'a>>) -> Allocated {
        self.steps.clear();
        for step in steps {
            put_feature(&mut self.steps, &mut self.varints, step, put_step_head)?;
        }
        put_entry_head(&mut self.lists, key, self.steps.len())?;
        self.lists.extend_from_slice(&self.steps);
        Ok(())
    }

    /// The length of what [`Record::finish`] will append.
    pub(crate) fn len(&self) -> usize {
        field_len(self.context.len()) + if self.lists.is_empty() { 0 } else { field_len(self.lists.len()) }
    }

    pub(crate) fn into_bytes(mut self) -> Allocated<Vec<u8>> {
        let mut out = memory::with_capacity(self.len())?;
        self.finish(&mut out);
        Ok(out)
    }

    /// Appends the record, for which there should be room, and starts the next.
    pub(crate) fn finish(&mut self, out: &mut Vec<u8>) {
        proto::put_bytes(out, 1, &self.context);
        if !self.lists.is_empty() {
            proto::put_bytes(out, 2, &self.lists);
        }
        self.context.clear();
        self.lists.clear();
    }
}

fn put_entry_head(out: &mut Vec<u8>, key: &[u8], value_len: usize) -> Allocated {
    let entry_len = field_len(key.len()) + field_len(value_len);
    out.make_room(field_len(entry_len))?;
    proto::put_prefix(out, 1, entry_len);
    proto::put_bytes(out, 1, key);
    proto::put_prefix(out, 2, value_len);
    Ok(())
}

fn put_step_head(out: &mut Vec<u8>, len: usize) -> Allocated {
    out.make_room(field_len(len)).map(|()| proto::put_prefix(out, 1, len))
}

/// Appends a Feature, after whatever `head` puts before one of its length. That also makes room for it.
///
/// Each number is read once, so the record is well-formed even if another thread changes them.
fn put_feature(
    out: &mut Vec<u8>,
    varints: &mut Vec<u8>,
    payload: Payload<'_>,
    head: impl FnOnce(&mut Vec<u8>, usize) -> Allocated,
) -> Allocated {
    let packed_len = |len| if len == 0 { 0 } else { field_len(len) };
    let (kind, len) = match &payload {
        Payload::NoKind => return head(out, 0),
        Payload::Strings(strings, range) => {
            (Kind::Bytes, range.clone().map(|index| field_len(strings.get(index).len())).sum())
        }
        Payload::Floats(floats) => (Kind::Float, packed_len(size_of_val(*floats))),
        Payload::Ints(ints) => {
            varints.clear();
            varints.make_room(ints.len() * proto::LONGEST_VARINT)?;
            proto::put_varints(varints, ints);
            (Kind::Int64, packed_len(varints.len()))
        }
    };
    head(out, field_len(len))?;
    proto::put_prefix(out, kind as u8, len);
    match payload {
        Payload::Strings(strings, range) => {
            range.for_each(|index| proto::put_bytes(out, 1, strings.get(index)))
        }
        Payload::Floats(floats) if len > 0 => proto::put_bytes(out, 1, floats.as_flattened()),
        Payload::Ints(_) if len > 0 => proto::put_bytes(out, 1, varints),
        _ => {}
    }
    Ok(())
}
