//! `plot schemes`: one input under no position, Shaw and T5.

use clap::Args;
use plotters::style::RGBColor;
use wgpu_attention::ndarray::{Array2, s};
use wgpu_attention::{Engine, Input};

use super::draw::{Axis, ColourScale, Figure, Ink, Key, Panel, Series};
use super::example::{self, Scheme};
use super::grid::Grid;
use super::source::{Excerpt, Problem, Source, check_index};
use crate::device::DeviceFlags;
use crate::failure::{Failure, Result};

/// Each scheme, its colour, and the table that a case file with that scheme has.
const SCHEMES: [(Scheme, RGBColor, Option<Input>); 3] = [
    (Scheme::None, Ink::GREY, None),
    (Scheme::Shaw, Ink::BLUE, Some(Input::ShawKeys)),
    (Scheme::T5, Ink::ORANGE, Some(Input::T5Table)),
];
const MAX_POINTS: usize = 512;

#[derive(Args)]
pub(super) struct Schemes {
    #[command(flatten)]
    pub(super) source: Source,
    #[command(flatten)]
    excerpt: Excerpt,
    /// The query row whose weights are drawn as lines [default: the middle one]
    #[arg(long, value_name = "N")]
    row: Option<usize>,
    /// The seed of the example and of the made-up tables
    #[arg(long, value_name = "N", default_value = "42")]
    seed: u64,
    #[command(flatten)]
    device: DeviceFlags,
}

/// The weights under one scheme, in the three forms that are drawn.
struct Weights {
    cells: Array2<f64>,
    of_row: Vec<(f64, f64)>,
    by_distance: Vec<(f64, f64)>,
}

impl Schemes {
    pub(super) fn figure(&self) -> Result<Figure> {
        let problem = self.source.read()?.map_or_else(|| example::problem(self.seed), Ok)?;
        let plane = self.source.plane(&problem.shape)?;
        let grid = self.excerpt.grid(&problem.shape, self.row.unwrap_or(0))?;
        let row = self.row.unwrap_or(grid.rows.start + grid.rows.len() / 2);
        check_index("--row", row, "row", problem.shape.queries)?;
        if !grid.rows.contains(&row) {
            return Err(Failure::Input(format!("--row {row} is outside --rows {:?}", grid.rows)));
        }
        let engine = self.device.open()?;

        let (mut maps, mut of_row, mut by_distance) = (Vec::new(), Vec::new(), Vec::new());
        for (scheme, colour, table) in SCHEMES {
            let made_up = scheme.apply(&problem, self.seed)?;
            let (problem, note) = match table.map(|table| problem.arrays.get(table)) {
                Some(Some(_)) => (&problem, "the file's own table"),
                Some(None) => (&made_up, "a made-up table"),
                None => (&made_up, "content alone"),
            };
            let weights = self.weights(&engine, problem, &grid, row)?;
            maps.push((scheme.name(), note, weights.cells));
            of_row.push(Series::new(scheme.name(), colour, thinned(&weights.of_row)));
            by_distance.push(Series::new(scheme.name(), colour, thinned(&weights.by_distance)));
        }

        let cells = || maps.iter().flat_map(|(.., cells)| cells);
        let (scale, key) = (ColourScale::weights(cells().copied()), Key::of_non_finite(cells()));
        let maps =
            maps.iter().map(|(name, note, cells)| grid.heat_map(name, cells, &scale).note(*note));
        let lines = |heading: &str, [x, y]: [&str; 2], series: Vec<Series>| {
            let first = Series::xs(&series).reduce(f64::min).unwrap_or(0.0);
            let last = Series::xs(&series).fold(first, f64::max);
            let axes = [Axis::cells(x, first, last), Axis::around(y, Series::ys(&series))];
            Panel::lines(heading, axes, series)
        };
        let lines = [
            lines(&format!("The weights of query row {row}"), ["key", "weight"], of_row)
                .note("a cut through the maps above"),
            lines("Mean weight by distance", ["distance j − i", "mean weight"], by_distance)
                .note("over these rows of all batch items"),
        ];
        Ok(Figure::new("One input under three position schemes")
            .notes([problem.name, format!("{plane}, {}", grid.caption(&problem.shape))])
            .panels(3, 1.0, maps)
            .panels(2, 0.55, lines)
            .key(key))
    }

    fn weights(
        &self,
        engine: &Engine,
        problem: &Problem,
        grid: &Grid,
        row: usize,
    ) -> Result<Weights> {
        let Source { item, head, .. } = self.source;
        let seen = problem.inspect(engine, grid)?;
        let weights = seen.weights.slice(s![item, head, .., ..]);
        let of_key = |key: usize| (key as f64, f64::from(weights[[row - grid.rows.start, key]]));
        let means = seen.mean_weight_by_distance(head)?;
        Ok(Weights {
            cells: grid.means(weights),
            of_row: grid.keys.clone().map(of_key).collect(),
            by_distance: means
                .into_iter()
                .map(|(distance, mean)| (distance as f64, mean))
                .collect(),
        })
    }
}

/// The highest of each group of neighbours, so that a long line keeps its peaks.
fn thinned(points: &[(f64, f64)]) -> impl Iterator<Item = (f64, f64)> {
    let groups = points.chunks(points.len().div_ceil(MAX_POINTS).max(1));
    groups.filter_map(|group| group.iter().copied().max_by(|a, b| a.1.total_cmp(&b.1)))
}
