//! The keys that each row has to itself, such as random ones.

use std::ops::Range;

use super::Words;

/// The listed keys of each entry.
#[derive(Default)]
pub(super) struct KeyLists {
    keys: Vec<u32>,
    /// For each entry so far, where its keys start and how many they are.
    ranges: Vec<[u32; 2]>,
    previous: Range<usize>,
}

impl KeyLists {
    pub(super) fn add(&mut self, entry: usize, keys: &[i64]) {
        if keys.is_empty() {
            return;
        }
        let positions = keys.iter().map(|&key| key as u32);
        // The heads of a group follow each other, and share their list.
        if !positions.clone().eq(self.keys[self.previous.clone()].iter().copied()) {
            self.previous = self.keys.len()..self.keys.len() + keys.len();
            self.keys.extend(positions);
        }
        self.ranges.resize(entry, [0, 0]);
        self.ranges.push([self.previous.start as u32, keys.len() as u32]);
    }

    /// Returns the word of the ranges and the length of the longest list.
    pub(super) fn write(mut self, entries: usize, words: &mut Words) -> (u32, usize) {
        let Some(longest) = self.ranges.iter().map(|range| range[1] as usize).max() else {
            return (0, 0);
        };
        let first = words.push_words(&self.keys);
        self.ranges.resize(entries, [0, 0]);
        self.ranges.iter_mut().for_each(|range| range[0] = range[0].wrapping_add(first));
        (words.push_words(self.ranges.as_flattened()), longest)
    }
}
