//! The formula and its gradients on the CPU, in `f64`, one pair at a time.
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

mod backward;
mod dropout;
mod formula;
mod grid;
mod operand;
mod pattern;
mod position;
mod random;
mod stream;
mod sums;
mod unpack;

use std::iter::repeat;

use ndarray::{ArrayD, Axis, s};

use crate::error::{Error, Result};
use crate::spec::{Arrays, Attended, Attention, Gradients, Input, OutputGradients, Shape};
use crate::tensor::{HostTensor, collect_array};
use formula::Formula;
use operand::four_axes;
use pattern::Query;
use stream::Stream;
use sums::Sums;

/// Computes the output and `lse` of every row.
pub fn attend(attention: &Attention, arrays: &Arrays) -> Result<Attended<f64>> {
    let shape = attention.shape(&arrays.layouts()?)?;
    compute(attention, arrays, &shape, 0..shape.queries, None)
}

/// As [`attend`], with the weights after dropout. More than
/// [`MAX_STORED_PAIRS`](crate::MAX_STORED_PAIRS) of them are refused.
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

/// Computes the gradient of `Σ grad_output·output + Σ grad_lse·lse` for each of the `wanted` inputs,
/// in that input's shape.
///
/// Rows whose given gradients are all zero are skipped, unless an input could spoil them. So to check
/// a long input, leave only a few.
///
/// ```
/// use wgpu_attention::{Arrays, Attention, Input, OutputGradients, ndarray::array, reference};
///
/// // Equal scores share a row's gradient among its values.
/// let (q, k, v) = (array![[0.0_f32]], array![[1.0_f32], [1.0]], array![[2.0_f32], [4.0]]);
/// let given = OutputGradients::new(array![[6.0_f32]]);
/// let found = reference::gradients(&Attention::new(), &Arrays::new(q, k, v), &given, &[Input::V])?;
/// assert_eq!(found.get(Input::V), Some(&array![[3.0], [3.0]].into_dyn()));
/// # Ok::<(), wgpu_attention::Error>(())
/// ```
pub fn gradients(
    attention: &Attention,
    arrays: &Arrays,
    output_gradients: &OutputGradients<HostTensor>,
    wanted: &[Input],
) -> Result<Gradients<ArrayD<f64>>> {
    let shape = attention.shape(&arrays.layouts()?)?;
    arrays.check_backward()?;
    output_gradients.layouts()?.check(&shape)?;
    attention.custom.check_derivative()?;
    let stream = Stream::new(attention, arrays, &shape)?;
    let mut formula = Formula::new(attention, arrays, &shape)?;
    let mut sums = Sums::zeros(arrays, wanted)?;
    if shape.lse().contains(&0) {
        return Ok(sums.into_gradients(arrays));
    }

    let given = output_gradients.try_map(four_axes)?;
    let is_sound = arrays.iter().all(|(input, array)| {
        let may_hide = matches!(input, Input::Bias | Input::Sinks);
        array.values().iter().all(|&value| value.is_finite() || (may_hide && value < 0.0))
    });
    for row in 0..shape.queries {
        for item in (0..shape.batch).filter(|&item| stream.rows(item).contains(&row)) {
            let row_item = if shape.is_packed { 0 } else { item };
            let grad_output = given.output().slice(s![row_item, .., row, ..]);
            let grad_lse = given.lse().map(|all| all.slice(s![0, row_item, .., row]));
            if is_sound
                && grad_output.iter().chain(grad_lse.iter().flatten()).all(|&value| value == 0.0)
            {
                continue;
            }
            let query = Query::new(attention, &stream, item, row)?;
            for (head, grad_output) in grad_output.outer_iter().enumerate() {
                let grad_lse = grad_lse.map_or(0.0, |heads| heads[head].into());
                backward::add_row(&mut formula, &query, head, grad_output, grad_lse, &mut sums);
            }
        }
    }
    Ok(sums.into_gradients(arrays))
}

fn compute(
    attention: &Attention,
    arrays: &Arrays,
    shape: &Shape,
    rows: impl ExactSizeIterator<Item = usize>,
    weights_shape: Option<[usize; 4]>,
) -> Result<Attended<f64>> {
    let arrays = &unpack::flat_floats(arrays, shape)?;
    let stream = Stream::new(attention, arrays, shape)?;
    let mut formula = Formula::new(attention, arrays, shape)?;
    let chosen = Shape { queries: rows.len(), ..*shape };
    let mut attended = Attended {
        output: collect_array("output", chosen.output(), repeat(0.0))?,
        lse: collect_array("lse", chosen.lse(), repeat(0.0))?,
        weights: weights_shape.map(|all| collect_array("weights", all, repeat(0.0))).transpose()?,
    };
    if attended.lse.is_empty() {
        return Ok(attended);
    }

    for (index, row) in rows.enumerate() {
        for item in (0..shape.batch).filter(|&item| stream.rows(item).contains(&row)) {
            let query = Query::new(attention, &stream, item, row)?;
            let item = if shape.is_packed { 0 } else { item };
            for head in 0..shape.heads {
                let softmax = formula.softmax(&query, head);
                let mut output = attended.output.index_axis_mut(Axis(0), item);
                let mut output = output.index_axis_mut(Axis(0), head);
                formula.add_values(&query, head, &softmax, output.row_mut(index));
                attended.lse[[item, head, index]] = softmax.lse;
                if let Some(weights) = &mut attended.weights {
                    for pair in softmax.pairs {
                        weights[[item, head, index, pair.key.slot]] = pair.weight_after_dropout();
                    }
                }
            }
        }
    }
    Ok(attended)
}
