//! Flat keys and values, as a cache that serves a model would keep them.

use wgpu_attention::ndarray::{Array2, Array4, s};
use wgpu_attention::{Arrays, Element, HostTensor, Input, Lengths};

use super::Sizes;

const PAGE_SIZE: usize = 16;
/// It suits numbers from -2 to 2.
const SCALE: f32 = 1.0 / 64.0;

/// The same keys and values in shuffled pages.
pub(super) fn in_pages(flat: &Arrays<'static>, sizes: Sizes) -> Arrays<'static> {
    let Sizes { batch, key_heads, keys, head_size, .. } = sizes;
    let mut table = Array2::zeros((batch, keys / PAGE_SIZE));
    let mut pages = Vec::from_iter(0..table.len() as i32);
    fastrand::Rng::with_seed(1).shuffle(&mut pages);
    table.iter_mut().zip(pages).for_each(|(entry, page)| *entry = page);

    let mut paged = flat.clone().page_table(&table).lengths(Lengths::cached(vec![keys; batch]));
    for (input, stored) in flat.iter().filter(|(input, _)| matches!(input, Input::K | Input::V)) {
        let mut pool = Array4::<f32>::zeros((table.len(), key_heads, PAGE_SIZE, head_size));
        for ((item, index), &page) in table.indexed_iter() {
            let own = s![item, .., index * PAGE_SIZE..(index + 1) * PAGE_SIZE, ..];
            pool.slice_mut(s![page, .., .., ..]).assign(&stored.values().slice(own));
        }
        paged = paged.with(input, HostTensor::from(pool).cast(stored.element()));
    }
    paged
}

pub(super) fn in_eight_bits(mut arrays: Arrays<'static>) -> Arrays<'static> {
    for (input, scales_input) in [(Input::K, Input::KScales), (Input::V, Input::VScales)] {
        let Some(stored) = arrays.get(input).map(HostTensor::values) else { continue };
        let integers = stored.mapv(|value| (value / SCALE).round() as i8);
        let scales = stored.slice(s![.., .., .., ..;32]).mapv(|_| SCALE);
        let scales = HostTensor::from(scales).cast(Element::BF16);
        arrays = arrays.with(input, integers).with(scales_input, scales);
    }
    arrays
}
