//! `compare --plot`: time and measured memory against length.

use super::Picture;
use super::draw::{Axis, Figure, Ink, Panel, Series};
use crate::compare::{Method, Report, Row};
use crate::failure::Result;

const MEBIBYTE: f64 = (1 << 20) as f64;

impl Picture {
    pub(crate) fn save_comparison(&self, report: &Report) -> Result<()> {
        let panels = [
            panel(report, "Time", "milliseconds", |row| row.time_ms).note("the fastest run"),
            panel(report, "Device memory", "MiB", |row| row.memory_bytes as f64 / MEBIBYTE)
                .note("inputs, output and scratch"),
        ];
        let is_wrong = report.rows.iter().any(|row| !row.matches);
        let warning = is_wrong.then(|| "WRONG: some results differ from the reference".into());
        let figure = Figure::new("Dense and sparse attention")
            .notes([report.adapter.clone(), report.workload.clone()])
            .notes(warning);
        self.save(&figure.panels(2, 0.7, panels))
    }
}

fn panel(report: &Report, heading: &str, unit: &str, measure: fn(&Row) -> f64) -> Panel {
    let methods = [
        (Method::Staged, "staged dense", Ink::ORANGE),
        (Method::Fused, "fused dense", Ink::BLUE),
        (Method::Sparse, "sparse", Ink::GREEN),
    ];
    let mut series = Vec::from(methods.map(|(method, name, colour)| {
        let rows = report.rows.iter().filter(|row| row.method == method && measure(row) > 0.0);
        let mut points: Vec<_> = rows.map(|row| (row.tokens as f64, measure(row))).collect();
        points.sort_by(|a, b| a.0.total_cmp(&b.0));
        Series::new(name, colour, points)
    }));
    series.retain(|series| !series.points.is_empty());
    let tokens = Axis::log("tokens", Series::xs(&series)).in_powers_of_two();
    Panel::marked_lines(heading, [tokens, Axis::log(unit, Series::ys(&series))], series)
}
