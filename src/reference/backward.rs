//! The chain rule, through one row of the formula.

use ndarray::{Array1, ArrayView1};

use super::formula::{Formula, Pair};
use super::operand::dot;
use super::pattern::Query;
use super::sums::Sums;
use crate::spec::Input;

/// Adds one row's terms to the gradient of `grad_output·output + grad_lse * lse`.
///
/// Only visible pairs add any, so what hidden keys and empty rows hold is never read.
pub(super) fn add_row(
    formula: &mut Formula,
    query: &Query,
    head: usize,
    grad_output: ArrayView1<f32>,
    grad_lse: f64,
    sums: &mut Sums,
) {
    let softmax = formula.softmax(query, head);
    let [q, k, v] = formula.projections(query, head);
    // One number that is not finite spoils the whole row.
    let spoiled = Array1::from_elem(grad_output.len(), f32::NAN);
    let is_sound = grad_output.iter().all(|gradient| gradient.is_finite());
    let grad_output = if is_sound { grad_output.view() } else { spoiled.view() };

    // The output is the sum of `weight * dropout_factor * value`.
    let mut grad_weights = Vec::new();
    for pair in &softmax.pairs {
        let mut grad_weight = 0.0;
        for value in formula.positions.values(v.row(pair.key.row), head, pair.distance) {
            sums.add_scaled(value, pair.weight_after_dropout(), grad_output);
            grad_weight += pair.dropout_factor * dot(grad_output, value.values);
        }
        grad_weights.push(grad_weight);
    }

    // A score raises its own weight, lowers all weights in proportion, and raises `lse`.
    let pairs = || softmax.pairs.iter().zip(&grad_weights);
    let mean: f64 = pairs().map(|(pair, grad_weight)| pair.weight * grad_weight).sum();
    let mean = if mean.is_finite() { mean } else { f64::NAN };
    let grad_score = |weight: f64, grad_weight: f64| weight * (grad_weight - mean + grad_lse);
    if let Some((sink, weight)) = softmax.sink {
        sums.add(sink, grad_score(weight, 0.0));
    }

    let biases = formula.operand(Input::Bias);
    for (&Pair { key, distance, weight, slope, derivative, .. }, &grad_weight) in pairs() {
        let grad_score = grad_score(weight, grad_weight) * derivative;
        let bias = biases.map(|biases| biases.entry([query.item, head, query.row, key.slot]));
        for entry in
            bias.into_iter().chain(formula.positions.learned_bias(head, query.position, distance))
        {
            sums.add(entry, grad_score);
        }
        let (q, k) = (q.row(query.row), k.row(key.row));
        formula.positions.each_dot_product(q, k, head, distance, |left, right| {
            sums.add_scaled(left, grad_score * slope, right.values);
            sums.add_scaled(right, grad_score * slope, left.values);
        });
    }
}
