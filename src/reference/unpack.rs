//! Turns paged and 8-bit keys and values into flat floats, which is all that the formula knows.

use super::operand::four_axes;
use crate::error::Result;
use crate::spec::{Arrays, Filled, Input, SCALED_COLUMNS, Shape};
use crate::tensor::{Element, HostTensor, collect_array};

pub(super) fn flat_floats<'a>(arrays: &'a Arrays, shape: &Shape) -> Result<Arrays<'a>> {
    let mut flat = arrays.map(|_, array| HostTensor::from(array));
    let table = arrays.batch.page_table.as_ref();
    for (input, scales) in Input::SCALED {
        if table.is_none() && !arrays.has(scales) {
            continue;
        }
        let stored = four_axes(input.name(), arrays.required(input))?;
        let scales = arrays.get(scales).map(|array| four_axes(scales.name(), array)).transpose()?;
        let (entries, heads, slots, columns) = stored.dim();
        // Where a key lies, if its item has it.
        let place = |item: usize, key: usize| match (table, arrays.batch.filled()) {
            (Some(table), Filled::Prefix(lengths)) => {
                let list = &table.lists[item];
                let is_held = key < lengths[item] && !list.freed.contains(&key);
                is_held.then(|| (list.page_of(key, slots) as usize, key % slots))
            }
            _ => Some((item, key)),
        };
        let dims = match arrays.batch.filled() {
            Filled::Prefix(lengths) if table.is_some() => {
                [shape.batch, heads, lengths.iter().copied().max().unwrap_or(0), columns]
            }
            _ => [entries, heads, slots, columns],
        };
        let values = ndarray::indices(dims).into_iter().map(|(item, head, key, column)| {
            place(item, key).map_or(0.0, |(entry, slot)| {
                let scale =
                    scales.map_or(1.0, |all| all[[entry, head, slot, column / SCALED_COLUMNS]]);
                stored[[entry, head, slot, column]] * scale
            })
        });
        flat = flat
            .with(input, HostTensor::new(collect_array(input, &dims[..], values)?, Element::F32));
    }
    Ok(flat)
}
