//! What needs no device: the reference, and the pairs that a pattern shows.

use wasm_bindgen::prelude::wasm_bindgen;
use wgpu_attention::{Arrays, Attention, Coverage, HostTensor, Result, case, reference};

use crate::failure::Outcome;

fn read(description: &str, file: &[u8]) -> Result<(Attention, Arrays<'static>)> {
    let none: [(&str, HostTensor); 0] = [];
    case::assemble(description, &none, None, file, |array| Ok(array.cast(array.element())))
}

/// Whether the tensor of this name goes to the device as it is, and has a gradient.
#[wasm_bindgen(js_name = holdsNumbers)]
pub fn holds_numbers(name: &str) -> bool {
    case::input_of_numbers(name).is_some()
}

/// The output for all rows, or for some.
#[wasm_bindgen]
pub fn reference(description: &str, file: &[u8], rows: Option<Vec<usize>>) -> Outcome<Vec<f64>> {
    let (attention, arrays) = read(description, file)?;
    let attended = match rows {
        Some(rows) => reference::attend_rows(&attention, &arrays, &rows)?,
        None => reference::attend(&attention, &arrays)?,
    };
    Ok(attended.output.into_iter().collect())
}

/// Row by row, 1 for each pair that the pattern shows.
#[wasm_bindgen(js_name = visiblePairs)]
pub fn visible_pairs(description: &str, file: &[u8], item: usize, head: usize) -> Outcome<Vec<u8>> {
    let (attention, arrays) = read(description, file)?;
    let mask = Coverage::of_arrays(&attention, &arrays)?.mask(item, head)?;
    Ok(mask.into_iter().map(u8::from).collect())
}
