//! The backward pass of a band: it prepares each row, finds the pairs' gradients by rows and by
//! keys, and collects the tasks' sums.

use super::choice::{choose_backward, is_small};
use super::form::compile_all;
use super::product::Product;
use super::skipping::{self, Skipper};
use super::{Form, Hardware, Sums, TiledKernel};
use crate::call::{Binder, Call, Job, OUTPUT, PREPARED, Recorder, STATISTICS};
use crate::error::Result;
use crate::runtime::{LaunchGrid, Shader, Storage, Summation};
use crate::schedule::{Backward, Geometry, Order, Side, Wave};
use crate::spec::{Attention, GRAD_LSE, GRAD_OUTPUT, Input};
use crate::tensor::Window;
use crate::terms::{Hook, RowSums, Tables, Terms};

const QUERIES: &str = "queries";
const OUTPUTS: &str = "outputs";
/// Each by rows, and by keys.
const TILES: [&str; 2] = ["tiles by rows", "tiles by keys"];
const LISTED: [&str; 2] = ["listed by rows", "listed by keys"];
const COLLECT: [&str; 2] = ["collect by rows", "collect by keys"];

impl Sums {
    /// What one way must sum for a call, unless the call has no use for that way.
    fn of(call: &Call, terms: &Terms, by_keys: bool) -> Option<Self> {
        let (heads, values, keeps) = if by_keys {
            (call.wants(Input::K), call.wants(Input::V), false)
        } else {
            (
                call.wants(Input::Q) || terms.reads_queries(call),
                false,
                terms.has(Hook::KeepGradients, call),
            )
        };
        (heads || values || keeps).then_some(Self { by_keys, heads, values })
    }

    /// The quads of the two parts of a line, as `backward/sums.wgsl` has them.
    fn line(self, call: &Call, terms: &Terms) -> [usize; 2] {
        let tallies = !self.by_keys && terms.has(Hook::TallyGradients, call);
        let [head, value] =
            [call.shape.head_size, call.shape.value_size].map(|size| size.div_ceil(4));
        [usize::from(self.heads) * head, usize::from(self.values) * value + usize::from(tallies)]
    }
}

impl Form {
    pub(crate) fn backward(
        hardware: &Hardware,
        attention: &Attention,
        call: &Call,
        terms: &Terms,
    ) -> Result<Self> {
        Summation::of_floats(&hardware.runtime)?;
        let choose = |sums| choose_backward(hardware, &call.shape, terms, sums);
        let all_sums =
            [false, true].into_iter().filter_map(|by_keys| Sums::of(call, terms, by_keys));
        let ways: Vec<_> = all_sums.map(|sums| Ok((sums, choose(sums)?))).collect::<Result<_>>()?;
        let product = Product::new(hardware, is_small(hardware, &call.shape));
        let (pipelines, product_rows) = compile_all(hardware, product, call, |binder| {
            let has_lists = attention.pattern.listed_keys() > 0;
            let kernels = ways
                .iter()
                .flat_map(|(sums, (_, tile))| kernels(*sums, tile, has_lists, terms, binder));
            let all =
                terms.passes(binder).into_iter().chain(preparations(terms, binder)).chain(kernels);
            all.map(|(job, shader)| (job, shader.define("is_backward", true))).collect()
        })?;
        let [by_rows, by_keys] = [false, true].map(|by_keys| {
            let (sums, (_, tile)) = ways.iter().find(|(sums, _)| sums.by_keys == by_keys)?;
            Some(Side { tile: tile.shape, line_quads: sums.line(call, terms).iter().sum() })
        });
        // A call that wants only what needs no pair still has a family.
        let (family, tile) = match ways.into_iter().next() {
            Some((_, chosen)) => chosen,
            None => choose(Sums { by_keys: false, heads: true, values: false })?,
        };
        Ok(Self {
            family,
            configuration: Some(tile.name),
            geometry: Geometry { order: Order::Tiled(tile.shape), product_rows },
            pipelines,
            backward: Some(Backward { by_rows, by_keys, shares_keys: false }),
            is_software: hardware.is_software(),
            binds_output: false,
        })
    }
}

fn preparations(terms: &Terms, binder: &Binder<'_>) -> [(&'static str, Shader); 2] {
    let preparing = |pass, hooks| {
        let shader =
            Binder::on_band("backward/prepare").define("pass", pass).buffer(PREPARED, true);
        terms.hook(shader, binder, hooks)
    };
    let outputs = preparing(OUTPUTS, &[Hook::Slope, Hook::Rows])
        .reads("attended", binder.quads(OUTPUT))
        .reads(GRAD_OUTPUT, binder.quads(GRAD_OUTPUT))
        .reads(GRAD_LSE, binder.scalars(GRAD_LSE))
        .reads(STATISTICS, binder.scalars(STATISTICS));
    [
        (QUERIES, preparing(QUERIES, &[Hook::Query]).reads("q", binder.quads("q"))),
        (OUTPUTS, outputs),
    ]
}

fn kernels(
    sums: Sums,
    tile: &TiledKernel,
    has_lists: bool,
    terms: &Terms,
    binder: &Binder<'_>,
) -> Vec<(&'static str, Shader)> {
    let way = usize::from(sums.by_keys);
    let of_way = |shader: Shader| {
        let shader =
            shader.define("by_keys", sums.by_keys).define("pass", ["by_rows", "by_keys"][way]);
        shader.buffer("schedule", false).buffer("state", true)
    };
    let of_rows: &[_] =
        if sums.by_keys { &[] } else { &[Hook::Rows, Hook::KeepGradients, Hook::TallyGradients] };
    let differentiating = |shader, tile_rows: usize, step_keys: usize| {
        let shader = of_way(shader)
            .define("sums_heads", sums.heads)
            .define("sums_values", sums.values)
            .define("tile_rows", tile_rows)
            .define("step_keys", step_keys)
            .buffer(PREPARED, false)
            .reads("k", binder.quads("k"))
            .reads("v", binder.quads("v"));
        terms.hook(shader, binder, &[Hook::DIFFERENTIATING, of_rows].concat())
    };
    let collect = of_way(Shader::new("backward/collect")).writes("totals", Storage::FLOATS);
    let collect = terms.hook(collect, binder, if sums.by_keys { &[] } else { &[Hook::Spoil] });
    let mut shaders = vec![
        (
            TILES[way],
            differentiating(
                tile.shader.clone().define("skips_hidden", terms.visibility().is_some()),
                tile.shape.rows,
                tile.shape.step_keys,
            ),
        ),
        (COLLECT[way], collect),
    ];
    shaders.extend(skipping::shaders(&tile.shape, sums.by_keys, terms, binder));
    shaders.extend(
        has_lists.then(|| (LISTED[way], differentiating(Shader::new("backward/listed"), 1, 1))),
    );
    shaders
}

pub(super) fn record(
    form: &Form,
    recorder: &mut Recorder<'_>,
    waves: &[Wave],
    skipper: &Skipper,
    terms: &Terms,
    tables: &Tables,
) -> Result<()> {
    let (band, call) = (recorder.band, recorder.call);
    let (head_size, value_size) = (call.shape.head_size, call.shape.value_size);
    recorder.run(Job::new(QUERIES), LaunchGrid::plain(band.records(), 2 * head_size))?;
    let outputs = Job::new(OUTPUTS)
        .binding("attended", OUTPUT, Window::default())
        .with("farthest", band.distances.0.abs().max(band.distances.1.abs()) as f32);
    recorder.run(outputs, LaunchGrid::plain(band.records(), 3 * value_size))?;

    let mut zeros = |is_needed: bool, name, columns| {
        is_needed.then(|| recorder.zeros(name, recorder.by_record(columns))).transpose()
    };
    let sums = RowSums {
        queries: zeros(terms.reads_queries(call), "query gradients", head_size)?,
        tallies: zeros(terms.has(Hook::TallyGradients, call), "tallies", 4)?,
    };
    for (number, wave) in waves.iter().enumerate() {
        let Some(summed) = Sums::of(call, terms, wave.by_keys) else { continue };
        let (way, [later_quad, later_quads]) =
            (usize::from(wave.by_keys), summed.line(call, terms));
        let job = |name| {
            Job::new(name)
                .on_slots(band.region.chunk(wave.chunk))
                .with("tasks", wave.tasks)
                .with("task_lines", wave.lines)
                .with("line_quads", later_quad + later_quads)
                .with("later_quad", later_quad)
        };
        let kernel = job(if wave.is_listed { LISTED[way] } else { TILES[way] });
        let kernel = kernel.with("series", wave.series.0).with("series_count", wave.series.1);
        let kernel = if wave.is_listed {
            kernel
        } else {
            skipper.before(recorder, number, wave.by_keys, kernel, wave.step_pairs)?
        };
        // Lines that a task leaves empty take their time too.
        let pairs = wave.lines.next_multiple_of(64) * wave.most_steps * wave.step_pairs;
        let work = pairs as u64 * (2 * (head_size + value_size)) as u64;
        recorder.run(kernel, LaunchGrid { workgroups: wave.tasks * band.repeats(), work })?;

        let collect =
            job(COLLECT[way]).with("tiles", wave.tiles.0).with("tile_count", wave.tiles.1);
        let into_gradient = |input: Input| {
            let job = collect.clone().binding("totals", input.gradient_name(), Window::default());
            recorder.gradient(input).map(|_| job)
        };
        let into_view =
            |view: &Option<_>| view.clone().map(|view| collect.clone().viewing("totals", view));
        let receivers = if wave.by_keys {
            vec![
                (into_gradient(Input::K), 0, head_size),
                (into_gradient(Input::V), later_quad, value_size),
            ]
        } else {
            vec![
                (into_gradient(Input::Q), 0, head_size),
                (into_view(&sums.queries), 0, head_size),
                (into_view(&sums.tallies), later_quad, 4),
            ]
        };
        for (job, first_quad, columns) in receivers {
            let Some(job) = job else { continue };
            // Neighbouring threads should take neighbouring quads on a GPU, and load little on a CPU.
            let threads = if form.is_software { 1 } else { columns.div_ceil(4) };
            let job = job
                .with("first_quad", first_quad)
                .with("columns", columns)
                .with("line_threads", threads);
            let elements = columns / threads * (2 + wave.tasks.div_ceil(wave.tiles.1));
            recorder.run(
                job,
                LaunchGrid::plain(band.repeats() * wave.tiles.1 * wave.lines * threads, elements),
            )?;
        }
    }
    terms.add_gradients(recorder, tables, &sums)
}
