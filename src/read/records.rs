//! Records that a reader comes to one after another: a run of them, or several runs that take turns.

use crate::framer::Run;

#[derive(Clone)]
pub(crate) enum Records {
    Run(Run),
    Woven(Box<Weave>),
}

/// One record in turn from a run of each interleaved file. It costs the same however many records it has.
#[derive(Clone)]
pub(crate) struct Weave {
    /// One for each of the cursor's slots.
    pub strands: Vec<Run>,
    /// The strand that has the first record.
    pub turn: usize,
    len: usize,
}

impl Weave {
    /// How many of the first `count` records each strand has.
    fn shares(&self, count: usize) -> impl Iterator<Item = usize> + use<> {
        let (width, turn) = (self.strands.len(), self.turn);
        (0..width).map(move |strand| count.saturating_sub((strand + width - turn) % width).div_ceil(width))
    }

    /// The strand whose turn it is after `count` records.
    pub(crate) fn turn_after(&self, count: usize) -> usize {
        (self.turn + count) % self.strands.len()
    }
}

impl Records {
    /// The runs must be equally long.
    pub(crate) fn woven(strands: Vec<Run>) -> Self {
        Self::Woven(Box::new(Weave { len: strands[0].len() * strands.len(), strands, turn: 0 }))
    }

    #[inline]
    pub(crate) fn len(&self) -> usize {
        match self {
            Self::Run(run) => run.len(),
            Self::Woven(weave) => weave.len,
        }
    }

    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The runs that hold the records, however those are woven.
    pub(crate) fn runs(&self) -> &[Run] {
        match self {
            Self::Run(run) => std::slice::from_ref(run),
            Self::Woven(weave) => &weave.strands,
        }
    }

    /// The bytes that the records take up in their uncompressed streams.
    pub(crate) fn framed_len(&self) -> usize {
        self.runs().iter().map(Run::framed_len).sum()
    }

    pub(crate) fn weight(&self) -> usize {
        self.runs().iter().map(Run::weight).sum()
    }

    /// The run that holds a record, and its index there.
    pub(crate) fn locate(&self, index: usize) -> (&Run, usize) {
        match self {
            Self::Run(run) => (run, index),
            Self::Woven(weave) => (&weave.strands[weave.turn_after(index)], index / weave.strands.len()),
        }
    }

    /// How many records it takes to reach `bytes`, or all of them.
    pub(crate) fn count_to_reach(&self, bytes: usize) -> usize {
        let mut left = bytes;
        match self {
            Self::Run(run) => run.count_to_reach(bytes),
            Self::Woven(_) if self.framed_len() <= bytes => self.len(),
            Self::Woven(_) => (0..self.len())
                .map(|index| self.locate(index))
                .take_while(|(run, index)| {
                    let rest = left.saturating_sub(run.frame_len(*index));
                    std::mem::replace(&mut left, rest) > 0
                })
                .count(),
        }
    }

    /// Takes the first record off and returns its payload.
    #[inline]
    pub(crate) fn pop(&mut self) -> Option<&[u8]> {
        match self {
            Self::Run(run) => run.pop(),
            Self::Woven(weave) => {
                let strand = weave.turn;
                weave.len = weave.len.checked_sub(1)?;
                weave.turn = if strand + 1 == weave.strands.len() { 0 } else { strand + 1 };
                weave.strands[strand].pop()
            }
        }
    }

    /// Takes the first `count` records off.
    pub(crate) fn split_to(&mut self, count: usize) -> Self {
        match self {
            Self::Run(run) => Self::Run(run.split_to(count)),
            Self::Woven(weave) => {
                let strands =
                    weave.shares(count).zip(&mut weave.strands).map(|(share, run)| run.split_to(share));
                let first = Weave { strands: strands.collect(), turn: weave.turn, len: count };
                (weave.turn, weave.len) = (weave.turn_after(count), weave.len - count);
                Self::Woven(Box::new(first))
            }
        }
    }

    /// Runs that have the records in their order.
    pub(crate) fn into_ordered(self) -> impl Iterator<Item = Run> {
        let count = if let Self::Woven(weave) = &self { weave.len } else { 1 };
        (0..count).map(move |index| match (&self, self.locate(index)) {
            (Self::Run(run), _) => run.clone(),
            (_, (run, index)) => run.slice(index..index + 1),
        })
    }
}
