//! `plot profiles`: what Shaw, T5 and ALiBi make of a distance, apart and together.

use clap::{Args, value_parser};
use wgpu_attention::position::{T5Buckets, alibi_slopes};

use super::buckets::{T5Flags, staircase};
use super::draw::{Axis, Figure, Ink, Panel, Series, shades};
use crate::failure::Result;

/// The straight pieces that a curve is drawn with.
const PIECES: u32 = 128;

#[derive(Args)]
pub(super) struct Profiles {
    /// The distance at which Shaw clips
    #[arg(long, value_name = "N", default_value = "16", value_parser = value_parser!(u32).range(1..))]
    clip: u32,
    #[command(flatten)]
    t5: T5Flags,
    /// ALiBi's heads, each with its own slope
    #[arg(long, value_name = "N", default_value = "4", value_parser = value_parser!(u8).range(1..=16))]
    heads: u8,
    /// The farthest distance drawn
    #[arg(long, value_name = "N", default_value = "128", value_parser = value_parser!(u32).range(1..))]
    reach: u32,
}

impl Profiles {
    pub(super) fn figure(&self) -> Result<Figure> {
        let T5Flags { buckets: count, max_distance } = self.t5;
        let buckets = T5Buckets::two_way(count, max_distance)?;
        let (clip, reach) = (f64::from(self.clip), f64::from(self.reach));
        let far = i64::from(self.reach);
        let mut slopes: Vec<_> = alibi_slopes(self.heads.into()).map(f64::from).collect();
        slopes.sort_by(|a, b| b.total_cmp(a));
        let slopes = || slopes.iter().copied().zip(shades(slopes.len()));
        let slope_name = |slope: f64| format!("m = 1/{}", (10.0 / slope).round() / 10.0);

        let knee = clip.min(reach);
        let rows = [-reach, -knee, knee, reach].map(|d| (d, d.clamp(-clip, clip) + clip));
        let shaw = Series::new(format!("clipped at {clip} each way"), Ink::BLUE, rows);
        let t5_name = format!("{count} buckets, max_distance {max_distance}");
        let t5 = Series::new(t5_name, Ink::ORANGE, staircase(&buckets, -far..=far));
        let alibi = slopes().map(|(slope, colour)| {
            let penalties = [-reach, 0.0, reach].map(|d| (d, -slope * d.abs()));
            Series::new(slope_name(slope), colour, penalties)
        });

        let last_bucket = (buckets.first_distances().len() - 1).max(1) as f64;
        let earlier = staircase(&buckets, -far..=0).into_iter();
        let mut together: Vec<_> = slopes()
            .map(|(slope, colour)| {
                // The points crowd towards 0, where the curve bends most.
                let distances =
                    (0..=PIECES).map(|n| (f64::from(n) / f64::from(PIECES)).powi(2) * reach);
                let factors = distances.map(|d| (d, (-slope * d).exp()));
                Series::new(format!("ALiBi, {}", slope_name(slope)), colour, factors)
            })
            .collect();
        together.extend([
            Series::new(
                "Shaw",
                Ink::BLUE,
                [0.0, knee, reach].map(|d| (d, 1.0 - d.min(clip) / clip)),
            ),
            Series::new("T5", Ink::ORANGE, earlier.map(|(d, row)| (-d, 1.0 - row / last_bucket))),
        ]);

        let signed = || Axis::cells("distance j − i", -reach, reach);
        let of_rows = |heading, label, series: Series| {
            let series = vec![series];
            Panel::lines(
                heading,
                [signed(), Axis::around(label, Series::ys(&series)).whole()],
                series,
            )
        };
        let alibi: Vec<_> = alibi.collect();
        let penalty = Axis::around("added to the score", Series::ys(&alibi));
        let nearness =
            [Axis::cells("distance |j − i|", 0.0, reach), Axis::around("nearness", [1.0])];
        let panels = [
            of_rows("Shaw", "row of the table", shaw)
                .note("a vector for each distance up to the clip"),
            of_rows("T5", "bucket", t5)
                .note("a bias for each bucket, and wider buckets farther out"),
            Panel::lines("ALiBi", [signed(), penalty], alibi).note("a fixed slope m for each head"),
            Panel::lines("Together", nearness, together)
                .note("ALiBi: exp(−m |j − i|). Shaw, T5: the share of rows beyond"),
        ];
        Ok(Figure::new("What each scheme makes of a distance").panels(2, 0.55, panels))
    }
}
