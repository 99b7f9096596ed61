//! Chooses and compiles the shaders that a plan may need.

use super::Engine;
use super::call::{CONTENT, Call, LSE, OUTPUT, POSITION, WEIGHTS, global_name};
use super::pipeline::Pipeline;
use crate::inputs::Filled;
use crate::pattern::Part;
use crate::plan::{KernelShapes, ProductTile, Target, Tile};
use crate::position::Scheme;
use crate::shader::{Shader, Storage};
use crate::{Attention, Input, Result, Shape};

/// The job of one shader in a call.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Stage {
    T5Terms,
    ContentBias,
    VectorTerms,
    Tiles(Tile),
    Combine,
    Listed,
    Products,
    Bias,
    Softmax,
    Values,
    ShawValues,
    Settle,
    Output,
    Lse,
    /// Writes the output of this name.
    Export(&'static str),
}

/// A plan's pipelines, with the sizes that they were generated for.
#[derive(Debug)]
pub(super) struct Kernels {
    pub(super) sizes: Sizes,
    /// For each stage: the pipeline for most rows, and that for global rows.
    pipelines: Vec<(Stage, [Pipeline; 2])>,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Sizes {
    pub(super) target: Target,
    pub(super) shapes: KernelShapes,
    /// For products whose columns are keys or distances.
    pub(super) pair_product: ProductTile,
    /// For products whose columns are those of the values.
    pub(super) value_product: ProductTile,
    /// The listed keys that a thread takes at once, or 0 if the pattern lists none.
    pub(super) list_step: usize,
    /// The quads that one thread combines.
    pub(super) combined_quads: usize,
    /// Whether tiles and their merging can write the output themselves, where nothing follows them.
    pub(super) binds_output_early: bool,
}

impl Kernels {
    pub(super) fn compile(
        engine: &Engine,
        attention: &Attention,
        call: &Call,
        is_staged: bool,
    ) -> Result<Self> {
        let sizes = Sizes::choose(engine, attention, call, is_staged);
        let compile = |stage| {
            let pipeline = |is_global| {
                engine.pipeline(Variant { attention, call, sizes, is_global }.shader(stage))
            };
            Ok((stage, [pipeline(false)?, pipeline(call.has(Input::QGlobal))?]))
        };
        let stages = stages(attention, call, &sizes);
        Ok(Self { sizes, pipelines: stages.into_iter().map(compile).collect::<Result<_>>()? })
    }

    /// The stage's pipeline, unless the call has no use for the stage.
    pub(super) fn get(&self, stage: Stage, is_global: bool) -> Option<&Pipeline> {
        let found = self.pipelines.iter().find(|(known, _)| *known == stage);
        found.map(|(_, pipelines)| &pipelines[usize::from(is_global)])
    }
}

impl Sizes {
    fn choose(engine: &Engine, attention: &Attention, call: &Call, is_staged: bool) -> Self {
        let shape = call.computed_shape();
        let Shape { batch, heads, queries, keys, head_size, value_size, .. } = shape;
        // Tiles for larger heads take longer to compile.
        let is_small =
            engine.is_small(&[batch, heads, queries, keys], 256 * (head_size + value_size));
        let (target, rows) = (engine.target(), queries.saturating_mul(shape.group()));
        let narrow_rows = if is_small {
            Some(1)
        } else if rows <= Tile::FEW_ROWS {
            Some(rows)
        } else if call.filled != Filled::All {
            // A plan for a cache serves its prompt and then each step.
            Some(shape.group())
        } else {
            attention.pattern.has_global_part().then_some(shape.group().max(2))
        };
        let has_vectors = matches!(attention.position.0, Scheme::Shaw { .. } | Scheme::Xl { .. });
        let product =
            |columns| ProductTile::new(target, columns, is_small || queries <= Tile::FEW_ROWS);
        let pair_product = match attention.position.0 {
            // Its table is seldom clipped, which makes this product as large as that with the keys.
            Scheme::Xl { .. } if !is_staged => product(usize::MAX).widened(),
            _ => product(usize::MAX),
        };
        let listed = attention.pattern.parts.iter().map(|part| match *part {
            Part::Random { count, block: 1, .. } => count.min(4),
            _ => 0,
        });
        let is_wide = !is_staged && !is_small && rows > Tile::FEW_ROWS;
        let shapes = KernelShapes {
            wide: is_wide.then(|| Tile::wide(target, head_size, value_size)),
            narrow: narrow_rows
                .filter(|_| !is_staged)
                .map(|rows| Tile::narrow(target, head_size, value_size, rows)),
            product_rows: (is_staged || has_vectors).then(|| pair_product.rows()),
        };
        Self {
            target,
            shapes,
            pair_product,
            value_product: product(value_size),
            list_step: listed.sum::<usize>().min(4),
            combined_quads: if target == Target::Gpu { 1 } else { 4 },
            binds_output_early: call.layout(OUTPUT).is_some_and(|to| Storage::quads(to).in_quads)
                && !is_settled(call)
                && !call.has(Input::ShawValues)
                // With a bias there may be no binding to spare.
                && !call.has(Input::Bias),
        }
    }
}

fn stages(attention: &Attention, call: &Call, sizes: &Sizes) -> Vec<Stage> {
    let mut stages = match attention.position.0 {
        Scheme::None | Scheme::Alibi { .. } => vec![],
        Scheme::T5 { .. } => vec![Stage::T5Terms],
        Scheme::Shaw { .. } => vec![Stage::VectorTerms],
        Scheme::Xl { .. } => vec![Stage::ContentBias, Stage::VectorTerms],
    };
    if sizes.shapes.is_staged() {
        stages.extend([Stage::Products, Stage::Bias, Stage::Softmax, Stage::Values]);
    } else {
        stages.extend(
            [sizes.shapes.wide, sizes.shapes.narrow].into_iter().flatten().map(Stage::Tiles),
        );
        stages.push(Stage::Combine);
        stages.extend((sizes.list_step > 0).then_some(Stage::Listed));
    }
    stages.extend(call.has(Input::ShawValues).then_some(Stage::ShawValues));
    stages.extend(is_settled(call).then_some(Stage::Settle));
    let outputs = [CONTENT, POSITION, WEIGHTS].map(|name| (name, Stage::Export(name)));
    let outputs = [(OUTPUT, Stage::Output), (LSE, Stage::Lse)].into_iter().chain(outputs);
    stages.extend(outputs.filter(|(name, _)| call.operand(name).is_some()).map(|(_, stage)| stage));
    stages
}

fn is_settled(call: &Call) -> bool {
    call.has(Input::Sinks) || call.has(Input::QueryMask)
}

/// Everything that a shader's text depends on.
struct Variant<'a> {
    attention: &'a Attention,
    call: &'a Call,
    sizes: Sizes,
    is_global: bool,
}

impl Variant<'_> {
    fn shader(&self, stage: Stage) -> Shader {
        let Sizes { pair_product, value_product, list_step, combined_quads, .. } = self.sizes;
        let scheme = self.attention.position.0.name();
        let (quads, scalars) = (|name| self.quads(name), |name| self.scalars(name));
        let on_band = |template| Shader::new(template).buffer("schedule", false);
        match stage {
            Stage::T5Terms => on_band("position/t5_terms")
                .buffer("terms", true)
                .reads("t5_table", scalars("t5_table")),
            Stage::ContentBias => on_band("position/content_bias")
                .buffer("terms", true)
                .reads("xl_content_bias", quads("xl_content_bias")),
            Stage::VectorTerms => on_band("position/vector_terms")
                .define("scheme", scheme)
                .product(pair_product)
                .buffer("terms", true)
                .reads("q", quads("q"))
                .reads("vectors", quads("shaw_keys").or(quads("xl_keys")))
                .reads("xl_position_bias", quads("xl_position_bias")),
            Stage::Tiles(tile) => self.tile_shader(tile),
            Stage::Combine => self
                .on_state("fused/combine")
                .writes("output", self.early_output())
                .define("thread_quads", combined_quads),
            Stage::Listed => self.attending("fused/listed").define("step_keys", list_step),
            Stage::Products => {
                let shader =
                    on_band("staged/products").product(pair_product).buffer("scores", true);
                let shader = shader.reads("q", quads("q")).reads("k", quads("k"));
                if scheme == "xl" {
                    shader.define("scheme", scheme).buffer("terms", true)
                } else {
                    shader
                }
            }
            Stage::Bias => self.scoring("staged/bias").buffer("scores", true),
            Stage::Softmax => self.on_state("staged/softmax").buffer("scores", true),
            Stage::Values => on_band("staged/values")
                .product(value_product)
                .buffer("state", true)
                .buffer("scores", true)
                .reads("v", scalars("v"))
                .reads("key_mask", scalars("key_mask")),
            Stage::ShawValues => self
                .on_state("position/shaw_values")
                .product(value_product)
                .buffer("terms", true)
                .reads("vectors", scalars("shaw_values")),
            Stage::Settle => self
                .on_state("settle")
                .reads("sinks", scalars("sinks"))
                .reads("query_mask", scalars("query_mask")),
            Stage::Output => self.finishing("output").writes("output", quads(OUTPUT)),
            Stage::Lse => self.finishing("lse").writes("lse", scalars(LSE)),
            Stage::Export(name) => {
                let shader = self.finishing("staged/export").define("quantity", name);
                let shader = shader.buffer("scores", true).writes("pairs", scalars(name));
                if name == POSITION { self.with_terms(shader) } else { shader }
            }
        }
    }

    fn tile_shader(&self, tile: Tile) -> Shader {
        let template = if tile.target == Target::Gpu { "fused/gpu_tile" } else { "fused/cpu_tile" };
        self.attending(template)
            .writes("output", self.early_output())
            .define("adds_lists", self.sizes.list_step > 0 && tile.longest_list() > 0)
            .define("row_threads", tile.row_threads)
            .define("thread_rows", tile.thread_rows)
            .define("step_keys", tile.step_keys)
            .define("head_quads", tile.head_quads)
            .define("value_quads", tile.value_quads)
            .define(
                "shares_loads",
                tile.target == Target::Cpu { shuffles: true } && tile.row_threads > 1,
            )
    }

    /// A shader that includes `common/softmax.wgsl`, which tells only ALiBi from other schemes.
    fn on_state(&self, template: &'static str) -> Shader {
        let is_alibi = matches!(self.attention.position.0, Scheme::Alibi { .. });
        Shader::new(template)
            .define("scheme", if is_alibi { "alibi" } else { "none" })
            .define("shaw_values", self.call.has(Input::ShawValues))
            .buffer("schedule", false)
            .buffer("state", true)
    }

    /// A shader that includes `common/totals.wgsl`.
    fn finishing(&self, template: &'static str) -> Shader {
        self.on_state(template)
            .define("shaw_values", false)
            .define("is_settled", is_settled(self.call))
    }

    fn with_terms(&self, shader: Shader) -> Shader {
        match &self.attention.position.0 {
            Scheme::None | Scheme::Alibi { .. } => shader,
            scheme => shader
                .define("scheme", scheme.name())
                .define("has_terms", true)
                .buffer("terms", true),
        }
    }

    /// A shader that includes `common/score.wgsl`.
    fn scoring(&self, template: &'static str) -> Shader {
        self.with_terms(self.on_state(template))
            .define("softcap", self.attention.softcap.is_some())
            .reads("bias", self.scalars("bias"))
            .reads("key_mask", self.scalars("key_mask"))
    }

    /// A shader that goes from queries, keys and values to partial results.
    fn attending(&self, template: &'static str) -> Shader {
        let reads = |shader: Shader, name| shader.reads(name, self.quads(name));
        ["q", "k", "v"].into_iter().fold(self.scoring(template), reads)
    }

    fn early_output(&self) -> Option<Storage> {
        self.quads(OUTPUT).filter(|_| self.sizes.binds_output_early)
    }

    fn quads(&self, name: &'static str) -> Option<Storage> {
        self.call.layout(if self.is_global { global_name(name) } else { name }).map(Storage::quads)
    }

    fn scalars(&self, name: &'static str) -> Option<Storage> {
        self.quads(name).map(|storage| Storage { in_quads: false, ..storage })
    }
}
