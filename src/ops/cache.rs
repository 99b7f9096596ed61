//! The key-value cache.

use super::Context;
use super::append::{Appender, Transfer};
use crate::error::{Error, Result};
use crate::runtime::{Commands, Runtime, Storage, View, check_buffers};
use crate::spec::{CacheShape, Inputs, MAX_STREAM};
use crate::tensor::{check_floats, each_item};

/// Keys and values on the device, with a length for each batch item on the host.
#[derive(Debug)]
pub(crate) struct KvCache {
    pub(crate) runtime: Runtime,
    pub(crate) shape: CacheShape,
    pub(crate) keys: View,
    pub(crate) values: View,
    pub(crate) lengths: Vec<u64>,
    appender: Appender,
}

impl KvCache {
    pub(crate) fn new(context: &Context, shape: CacheShape) -> Result<Self> {
        let [keys, values] = shape.layouts()?;
        let in_quads = Storage::quads(&keys).in_quads && Storage::quads(&values).in_quads;
        Ok(Self {
            runtime: context.runtime.clone(),
            shape,
            keys: context.runtime.allocate("the cache's keys", keys)?,
            values: context.runtime.allocate("the cache's values", values)?,
            lengths: vec![0; shape.batch],
            appender: Appender::new(
                &context.hardware()?,
                Storage { element: shape.element, in_quads },
            )?,
        })
    }

    pub(crate) fn append_last(&mut self, k: &View, v: &View, counts: &[usize]) -> Result<Commands> {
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
        let transfers = self.lengths.iter().zip(&lengths).map(|(&before, &after)| {
            let kept = capacity.min((after - before) as usize);
            let slot = ((after - kept as u64) % capacity as u64) as usize;
            let count = kept.min(capacity - slot);
            let wrapped = Transfer { row: rows - kept + count, slot: 0, count: kept - count };
            (Transfer { row: rows - kept, slot, count }, wrapped)
        });
        let (straight, wrapped): (Vec<_>, Vec<_>) = transfers.unzip();
        let mut commands = Commands::new(&self.runtime);
        for (input, cache) in copies {
            self.appender.record(&mut commands, input, cache, &straight)?;
            self.appender.record(&mut commands, input, cache, &wrapped)?;
        }
        self.lengths = lengths;
        Ok(commands)
    }

    /// The lengths that appending so many of `rows` rows would lead to.
    pub(crate) fn lengths_after(&self, rows: usize, counts: &[usize]) -> Result<Vec<u64>> {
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

    pub(crate) fn truncate(&mut self, lengths: &[u64]) -> Result<()> {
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

    pub(crate) fn restore(&mut self, lengths: &[u64]) -> Result<()> {
        let length = each_item("lengths", lengths, self.shape.batch)?;
        let checked = (0..self.shape.batch).map(|item| self.check_length(item, length(item)));
        self.lengths = checked.collect::<Result<_>>()?;
        Ok(())
    }

    pub(crate) fn inputs(&self, q: &View) -> Inputs<View> {
        let inputs = Inputs::new(q, &self.keys, &self.values);
        if self.shape.is_ring {
            inputs.ring_lengths(self.lengths.iter().copied())
        } else {
            inputs.key_lengths(self.lengths.iter().map(|&length| length as usize))
        }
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
