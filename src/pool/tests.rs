use super::*;

/// Squares the numbers below `end`, with no more than four results under way or waiting.
struct Squares {
    next: u64,
    end: u64,
    results: InOrder<u64>,
}

const POISON: u64 = 1000;

impl Plan for Squares {
    type Task = (Ticket, u64);
    type Done = (Ticket, u64);

    fn next_task(&mut self) -> Option<(Ticket, u64)> {
        (self.next < self.end && self.results.len() < 4).then(|| {
            self.next += 1;
            (self.results.ticket(), self.next - 1)
        })
    }

    fn run((ticket, number): (Ticket, u64)) -> (Ticket, u64) {
        assert!(number != POISON, "poisoned");
        // Later tasks overtake earlier ones.
        thread::sleep(Duration::from_micros(number % 3 * 100));
        (ticket, number * number)
    }

    fn finish(&mut self, (ticket, square): (Ticket, u64)) {
        self.results.put(ticket, square);
    }

    fn is_worth_threads(&self) -> bool {
        true
    }
}

/// Takes results until the plan stalls.
fn squares(numbers: std::ops::Range<u64>, threads: usize) -> Vec<u64> {
    let pool =
        Pool::new(Squares { next: numbers.start, end: numbers.end, results: InOrder::default() }, threads);
    let next = |plan: &mut Squares, stalled: bool| plan.results.pop().map(Some).or(stalled.then_some(None));
    std::iter::from_fn(|| pool.wait(Duration::MAX, next).flatten()).collect()
}

#[test]
fn results_come_in_order_and_a_stall_only_at_the_end() {
    for threads in [1, 2, 8] {
        assert_eq!(squares(0..200, threads), (0..200).map(|number| number * number).collect::<Vec<_>>());
    }
}

#[test]
#[should_panic = "poisoned"]
fn a_tasks_panic_reaches_the_caller() {
    squares(POISON - 20..POISON + 20, 4);
}

#[test]
fn a_result_from_before_a_clearing_is_dropped() {
    let mut results = InOrder::default();
    let old = results.ticket();
    results.clear();
    let new = results.ticket();
    results.put(old, "old");
    assert_eq!(results.pop(), None);
    results.put(new, "new");
    assert_eq!(results.pop(), Some("new"));
}
