//! ```text
//! score += gate[i] - gate[j], for j <= i      where gate[t] = ln f[0] + … + ln f[t]
//! ```
//!
//! Each token `t` has a factor `f[t]` between 0 and 1, by which it fades all keys before it.

use fastrand::Rng;
use wgpu_attention::ndarray::Axis;
use wgpu_attention::{Arrays, Attention, Custom, Input};

use crate::noise;

const ITEMS: usize = 2;
const HEADS: usize = 3;
const TOKENS: usize = 150;

pub(crate) fn problem(random: &mut Rng) -> (Attention, Arrays<'static>) {
    let mut gate = noise([ITEMS, HEADS, TOKENS], random).mapv(|x| (0.9 + 0.1 * x).ln());
    gate.accumulate_axis_inplace(Axis(2), |&before, sum| *sum += before);

    let exact = gate.mapv(f64::from);
    let custom = Custom::new()
        .tensor("gate", Input::User0)
        .score("return score + user_gate(item, head, i) - user_gate(item, head, j);")
        .score_twin(move |score, item, head, i, j| {
            let gate = |token: i64| exact[[item as usize, head as usize, token as usize]];
            score + gate(i) - gate(j)
        });

    let [q, k, v] = [(); 3].map(|()| noise([ITEMS, HEADS, TOKENS, 16], random));
    (Attention::new().causal(true).custom(custom), Arrays::new(q, k, v).with(Input::User0, gate))
}
