//! Files each open lane under the kinds of work that it has, so that no decision looks at them all.

use std::collections::BTreeSet;

/// The ways to bring in bytes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Fetch {
    /// One thread at a time can do it, which makes it the bottleneck.
    Sequential,
    Parallel,
    /// Reads for a decompressor, which any number of threads can do.
    Stored,
}

/// What a lane can do next, and the memory that it holds.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Standing {
    pub fetch: Option<Fetch>,
    pub can_read_stored: bool,
    pub can_refine: bool,
    /// Whether it waits for the caller to supply bytes.
    pub is_hungry: bool,
    pub has_ready: bool,
    /// Chunks under way, and records that nobody has taken yet.
    pub backlog: usize,
    /// Bytes that its decompressor has yet to come to.
    pub stored: usize,
    /// A record that is not yet whole, and the decompressor itself.
    pub overhead: usize,
}

/// Lanes by number.
#[derive(Default)]
pub(super) struct Queues {
    /// By kind of fetch: the active lanes, those with the least in hand first, and then the others in order.
    active: [BTreeSet<(usize, usize)>; 3],
    ahead: [BTreeSet<(usize, usize)>; 3],
    pub refinable: BTreeSet<usize>,
    pub hungry: BTreeSet<usize>,
    pub ready: BTreeSet<usize>,
    /// All that the lanes which are read ahead hold, and the stored bytes among that.
    pub held_ahead: usize,
    pub stored_ahead: usize,
}

impl Queues {
    /// Moves a lane from where one standing has put it to where another belongs.
    pub(super) fn refile(&mut self, lane: usize, is_ahead: bool, old: Standing, new: Standing) {
        let queues = if is_ahead { &mut self.ahead } else { &mut self.active };
        for (queue, fetch) in queues.iter_mut().zip([Fetch::Sequential, Fetch::Parallel, Fetch::Stored]) {
            let key = |standing: Standing| {
                let in_hand = match fetch {
                    Fetch::Stored => standing.can_read_stored.then_some(standing.stored),
                    _ => (standing.fetch == Some(fetch)).then_some(standing.backlog),
                };
                in_hand.map(|in_hand| (if is_ahead { 0 } else { in_hand }, lane))
            };
            rekey(queue, key(old), key(new));
        }
        rekey(&mut self.refinable, old.can_refine.then_some(lane), new.can_refine.then_some(lane));
        rekey(&mut self.hungry, old.is_hungry.then_some(lane), new.is_hungry.then_some(lane));
        rekey(&mut self.ready, old.has_ready.then_some(lane), new.has_ready.then_some(lane));
        if is_ahead {
            let held = |standing: Standing| standing.backlog + standing.stored + standing.overhead;
            self.held_ahead = self.held_ahead + held(new) - held(old);
            self.stored_ahead = self.stored_ahead + new.stored - old.stored;
        }
    }

    /// The active lane that most needs a kind of fetch, after the bytes of that kind that it has in hand.
    pub(super) fn neediest(&self, fetch: Fetch) -> Option<(usize, usize)> {
        self.active[fetch as usize].first().copied()
    }

    pub(super) fn first_ahead(&self, fetch: Fetch) -> Option<usize> {
        self.ahead[fetch as usize].first().map(|(_, lane)| *lane)
    }
}

fn rekey<K: Ord>(queue: &mut BTreeSet<K>, old: Option<K>, new: Option<K>) {
    if old != new {
        old.iter().for_each(|old| _ = queue.remove(old));
        queue.extend(new);
    }
}
