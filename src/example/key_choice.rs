//! The keys that the command is told to keep or to drop.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};

use super::message::{self, Parts, Visitor};
use crate::error::Result;
use crate::memory::{self, TryVec};

/// A name stands for a key, or for a struct or an object with all that is in it.
pub(crate) struct KeyChoice {
    /// With each goes whether it has been met. None at all means that everything is kept.
    kept: HashMap<String, AtomicBool>,
    dropped: HashMap<String, AtomicBool>,
}

impl KeyChoice {
    pub(crate) fn new(kept: Vec<String>, dropped: Vec<String>) -> Self {
        let unmet = |names: Vec<String>| names.into_iter().map(|name| (name, false.into())).collect();
        Self { kept: unmet(kept), dropped: unmet(dropped) }
    }

    /// `None` if the name is dropped. Otherwise, whether it is kept, as all in a struct that is kept is.
    #[inline]
    pub(crate) fn enter(&self, name: &str, is_inside_kept: bool) -> Option<bool> {
        let meets = |names: &HashMap<String, AtomicBool>| {
            names.get(name).inspect(|is_met| is_met.store(true, Ordering::Relaxed)).is_some()
        };
        let is_kept = meets(&self.kept) || is_inside_kept || self.kept.is_empty();
        (!meets(&self.dropped)).then_some(is_kept)
    }

    /// Whether something inside a struct of this name is kept.
    pub(crate) fn keeps_inside(&self, name: &str) -> bool {
        self.kept.keys().any(|kept| kept.strip_prefix(name).is_some_and(|rest| rest.starts_with('/')))
    }

    /// The names that nothing has had so far.
    pub(crate) fn unmet(&self) -> Vec<&str> {
        let names = self.kept.iter().chain(&self.dropped);
        let mut unmet: Vec<_> =
            names.filter(|(_, is_met)| !is_met.load(Ordering::Relaxed)).map(|(name, _)| &**name).collect();
        unmet.sort_unstable();
        unmet
    }

    /// An Example with only the keys that are kept. Their values are copied as they are.
    pub(crate) fn trim(&self, record: &[u8]) -> Result<Vec<u8>> {
        let mut kept = Kept { choice: self, entries: Vec::new() };
        message::walk(record, &mut kept)?;
        // The record may have lacked the two prefixes, for the context and for the lists.
        let mut out = memory::with_capacity(record.len() + 16 + 4 * kept.entries.len())?;
        message::put_entries(&mut out, &kept.entries);
        Ok(out)
    }
}

struct Kept<'a> {
    choice: &'a KeyChoice,
    entries: Vec<(&'a [u8], bool, Parts<'a>)>,
}

impl<'a> Visitor<'a> for Kept<'a> {
    fn wants_lists(&self) -> bool {
        true
    }

    fn entry(&mut self, key: &'a [u8], is_list: bool, value: Parts<'a>) -> Result<()> {
        let name = str::from_utf8(key).map_err(|_| message::not_an_example(&[], "a key is not UTF-8"))?;
        if self.choice.enter(name, false) == Some(true) {
            self.entries.try_push((key, is_list, value))?;
        }
        Ok(())
    }
}
