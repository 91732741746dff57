//! Which dataset of a mix gives each sample.

use crate::memory::{self, Allocated};

/// The datasets of the next `len` samples, after each has given `counts`. The counts are advanced.
///
/// This is Balinski and Young's quota method, under which no count strays a whole sample from its share.
/// Of the datasets that are below their share, the turn goes to the one whose next sample is due first.
/// The weights must not be zero, and their sum must fit 48 bits.
pub(crate) fn take_turns(weights: &[u64], counts: &mut [u64], len: usize) -> Allocated<Vec<u64>> {
    let product = |a: u64, b: u64| u128::from(a) * u128::from(b);
    let (total, mut taken) = (weights.iter().sum::<u64>(), counts.iter().sum::<u64>());
    memory::vector((0..len).map(|_| {
        taken += 1;
        let below =
            (0..weights.len()).filter(|at| product(counts[*at], total) < product(taken, weights[*at]));
        let next = below
            .min_by(|a, b| product(counts[*a] + 1, weights[*b]).cmp(&product(counts[*b] + 1, weights[*a])))
            .expect("the counts add up to less than the shares");
        counts[next] += 1;
        next as u64
    }))
}
