//! DeBERTa (He et al.): with `u` the distance's bucket, the product is
//! `q·k + q·deberta_keys[u] + k·deberta_queries[u]`.
//!
//! Passes before the kernel multiply each query and each key with each bucket's vector.

use std::sync::OnceLock;

use num_bigint::BigUint;

use super::distances::Reach;
use super::pairs::Pairs;
use super::vectors::Vectors;
use super::{Gradient, Hook, Kind, RowSums, Tables, Term, TermInput, pass, with_tables};
use crate::call::{Binder, Call, Job, Recorder};
use crate::error::{Error, Result};
use crate::runtime::{Shader, View};
use crate::schedule::{Axes, Axis, Band, Words};
use crate::spec::{Input, Layouts, Scheme, Shape};
use crate::tensor::{Element, Extent, Layout};

const AXES: Axes = [Axis::Whole, Axis::Head, Axis::Whole, Axis::Whole];
const PAIRS: Pairs = Pairs("deberta_gradients");
/// The gradients of the tables for each record, and of those for each key.
const FOLDED: [&str; 2] = ["deberta_by_rows", "deberta_by_keys"];
/// The factors of those two.
const FACTORS: [[Input; 2]; 2] =
    [[Input::Q, Input::DebertaKeys], [Input::K, Input::DebertaQueries]];
/// Keeps the exact arithmetic quick. Published models have 256 or 512.
const MOST_SPAN: usize = 1 << 15;
/// Past every distance of a call.
const FAR: u64 = 1 << 31;

pub(super) const KIND: Kind = Kind {
    name: "deberta",
    is_position_scheme: true,
    inputs: &[
        TermInput::needed(Input::DebertaKeys, AXES),
        TermInput::needed(Input::DebertaQueries, AXES),
    ],
    build: |attention, layouts| {
        let Scheme::Deberta { max_distance } = attention.position.0 else { return None };
        let span = layouts.get(Input::DebertaKeys).map_or(0, |table| table.dims()[2] / 2);
        Some(Box::new(Deberta {
            span,
            max_distance,
            has_scale: attention.scale.is_some(),
            last_distances: OnceLock::new(),
        }))
    },
};

#[derive(Debug)]
struct Deberta {
    span: usize,
    max_distance: Option<usize>,
    has_scale: bool,
    /// For each `x` below the span, the greatest `|d|` whose bucket is at most `x` from the middle.
    last_distances: OnceLock<Vec<u64>>,
}

impl Deberta {
    fn last_distances(&self) -> &[u64] {
        let middle = self.span / 2;
        let last = |x: usize| match self.max_distance {
            Some(most) if x >= middle => last_distance(middle as u64, most as u64 - 1, x - middle),
            _ => x as u64,
        };
        self.last_distances.get_or_init(|| (0..self.span).map(last).collect())
    }

    /// The row of both inputs for a distance.
    fn bucket(&self, distance: i64) -> usize {
        let x = self.last_distances().partition_point(|&last| last < distance.unsigned_abs());
        if distance > 0 { self.span - x } else { (self.span + x).min(2 * self.span - 1) }
    }

    /// The least and the greatest distance that a band needs a bucket for.
    fn distances(&self, band: &Band) -> (i64, i64) {
        let reach = (self.last_distances()[self.span - 1] + 1) as usize;
        Reach { left: reach, right: reach }.of(band)
    }

    fn vectors(&self, band: &Band, input: Input) -> Vectors {
        let (lowest, highest) = self.distances(band);
        Vectors { input, rows: self.bucket(highest)..self.bucket(lowest) + 1 }
    }

    /// The columns of a band's tables, and the words from one of their lines to the next.
    fn columns(&self, band: &Band) -> (usize, usize) {
        let columns = self.vectors(band, Input::DebertaKeys).rows.len();
        (columns, columns.next_multiple_of(4))
    }

    /// Of the tables for each record, or of those for each key.
    fn words(&self, band: &Band, by_keys: bool) -> u64 {
        let planes = band.region.items.len() * band.region.heads().len();
        let lines = if by_keys {
            planes as u64 * band.slots.len() as u64
        } else {
            band.record_numbers() as u64
        };
        lines * self.columns(band).1 as u64
    }

    /// Adds to the gradients of the keys and of the position queries, from those of their products.
    fn add_key_gradients(&self, recorder: &mut Recorder<'_>, products: &View) -> Result<()> {
        let (band, vectors) = (recorder.band, self.vectors(recorder.band, Input::DebertaQueries));
        let seen = |keys: View| {
            let slots = recorder.call.storage().rows_of(&band.slots);
            keys.window([None, None, Some(slots), None])
        };
        // Each head of a group meets the same keys in a product of its own.
        for member in 0..band.region.members.len() {
            let of_member = |all: &View| {
                all.with_layout(all.layout().stepped(1, member, band.region.members.len()))
            };
            let products = of_member(products);
            if let Some((target, all)) = recorder.gradient(Input::K).zip(vectors.view(recorder)) {
                recorder.add_product(
                    &products,
                    &of_member(&all).swapped(2, 3),
                    (Input::K.gradient_name(), &seen(target)),
                )?;
            }
            if let Some((all, keys)) = vectors.gradient(recorder).zip(recorder.view("k")) {
                let target = (Input::DebertaQueries.gradient_name(), &of_member(&all));
                recorder.add_product(&products.swapped(2, 3), &seen(keys).swapped(2, 3), target)?;
            }
        }
        Ok(())
    }
}

/// The greatest `d` with `(d / middle)^(middle - 1) <= (most / middle)^n`, or else [`FAR`].
fn last_distance(middle: u64, most: u64, n: usize) -> u64 {
    let estimate =
        middle as f64 * (most as f64 / middle as f64).powf(n as f64 / (middle - 1) as f64);
    if middle == 1 || estimate >= FAR as f64 {
        return FAR;
    }
    let nearest = estimate.round() as u64;
    if (estimate - nearest as f64).abs() > estimate * 1e-13 {
        return estimate as u64;
    }
    let (power, degree) = (
        |base: u64, exponent: usize| BigUint::from(base).pow(exponent as u32),
        middle as usize - 1,
    );
    nearest
        - u64::from(
            power(nearest, degree) * power(middle, n) > power(most, n) * power(middle, degree),
        )
}

impl Term for Deberta {
    fn hooks(&self) -> &'static [Hook] {
        &[Hook::Table, Hook::KeyTable, Hook::Product]
    }

    fn check(&self, layouts: &Layouts, shape: &Shape) -> Result<()> {
        if !self.has_scale {
            let expected = "one for DeBERTa, whose checkpoints have 1 / sqrt(3 D)";
            return Err(Error::presence("scale", expected, "none"));
        }
        let least = if self.max_distance.is_some() { 2 } else { 1 };
        let rows = layouts.required(Input::DebertaKeys).dims()[2];
        if !(least..=MOST_SPAN).contains(&self.span) || rows % 2 == 1 {
            let expected =
                format!("an even number of vectors, from {} to {}", 2 * least, 2 * MOST_SPAN);
            return Err(Error::shape(Input::DebertaKeys, expected, rows));
        }
        let expected = [shape.heads, rows, shape.head_size].map(Extent::Exactly);
        layouts.check_shape(Input::DebertaKeys, &expected)?;
        layouts.check_shape(Input::DebertaQueries, &expected)?;
        match self.max_distance {
            Some(most) if most <= self.span / 2 + 1 || most as u64 > FAR => {
                let expected =
                    format!("more than {} for {rows} vectors, and at most 2^31", self.span / 2 + 1);
                Err(Error::value("max_distance", expected, most))
            }
            _ => Ok(()),
        }
    }

    fn bind(&self, shader: Shader, _: &Binder<'_>) -> Shader {
        with_tables(shader)
    }

    fn lay_out(&self, _: &Call, band: &Band, tables: &mut Tables, words: &mut Words) -> Result<()> {
        let (lowest, highest) = self.distances(band);
        let first = self.bucket(highest);
        let columns: Vec<_> =
            (lowest..=highest).map(|distance| (self.bucket(distance) - first) as u32).collect();
        tables.params.set("deberta_columns", words.push_words(&columns));
        tables.params.set("lowest", lowest);
        tables.params.set("highest", highest);
        tables.params.set("table_stride", self.columns(band).1);
        tables.reserve("distance_tables", self.words(band, false));
        tables.reserve_by_key("key_tables", self.words(band, true));
        Ok(())
    }

    fn passes(&self, binder: &Binder<'_>) -> Vec<(&'static str, Shader)> {
        let name = Input::DebertaQueries.name();
        let by_keys = binder
            .call
            .storage()
            .bind(pass("deberta", "queries"), Input::K, binder.quads("k"))
            .reads("vectors", binder.quads(name));
        let by_rows =
            Vectors::pass(pass("deberta", "keys"), binder, Input::DebertaKeys, 2 * self.span);
        vec![by_rows, (name, (binder.product)(by_keys, 2 * self.span))]
    }

    fn before(&self, recorder: &mut Recorder<'_>, _: &Tables) -> Result<()> {
        let (band, head_size) = (recorder.band, recorder.call.shape.head_size);
        self.vectors(band, Input::DebertaKeys).multiply(recorder)?;
        let planes = band.region.items.len() * band.region.heads().len();
        for (job, columns) in self.vectors(band, Input::DebertaQueries).jobs(recorder, usize::MAX) {
            for slots in band.seen_chunks() {
                let blocks = |block_rows| planes * slots.len().div_ceil(block_rows);
                recorder.run_blocks(
                    job.clone().on_slots(slots.clone()),
                    blocks,
                    columns,
                    head_size,
                )?;
            }
        }
        Ok(())
    }

    fn gradient(&self) -> Option<&dyn Gradient> {
        Some(self)
    }
}

/// Each pair's gradient is summed into both kinds of table, and products do the rest.
impl Gradient for Deberta {
    fn adds_to(&self, input: Input) -> bool {
        matches!(input, Input::Q | Input::K)
    }

    fn hooks(&self, call: &Call) -> Vec<Hook> {
        Vec::from_iter(ways(call).next().map(|_| Hook::KeepGradients))
    }

    fn lay_out(&self, call: &Call, band: &Band, tables: &mut Tables) -> Result<()> {
        if ways(call).next().is_some() {
            PAIRS.lay_out(band, tables);
        }
        for way in ways(call) {
            let reserve = [Tables::reserve, Tables::reserve_by_key][way];
            reserve(tables, FOLDED[way], self.words(band, way == 1));
        }
        Ok(())
    }

    fn passes(&self, binder: &Binder<'_>) -> Vec<(&'static str, Shader)> {
        let products = ways(binder.call)
            .flat_map(|way| FACTORS[way])
            .filter_map(|input| binder.product_with(input.name()));
        ways(binder.call)
            .map(|way| (FOLDED[way], Pairs::folding("deberta", way == 1)))
            .chain(products)
            .collect()
    }

    fn after(&self, recorder: &mut Recorder<'_>, tables: &Tables, _: &RowSums) -> Result<()> {
        let (band, (columns, stride)) = (recorder.band, self.columns(recorder.band));
        for way in ways(recorder.call) {
            let area = tables.area(FOLDED[way]);
            PAIRS.fold(
                recorder,
                tables,
                Job::new(FOLDED[way]),
                (area.clone(), stride),
                way == 1,
            )?;
            if way == 0 {
                let products = recorder.table(area.start, stride, columns);
                self.vectors(band, Input::DebertaKeys).add_gradients(recorder, &products)?;
            } else {
                let dims =
                    [band.region.items.len(), band.region.heads().len(), band.slots.len(), stride];
                let products = Recorder::in_tables(
                    Layout::new(Element::F32, dims).with_offset(area.start as usize),
                );
                self.add_key_gradients(
                    recorder,
                    &products.window([None, None, None, Some(0..columns)]),
                )?;
            }
        }
        Ok(())
    }
}

/// Of the tables for each record (0) and for each key (1), those whose gradients a call needs.
fn ways(call: &Call) -> impl Iterator<Item = usize> {
    (0..2).filter(|&way| FACTORS[way].iter().any(|&input| call.wants(input)))
}
