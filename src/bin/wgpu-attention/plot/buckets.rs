//! `plot buckets`: T5's bucket for each distance, and the number of distances in each bucket.

use std::ops::RangeInclusive;

use clap::Args;
use clap::builder::RangedU64ValueParser;
use wgpu_attention::position::T5Buckets;

use super::draw::{Axis, Figure, Ink, Panel, Series};
use crate::failure::Result;

#[derive(Args)]
pub(super) struct Buckets {
    #[command(flatten)]
    t5: T5Flags,
    /// A decoder's buckets, all for earlier keys
    #[arg(long)]
    one_way: bool,
}

#[derive(Args)]
pub(super) struct T5Flags {
    /// The rows of T5's table
    #[arg(long, value_name = "N", default_value = "32")]
    #[arg(value_parser = RangedU64ValueParser::<usize>::new().range(2..=512))]
    pub(super) buckets: usize,
    /// The distance that T5's buckets are spread over
    #[arg(long, value_name = "N", default_value = "128")]
    pub(super) max_distance: usize,
}

impl Buckets {
    pub(super) fn figure(&self) -> Result<Figure> {
        let T5Flags { buckets: count, max_distance } = self.t5;
        let (kind, buckets) = if self.one_way {
            ("one-way", T5Buckets::one_way(count, max_distance)?)
        } else {
            ("two-way", T5Buckets::two_way(count, max_distance)?)
        };
        let most = max_distance as i64;
        let reach = most + most / 4;
        let sides = |reach: i64| {
            [
                ("keys up to the query", Ink::BLUE, -reach..=0),
                ("later keys", Ink::ORANGE, 1..=reach),
            ]
        };
        let lines = sides(reach)
            .map(|(name, colour, side)| Series::new(name, colour, staircase(&buckets, side)));
        // One-way, later keys share bucket 0 with the query's own, and their bar would dwarf all others.
        let counted = sides(most).into_iter().take(if self.one_way { 1 } else { 2 });
        let bars: Vec<_> = counted
            .map(|(name, colour, side)| {
                let size =
                    |(first, last)| (buckets.bucket(first) as f64, (last - first + 1) as f64);
                Series::new(name, colour, runs(&buckets, side).into_iter().map(size))
            })
            .collect();

        let distance = Axis::cells("distance j − i", -reach as f64, reach as f64);
        let bucket = Axis::around("bucket", Series::ys(&lines)).whole();
        let sizes = Axis::around("distances", Series::ys(&bars)).whole();
        let all = Axis::cells("bucket", 0.0, count as f64 - 1.0);
        let panels = [
            Panel::lines("The bucket of each distance", [distance, bucket], lines.into())
                .note("near distances have their own, far ones share"),
            Panel::bars("The distances in each bucket", [all, sizes], bars)
                .note(format!("counted up to {most}; all farther ones join the last")),
        ];
        Ok(Figure::new("T5's buckets")
            .notes([format!("{count} buckets, {kind}, max_distance {max_distance}")])
            .panels(2, 0.62, panels))
    }
}

/// The corners of the staircase from distance to bucket.
pub(super) fn staircase(buckets: &T5Buckets, distances: RangeInclusive<i64>) -> Vec<(f64, f64)> {
    let tread = |(first, last): (i64, i64)| {
        [first as f64 - 0.5, last as f64 + 0.5].map(|x| (x, buckets.bucket(first) as f64))
    };
    runs(buckets, distances).into_iter().flat_map(tread).collect()
}

/// The first and last of the distances in each bucket, found from the edges since they may be many.
fn runs(buckets: &T5Buckets, distances: RangeInclusive<i64>) -> Vec<(i64, i64)> {
    let (first, last) = distances.into_inner();
    let edges = buckets.first_distances().iter().flat_map(|&edge| [1 - edge as i64, edge as i64]);
    let is_start = |&d: &i64| first < d && d <= last && buckets.bucket(d) != buckets.bucket(d - 1);
    let mut starts: Vec<_> = edges.filter(is_start).chain([first, last + 1]).collect();
    starts.sort_unstable();
    starts.dedup();
    starts.windows(2).map(|pair| (pair[0], pair[1] - 1)).collect()
}
