//! The key-value cache.

use super::pool::{Appender, PoolLayouts};
use super::{Context, Placement, Pool};
use crate::error::{Error, Result};
use crate::runtime::{Commands, Runtime, View};
use crate::spec::{CacheShape, Inputs, MAX_STREAM};
use crate::tensor::each_item;

/// Keys and values on the device, with a length for each batch item on the host.
#[derive(Debug)]
pub(crate) struct KvCache {
    pub(crate) runtime: Runtime,
    pub(crate) shape: CacheShape,
    pub(crate) pool: Pool,
    pub(crate) lengths: Vec<u64>,
    appender: Appender,
}

impl KvCache {
    pub(crate) fn new(context: &Context, shape: CacheShape) -> Result<Self> {
        let runtime = context.runtime.clone();
        let pool = Pool::new(&runtime, PoolLayouts::new(&shape)?)?;
        let appender = Appender::new(&context.hardware()?, &pool)?;
        Ok(Self { runtime, shape, pool, lengths: vec![0; shape.batch], appender })
    }

    pub(crate) fn append_last(&mut self, k: &View, v: &View, counts: &[usize]) -> Result<Commands> {
        let rows = k.layout().dims()[2];
        self.pool.check_rows([k, v], [self.shape.batch, rows])?;
        self.grow(rows, counts, |cache, place| cache.appender.commands(&cache.pool, [k, v], place))
    }

    /// Takes the last `counts` of each item's rows. `store` gets where each item's row goes.
    pub(crate) fn grow(
        &mut self,
        rows: usize,
        counts: &[usize],
        store: impl FnOnce(&Self, &dyn Fn(usize, usize) -> Placement) -> Result<Commands>,
    ) -> Result<Commands> {
        let (lengths, capacity) = (self.lengths_after(rows, counts)?, self.shape.capacity as u64);
        let commands = store(self, &|item, row| {
            let (after, from_end) = (lengths[item], (rows - row) as u64);
            let position = after.wrapping_sub(from_end);
            // A ring keeps only the last of many rows.
            let is_kept = from_end <= capacity.min(after - self.lengths[item]);
            let slot = is_kept.then_some([item, (position % capacity) as usize]);
            Placement { position: position as i64, slot }
        })?;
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
        let inputs = self.pool.inputs(q);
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
