//! A sequence of numbers that mostly count up, kept as ranges.

use std::ops::Range;

use crate::memory::{self, Allocated, TryVec};

#[derive(Debug, Default)]
pub(crate) struct Stretches {
    /// For each range, the place in the sequence at which it ends, and the number at which it does.
    ends: Vec<(u64, u64)>,
}

impl Stretches {
    pub(crate) fn len(&self) -> u64 {
        self.ends.last().map_or(0, |(place, _)| *place)
    }

    #[inline]
    pub(crate) fn get(&self, place: u64) -> u64 {
        let (end, number) = self.ends[self.holder(place)];
        number - (end - place)
    }

    /// The numbers at some places.
    pub(crate) fn slice(&self, mut places: Range<u64>) -> impl Iterator<Item = Range<u64>> {
        self.ends[self.holder(places.start)..].iter().map_while(move |(end, number)| {
            let taken = (!places.is_empty()).then(|| places.start..places.end.min(*end))?;
            places.start = taken.end;
            Some(number - (end - taken.start)..number - (end - taken.end))
        })
    }

    pub(crate) fn ranges(&self) -> impl Iterator<Item = Range<u64>> {
        self.slice(0..self.len())
    }

    /// The same numbers, none less than one before it.
    pub(crate) fn sorted(&self) -> Allocated<Self> {
        let mut ranges = memory::with_capacity(self.ends.len())?;
        ranges.extend(self.ranges());
        ranges.sort_unstable_by_key(|range| range.start);
        if ranges.windows(2).all(|pair| pair[0].end <= pair[1].start) {
            return Self::joining(ranges);
        }
        let mut numbers = memory::with_capacity(usize::try_from(self.len()).unwrap_or(usize::MAX))?;
        numbers.extend(ranges.into_iter().flatten());
        numbers.sort_unstable();
        Self::of(numbers)
    }

    /// The place of each number of [`Stretches::sorted`]. Of equal numbers, the earlier comes first.
    pub(super) fn sorting_places(&self) -> Allocated<Self> {
        let mut ranges = memory::with_capacity(self.ends.len())?;
        ranges.extend(self.ranges().zip(self.ends.iter().map(|(end, _)| *end)));
        ranges.sort_unstable_by_key(|(range, _)| range.start);
        if ranges.windows(2).all(|pair| pair[0].0.end <= pair[1].0.start) {
            return Self::joining(
                ranges.into_iter().map(|(range, end)| end - (range.end - range.start)..end),
            );
        }
        let mut numbers = memory::with_capacity(usize::try_from(self.len()).unwrap_or(usize::MAX))?;
        numbers.extend(self.ranges().flatten().zip(0..));
        numbers.sort_unstable();
        Self::of(numbers.into_iter().map(|(_, place)| place))
    }

    /// How many numbers of a sorted sequence are below `number`.
    pub(crate) fn count_below(&self, number: u64) -> u64 {
        let index = self.ends.partition_point(|(_, end)| *end <= number);
        let before = index.checked_sub(1).map_or(0, |index| self.ends[index].0);
        self.ends.get(index).map_or(before, |(place, end)| place.saturating_sub(end - number).max(before))
    }

    pub(crate) fn of(numbers: impl IntoIterator<Item = u64>) -> Allocated<Self> {
        Self::joining(numbers.into_iter().map(|number| number..number + 1))
    }

    pub(crate) fn joining(ranges: impl IntoIterator<Item = Range<u64>>) -> Allocated<Self> {
        let mut all = Self::default();
        for range in ranges.into_iter().filter(|range| !range.is_empty()) {
            let place = all.len() + (range.end - range.start);
            all.ends.pop_if(|(_, number)| *number == range.start);
            all.ends.try_push((place, range.end))?;
        }
        Ok(all)
    }

    #[inline]
    fn holder(&self, place: u64) -> usize {
        self.ends.partition_point(|(end, _)| *end <= place)
    }
}

impl From<Range<u64>> for Stretches {
    fn from(range: Range<u64>) -> Self {
        Self { ends: (!range.is_empty()).then(|| (range.end - range.start, range.end)).into_iter().collect() }
    }
}
