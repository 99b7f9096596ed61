//! The set of keys that one row sees, kept in the forms that kernels walk.

use std::ops::Range;

/// The keys `start`, `start + stride`, … below `end`, each of them listed `count` times.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Span {
    pub(crate) start: i64,
    pub(crate) end: i64,
    pub(crate) stride: i64,
    pub(crate) count: u32,
}

impl Span {
    pub(crate) fn plain(keys: Range<i64>) -> Self {
        Self { start: keys.start, end: keys.end, stride: 1, count: 1 }
    }

    /// The keys in `range` that are a whole number of strides from `anchor`, if there are any.
    pub(crate) fn through(anchor: i64, stride: i64, range: Range<i64>) -> Option<Self> {
        let start = range.start + (anchor - range.start).rem_euclid(stride);
        (start < range.end).then_some(Self { start, end: range.end, stride, count: 1 })
    }

    pub(crate) fn len(&self) -> i64 {
        self.len_below(self.end)
    }

    pub(crate) fn last(&self) -> i64 {
        self.start + (self.len() - 1) * self.stride
    }

    pub(crate) fn keys(&self) -> impl Iterator<Item = i64> + use<> {
        let Self { start, stride, .. } = *self;
        (0..self.len()).map(move |index| start + index * stride)
    }

    pub(crate) fn len_below(&self, bound: i64) -> i64 {
        let width = (self.end.min(bound) - self.start).max(0);
        if self.stride == 1 { width } else { (width + self.stride - 1) / self.stride }
    }

    fn contains(&self, key: i64) -> bool {
        (self.start..self.end).contains(&key) && (key - self.start) % self.stride == 0
    }

    fn within(&self, range: Range<i64>) -> Option<Self> {
        let common = self.start.max(range.start)..self.end.min(range.end);
        Self::through(self.start, self.stride, common)
            .map(|span| Self { count: self.count, ..span })
    }

    /// Appends what is left of the span outside `holes`, which are sorted and disjoint.
    pub(super) fn subtract(&self, holes: &[Span], rest: &mut Vec<Span>) {
        let mut from = self.start;
        let ahead = &holes[holes.partition_point(|hole| hole.end <= self.start)..];
        for hole in ahead.iter().take_while(|hole| hole.start < self.end) {
            rest.extend(self.within(from..hole.start));
            from = hole.end;
        }
        rest.extend(self.within(from..self.end));
    }
}

/// Sorts plain spans of one count, and joins those that touch.
pub(crate) fn coalesce(spans: &mut Vec<Span>) {
    spans.retain(|span| span.start < span.end);
    spans.sort_by_key(|span| span.start);
    spans.dedup_by(|next, kept| {
        let touches = next.start <= kept.end;
        if touches {
            kept.end = kept.end.max(next.end);
        }
        touches
    });
}

/// The runs of equal values in a sequence, each with its value.
pub(crate) fn equal_runs<T: PartialEq>(
    values: impl IntoIterator<Item = T>,
) -> impl Iterator<Item = (Range<i64>, T)> {
    let mut values = values.into_iter().peekable();
    let mut end = 0;
    std::iter::from_fn(move || {
        let (start, value) = (end, values.next()?);
        end += 1;
        while values.next_if_eq(&value).is_some() {
            end += 1;
        }
        Some((start..end, value))
    })
}

/// The runs of set flags.
pub(crate) fn set_spans(flags: impl IntoIterator<Item = bool>) -> impl Iterator<Item = Span> {
    equal_runs(flags).filter(|(_, is_set)| *is_set).map(|(keys, _)| Span::plain(keys))
}

/// A row's keys. No key is in two places, so each pair is visited once.
///
/// Fill `plain` and [`settle`](Self::settle) it, then add dilated spans, then listed keys.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct RowKeys {
    /// Sorted spans of stride 1, which neighbouring rows mostly share.
    pub(crate) plain: Vec<Span>,
    /// Spans of a larger stride, which rows that are that stride apart mostly share.
    pub(crate) dilated: Vec<Span>,
    /// Sorted single keys, which no other row shares.
    pub(crate) listed: Vec<i64>,
}

impl RowKeys {
    pub(crate) fn clear(&mut self) {
        self.plain.clear();
        self.dilated.clear();
        self.listed.clear();
    }

    /// Clips the plain spans to `0..end` and makes them disjoint. The largest count holds.
    pub(crate) fn settle(&mut self, end: i64) {
        for span in &mut self.plain {
            (span.start, span.end) = (span.start.max(0), span.end.min(end));
        }
        if self.plain.iter().all(|span| span.count == 1) {
            return coalesce(&mut self.plain);
        }
        let mut pending = std::mem::take(&mut self.plain);
        pending.sort_by_key(|span| std::cmp::Reverse(span.count));
        for class in pending.chunk_by(|a, b| a.count == b.count) {
            let (mut class, mut rest) = (class.to_vec(), Vec::new());
            coalesce(&mut class);
            class.iter().for_each(|span| span.subtract(&self.plain, &mut rest));
            self.plain.append(&mut rest);
            self.plain.sort_by_key(|span| span.start);
        }
    }

    /// Adds the new keys of `spans`, which are sorted and disjoint. The lattices of all of a row's
    /// dilated spans pass through `position`.
    pub(crate) fn add_dilated(&mut self, spans: &[Span], position: i64) {
        if self.dilated.is_empty() {
            return spans.iter().for_each(|span| span.subtract(&self.plain, &mut self.dilated));
        }
        let mut holes = self.plain.clone();
        for earlier in &self.dilated {
            let ahead = &spans[spans.partition_point(|span| span.end <= earlier.start)..];
            for span in ahead.iter().take_while(|span| span.start < earlier.end) {
                let common = earlier.start.max(span.start)..earlier.end.min(span.end);
                let stride = common_multiple(earlier.stride, span.stride);
                if stride == span.stride {
                    holes.push(Span::plain(common));
                } else if let Some(shared) = Span::through(position, stride, common) {
                    holes.extend(shared.keys().map(|key| Span::plain(key..key + 1)));
                }
            }
        }
        coalesce(&mut holes);
        spans.iter().for_each(|span| span.subtract(&holes, &mut self.dilated));
    }

    /// Adds those of `keys` that are new.
    pub(crate) fn add_listed(&mut self, keys: &[i64]) {
        for &key in keys {
            let is_spanned =
                covers(&self.plain, key) || self.dilated.iter().any(|s| s.contains(key));
            if !is_spanned {
                self.listed.push(key);
            }
        }
        self.listed.sort_unstable();
        self.listed.dedup();
    }

    /// Adds every key below `end`.
    pub(crate) fn fill(&mut self, end: i64) {
        self.plain.push(Span::plain(0..end));
        self.settle(end);
        self.dilated.clear();
        self.listed.clear();
    }

    /// Keeps only the keys in `allowed`, which is sorted and disjoint.
    pub(crate) fn restrict(&mut self, allowed: &[Span]) {
        for spans in [&mut self.plain, &mut self.dilated] {
            let before = spans.len();
            for index in 0..before {
                let span = spans[index];
                let ahead = &allowed[allowed.partition_point(|part| part.end <= span.start)..];
                let parts = ahead.iter().take_while(|part| part.start < span.end);
                spans.extend(parts.filter_map(|part| span.within(part.start..part.end)));
            }
            spans.drain(..before);
        }
        self.listed.retain(|&key| covers(allowed, key));
    }

    /// Every key, in spans, in no order.
    pub(crate) fn spans(&self) -> impl Iterator<Item = Span> {
        let listed = self.listed.iter().map(|&key| Span::plain(key..key + 1));
        self.plain.iter().chain(&self.dilated).copied().chain(listed)
    }

    pub(crate) fn len(&self) -> i64 {
        self.len_below(i64::MAX)
    }

    pub(crate) fn len_below(&self, bound: i64) -> i64 {
        self.spans().map(|span| span.len_below(bound)).sum()
    }

    /// The lowest and the highest key.
    pub(crate) fn bounds(&self) -> Option<(i64, i64)> {
        let ends = self.spans().map(|span| (span.start, span.last()));
        ends.reduce(|(low, high), (first, last)| (low.min(first), high.max(last)))
    }
}

/// Whether `key` is in one of the sorted, disjoint, plain `spans`.
pub(crate) fn covers(spans: &[Span], key: i64) -> bool {
    let next = spans.get(spans.partition_point(|span| span.end <= key));
    next.is_some_and(|span| span.start <= key)
}

/// Farther than any key is from any query, and small enough to add to a position.
pub(crate) const FAR: i64 = 1 << 61;

/// `a × b` as a distance, or [`FAR`] if that is less.
pub(crate) fn reach(a: usize, b: usize) -> i64 {
    (a as u128 * b as u128).min(FAR as u128) as i64
}

fn common_multiple(a: i64, b: i64) -> i64 {
    let (mut divisor, mut rest) = (a, b);
    while rest != 0 {
        (divisor, rest) = (rest, divisor % rest);
    }
    (a / divisor).saturating_mul(b).min(FAR)
}
