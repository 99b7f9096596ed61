//! The formula on the CPU, in `f64`, one pair at a time.
//!
//! It is the judge of the kernels, so it shares none of their masking, bucket or scheduling code.
//! It looks at every key of a row, whatever the pattern: use [`attend_rows`] on long inputs.
//!
//! ```
//! use wgpu_attention::{Arrays, Attention, ndarray::array, reference};
//!
//! // Equal scores average the values that a row sees.
//! let (q, k, v) = (array![[0.0_f32], [0.0]], array![[1.0_f32], [1.0]], array![[2.0_f32], [4.0]]);
//! let attended = reference::attend(&Attention::new().causal(true), &Arrays::new(q, k, v))?;
//! assert_eq!(attended.output, array![[[[2.0], [3.0]]]]);
//! # Ok::<(), wgpu_attention::Error>(())
//! ```

mod formula;
mod operand;
mod pattern;
mod position;
mod random;
mod stream;

use std::iter::repeat;

use ndarray::Axis;

use crate::error::{Error, Result};
use crate::spec::{Arrays, Attended, Attention, Shape};
use crate::tensor::collect_array;
use formula::Formula;
use pattern::Query;
use stream::Stream;

/// Computes the output and `lse` of every row.
pub fn attend(attention: &Attention, arrays: &Arrays) -> Result<Attended<f64>> {
    let shape = attention.shape(&arrays.layouts()?)?;
    compute(attention, arrays, &shape, 0..shape.queries, None)
}

/// As [`attend`], with the weights. More than [`MAX_STORED_PAIRS`](crate::MAX_STORED_PAIRS) of
/// them are refused.
pub fn attend_with_weights(attention: &Attention, arrays: &Arrays) -> Result<Attended<f64>> {
    let shape = attention.shape(&arrays.layouts()?)?;
    compute(attention, arrays, &shape, 0..shape.queries, Some(shape.weights()?))
}

/// As [`attend`], for the given query rows only: row `n` of the result is row `rows[n]` of the call.
///
/// A row costs time in proportion to the number of keys.
pub fn attend_rows(
    attention: &Attention,
    arrays: &Arrays,
    rows: &[usize],
) -> Result<Attended<f64>> {
    let shape = attention.shape(&arrays.layouts()?)?;
    if let Some(row) = rows.iter().find(|&&row| row >= shape.queries) {
        return Err(Error::value("rows", format!("rows below {}", shape.queries), row));
    }
    compute(attention, arrays, &shape, rows.iter().copied(), None)
}

fn compute(
    attention: &Attention,
    arrays: &Arrays,
    shape: &Shape,
    rows: impl ExactSizeIterator<Item = usize>,
    weights_shape: Option<[usize; 4]>,
) -> Result<Attended<f64>> {
    let stream = Stream::new(attention, &arrays.filled, shape)?;
    let chosen = Shape { queries: rows.len(), ..*shape };
    let mut attended = Attended {
        output: collect_array("output", chosen.output(), repeat(0.0))?,
        lse: collect_array("lse", chosen.lse(), repeat(0.0))?,
        weights: weights_shape.map(|all| collect_array("weights", all, repeat(0.0))).transpose()?,
    };
    if attended.lse.is_empty() {
        return Ok(attended);
    }

    let mut formula = Formula::new(attention, arrays, shape)?;
    for (index, row) in rows.enumerate() {
        for item in 0..shape.batch {
            let query = Query::new(attention, &stream, item, row)?;
            for head in 0..shape.heads {
                let softmax = formula.softmax(&query, head);
                let mut output = attended.output.index_axis_mut(Axis(0), item);
                let mut output = output.index_axis_mut(Axis(0), head);
                formula.add_values(&query, head, &softmax, output.row_mut(index));
                attended.lse[[item, head, index]] = softmax.lse;
                if let Some(weights) = &mut attended.weights {
                    for (key, weight) in softmax.weights {
                        weights[[item, head, index, key.slot]] = weight;
                    }
                }
            }
        }
    }
    Ok(attended)
}
