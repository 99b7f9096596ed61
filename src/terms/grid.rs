//! Biases on a grid, as in Swin: `score += grid_table[h, a + clamp(dy, -a, a), b + clamp(dx, -b, b)]`.

use super::pairs::Pairs;
use super::{Gradient, Hook, Kind, RowSums, Tables, Term, TermInput, with_tables};
use crate::call::{Binder, Call, Job, Recorder};
use crate::error::{Error, Result};
use crate::runtime::Shader;
use crate::schedule::{Axis, Band, Words};
use crate::spec::{Batch, Filled, Input, Layouts, MAX_LENGTH, MOST_AXES, Scheme, Shape};
use crate::tensor::{Element, Layout};

const PAIRS: Pairs = Pairs("grid_gradients");
/// Each record's gradient of the table.
const FOLDED: &str = "grid_folded";

pub(super) const KIND: Kind = Kind {
    name: "grid",
    is_position_scheme: true,
    inputs: &[TermInput::needed(Input::GridTable, [Axis::Whole; 4])],
    build: |attention, layouts| {
        let Scheme::Grid { shape } = &attention.position.0 else { return None };
        let table = layouts.get(Input::GridTable).map_or([1; 4], Layout::dims);
        Some(Box::new(GridTable {
            shape: shape.clone(),
            table,
            query_offset: attention.query_offset,
        }))
    },
};

#[derive(Debug)]
struct GridTable {
    shape: Vec<usize>,
    table: [usize; 4],
    query_offset: Option<i64>,
}

impl GridTable {
    fn head_axis(&self) -> usize {
        3 - self.shape.len()
    }

    /// Of one head's table.
    fn cells(&self) -> usize {
        self.table[self.head_axis() + 1..].iter().product()
    }

    fn check_rows(&self, batch: &Batch, shape: &Shape) -> Result<()> {
        let keys: usize = self.shape.iter().product();
        let length_of = |item: usize| match batch.filled() {
            Filled::All | Filled::Padded(_) => Some(keys as i64),
            Filled::Prefix(lengths) => lengths.get(item).map(|&length| length as i64),
            Filled::Sequences(_) => batch.filled().own_slots(item).map(|own| own.len() as i64),
            Filled::Ring(lengths) => lengths.get(item).map(|&length| length as i64),
        };
        let is_varied = shape.is_packed || batch.filled().is_cache();
        for item in 0..if is_varied { shape.batch } else { 1 } {
            let queries = batch.rows(item, shape).len();
            // The rows of an item with no key read no table.
            let Some(length) = length_of(item).filter(|&length| length > 0 && queries > 0) else {
                continue;
            };
            let first = self.query_offset.unwrap_or(length.saturating_sub(queries as i64));
            let positions = first..first.saturating_add(queries as i64);
            if first < 0 || positions.end.max(length) > keys as i64 {
                let found = format!("queries at {positions:?}, and {length} keys");
                return Err(Error::value(
                    "the grid's positions",
                    format!("all within 0..{keys}"),
                    found,
                ));
            }
        }
        Ok(())
    }
}

impl Term for GridTable {
    fn hooks(&self) -> &'static [Hook] {
        &[Hook::Score]
    }

    fn check(&self, layouts: &Layouts, shape: &Shape) -> Result<()> {
        let tokens = self.shape.iter().copied().fold(1, usize::saturating_mul);
        let other =
            layouts.batch.filled().key_counts(shape.keys).into_iter().find(|&n| n != tokens);
        if !(1..=MOST_AXES).contains(&self.shape.len()) || other.is_some() || tokens > MAX_LENGTH {
            let keys = other.unwrap_or(shape.keys);
            let expected =
                format!("1 to {MOST_AXES} axes whose product is the number of keys, {keys}");
            return Err(Error::shape("the grid's shape", expected, format!("{:?}", self.shape)));
        }
        let (leading, sides) = self.table.split_at(self.head_axis() + 1);
        let fits = |axis: usize| {
            leading[axis] == 1 || (axis == self.head_axis() && leading[axis] == shape.heads)
        };
        if !(0..leading.len()).all(fits) || sides.iter().any(|side| side % 2 == 0) {
            let expected =
                format!("{} or 1 heads, and then {} axes of odd length", shape.heads, sides.len());
            let found = layouts.required(Input::GridTable).shape();
            return Err(Error::shape(Input::GridTable, expected, format!("{found:?}")));
        }
        self.check_rows(&layouts.batch, shape)
    }

    fn copied(&self) -> Vec<Input> {
        vec![Input::GridTable]
    }

    fn bind(&self, shader: Shader, _: &Binder<'_>) -> Shader {
        with_tables(shader).define("grid_axes", self.shape.len())
    }

    fn lay_out(&self, _: &Call, _: &Band, tables: &mut Tables, _: &mut Words) -> Result<()> {
        let length =
            |from_last: usize| self.shape.iter().rev().nth(from_last).copied().unwrap_or(1);
        tables.params.set("grid_lengths", [0, 1, 2, 3].map(length));
        tables.params.set("grid_reaches", [3, 2, 1, 0].map(|axis| self.table[axis] / 2));
        tables.params.set(
            "grid_head_cells",
            if self.table[self.head_axis()] > 1 { self.cells() } else { 0 },
        );
        Ok(())
    }

    fn gradient(&self) -> Option<&dyn Gradient> {
        Some(self)
    }
}

/// Each pair's gradient is summed into a table for its row, and those over the rows.
impl Gradient for GridTable {
    fn hooks(&self, call: &Call) -> Vec<Hook> {
        Vec::from_iter(call.wants(Input::GridTable).then_some(Hook::KeepGradients))
    }

    fn lay_out(&self, call: &Call, band: &Band, tables: &mut Tables) -> Result<()> {
        if call.wants(Input::GridTable) {
            PAIRS.lay_out(band, tables);
            tables.reserve(FOLDED, band.record_numbers() as u64 * self.cells() as u64);
        }
        Ok(())
    }

    fn passes(&self, binder: &Binder<'_>) -> Vec<(&'static str, Shader)> {
        let shader = self.bind(Pairs::folding("grid", false), binder);
        Vec::from_iter(binder.call.wants(Input::GridTable).then_some((FOLDED, shader)))
    }

    fn after(&self, recorder: &mut Recorder<'_>, tables: &Tables, _: &RowSums) -> Result<()> {
        let Some(all) = recorder.gradient(Input::GridTable) else { return Ok(()) };
        let (name, cells) = (Input::GridTable.gradient_name(), self.cells());
        PAIRS.fold(recorder, tables, Job::new(FOLDED), (tables.area(FOLDED), cells), false)?;
        let target = all.window(std::array::from_fn(|axis| {
            (axis == self.head_axis()).then(|| recorder.band.region.heads())
        }));
        let dims = target.layout().dims();
        let totals = recorder
            .zeros("totals", Layout::new(Element::F32, [dims[self.head_axis()], 1, cells]))?;
        recorder
            .add_sum(&recorder.table(tables.area(FOLDED).start, cells, cells), (name, &totals))?;
        recorder.add_sum(&totals.with_layout(Layout::new(Element::F32, dims)), (name, &target))
    }
}
