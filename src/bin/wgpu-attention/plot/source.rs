//! The flags that choose a case file, and the part of it to draw.

use std::ops::Range;
use std::path::PathBuf;

use clap::Args;
use wgpu_attention::{Arrays, Attention, Engine, Inspection, Shape};

use super::draw::MAX_CELLS;
use super::grid::Grid;
use crate::failure::{Failure, Result};
use crate::progress::Progress;
use crate::run::read_case;

/// Unless rows are chosen, as many are inspected as make this many pairs over all items and heads.
const DEFAULT_PAIRS: usize = 1 << 24;

#[derive(Args)]
pub(super) struct Source {
    /// A case file to draw in place of the example
    case: Option<PathBuf>,
    /// Replace the file's description
    #[arg(long, value_name = "JSON|FILE", requires = "case")]
    spec: Option<PathBuf>,
    /// The batch item
    #[arg(long, value_name = "N", default_value = "0")]
    pub(super) item: usize,
    /// The head
    #[arg(long, value_name = "N", default_value = "0")]
    pub(super) head: usize,
}

#[derive(Args)]
pub(super) struct Excerpt {
    /// The query rows, END excluded [default: up to 128]
    #[arg(long, value_name = "START..END", value_parser = range)]
    rows: Option<Range<usize>>,
    /// The keys, END excluded [default: all]
    #[arg(long, value_name = "START..END", value_parser = range)]
    keys: Option<Range<usize>>,
}

/// A case file or an example.
pub(super) struct Problem {
    pub(super) name: String,
    pub(super) attention: Attention,
    pub(super) arrays: Arrays<'static>,
    pub(super) shape: Shape,
}

impl Problem {
    pub(super) fn inspect(&self, engine: &Engine, grid: &Grid) -> Result<Inspection> {
        let progress = Progress::new("computing scores and weights");
        let engine = progress.follow(engine);
        Ok(pollster::block_on(engine.inspect(&self.attention, &self.arrays, grid.rows.clone()))?)
    }
}

impl Source {
    pub(super) fn files(&self) -> impl Iterator<Item = &PathBuf> {
        self.case.iter().chain(&self.spec)
    }

    /// The case file, if one was given.
    pub(super) fn read(&self) -> Result<Option<Problem>> {
        let Some(path) = &self.case else { return Ok(None) };
        let case = read_case(path, self.spec.as_deref())?;
        let shape = case.shape();
        if shape.queries == 0 || shape.keys == 0 {
            return Err(Failure::file("draw", path)("it has no queries or no keys"));
        }
        Ok(Some(Problem {
            name: path.file_name().unwrap_or_default().to_string_lossy().into(),
            attention: case.attention().clone(),
            arrays: case.arrays().clone(),
            shape,
        }))
    }

    /// Checks the item and the head, and names them for a caption.
    pub(super) fn plane(&self, shape: &Shape) -> Result<String> {
        let Self { item, head, .. } = *self;
        check_index("--item", item, "batch item", shape.batch)?;
        check_index("--head", head, "head", shape.heads)?;
        Ok(format!("batch item {item}, head {head}"))
    }
}

impl Excerpt {
    /// The chosen rows and keys. By default the rows are those around `row`.
    pub(super) fn grid(&self, shape: &Shape, row: usize) -> Result<Grid> {
        let sizes = [shape.batch, shape.heads, shape.keys];
        let affordable = sizes.iter().fold(DEFAULT_PAIRS, |rows, size| rows / size);
        let count = affordable.clamp(1, MAX_CELLS).min(shape.queries);
        let first = row.saturating_sub(count / 2).min(shape.queries - count);
        let rows = self.rows.clone().unwrap_or(first..first + count);
        let keys = self.keys.clone().unwrap_or(0..shape.keys);
        for (name, range, all) in [("rows", &rows, shape.queries), ("keys", &keys, shape.keys)] {
            if range.end > all {
                let message = format!("--{name} {range:?} does not exist: the {name} are 0..{all}");
                return Err(Failure::Input(message));
            }
        }
        Ok(Grid::new(rows, keys))
    }
}

pub(super) fn check_index(flag: &str, index: usize, noun: &str, count: usize) -> Result<()> {
    let choices = match count {
        _ if index < count => return Ok(()),
        0 => format!("there are no {noun}s"),
        1 => format!("the only {noun} is 0"),
        _ => format!("the {noun}s are 0 to {}", count - 1),
    };
    Err(Failure::Input(format!("{flag} {index} does not exist: {choices}")))
}

fn range(text: &str) -> Result<Range<usize>, &'static str> {
    let parse = |(start, end): (&str, &str)| Some(start.parse().ok()?..end.parse().ok()?);
    let range = text.split_once("..").and_then(parse).filter(|range| !range.is_empty());
    range.ok_or("expected START..END with START below END, such as 0..64")
}
