//! A cache never shows one sequence another's keys, whatever becomes of its recordings.
//!
//! Queries are 0 throughout, so a row's output is the mean of the values that it sees.

mod drafts;
mod drawn;
mod mistakes;
mod provenance;

use ndarray::{Array2, Array3, Array4};
use wgpu_attention::Element::F32;
use wgpu_attention::{
    Attention, CacheShape, Engine, KvCache, Layer, LayerCall, LayerPlan, LayerWeights, Layout,
    LinearWeights, Outputs, PagedCache, Paging, Pattern, Recording, Result, Sequence, Tensor, wgpu,
};

use crate::support::portable_engine;

const SIZE: usize = 4;
const CAPACITY: usize = 64;

/// The two ways to a cache. They check its ledger in different shaders.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Way {
    Layer,
    Attention,
}

/// Runs steps in which each token is one number, repeated in every column of its value.
struct Model {
    engine: Engine,
    way: Way,
    attention: Attention,
}

impl Model {
    fn new(way: Way, window: Option<usize>) -> Self {
        let pattern = window.map_or(Pattern::full(), |left| Pattern::window(left, 0));
        Self {
            engine: portable_engine(),
            way,
            attention: Attention::new().causal(true).pattern(pattern),
        }
    }

    fn each() -> [Self; 2] {
        [Way::Layer, Way::Attention].map(|way| Self::new(way, None))
    }

    fn paged(&self, paging: Paging) -> PagedCache {
        PagedCache::new(&self.engine, CacheShape::new(5, 1, CAPACITY, SIZE), paging).unwrap()
    }

    fn flat(&self, items: usize, capacity: usize, is_ring: bool) -> KvCache {
        KvCache::new(&self.engine, CacheShape::new(items, 1, capacity, SIZE).ring(is_ring)).unwrap()
    }

    fn layer_plan(&self, layer: &Layer, call: &LayerCall<'_, Tensor>) -> LayerPlan {
        let [zero, identity] = [Array2::<f32>::zeros((SIZE, SIZE)), Array2::eye(SIZE)]
            .map(|weight| LinearWeights::new(self.engine.upload(weight).unwrap()));
        let weights = LayerWeights::new(zero, identity.clone(), identity.clone(), identity);
        self.engine.plan_layer(layer, &weights, call).unwrap()
    }

    /// One layer's share of the batch that has begun, and its output.
    fn paged_layer(
        &self,
        cache: &mut PagedCache,
        layer: usize,
        tokens: &[f32],
    ) -> Result<(Recording, Tensor)> {
        let x = self
            .engine
            .upload(Array3::from_shape_fn((1, tokens.len(), SIZE), |(_, row, _)| tokens[row]))?;
        let [q, y] = [(); 2].map(|()| self.engine.allocate(*x.layout()).unwrap());
        let recording = match self.way {
            Way::Layer => {
                let call = LayerCall::new(&x, &y).paged(cache, layer);
                self.layer_plan(&Layer::new(SIZE, 1, self.attention.clone()), &call)
                    .recording(call)?
            }
            Way::Attention => {
                let (append, outputs) = (cache.append(layer, &x, &x)?, Outputs::new(y.clone()));
                append.then(self.engine.record(
                    &self.attention,
                    &cache.inputs(layer, &q)?,
                    &outputs,
                )?)
            }
        };
        Ok((recording, y))
    }

    /// A step of a cache of one layer.
    fn paged_step(
        &self,
        cache: &mut PagedCache,
        sequence: Sequence,
        tokens: &[f32],
    ) -> Result<(Recording, Tensor)> {
        cache.begin(&[(sequence, tokens.len())])?;
        self.paged_layer(cache, 0, tokens)
    }

    /// `tokens` has the same number for each item, end to end.
    fn flat_step(&self, cache: &mut KvCache, tokens: &[f32]) -> Result<(Recording, Tensor)> {
        let items = cache.lengths().len();
        let rows = tokens.len() / items;
        let heads = Array4::from_shape_fn((items, 1, rows, SIZE), |(item, _, row, _)| {
            tokens[item * rows + row]
        });
        let x = self.engine.upload(heads)?;
        let [q, y] = [(); 2].map(|()| self.engine.allocate(*x.layout()).unwrap());
        let recording = match self.way {
            Way::Layer => {
                let [x, y] =
                    [&x, &y].map(|own| own.with_layout(Layout::new(F32, [items, rows, SIZE])));
                let call = LayerCall::new(&x, &y).appending(cache);
                self.layer_plan(&Layer::new(SIZE, 1, self.attention.clone()), &call)
                    .recording(call)?
            }
            Way::Attention => {
                let (append, outputs) = (cache.append(&x, &x)?, Outputs::new(y.clone()));
                append.then(self.engine.record(&self.attention, &cache.inputs(&q), &outputs)?)
            }
        };
        Ok((recording, y))
    }

    /// Submits a step, and returns the first column of each row of its output.
    fn run(&self, step: Result<(Recording, Tensor)>) -> Vec<f32> {
        let (recording, output) = step.unwrap();
        self.engine.submit_blocking(&recording).unwrap();
        self.read(&output)
    }

    fn read(&self, output: &Tensor) -> Vec<f32> {
        self.engine.download_blocking(output).unwrap().into_iter().step_by(SIZE).collect()
    }

    /// As an application does, after which the cache cannot see what becomes of the work.
    fn encoded(&self, recording: &Recording) -> wgpu::CommandBuffer {
        let mut encoder = self.engine.device().create_command_encoder(&Default::default());
        recording.encode(&mut encoder).unwrap();
        encoder.finish()
    }
}

/// The mean that each of the last `rows` tokens sees.
fn means(tokens: &[f32], rows: usize, window: Option<usize>) -> Vec<f32> {
    let mean = |last: usize| {
        let seen = &tokens[window.map_or(0, |left| last.saturating_sub(left))..=last];
        seen.iter().sum::<f32>() / seen.len() as f32
    };
    (tokens.len() - rows..tokens.len()).map(mean).collect()
}

fn is_near(found: &[f32], expected: &[f32]) -> bool {
    found.len() == expected.len()
        && found.iter().zip(expected).all(|(a, b)| (a - b).abs() <= 5e-5 * b.abs().max(1.0))
}

#[track_caller]
fn assert_near(found: &[f32], expected: &[f32]) {
    assert!(is_near(found, expected), "{found:?}, not {expected:?}");
}

#[track_caller]
fn assert_nan(found: &[f32]) {
    assert!(!found.is_empty() && found.iter().all(|number| number.is_nan()), "{found:?}");
}
