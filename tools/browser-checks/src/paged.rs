//! A causal layer on a paged cache, against what PyTorch gave for each whole sequence.

use std::ops::Range;

use wasm_bindgen::prelude::{JsError, wasm_bindgen};
use wgpu_attention::case::{Difference, default_tolerance};
use wgpu_attention::ndarray::{Array2, ArrayD, Axis, concatenate, s};
use wgpu_attention::{Element, LayerCall, LayerPlan, PagedCache, Paging, Sequence};

use super::layers::LayerVector;
use super::matching;

/// Small, so that every sequence takes several pages.
const PAGE_SIZE: usize = 4;

/// A sequence of the cache, and the item and the tokens of the file that it gets next.
type Part = (Sequence, usize, Range<usize>);

struct Server<'a> {
    vector: &'a LayerVector,
    cache: PagedCache,
    plan: LayerPlan,
    input: ArrayD<f32>,
    expected: ArrayD<f32>,
}

#[wasm_bindgen]
impl LayerVector {
    /// Serves the file's two items in packed batches, with a fork and a saved sequence. It fails on
    /// a wrong result and returns the error of a right one.
    pub async fn paged(&self) -> Result<f64, JsError> {
        let mut server = Server::new(self).await?;
        let (first, second) = (server.cache.add()?, server.cache.add()?);
        let prompts = server.check(&[(first, 0, 0..13), (second, 1, 0..7)]).await?;
        let mixed = server.check(&[(first, 0, 13..14), (second, 1, 7..20)]).await?;

        // The fork shares a page that is half full. Its parent then goes on with other tokens.
        let fork = server.cache.fork(first)?;
        let forked = server.check(&[(fork, 0, 14..22), (second, 1, 20..21)]).await?;
        server.run(&[(first, 1, 0..3)]).await?;
        let decoded = server.check(&[(second, 1, 21..22), (fork, 0, 22..23)]).await?;

        let saved = server.cache.save(fork).await?;
        server.cache.remove(fork)?;
        let (loaded, filling) = server.cache.load(&saved)?;
        self.engine.submit(&filling).await?;
        let resumed = server.check(&[(loaded, 0, 23..24), (second, 1, 22..24)]).await?;
        Ok([prompts, mixed, forked, decoded, resumed].into_iter().fold(0.0, f64::max))
    }
}

impl<'a> Server<'a> {
    async fn new(vector: &'a LayerVector) -> Result<Self, JsError> {
        let LayerVector { engine, layer, weights, .. } = vector;
        let input = engine.download(&vector.load("x")?).await?;
        let expected = vector.expected("expected").await?;
        let (sequences, tokens) = (3, input.shape()[1]);
        let paging = Paging::new(sequences * tokens.div_ceil(PAGE_SIZE), PAGE_SIZE);
        let mut cache = PagedCache::new(engine, layer.cache_shape(sequences, tokens), paging)?;
        let rows = engine.upload(input.index_axis(Axis(0), 0))?;
        let call = LayerCall::new(&rows, &rows).paged(&mut cache, 0);
        let plan = engine.plan_layer(layer, weights, &call)?;
        Ok(Self { vector, cache, plan, input, expected })
    }

    async fn run(&mut self, batch: &[Part]) -> Result<ArrayD<f32>, JsError> {
        let engine = &self.vector.engine;
        let rows = engine.upload(rows_of(&self.input, batch)?)?;
        let counts: Vec<_> = batch.iter().map(|(of, _, tokens)| (*of, tokens.len())).collect();
        self.cache.begin(&counts)?;
        let call = LayerCall::new(&rows, &rows).paged(&mut self.cache, 0);
        engine.submit(&self.plan.recording(call)?).await?;
        Ok(engine.download(&rows).await?)
    }

    async fn check(&mut self, batch: &[Part]) -> Result<f64, JsError> {
        let (found, expected) = (self.run(batch).await?, rows_of(&self.expected, batch)?);
        let tolerance = default_tolerance(Element::F32);
        let difference = Difference::between(found.view(), expected.view().into_dyn(), tolerance);
        matching(&format!("{batch:?}"), Some(difference))
    }
}

/// The batch's tokens, end to end.
fn rows_of(items: &ArrayD<f32>, batch: &[Part]) -> Result<Array2<f32>, JsError> {
    let parts = batch.iter().map(|(_, item, tokens)| items.slice(s![*item, tokens.clone(), ..]));
    Ok(concatenate(Axis(0), &parts.collect::<Vec<_>>())?)
}
