//! Calls that between them take every branch of every template.

use pollster::block_on;
use wgpu_attention::case::Case;
use wgpu_attention::ndarray::{Array1, Array3};
use wgpu_attention::{
    Arrays, Attention, CacheShape, Cast, Custom, Element, Engine, GradientOf, HostTensor, Input,
    Kernel, KvCache, Layer, LayerCall, LayerGradients, LayerWeights, Layout, Layouts, Lengths,
    Linear, LinearWeights, Merge, OperationGradients, OperationTensor, OutputGradients, Outputs,
    PagedCache, Paging, Pattern, Position, Result, RmsNorm, Rotary, Rotation, Scores, Tensors,
};

use crate::catalogue::files;

pub(crate) fn attention(engine: &Engine) -> Result<()> {
    let call = |attention: &Attention, arrays: &Arrays<'_>| {
        engine.with_kernel(Kernel::Fused).attend_blocking(attention, arrays)?;
        block_on(engine.attend_with_weights(attention, arrays))?;
        block_on(engine.inspect(attention, arrays, 0..1)).map(drop)
    };
    let folders = ["models", "edges", "schemes", "custom", "selected"]
        .map(|name| format!("tests/vectors/{name}"));
    for path in folders.into_iter().flat_map(|folder| files(folder, "safetensors")) {
        let case = Case::from_bytes(&std::fs::read(path).unwrap())?;
        call(case.attention(), case.arrays())?;
    }
    for path in files("tests/vectors/serving", "safetensors") {
        let case = Case::from_bytes(&std::fs::read(path).unwrap())?;
        engine.attend_blocking(case.attention(), case.arrays())?;
        block_on(engine.attend_with_weights(case.attention(), case.arrays()))?;
    }
    // The vectors draw no random keys, and few have heads of the usual sizes.
    let bigbird = Attention::new().pattern(Pattern::bigbird(8, 1, 3, 1));
    for (head_size, queries) in [64, 128, 256].into_iter().flat_map(|size| [(size, 1), (size, 70)])
    {
        let [q, k] = [(4, queries), (1, 70)].map(|(h, l)| Array3::<f32>::zeros((h, l, head_size)));
        call(&bigbird, &Arrays::new(&q, &k, &k))?;
    }
    // The vectors' half-precision rows are all whole quads.
    for element in [Element::F16, Element::BF16] {
        let odd = HostTensor::from(Array3::<f32>::zeros((1, 3, 5))).cast(element);
        call(&Attention::new(), &Arrays::new(odd.clone(), odd.clone(), odd))?;
    }
    Ok(())
}

pub(crate) fn backward(engine: &Engine) -> Result<()> {
    let folders = ["tests/vectors/gradients", "tests/vectors/selected"];
    for path in folders.into_iter().flat_map(|folder| files(folder, "safetensors")) {
        let case = Case::from_bytes(&std::fs::read(path).unwrap())?;
        let (arrays, Some(given)) = (case.arrays(), case.output_gradients()) else { continue };
        engine.gradients_blocking(case.attention(), arrays, given, &arrays.differentiable())?;
    }
    // What no vector has: dropout, visibility functions beside random keys and a table, and a loop.
    let x = Array3::<f32>::zeros((2, 70, 16));
    let arrays = Arrays::new(&x, &x, &x)
        .with(Input::User0, Array1::<f32>::zeros(2))
        .with(Input::T5Table, Array1::<f32>::zeros(8))
        .dropout_seed(1);
    let attention = Attention::new().dropout(0.1).position(Position::t5_two_way(20));
    let attention = attention.pattern(Pattern::bigbird(8, 1, 3, 1));
    for start in ["let n = i;", "var n = j; while n < i { n += 2; }"] {
        let visible = format!("{start} return f32(n - j) < user_reach(head);");
        let custom = Custom::new().tensor("reach", Input::User0).visible(&visible);
        let (given, wanted) = (OutputGradients::new(&x), arrays.differentiable());
        engine.gradients_blocking(&attention.clone().custom(custom), &arrays, &given, &wanted)?;
    }
    // Each way of reading each type of integers.
    let arrays = Arrays::new(&x, &x, &x)
        .with(Input::User0, Array1::<i32>::zeros(2))
        .with(Input::User1, Array1::<u32>::zeros(2))
        .with(Input::User2, Array1::<i8>::zeros(2));
    let custom =
        Custom::new().tensor("a", Input::User0).tensor("b", Input::User1).tensor("c", Input::User2);
    let custom = custom
        .score("return score + user_a(i) + user_b(j);")
        .derivative("return 1.0;")
        .visible("return int_a(i) + int_b(j) > int_c(j);");
    let (attention, given) = (Attention::new().custom(custom), OutputGradients::new(&x));
    engine.gradients_blocking(&attention, &arrays, &given, &[Input::Q, Input::K])?;

    let floats = |shape| Layout::new(Element::F32, shape);
    let (tokens, weights) = (floats([20, 8]), LinearWeights::new(engine.allocate(floats([8, 8]))?));
    let weights = LayerWeights::new(weights.clone(), weights.clone(), weights.clone(), weights);
    let call = LayerCall::new(&tokens, &tokens).with(Input::QueryMask, &floats([1, 20]));
    let gradients = LayerGradients::new(&tokens).with(GradientOf::Input, &tokens);
    engine.plan_layer_backward(&Layer::full(8, 2), &weights, &call, &gradients).map(drop)
}

pub(crate) fn on_matrices(engine: &Engine) -> Result<()> {
    for path in files("tests/vectors/models", "safetensors") {
        let case = Case::from_bytes(&std::fs::read(path).unwrap())?;
        engine.attend_blocking(
            case.attention(),
            &case.arrays().map(|_, array| array.cast(Element::F16)),
        )?;
    }
    for path in files("tests/vectors/gradients", "safetensors") {
        let case = Case::from_bytes(&std::fs::read(path).unwrap())?;
        let arrays = case.arrays().map(|_, array| array.cast(Element::F16));
        let given = case.output_gradients().unwrap().output().cast(Element::F16);
        let given = OutputGradients::new(given);
        engine.gradients_blocking(case.attention(), &arrays, &given, &arrays.differentiable())?;
    }
    // Each way of summing, at a size that loads ahead and one that does not, and rows of no whole quads.
    // Random keys have a kernel of their own.
    for (size, wanted) in
        [(128, &[Input::K, Input::V][..]), (6, &[Input::V]), (6, &[Input::Q, Input::K])]
    {
        let x = HostTensor::from(Array3::<f32>::zeros((1, 20, size))).cast(Element::F16);
        let (arrays, given) = (Arrays::new(&x, &x, &x), OutputGradients::new(&x));
        let attention = Attention::new().pattern(Pattern::bigbird(8, 1, 3, 1));
        engine.gradients_blocking(&attention, &arrays, &given, wanted)?;
    }
    serving(engine, Element::F16, Element::F16)?;
    linear(engine, Element::F16, 16, 16)
}

pub(crate) fn layer_steps(engine: &Engine) -> Result<()> {
    for element in [Element::F32, Element::F16, Element::BF16] {
        // Rows of whole quads, and others.
        for size in [16, 6] {
            let heads = Layout::new(element, [1, 2, 20, size]);
            for rotary in [Rotary::split_half(), Rotary::interleaved()] {
                Rotation::new(engine, &rotary, heads, heads)?;
                Rotation::new(
                    engine,
                    &rotary.axes((0..size / 2).map(|pair| pair % 3)),
                    heads,
                    heads,
                )?;
            }
            let part =
                Outputs::new(heads).with_statistics(Layout::new(Element::F32, [1, 2, 20, 2]));
            Merge::new(engine, &part, &part, &part)?;
            engine.plan(&Attention::new(), &Layouts::new(heads, heads, heads), &part)?;
            KvCache::new(engine, CacheShape::new(1, 2, 20, size).element(element))?;
            linear(engine, element, size, size)?;
            norm(engine, heads)?;
            Cast::new(engine, heads, Layout::new(Element::F16, [1, 2, 20, size]))?;
        }
    }
    serving(engine, Element::F32, Element::I8)?;
    serving(engine, Element::BF16, Element::F16)?;
    // Rows that are not whole words, beside a bias that leaves their scales no binding.
    let shape = CacheShape::new(1, 2, 20, 6).element(Element::I8);
    let heads = Layout::new(Element::F32, [2, 20, 6]);
    let q = engine.allocate(heads)?;
    let bias = engine.allocate(Layout::new(Element::F32, [20, 20]))?;
    let inputs = KvCache::new(engine, shape)?.inputs(&q).with(Input::Bias, bias);
    engine.plan(&Attention::new(), &inputs, &Outputs::new(q))?;
    let pool = Layout::new(Element::F32, [3, 2, 16, 6]);
    let table = Layout::new(Element::U32, [1, 2]);
    let layouts = Layouts::new(heads, pool, pool)
        .with(Input::PageTable, table)
        .lengths(Lengths::cached([20]));
    engine.plan(&Attention::new(), &layouts, &Outputs::new(heads))?;
    selections(engine, &inputs)?;
    // More inputs than one dispatch sums.
    linear(engine, Element::F32, 1 << 20, 8)
}

/// Each kind of scores, for two heads of 20 rows.
fn selections(engine: &Engine, inputs: &Tensors) -> Result<()> {
    let floats = |shape: &[usize]| engine.allocate(Layout::from_shape(Element::F32, shape)?);
    let (given, weights) =
        (Scores::Given(floats(&[2, 20, 20])?), Scores::Indexer(floats(&[2, 20])?));
    let attention = Attention::new().pattern(Pattern::selected(1, 1));
    let lists = engine.allocate(Layout::new(Element::I32, [2, 20, 3]))?;
    for scores in [given, weights, Scores::MeanKeys, Scores::KeyBounds] {
        drop(engine.select(&attention, inputs, &scores, &lists)?);
    }
    Ok(())
}

/// A layer with a norm and a rotation, on a paged cache of many sequences.
fn serving(engine: &Engine, element: Element, stored: Element) -> Result<()> {
    let vector = |size| engine.allocate(Layout::new(element, [size]));
    let weights =
        LinearWeights::new(engine.allocate(Layout::new(element, [32, 32]))?).with_bias(vector(32)?);
    let weights = LayerWeights::new(weights.clone(), weights.clone(), weights.clone(), weights)
        .with_norms(vector(16)?, vector(16)?);
    let axes = (stored == Element::I8).then_some([0, 0, 1, 1, 1, 2, 2, 2]);
    let rotary = axes.into_iter().fold(Rotary::split_half(), Rotary::axes);
    let layer = Layer::full(32, 2).rotary(rotary).query_key_norm(1e-6);
    let shape = layer.cache_shape(20, 64).element(stored);
    let (mut cache, tokens) =
        (PagedCache::new(engine, shape, Paging::new(4, 16))?, Layout::new(element, [20, 32]));
    engine
        .plan_layer(&layer, &weights, &LayerCall::new(&tokens, &tokens).paged(&mut cache, 0))
        .map(drop)
}

fn norm(engine: &Engine, rows: Layout) -> Result<()> {
    let weight = engine.allocate(Layout::new(rows.element(), [rows.shape()[3]]))?;
    let gradients = OperationGradients::new(&rows)
        .with(OperationTensor::Input, &rows)
        .with(OperationTensor::Weight, weight.layout());
    RmsNorm::new(engine, &weight, 1e-6, rows, rows)?.backward(engine, rows, &gradients).map(drop)
}

fn linear(engine: &Engine, element: Element, inputs: usize, outputs: usize) -> Result<()> {
    let weights = LinearWeights::new(engine.allocate(Layout::new(element, [outputs, inputs]))?);
    let with_bias = weights.clone().with_bias(engine.allocate(Layout::new(element, [outputs]))?);
    let [input, output] = [inputs, outputs].map(|size| Layout::new(element, [20, size]));
    Linear::new(engine, &weights, input, output)?;
    Linear::new(engine, &with_bias, input, output).map(drop)
}
