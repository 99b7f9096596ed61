//! The call that a visitor's choices stand for, on seeded inputs.

use wasm_bindgen::JsError;
use wgpu_attention::ndarray::ArrayD;
use wgpu_attention::{Arrays, Attention, Input, Pattern, Position};

const HEADS: usize = 4;
const HEAD_SIZE: usize = 32;
/// The distance past which Shaw's and Transformer-XL's vectors stay the same.
const CLAMP: usize = 16;

pub(crate) struct Problem {
    pub(crate) attention: Attention,
    /// The same with every key visible.
    pub(crate) dense: Attention,
    pub(crate) arrays: Arrays<'static>,
}

impl Problem {
    pub(crate) fn new(pattern: &str, position: &str, length: usize) -> Result<Self, JsError> {
        let mut random = fastrand::Rng::with_seed(1);
        let mut noise = |shape: &[usize], amplitude: f32| {
            ArrayD::from_shape_simple_fn(shape, || amplitude * (2.0 * random.f32() - 1.0))
        };
        let [q, k, v] = [(); 3].map(|()| noise(&[HEADS, length, HEAD_SIZE], 1.0));
        let (arrays, vectors) = (Arrays::new(q, k, v), [HEADS, 2 * CLAMP + 1, HEAD_SIZE]);
        let (position, arrays) = match position {
            "none" => (Position::none(), arrays),
            "alibi" => (Position::alibi(), arrays),
            "t5" => {
                (Position::t5_two_way(128), arrays.with(Input::T5Table, noise(&[32, HEADS], 2.0)))
            }
            "shaw" => {
                (Position::shaw(CLAMP, CLAMP), arrays.with(Input::ShawKeys, noise(&vectors, 3.0)))
            }
            "xl" => (
                Position::transformer_xl(CLAMP, CLAMP),
                arrays
                    .with(Input::XlKeys, noise(&vectors, 3.0))
                    .with(Input::XlContentBias, noise(&[HEADS, HEAD_SIZE], 1.0))
                    .with(Input::XlPositionBias, noise(&[HEADS, HEAD_SIZE], 1.0)),
            ),
            _ => return Err(JsError::new(&format!("no position scheme is named {position}"))),
        };
        let dense = Attention::new().position(position);
        let with = |pattern| dense.clone().pattern(pattern);
        let attention = match pattern {
            "causal" => dense.clone().causal(true),
            "window" => with(Pattern::window(16, 16)),
            "dilated" => with(Pattern::dilated_window(16, 16, 4)),
            "longformer" => with(Pattern::longformer(32, 1, [0, 1, length / 2])),
            "bigbird" => with(Pattern::bigbird(32, 2, 3, 1)),
            "blocks" => with(Pattern::bigbird_blocks(16, 3, 1, 2, 1)),
            _ => return Err(JsError::new(&format!("no pattern is named {pattern}"))),
        };
        Ok(Self { attention, dense, arrays })
    }
}
