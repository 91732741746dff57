//! What some records hold under each key, from which specs are inferred.

use std::collections::HashMap;

use super::untyped::Untyped;
use crate::memory::{self, Allocated, TryVec};

/// What was seen under one key, in the context or among the feature lists.
pub(crate) struct Seen {
    pub key: String,
    pub is_list: bool,
    /// Bit `kind` is set for each [`Kind`](super::Kind) seen.
    pub kinds: u8,
    /// Whether some bytes value is not UTF-8.
    pub is_binary: bool,
    /// The records that have the key.
    pub records: u64,
    /// The fewest and the most values in one Feature.
    pub shortest: usize,
    pub longest: usize,
    pub bytes: u64,
    last_record: Option<usize>,
}

pub(crate) fn survey(records: &Untyped<'_>) -> Allocated<Vec<Seen>> {
    let mut found: Vec<Seen> = Vec::new();
    let mut places = HashMap::new();
    for record in 0..records.len() {
        let mut guess = 0;
        // From the back, since the last of two entries is the one that counts.
        for entry in records.entries(record).iter().rev() {
            let (key, is_list) = (entry.key, entry.is_list);
            // Keys mostly come in the same order, and comparing is cheaper than hashing.
            if found.get(guess).is_none_or(|seen| (&*seen.key, seen.is_list) != (key, is_list)) {
                places.try_reserve(1)?;
                guess = *places.entry((key, is_list)).or_insert(found.len());
                if guess == found.len() {
                    found.try_push(Seen {
                        key: memory::copy_text(key)?,
                        is_list,
                        kinds: 0,
                        is_binary: false,
                        records: 0,
                        shortest: usize::MAX,
                        longest: 0,
                        bytes: 0,
                        last_record: None,
                    })?;
                }
            }
            let seen = &mut found[guess];
            guess += 1;
            if seen.last_record.replace(record) == Some(record) {
                continue;
            }
            seen.records += 1;
            seen.bytes += entry.size as u64;
            for cell in records.cells(entry) {
                let (kinds, len) =
                    cell.as_ref().map_or((0, 0), |(kind, values)| (1 << *kind as u8, values.len()));
                seen.kinds |= kinds;
                seen.is_binary = seen.is_binary || !records.is_utf8(cell);
                (seen.shortest, seen.longest) = (seen.shortest.min(len), seen.longest.max(len));
            }
        }
    }
    Ok(found)
}
