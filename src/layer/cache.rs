//! The key-value cache.

use super::append::{Appender, Run};
use super::blocks::{check_floats, each_item};
use super::gpu::{Engine, Recording, Tensor, Tensors, check_buffers};
use crate::inputs::MAX_STREAM;
use crate::shader::Storage;
use crate::{CacheShape, Error, Result};

/// Keys and values on the device, with a length for each batch item on the host.
///
/// Lengths change when an append is *recorded*, so that attention over the new keys can be recorded
/// next. Run each append's recording once, in order. If one is never submitted, call
/// [`restore`](Self::restore). A method that returns an error has changed nothing.
#[derive(Debug)]
pub struct KvCache {
    engine: Engine,
    pub(super) shape: CacheShape,
    keys: Tensor,
    values: Tensor,
    pub(super) lengths: Vec<u64>,
    appender: Appender,
}

impl KvCache {
    /// Allocates an empty cache, and compiles what appending needs.
    pub fn new(engine: &Engine, shape: CacheShape) -> Result<Self> {
        let [keys, values] = shape.layouts()?;
        let in_quads = Storage::quads(&keys).in_quads && Storage::quads(&values).in_quads;
        Ok(Self {
            engine: engine.clone(),
            shape,
            keys: engine.allocate_as("the cache's keys", keys)?,
            values: engine.allocate_as("the cache's values", values)?,
            lengths: vec![0; shape.batch],
            appender: Appender::new(engine, Storage { element: shape.element, in_quads })?,
        })
    }

    /// Appends keys `[B, Hkv, L, D]` and values `[B, Hkv, L, Dv]`, of any float type and layout.
    /// Passing the capacity is an error, except in a ring.
    pub fn append(&mut self, k: &Tensor, v: &Tensor) -> Result<Recording> {
        self.append_last(k, v, &[k.layout().dims()[2]])
    }

    /// Appends only the last `counts[b]` rows of item `b`: for prompts of different lengths, padded
    /// at the start, and for items that have ended. The last rows are the ones whose queries stand at
    /// the new keys' positions.
    pub fn append_last(&mut self, k: &Tensor, v: &Tensor, counts: &[usize]) -> Result<Recording> {
        let CacheShape { batch, key_heads, capacity, head_size, value_size, .. } = self.shape;
        let rows = k.layout().dims()[2];
        check_floats("k", k.layout(), &[batch, key_heads, rows, head_size])?;
        check_floats("v", v.layout(), &[batch, key_heads, rows, value_size])?;
        let copies = [(("k", k), &self.keys), (("v", v), &self.values)];
        check_buffers(&copies.map(|(input, _)| input), &[])?;
        for ((name, input), _) in copies {
            if input.shares_buffer(&self.keys) || input.shares_buffer(&self.values) {
                return Err(Error::buffer(name, "a buffer other than the cache's", "the cache's"));
            }
        }
        let lengths = self.lengths_after(rows, counts)?;
        // In a ring, the rows that pass the last slot go on from the first.
        let runs = self.lengths.iter().zip(&lengths).map(|(&before, &after)| {
            let kept = capacity.min((after - before) as usize);
            let slot = ((after - kept as u64) % capacity as u64) as usize;
            let count = kept.min(capacity - slot);
            let wrapped = Run { row: rows - kept + count, slot: 0, count: kept - count };
            (Run { row: rows - kept, slot, count }, wrapped)
        });
        let (straight, wrapped): (Vec<_>, Vec<_>) = runs.unzip();
        let mut recording = Recording::new(&self.engine);
        for (input, cache) in copies {
            self.appender.record(&mut recording, input, cache, &straight)?;
            self.appender.record(&mut recording, input, cache, &wrapped)?;
        }
        self.lengths = lengths;
        Ok(recording)
    }

    /// The lengths that appending so many of `rows` rows would lead to.
    pub(super) fn lengths_after(&self, rows: usize, counts: &[usize]) -> Result<Vec<u64>> {
        let count = each_item("counts", counts, self.shape.batch)?;
        let after = |(item, &length): (usize, &u64)| {
            if count(item) > rows {
                return Err(Error::value(
                    "counts",
                    format!("at most the {rows} rows given"),
                    count(item),
                ));
            }
            self.check_length(item, length.saturating_add(count(item) as u64))
        };
        self.lengths.iter().enumerate().map(after).collect()
    }

    /// Shortens each item to at most `lengths[b]` keys. One length can serve all items.
    ///
    /// An item that has gone round a ring can only be emptied, since the keys that would be its last
    /// have been overwritten.
    pub fn truncate(&mut self, lengths: &[u64]) -> Result<()> {
        let wanted = each_item("lengths", lengths, self.shape.batch)?;
        let truncated = |(item, &length): (usize, &u64)| {
            if length > self.shape.capacity as u64 && (1..length).contains(&wanted(item)) {
                let expected =
                    format!("0 or {length} for item {item}, whose ring has overwritten keys");
                return Err(Error::value("lengths", expected, wanted(item)));
            }
            Ok(length.min(wanted(item)))
        };
        self.lengths = self.lengths.iter().enumerate().map(truncated).collect::<Result<_>>()?;
        Ok(())
    }

    /// Empties every item. It needs no work on the device.
    pub fn reset(&mut self) {
        self.lengths.fill(0);
    }

    /// Sets the lengths to what the device really holds: the [`lengths`](Self::lengths) from before
    /// appends that were never submitted, or those of keys that the application wrote itself.
    pub fn restore(&mut self, lengths: &[u64]) -> Result<()> {
        let length = each_item("lengths", lengths, self.shape.batch)?;
        let checked = (0..self.shape.batch).map(|item| self.check_length(item, length(item)));
        self.lengths = checked.collect::<Result<_>>()?;
        Ok(())
    }

    /// The inputs of attention from `q` to the filled part, with no copy. One plan serves every step.
    pub fn inputs(&self, q: &Tensor) -> Tensors {
        let inputs = Tensors::new(q, &self.keys, &self.values);
        if self.shape.is_ring {
            inputs.ring_lengths(self.lengths.iter().copied())
        } else {
            inputs.key_lengths(self.lengths.iter().map(|&length| length as usize))
        }
    }

    /// The number of keys that each item has had. In a ring, that includes overwritten ones.
    pub fn lengths(&self) -> &[u64] {
        &self.lengths
    }

    /// The number of slots for each item.
    pub fn capacity(&self) -> usize {
        self.shape.capacity
    }

    /// All key slots, `[B, Hkv, capacity, D]`. Key `j` is in slot `j % capacity`.
    pub fn keys(&self) -> &Tensor {
        &self.keys
    }

    /// All value slots, `[B, Hkv, capacity, Dv]`.
    pub fn values(&self) -> &Tensor {
        &self.values
    }

    fn check_length(&self, item: usize, length: u64) -> Result<u64> {
        let most = if self.shape.is_ring { MAX_STREAM } else { self.shape.capacity as u64 };
        if length > most {
            let found = format!("{length} for item {item}");
            return Err(Error::limit(
                "the cache's capacity",
                format!("at most {most} keys"),
                found,
            ));
        }
        Ok(length)
    }
}
