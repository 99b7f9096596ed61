//! A call's bands, with their schedules on the device.

use std::cell::Cell;
use std::sync::Arc;

use super::housing::{Home, Housing};
use crate::call::{Access, Call, OUTPUT, Operand, Recorder};
use crate::error::Result;
use crate::kernels::{Form, lay_out_skipping};
use crate::runtime::{Buffer, Commands, LoopWatch, Params, Resource, Runtime, View};
use crate::schedule::{
    Axis, Backward, Band, Geometry, Needs, Problem, Region, Side, Visibility, Walk, Words,
    schedule, schedule_with,
};
use crate::spec::{Attention, Input, Layouts};
use crate::terms::{Tables, Terms};

/// The most that a plan keeps of a visibility pass's answers, which grow with the pairs. The bands
/// past that find theirs again in each recording.
const REMEMBERED_BYTES: u64 = 256 << 20;

#[derive(Debug)]
pub(super) struct Scheduled {
    /// Without its offsets, which a schedule leaves room for.
    pub(super) call: Call,
    /// The results that the kernels cannot write themselves.
    pub(super) indirect: Vec<&'static str>,
    terms: Terms,
    bands: Vec<ScheduledBand>,
    buffers: Vec<Buffer>,
}

#[derive(Debug)]
struct ScheduledBand {
    band: Band,
    tables: Tables,
    params: Params,
    schedule: Home,
}

impl Scheduled {
    pub(super) fn new(
        runtime: &Runtime,
        attention: &Attention,
        forms: &[Form],
        call: &Call,
        indirect: Vec<&'static str>,
        visibility: Visibility,
        terms: Terms,
    ) -> Result<Arc<Self>> {
        let is_staged = forms.iter().any(|form| form.geometry.is_staged());
        let tensors =
            call.operands.iter().map(|&Operand { layout, axes: [a, b, c, last], .. }| {
                // The staged kernel scores whole rows.
                (layout, [a, b, c, if is_staged && last == Axis::Key { Axis::Whole } else { last }])
            });
        let limits = runtime.limits();
        let geometry = |form: &Form| Geometry {
            writes_output: form.geometry.writes_output && !indirect.contains(&OUTPUT),
            ..form.geometry
        };
        let problem = Problem {
            visibility,
            first_row: call.rows.start,
            rows: call.rows.len(),
            tensors: tensors.collect(),
            lists: call.lists(attention),
            forms: forms.iter().map(geometry).collect(),
            limits,
        };
        let spare_quads = Cell::new((REMEMBERED_BYTES.min(limits.binding_bytes) / 16) as usize);
        let lay_out = |band: &Band, words: &mut Words| {
            let mut tables = terms.lay_out(call, band, words)?;
            lay_out_skipping(band, &terms, &mut tables, words, spare_quads.get());
            Ok((tables.needs(band), tables))
        };
        // A cache's next call has other lengths. But a visibility pass keeps its answers in the schedule.
        let is_fixed = terms.visibility().is_none();
        let is_step = is_fixed && call.batch.filled().is_cache() && !call.is_backward();
        let (mut bands, mut housing) = (Vec::new(), Housing::new(runtime, is_step));
        let emit = |band: Band, tables: Tables, words: &[u8]| {
            spare_quads.update(|spare| spare.saturating_sub(tables.remembered.len()));
            let params = forms[band.form].params(attention, call, &band).and(&tables.params);
            let has_other_heads = band.region.heads().len() < call.shape.heads;
            let home = if is_fixed && has_other_heads {
                housing.share(words)
            } else {
                housing.house(words)
            };
            home.map(|schedule| bands.push(ScheduledBand { band, tables, params, schedule }))
        };
        match forms.iter().find_map(|form| form.backward) {
            None => schedule(&problem, lay_out, emit)?,
            Some(backward) => {
                let of_keys =
                    [Input::K, Input::V, Input::KGlobal, Input::VGlobal].map(Input::gradient_name);
                let shares_keys = of_keys.iter().any(|name| is_shared(call, name));
                let narrowed = |side: Option<Side>, gradients: &[&str]| {
                    let is_reachable = !gradients.iter().any(|name| indirect.contains(name));
                    side.map(|side| Side { is_direct: side.is_direct && is_reachable, ..side })
                };
                let of_rows = [Input::Q, Input::QGlobal].map(Input::gradient_name);
                let by_rows = narrowed(backward.by_rows, &of_rows);
                let by_keys = narrowed(backward.by_keys, &of_keys);
                let backward = Backward { by_rows, by_keys, shares_keys, ..backward };
                schedule_with(&backward, &problem, lay_out, emit)?;
            }
        }
        let buffers = housing.finish()?;
        Ok(Arc::new(Self { call: call.without_offsets(), indirect, terms, bands, buffers }))
    }

    pub(super) fn record(
        &self,
        runtime: &Runtime,
        forms: &[Form],
        call: &Call,
        layouts: &Layouts,
        views: &[&View],
        finished: &[(Input, View)],
    ) -> Result<Commands> {
        let of_recording = self.terms.record_params(layouts);
        let mut commands = Commands::new(runtime);
        let is_watched = self.terms.has_watched_loops(runtime);
        let loop_watch =
            is_watched.then(|| LoopWatch::start(runtime, &mut commands)).transpose()?;
        for (index, ScheduledBand { band, tables, params, schedule }) in
            self.bands.iter().enumerate()
        {
            commands.is_step |= matches!(schedule, Home::Inline(_));
            let schedule = match schedule {
                Home::Buffer(buffer, bytes) => {
                    Resource::Buffer(&self.buffers[*buffer], bytes.clone())
                }
                Home::Inline(words) => Resource::Inline(words),
            };
            let form = &forms[band.form];
            let (pipelines, commands) = (&form.pipelines, &mut commands);
            let params = &params.clone().and(&of_recording);
            let mut recorder = Recorder {
                runtime,
                call,
                views,
                finished,
                pipelines,
                band,
                is_first: index == 0,
                schedule,
                params,
                loop_watch: loop_watch.as_ref(),
                commands,
            };
            form.record(&mut recorder, &self.terms, tables)?;
        }
        if let Some(watch) = loop_watch {
            for (result, view) in
                call.operands.iter().zip(views).filter(|(own, _)| own.access == Access::Written)
            {
                watch.spoil(runtime, &mut commands, (result.name, view))?;
            }
        }
        Ok(commands)
    }

    /// The rows of the gradient of `q`, `k` or `v` that the kernels write, if each has one direct
    /// task at most and nothing else touches it. The gradient then needs no sums.
    pub(super) fn finished_rows(&self, runtime: &Runtime, input: Input) -> Option<usize> {
        let (call, by_keys) = (&self.call, input != Input::Q);
        let is_touched = self.terms.add_to(input, call) || self.terms.has_watched_loops(runtime);
        if is_touched || is_shared(call, input.gradient_name()) || call.has(Input::QGlobal) {
            return None;
        }
        let rows = self.bands.iter().map(|ScheduledBand { band, .. }| {
            let Walk::Backward(waves) = &band.walk else { return None };
            let Region { items, rows, .. } = &band.region;
            let [first, last] =
                [items.start, items.end - 1].map(|own| call.batch.rows(own, &call.shape));
            let has_keys_to_itself = !band.is_global
                && *rows == (first.start..last.end)
                && band.region.members.len() == call.shape.group();
            match Vec::from_iter(waves.iter().filter(|wave| wave.by_keys == by_keys))[..] {
                [] => Some(0),
                [wave] if wave.parts == 0 && (has_keys_to_itself || !by_keys) => {
                    Some(wave.all_lines * band.repeats())
                }
                _ => None,
            }
        });
        rows.sum()
    }

    pub(super) fn uses(&self, form: usize) -> bool {
        self.bands.iter().any(|own| own.band.form == form)
    }

    /// The largest need of each scratch buffer, and all the schedules.
    pub(super) fn scratch_bytes(&self) -> u64 {
        let most = |need: fn(&Needs) -> u64| {
            self.bands.iter().map(|own| need(&own.band.needs)).max().unwrap_or(0)
        };
        most(|needs| needs.state)
            + most(|needs| needs.tables)
            + most(|needs| needs.scores)
            + most(Needs::whole_selection)
            + self.schedule_bytes()
    }

    pub(super) fn schedule_bytes(&self) -> u64 {
        let inline = self.bands.iter().map(|own| match &own.schedule {
            Home::Inline(words) => words.len() as u64,
            Home::Buffer(..) => 0,
        });
        self.buffers.iter().map(Buffer::size).chain(inline).sum()
    }
}

/// Whether several items add to the same rows of a gradient.
fn is_shared(call: &Call, gradient: &str) -> bool {
    call.layout(gradient).is_some_and(|sums| sums.dims()[0] < call.shape.row_items())
}
