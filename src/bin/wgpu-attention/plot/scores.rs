//! `plot scores`: content scores, position scores and weights, from the staged kernel.

use clap::Args;
use wgpu_attention::ndarray::{Array2, s};

use super::draw::{ColourScale, Figure, Key};
use super::example::{self, Scheme};
use super::source::{Excerpt, Source};
use crate::device::DeviceFlags;
use crate::failure::Result;

#[derive(Args)]
pub(super) struct Scores {
    #[command(flatten)]
    pub(super) source: Source,
    #[command(flatten)]
    excerpt: Excerpt,
    /// The example's position scheme
    #[arg(long, value_enum, default_value = "t5", conflicts_with = "case")]
    scheme: Scheme,
    /// The example's seed
    #[arg(long, value_name = "N", default_value = "42", conflicts_with = "case")]
    seed: u64,
    #[command(flatten)]
    device: DeviceFlags,
}

impl Scores {
    pub(super) fn figure(&self) -> Result<Figure> {
        let (title, problem) = match self.source.read()? {
            Some(problem) => ("Scores and weights".into(), problem),
            None => {
                let problem = self.scheme.apply(&example::problem(self.seed)?, self.seed)?;
                (format!("{}: scores and weights", self.scheme.name()), problem)
            }
        };
        let plane = self.source.plane(&problem.shape)?;
        let grid = self.excerpt.grid(&problem.shape, 0)?;
        let seen = problem.inspect(&self.device.open()?, &grid)?;

        let Source { item, head, .. } = self.source;
        let matrices = [&seen.content, &seen.position, &seen.weights]
            .map(|matrices| grid.means(matrices.slice(s![item, head, .., ..])));
        let [content, position, weights] = &matrices;
        let scores = |heading, values: &Array2<f64>| {
            let scale = ColourScale::signed("score", values.iter().copied());
            grid.heat_map(heading, values, &scale)
        };
        let scale = ColourScale::weights(weights.iter().copied());
        let panels = [
            scores("Content scores", content).note("from the query and the key"),
            scores("Position scores", position).note("added for the distance"),
            grid.heat_map("Weights", weights, &scale).note("after masks and softmax"),
        ];
        Ok(Figure::new(title)
            .notes([problem.name, format!("{plane}, {}", grid.caption(&problem.shape))])
            .panels(3, 1.0, panels)
            .key(Key::of_non_finite(matrices.iter().flatten())))
    }
}
