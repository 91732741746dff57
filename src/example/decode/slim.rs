//! Rewrites a record with only the keys that a schema looks at, so that a batch need not hold the rest.

use super::Schema;
use super::keys::Fingerprint;
use super::spot::Spot;
use crate::error::Result;
use crate::example::message::{self, Parts, Visitor, entry_len};
use crate::memory::{NoMemory, TryVec};
use crate::proto::field_len;

impl Schema {
    /// Appends a record that decodes exactly as `record` does, and returns whether it could.
    ///
    /// It cannot if more than `most` bytes are wanted, or if the error that the record gives might change.
    pub(crate) fn slim(&self, record: &[u8], most: usize, out: &mut Vec<u8>) -> bool {
        let mut wanted = Wanted { schema: self, entries: Vec::new(), room: most };
        let is_sound = !self.is_exhaustive
            && record.len() < Spot::SCATTERED as usize
            && message::walk(record, &mut wanted).is_ok();
        // The entries get two prefixes, one for the context and one for the lists.
        if !is_sound || out.make_room(field_len(field_len(most - wanted.room))).is_err() {
            return false;
        }
        message::put_entries(out, &wanted.entries);
        true
    }
}

struct Wanted<'a> {
    schema: &'a Schema,
    entries: Vec<(&'a [u8], bool, Parts<'a>)>,
    room: usize,
}

impl<'a> Visitor<'a> for Wanted<'a> {
    fn wants_lists(&self) -> bool {
        self.schema.lists.len() > 0
    }

    /// A key in the wrong place is kept too, since decoding reports that.
    fn entry(&mut self, key: &'a [u8], is_list: bool, value: Parts<'a>) -> Result<()> {
        let (schema, fingerprint) = (self.schema, Fingerprint::of(key));
        if schema.context.find(fingerprint, key).or_else(|| schema.lists.find(fingerprint, key)).is_some() {
            self.room = self.room.checked_sub(field_len(entry_len(key, &value))).ok_or(NoMemory)?;
            self.entries.try_push((key, is_list, value))?;
        }
        Ok(())
    }
}
