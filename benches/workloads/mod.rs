//! The problems that benchmarks time.

use std::time::Duration;

use ndarray::{Array2, Array4, ArrayD};
use pollster::block_on;
use wgpu_attention::{
    Arrays, Attention, BackwardPlan, Coverage, Custom, Element, Engine, Gradients, HostTensor,
    Input, Layout, Lengths, OutputGradients, Outputs, Pattern, Plan, Position, Tensor, Tensors,
};

/// `cargo test` runs each benchmark once, to see that it works. Lengths are then cut to this.
const TEST_LENGTH: usize = 140;

pub(crate) fn is_timed_run() -> bool {
    std::env::args().any(|argument| argument == "--bench")
}

/// A call's description and sizes.
#[derive(Clone)]
pub(crate) struct Workload {
    attention: Attention,
    batch: usize,
    heads: (usize, usize),
    lengths: (usize, usize),
    head_size: usize,
    element: Element,
    tables: Vec<(Input, Vec<usize>)>,
    /// Padding masks, each of which leaves the first eighth.
    masks: Vec<Input>,
    segment_ids: Option<Array2<i64>>,
    lists: Option<Array4<i32>>,
    /// The number of equal sequences that the tokens are.
    sequences: Option<usize>,
    has_backward: bool,
    storage: Storage,
}

/// How the keys and values are kept.
#[derive(Clone, Copy)]
pub(crate) enum Storage {
    Flat,
    /// Of 16 keys, in a shuffled order.
    Pages,
    EightBits,
}

impl Workload {
    pub(crate) fn dense(heads: usize, tokens: usize, head_size: usize) -> Self {
        let tokens = if is_timed_run() { tokens } else { tokens.min(TEST_LENGTH) };
        Self {
            attention: Attention::new(),
            batch: 1,
            heads: (heads, heads),
            lengths: (tokens, tokens),
            head_size: if is_timed_run() { head_size } else { 16 },
            element: Element::F32,
            tables: Vec::new(),
            masks: Vec::new(),
            segment_ids: None,
            lists: None,
            sequences: None,
            has_backward: false,
            storage: Storage::Flat,
        }
    }

    /// One step of 32 heads on 8 key heads of 128.
    pub(crate) fn decoding(keys: usize) -> Self {
        let whole = Self::dense(32, keys, 128).causal();
        Self { heads: (32, 8), lengths: (1, whole.lengths.1), ..whole }
    }

    /// Sixteen documents of 256 tokens: as a batch, as packed sequences, and as segments of one.
    pub(crate) fn documents() -> [(&'static str, Self); 3] {
        let one = Self::dense(4, 256, 64);
        let length = one.lengths.0;
        let ids = Array2::from_shape_fn((1, 16 * length), |(_, token)| (token / length) as i64);
        let joined = Self { lengths: (16 * length, 16 * length), ..one.clone() };
        [
            ("as a batch", Self { batch: 16, ..one }),
            ("packed sequences", Self { sequences: Some(16), ..joined.clone() }),
            ("segments", Self { segment_ids: Some(ids), ..joined }),
        ]
    }

    /// Token-level BigBird: a window on each side, 2 global tokens and 3 random keys.
    pub(crate) fn bigbird(self, each_side: usize) -> Self {
        self.pattern(Pattern::bigbird(2 * each_side, 2, 3, 42))
    }

    pub(crate) fn pattern(self, pattern: Pattern) -> Self {
        self.with(|attention| attention.pattern(pattern))
    }

    /// A tensor lists so many random blocks for each key head and each so many rows, in no order.
    pub(crate) fn selected(self, [rows, block, count]: [usize; 3]) -> Self {
        let (blocks, mut random) = (self.lengths.1.div_ceil(block), fastrand::Rng::with_seed(3));
        let shape = (1, self.heads.1, self.lengths.0.div_ceil(rows), count.min(blocks));
        let mut lists = Array4::zeros(shape);
        for mut list in lists.rows_mut() {
            let mut chosen = random.choose_multiple(0..blocks as i32, list.len());
            random.shuffle(&mut chosen);
            list.assign(&ndarray::aview1(&chosen));
        }
        Self { lists: Some(lists), ..self }.pattern(Pattern::selected(rows, block))
    }

    /// The same square blocks as [`selected`](Self::selected) names, as a pattern that the host knows.
    pub(crate) fn fixed(&self, block: usize) -> Self {
        let lists = self.lists.as_ref().unwrap();
        let mut counts = ndarray::Array3::zeros((lists.dim().1, lists.dim().2, lists.dim().2));
        for ((_, head, rows, _), &keys) in lists.indexed_iter() {
            counts[[head, rows, keys as usize]] = 1;
        }
        Self { lists: None, ..self.clone() }.pattern(Pattern::blocks(block, counts))
    }

    /// Global tokens, evenly spread.
    pub(crate) fn scattered_tokens(&self, count: usize) -> Pattern {
        let tokens = self.lengths.1;
        Pattern::global((0..count).map(|nth| ((2 * nth + 1) * tokens / (2 * count) + 5) % tokens))
    }

    /// With padding masks that leave the first eighth of the tokens.
    pub(crate) fn padded(self, masks: &[Input]) -> Self {
        Self { masks: masks.to_vec(), ..self }
    }

    pub(crate) fn on_one_key_head(self) -> Self {
        Self { heads: (self.heads.0, 1), ..self }
    }

    pub(crate) fn causal(self) -> Self {
        self.with(|attention| attention.causal(true))
    }

    pub(crate) fn in_f16(self) -> Self {
        Self { element: Element::F16, ..self }
    }

    pub(crate) fn stored_as(self, storage: Storage) -> Self {
        Self { storage, ..self }
    }

    /// With a backward pass after the forward pass, for the gradient of every input.
    pub(crate) fn with_backward(self) -> Self {
        Self { has_backward: true, ..self }
    }

    /// The workload under each position scheme.
    pub(crate) fn schemes(&self) -> [(&'static str, Self); 4] {
        let (heads, size, reach) = (self.heads.0, self.head_size, self.lengths.1 - 1);
        let under =
            |position, tables| Self { tables, ..self.clone() }.with(|a| a.position(position));
        let shaw = [Input::ShawKeys, Input::ShawValues].map(|input| (input, vec![33, size]));
        let xl = vec![
            (Input::XlKeys, vec![heads, 2 * reach + 1, size]),
            (Input::XlContentBias, vec![heads, size]),
            (Input::XlPositionBias, vec![heads, size]),
        ];
        [
            ("T5", under(Position::t5_two_way(128), vec![(Input::T5Table, vec![32, heads])])),
            ("ALiBi", under(Position::alibi(), Vec::new())),
            ("Shaw, keys and values, clipped at 16", under(Position::shaw(16, 16), shaw.to_vec())),
            ("Transformer-XL, unclipped", under(Position::transformer_xl(reach, reach), xl)),
        ]
    }

    /// DeBERTa v3's buckets: 512 vectors, for distances up to 512.
    pub(crate) fn deberta(&self) -> Self {
        let tables = [Input::DebertaKeys, Input::DebertaQueries];
        let tables = tables.map(|input| (input, vec![self.heads.0, 512, self.head_size])).into();
        let scale = (3.0 * self.head_size as f32).sqrt().recip();
        Self { tables, ..self.clone() }
            .with(|attention| attention.position(Position::deberta(Some(512))).scale(scale))
    }

    pub(crate) fn custom(&self, custom: Custom) -> Self {
        self.clone().with(|attention| attention.custom(custom))
    }

    /// The most nearly square grid that holds the tokens.
    pub(crate) fn image(&self) -> [usize; 2] {
        let tokens = self.lengths.1;
        let lines = (1..=tokens.isqrt()).rfind(|&lines| tokens.is_multiple_of(lines)).unwrap_or(1);
        [lines, tokens / lines]
    }

    /// Square chunks of the image, with Swin's table of biases.
    pub(crate) fn swin(&self, side: usize) -> Self {
        let (shape, table) = (self.image(), vec![self.heads.0, 2 * side - 1, 2 * side - 1]);
        Self { tables: vec![(Input::GridTable, table)], ..self.clone() }
            .with(|attention| attention.position(Position::grid(&shape)))
            .pattern(Pattern::chunks(Some(&shape), &[side, side]))
    }

    fn with(self, change: impl FnOnce(Attention) -> Attention) -> Self {
        Self { attention: change(self.attention), ..self }
    }

    /// Puts the inputs on the device, plans the call, and runs it once.
    pub(crate) fn prepare(&self, engine: &Engine) -> Prepared {
        let mut random = fastrand::Rng::with_seed(1);
        let mut noise = |shape: &[usize]| {
            HostTensor::from(ArrayD::from_shape_simple_fn(shape, || random.f32() - 0.5))
                .cast(self.element)
        };
        let queries = [self.batch, self.heads.0, self.lengths.0, self.head_size];
        let keys = [self.batch, self.heads.1, self.lengths.1, self.head_size];
        let mut arrays = match self.storage {
            Storage::Flat => Arrays::new(noise(&queries), noise(&keys), noise(&keys)),
            Storage::Pages => {
                let pool = [keys[2].div_ceil(16), keys[1], 16, keys[3]];
                let mut pages = Vec::from_iter(0..pool[0] as i32);
                fastrand::Rng::with_seed(2).shuffle(&mut pages);
                Arrays::new(noise(&queries), noise(&pool), noise(&pool))
                    .page_table(&Array2::from_shape_vec((1, pool[0]), pages).unwrap())
                    .lengths(Lengths::cached([keys[2]]))
            }
            Storage::EightBits => {
                let [k, v] = [(); 2].map(|()| noise(&keys).values().mapv(|x| (x * 254.0) as i8));
                let scales = [keys[0], keys[1], keys[2], keys[3].div_ceil(32)];
                let scales = HostTensor::from(ArrayD::from_elem(&scales[..], 1_f32 / 256.0));
                Arrays::new(noise(&queries), k, v)
                    .with(Input::KScales, scales.cast(Element::BF16))
                    .with(Input::VScales, scales.cast(Element::BF16))
            }
        };
        for (input, shape) in &self.tables {
            arrays = arrays.with(*input, noise(shape));
        }
        for &mask in &self.masks {
            arrays =
                arrays.with(mask, Array2::from_shape_fn((1, keys[2]), |(_, at)| at < keys[2] / 8));
        }
        if let Some(count) = self.sequences {
            let starts = (0..=count).map(|item| item * keys[2] / count);
            arrays = arrays.lengths(Lengths::sequences(starts.clone(), starts));
        }
        let arrays = self.segment_ids.iter().cloned().fold(arrays, Arrays::segment_ids);
        let arrays =
            self.lists.iter().cloned().fold(arrays, |all, lists| all.with(Input::Selected, lists));
        let inputs = engine.upload_all(&arrays).unwrap();
        let mut outputs =
            Outputs::new(engine.allocate(Layout::new(self.element, queries)).unwrap());
        if self.has_backward {
            let shape = self.attention.shape(&inputs).unwrap().statistics();
            outputs =
                outputs.with_statistics(engine.allocate(Layout::new(Element::F32, shape)).unwrap());
        }
        let backward = self
            .has_backward
            .then(|| Backward::new(engine, &self.attention, &inputs, &outputs, noise(&queries)));
        let plan = engine.plan(&self.attention, &inputs, &outputs).unwrap();
        let pairs = Coverage::of_arrays(&self.attention, &arrays).unwrap().pairs();
        // As is usual, a backward pass counts as five products.
        let products = if self.has_backward { 7 } else { 2 };
        let flops =
            (pairs / 8_u64.pow(self.masks.len() as u32)) * 2 * products * self.head_size as u64;
        let prepared = Prepared { engine: engine.clone(), plan, inputs, outputs, backward, flops };
        prepared.time();
        prepared
    }
}

/// A workload that is ready to run.
pub(crate) struct Prepared {
    engine: Engine,
    pub(crate) plan: Plan,
    pub(crate) inputs: Tensors,
    pub(crate) outputs: Outputs<Tensor>,
    backward: Option<Backward>,
    /// Of the products, for the pairs that the pattern and the masks allow.
    pub(crate) flops: u64,
}

impl Prepared {
    /// The device's time for one run.
    pub(crate) fn time(&self) -> Duration {
        let Self { inputs, outputs, .. } = self;
        let recording = match &self.backward {
            None => self.plan.recording(inputs, outputs).unwrap(),
            Some(Backward { plan, given, gradients }) => {
                let (forward, saved) = self.plan.saving(inputs, outputs).unwrap();
                forward.then(plan.recording(&saved, given, gradients).unwrap())
            }
        };
        block_on(self.engine.time(&recording)).unwrap()
    }

    /// Of the pass that needs the most.
    pub(crate) fn scratch_bytes(&self) -> u64 {
        let backward = self.backward.as_ref().map_or(0, |backward| backward.plan.scratch_bytes());
        self.plan.scratch_bytes().max(backward)
    }
}

struct Backward {
    plan: BackwardPlan,
    given: OutputGradients<Tensor>,
    gradients: Gradients<Tensor>,
}

impl Backward {
    fn new(
        engine: &Engine,
        attention: &Attention,
        inputs: &Tensors,
        outputs: &Outputs<Tensor>,
        grad_output: HostTensor,
    ) -> Self {
        let given = OutputGradients::new(engine.upload(grad_output).unwrap());
        let mut gradients = Gradients::new();
        for input in inputs.differentiable() {
            let layout = *inputs.get(input).unwrap().layout();
            gradients = gradients.with(input, engine.allocate(layout).unwrap());
        }
        let plan = engine.plan_backward(attention, inputs, outputs, &given, &gradients).unwrap();
        Self { plan, given, gradients }
    }
}
