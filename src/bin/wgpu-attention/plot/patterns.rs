//! `plot patterns`: which pairs each pattern names. It needs no device.

use clap::builder::RangedU64ValueParser;
use clap::{Args, ValueEnum};
use indicatif::HumanCount;
use plotters::style::WHITE;
use wgpu_attention::case::parse_pattern;
use wgpu_attention::{Attention, Coverage, Pattern};

use super::draw::{ColourScale, Figure, Ink, Key};
use super::grid::Grid;
use super::image::Image;
use super::source::{Problem, Source, check_index};
use crate::failure::{Failure, Result};
use crate::progress::Progress;

const DEFAULT_TOKENS: usize = 64;
const MAX_TOKENS: u64 = 1 << 24;
const MAX_PANELS: usize = 32;
const MAX_IMAGES: usize = 3 * MAX_PANELS;

const MORE_HIDDEN: &str = "Its padding, bias or own WGSL may hide more pairs.";

#[derive(Args)]
pub(super) struct Patterns {
    #[command(flatten)]
    pub(super) source: Source,
    #[command(flatten)]
    gallery: Gallery,
    /// The query rows whose keys are drawn on a grid [default: the first, one within, the last]
    #[arg(long, value_name = "ROW,…", value_delimiter = ',')]
    queries: Vec<usize>,
}

#[derive(Args)]
#[group(conflicts_with = "case")]
struct Gallery {
    /// The patterns to draw [default: all, or none beside --pattern]
    #[arg(long, value_enum, value_name = "NAME,…", value_delimiter = ',')]
    show: Vec<Kind>,
    /// A pattern as a case file lists its parts. Repeat it for several
    #[arg(long, value_name = "JSON")]
    pattern: Vec<String>,
    /// The number of tokens [default: 64, or those of a grid in --pattern]
    #[arg(long, value_name = "N")]
    #[arg(value_parser = RangedU64ValueParser::<usize>::new().range(1..=MAX_TOKENS))]
    tokens: Option<usize>,
    /// Hide later keys
    #[arg(long)]
    causal: bool,
    /// Keys on each side of a query [default: a sixteenth of the tokens]
    #[arg(long, value_name = "N")]
    window: Option<usize>,
    /// The distance between the keys of the dilated window
    #[arg(long, value_name = "N", default_value = "3")]
    dilation: usize,
    /// Global tokens, or keys that every query sees, at the start [default: 2]
    #[arg(long, value_name = "N")]
    global: Option<usize>,
    /// Random keys, or blocks of keys, for each query
    #[arg(long, value_name = "N", default_value = "3")]
    random: usize,
    /// The size of a random block. BigBird rounds its window and global tokens up to it
    #[arg(long, value_name = "N", default_value = "1")]
    #[arg(value_parser = RangedU64ValueParser::<usize>::new().range(1..))]
    block: usize,
    /// The seed of --random
    #[arg(long, value_name = "N", default_value = "42")]
    seed: u64,
}

#[derive(Clone, Copy, ValueEnum)]
enum Kind {
    Full,
    Window,
    Dilated,
    Global,
    Random,
    Longformer,
    Bigbird,
    Neighbourhood,
    Chunks,
    Keys,
}

/// A pattern at its lengths, with a heading and a line that describes it.
struct Exhibit {
    heading: String,
    detail: String,
    coverage: Coverage,
}

impl Patterns {
    pub(super) fn figure(&self) -> Result<Figure> {
        let Some(Problem { name, attention, arrays, shape }) = self.source.read()? else {
            let (tokens, causal) = (self.gallery.tokens()?, self.gallery.causal);
            let kind = if causal { "Causal patterns" } else { "Patterns" };
            let figure = Figure::new(format!("{kind} over {}", number_of(tokens as u64, "token")));
            return self.draw(
                figure,
                &Grid::square(tokens, tokens),
                self.gallery.exhibits(tokens)?,
            );
        };
        let exhibit = Exhibit {
            heading: self.source.plane(&shape)?,
            detail: "counted over all items and heads".into(),
            coverage: Coverage::of_arrays(&attention, &arrays)?,
        };
        let figure = Figure::new("The pattern of a case").notes([name, MORE_HIDDEN.into()]);
        self.draw(figure, &Grid::square(shape.queries, shape.keys), vec![exhibit])
    }

    fn draw(&self, figure: Figure, grid: &Grid, exhibits: Vec<Exhibit>) -> Result<Figure> {
        let (Source { item, head, .. }, (side, _)) = (&self.source, grid.cell);
        let progress = (side > 1000).then(|| Progress::new(""));
        let counted = exhibits.iter().map(|Exhibit { heading, coverage, .. }| {
            progress.iter().for_each(|bar| bar.begin(format!("counting pairs: {heading}")));
            Ok((coverage.block_density(*item, *head, side)?, coverage.pairs(), coverage.sparsity()))
        });
        let counted = counted.collect::<Result<Vec<_>>>()?;

        let side = HumanCount(side as u64);
        let label = format!("share of each block of {side} × {side} that is visible (white is 0)");
        let shares = counted.iter().flat_map(|(density, ..)| density).copied();
        let scale = ColourScale::shares(&label, shares);
        let panels = exhibits.iter().zip(&counted).map(|(exhibit, (density, pairs, sparsity))| {
            grid.heat_map(&exhibit.heading, density, &scale)
                .note(&exhibit.detail)
                .note(number_of(*pairs, "pair"))
                .note(format!("{} sparse", percent(*sparsity)))
                .without_key()
        });
        let columns = match exhibits.len() {
            ..=2 => 2,
            3 | 5 | 6 | 9 => 3,
            _ => 4,
        };
        let entry =
            |(name, share): (&str, f64)| (name.into(), scale.colour(share).unwrap_or(WHITE));
        let legend = Key::Legend([("visible", 1.0), ("left out", 0.0)].map(entry).into());
        let key = if grid.is_exact() { legend } else { Key::Bar(scale.clone()) };
        let images = self.images(&exhibits, grid.rows.len())?;
        let key = match key {
            Key::Legend(entries) if !images.is_empty() => {
                Key::Legend([entries, vec![("the query".into(), Ink::ORANGE)]].concat())
            }
            key => key,
        };
        let mut figure = figure.panels(columns, 1.0, panels).key(key);
        for image in images {
            figure = image.add_to(figure, &scale);
        }
        Ok(figure)
    }

    /// One for each pattern that has a grid.
    fn images(&self, exhibits: &[Exhibit], rows: usize) -> Result<Vec<Image>> {
        if self.queries.len() > MAX_PANELS {
            let count = self.queries.len();
            return Err(Failure::Input(format!(
                "{count} --queries are past the limit of {MAX_PANELS}"
            )));
        }
        self.queries.iter().try_for_each(|&row| check_index("--queries", row, "row", rows))?;
        let images = exhibits.iter().filter_map(|Exhibit { heading, coverage, .. }| {
            let name = if exhibits.len() > 1 { format!("{heading}, row") } else { "Row".into() };
            Image::new(&name, coverage, &self.source, &self.queries, rows).transpose()
        });
        let images = images.collect::<Result<Vec<_>>>()?;
        if images.is_empty() && !self.queries.is_empty() {
            let message = "--queries needs a neighbourhood or chunks of two or three axes";
            return Err(Failure::Input(message.into()));
        }
        let panels: usize = images.iter().map(Image::panels).sum();
        if panels > MAX_IMAGES {
            return Err(Failure::Input(format!(
                "{panels} images are past the limit of {MAX_IMAGES}: choose fewer --queries"
            )));
        }
        Ok(images)
    }
}

impl Gallery {
    fn tokens(&self) -> Result<usize> {
        let tokens_of = |part: serde_json::Value| {
            let mut lengths = part["shape"].as_array()?.iter();
            lengths.try_fold(1.0, |tokens, length| Some(tokens * length.as_f64()?))
        };
        let on_grid = self.pattern.iter().flat_map(|json| parse_parts(json)).find_map(tokens_of);
        match (self.tokens, on_grid) {
            (Some(tokens), _) => Ok(tokens),
            (None, Some(tokens)) if tokens > MAX_TOKENS as f64 => Err(Failure::Input(format!(
                "the shape in --pattern is past the limit of {MAX_TOKENS} tokens"
            ))),
            (None, Some(tokens @ 1.0..)) => Ok(tokens as usize),
            _ => Ok(DEFAULT_TOKENS),
        }
    }

    fn exhibits(&self, tokens: usize) -> Result<Vec<Exhibit>> {
        let is_default = self.show.is_empty() && self.pattern.is_empty();
        let kinds = if is_default { Kind::value_variants() } else { &self.show };
        let count = kinds.len() + self.pattern.len();
        if count > MAX_PANELS {
            return Err(Failure::Input(format!(
                "{count} patterns are past the limit of {MAX_PANELS}"
            )));
        }
        let named = kinds.iter().map(|&kind| self.named(kind, tokens));
        let described = self.pattern.iter().zip(1..).map(|(json, number)| {
            Ok((format!("Pattern {number}"), parts(json), parse_pattern(json)?))
        });
        let exhibit = |pattern: Result<(String, String, Pattern)>| {
            let (heading, detail, pattern) = pattern?;
            let attention = Attention::new().causal(self.causal).pattern(pattern);
            Ok(Exhibit { heading, detail, coverage: Coverage::new(&attention, tokens, tokens)? })
        };
        named.chain(described).map(exhibit).collect()
    }

    fn named(&self, kind: Kind, tokens: usize) -> Result<(String, String, Pattern)> {
        let Self { dilation, random, block, seed, .. } = *self;
        let window = self.window.unwrap_or(tokens.div_ceil(16));
        let global = self.global.unwrap_or(tokens.min(2));
        if global > tokens {
            return Err(Failure::Input(format!("--global {global} is past {tokens} tokens")));
        }
        let drawn = if block > 1 { format!("blocks of {block}") } else { "keys".into() };
        let (heading, detail, pattern) = match kind {
            Kind::Full => ("Full", "every key".into(), Pattern::full()),
            Kind::Window => {
                ("Window", format!("{window} each side"), Pattern::window(window, window))
            }
            Kind::Dilated => (
                "Dilated",
                format!("{window} each side, {dilation} apart"),
                Pattern::dilated_window(window, window, dilation),
            ),
            Kind::Global => ("Global", format!("the first {global}"), Pattern::global(0..global)),
            Kind::Random => (
                "Random",
                format!("{random} {drawn} a row"),
                Pattern::random_blocks(random, block, seed),
            ),
            Kind::Longformer => (
                "Longformer",
                "window + global".into(),
                Pattern::longformer(window.saturating_mul(2), 1, 0..global),
            ),
            Kind::Bigbird => {
                let (window, global) =
                    (window.div_ceil(block).saturating_mul(2), global.div_ceil(block));
                if global > tokens / block {
                    return Err(Failure::Input(format!(
                        "BigBird's global tokens, in whole blocks of {block}, are past {tokens} tokens"
                    )));
                }
                let pattern = Pattern::bigbird_blocks(block, window, global, random, seed);
                ("BigBird", "window + global + random".into(), pattern)
            }
            Kind::Neighbourhood => {
                let size = window.saturating_mul(2).saturating_add(1);
                let detail = number_of(size as u64, "key") + " a row";
                ("Neighbourhood", detail, Pattern::neighbourhood(None, &[size]))
            }
            Kind::Chunks => {
                let size = window.saturating_mul(2).max(1);
                let detail = format!("of {}", number_of(size as u64, "token"));
                ("Chunks", detail, Pattern::chunks(None, &[size]))
            }
            Kind::Keys => ("Keys", format!("the first {global}"), Pattern::keys(0..global)),
        };
        Ok((heading.into(), detail, pattern))
    }
}

/// No parts if the text is wrong, which `parse_pattern` then explains.
fn parse_parts(json: &str) -> Vec<serde_json::Value> {
    serde_json::from_str(json).unwrap_or_default()
}

/// The types of a described pattern's parts.
fn parts(json: &str) -> String {
    let parts = parse_parts(json);
    parts.iter().filter_map(|part| part["type"].as_str()).collect::<Vec<_>>().join(" + ")
}

pub(super) fn number_of(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", HumanCount(count), if count == 1 { "" } else { "s" })
}

/// With enough decimals that a pattern with some pairs never reads as 100%.
fn percent(share: f64) -> String {
    let decimals = if share < 1.0 { (-(1.0 - share).log10() - 1.0).ceil().max(1.0) } else { 1.0 };
    format!("{:.*}%", decimals as usize, share * 100.0)
}
