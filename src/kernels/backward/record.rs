//! Records the backward pass of a band.

use super::{COLLECT, LISTED, OUTPUTS, QUERIES, SELECTED, TILES, TOTALS};
use crate::call::{Job, OUTPUT, Recorder};
use crate::error::Result;
use crate::kernels::skipping::Skipper;
use crate::kernels::{Form, Sums, selection};
use crate::runtime::{LaunchGrid, Scratch, View};
use crate::schedule::Wave;
use crate::spec::Input;
use crate::tensor::{Element, Layout, Window};
use crate::terms::{Hook, RowSums, Tables, Terms};

/// The parameters that say how each part of a line reaches its total.
const DELIVERIES: [&str; 2] = ["head_delivery", "later_delivery"];

/// As `backward/lines.wgsl` numbers them.
enum Delivery {
    Unneeded,
    Added,
    Finished,
}

/// What a part of a line is added to.
enum Total {
    Gradient(Input),
    /// By record, for the terms.
    Sums(View),
}

impl Total {
    fn bind(&self, job: Job, binding: &'static str) -> Job {
        match self {
            Self::Gradient(input) => job.binding(binding, input.gradient_name(), Window::default()),
            Self::Sums(view) => job.viewing(binding, view.clone()),
        }
    }
}

pub(in crate::kernels) fn record(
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
        selection::before(recorder, &wave.list)?;
        let kernels = match wave.list.selected {
            Some(_) => SELECTED,
            None if wave.is_listed => LISTED,
            None => TILES,
        };
        let job = recorder
            .on_tasks(Job::new(kernels[way]), &wave.list)
            .with("parts", wave.parts)
            .with("task_lines", wave.lines)
            .with("line_quads", later_quad + later_quads)
            .with("later_quad", later_quad);
        let totals = totals_of(recorder, summed, &sums);
        let kernel = if wave.is_listed {
            job.clone()
        } else {
            let kernel =
                skipper.before(recorder, number, wave.by_keys, job.clone(), wave.step_pairs)?;
            delivering(recorder, kernel, wave, &totals)
        };
        // Lines that a task leaves empty take their time too.
        let pairs = wave.lines.next_multiple_of(64) * wave.list.most_steps * wave.step_pairs;
        let work = pairs as u64 * (2 * (head_size + value_size)) as u64;
        recorder.run(kernel, LaunchGrid { workgroups: wave.list.tasks * band.repeats(), work })?;

        let job =
            job.named(COLLECT[way]).with("tiles", wave.tiles.0).with("tile_count", wave.tiles.1);
        let parts = [(0, head_size), (later_quad, if wave.by_keys { value_size } else { 4 })];
        for ((first_quad, columns), totals) in parts.into_iter().zip(totals) {
            // Neighbouring threads should take neighbouring quads on a GPU, and load little on a CPU.
            let threads = if form.is_software { 1 } else { columns.div_ceil(4) };
            let job = job.clone().with("first_quad", first_quad).with("columns", columns);
            let job = job.with("line_threads", threads);
            let elements = columns / threads * (2 + wave.parts.div_ceil(wave.tiles.1.max(1)));
            let lines = band.repeats() * wave.tiles.1 * wave.lines;
            for total in totals.iter().filter(|_| lines > 0) {
                let grid = LaunchGrid::plain(lines * threads, elements);
                recorder.run(total.bind(job.clone(), "totals"), grid)?;
            }
        }
    }
    terms.add_gradients(recorder, tables, &sums)
}

/// Those of each part of a line.
fn totals_of(recorder: &Recorder<'_>, summed: Sums, sums: &RowSums) -> [Vec<Total>; 2] {
    let of_terms = [&sums.queries, &sums.tallies];
    std::array::from_fn(|part| {
        let wanted = summed.inputs()[part].filter(|&input| recorder.gradient(input).is_some());
        let of_terms = of_terms[part].clone().filter(|_| !summed.by_keys);
        wanted.map(Total::Gradient).into_iter().chain(of_terms.map(Total::Sums)).collect()
    })
}

/// Gives a kernel the totals that its direct tasks write.
fn delivering(recorder: &Recorder<'_>, mut job: Job, wave: &Wave, totals: &[Vec<Total>; 2]) -> Job {
    for ((binding, parameter), totals) in TOTALS.into_iter().zip(DELIVERIES).zip(totals) {
        let finished = |input| recorder.finished.iter().find(|(own, _)| *own == input);
        let (bound, delivery) = match totals.first().filter(|_| wave.has_direct_tasks) {
            Some(&Total::Gradient(input)) if let Some((_, view)) = finished(input) => {
                (job.replacing(binding, input.gradient_name(), view.clone()), Delivery::Finished)
            }
            Some(total) => (total.bind(job, binding), Delivery::Added),
            // It still needs a buffer, and one to itself.
            None => {
                let unused = View::scratch(Scratch(binding), Layout::new(Element::F32, [4]));
                (job.viewing(binding, unused), Delivery::Unneeded)
            }
        };
        job = bound.with(parameter, delivery as usize);
    }
    job
}
