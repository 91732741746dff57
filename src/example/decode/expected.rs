//! The map entry that an earlier record had in some place, which later records are likely to have there too.

/// The bytes of an entry that an [`Expected`] covers.
pub(super) const HEAD: usize = 32;
/// The most entries that are expected, so that a record of millions takes no memory here.
pub(super) const LONGEST_LAYOUT: usize = 1 << 15;

type Head = [u64; HEAD / 8];

#[derive(Clone, Copy)]
pub(super) struct Expected {
    /// Its first bytes, and which bits of them must recur: all but those of the lengths and the value.
    words: Head,
    mask: Head,
    key_len: u8,
    pub slot: u32,
}

/// The bits in which some entries' first bytes differ from those that were expected.
#[derive(Clone, Copy, Default)]
pub(super) struct Differences(Head);

impl Expected {
    /// Stands for an entry that cannot be expected, and fits none. Bytes of 0xff would match it,
    /// but their lengths do not add up.
    pub(super) const NOTHING: Self = Self { words: [u64::MAX; _], mask: [u64::MAX; _], key_len: 0, slot: 0 };

    /// `entry` must have the plain form.
    pub(super) fn new(entry: &[u8], slot: usize) -> Self {
        let (key_len, Ok(slot)) = (entry[3], u32::try_from(slot)) else { return Self::NOTHING };
        let mut mask = [0_u8; HEAD];
        let Some(fixed) = mask.get_mut(..usize::from(key_len) + 5) else { return Self::NOTHING };
        fixed.fill(0xff);
        mask[1] = 0x80;
        let (head, mask): (_, Head) = (head_of(entry), bytemuck::cast(mask));
        Self { words: std::array::from_fn(|at| head[at] & mask[at]), mask, key_len, slot }
    }

    /// The remainder changes nothing, but it spares the callers a check of bounds.
    #[inline(always)]
    pub(super) fn key_len(&self) -> usize {
        usize::from(self.key_len) % HEAD
    }

    #[inline(always)]
    pub(super) fn matches(&self, entry: &[u8]) -> bool {
        self.allows(self.compare(entry, Differences::default()))
    }

    /// Adds an entry's differences to those of others, so that one test serves them all.
    #[inline(always)]
    pub(super) fn compare(&self, entry: &[u8], Differences(others): Differences) -> Differences {
        let head = head_of(entry);
        Differences(std::array::from_fn(|at| others[at] | (head[at] ^ self.words[at])))
    }

    #[inline(always)]
    pub(super) fn allows(&self, Differences(found): Differences) -> bool {
        found.iter().zip(self.mask).fold(0, |bits, (found, mask)| bits | found & mask) == 0
    }
}

/// If these were compared as bytes, the compiler would take the entry's length out of the same vector
/// register. The next entry waits for that length, so the walk would take 70% longer.
#[inline(always)]
fn head_of(entry: &[u8]) -> Head {
    bytemuck::pod_read_unaligned(&entry[..HEAD])
}
