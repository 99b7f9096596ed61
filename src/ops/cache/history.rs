//! Which write filled each place of a page, or of a flat cache's item.

use std::collections::VecDeque;

/// Stands for a write that is known not to have run.
pub(super) const LOST: u64 = u64::MAX;

/// By ascending places.
#[derive(Clone, Debug, Default)]
pub(super) struct History(VecDeque<Streak>);

/// Writes whose numbers and first places both go up by one, so that decoding takes no more memory. The
/// last of them reaches to the next streak.
#[derive(Clone, Copy, Debug)]
struct Streak {
    first: u64,
    write: u64,
    count: u64,
}

impl History {
    /// The places from `first` on are now this write's.
    pub(super) fn fill(&mut self, first: u64, write: u64) {
        self.0.truncate(self.0.partition_point(|streak| streak.first < first));
        if let Some(last) = self.0.back_mut() {
            last.count = last.count.min(first - last.first);
            let next = (last.first + last.count, last.write.checked_add(last.count));
            if next == (first, Some(write)) {
                last.count += 1;
                return;
            }
        }
        self.0.push_back(Streak { first, write, count: 1 });
    }

    pub(super) fn write_of(&self, place: u64) -> u64 {
        self.index_of(place).map_or(LOST, |index| {
            let Streak { first, write, count } = self.0[index];
            write + (place - first).min(count - 1)
        })
    }

    pub(super) fn lose(&mut self, lost: u64) {
        let split = |streak: &Streak| {
            let Streak { first, write, count } = *streak;
            let before = lost.checked_sub(write).map_or(count, |before| before.min(count));
            let (first, rest) = (first + before, count - before);
            [
                Streak { count: before, ..*streak },
                Streak { first, write: LOST, count: rest.min(1) },
                Streak {
                    first: first + 1,
                    write: lost.saturating_add(1),
                    count: rest.saturating_sub(1),
                },
            ]
        };
        self.0 = self.0.iter().flat_map(split).filter(|streak| streak.count > 0).collect();
    }

    /// Keeps a ring's history as short as the ring.
    pub(super) fn forget_before(&mut self, place: u64) {
        self.0.drain(..self.index_of(place).unwrap_or(0));
    }

    fn index_of(&self, place: u64) -> Option<usize> {
        self.0.partition_point(|streak| streak.first <= place).checked_sub(1)
    }
}

#[cfg(test)]
mod tests {
    use super::{History, LOST};

    #[test]
    fn it_answers_as_a_list_of_all_places_does() {
        let mut random = fastrand::Rng::with_seed(1);
        let (mut history, mut places, mut first) = (History::default(), [LOST; 40], 0_usize);
        for write in 0..5000 {
            first = if random.u8(..4) == 0 { random.usize(..40) } else { (first + 1) % 40 };
            history.fill(first as u64, write);
            places[first..].fill(write);
            if random.u8(..5) == 0 {
                let lost = write.saturating_sub(random.u64(..6));
                history.lose(lost);
                places.iter_mut().filter(|own| **own == lost).for_each(|own| *own = LOST);
            }
            assert_eq!(std::array::from_fn(|place| history.write_of(place as u64)), places);
        }
    }

    #[test]
    fn decoding_takes_no_more_memory() {
        let mut history = History::default();
        history.fill(0, 1);
        (0..1000).for_each(|token| history.fill(20 + token, 2 + token));
        assert_eq!(history.0.len(), 2);
    }
}
