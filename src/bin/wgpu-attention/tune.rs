//! `tune`: times each GPU family's configurations, and saves the fastest right ones as a profile.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use clap::Args;
use comfy_table::CellAlignment;
use wgpu_attention::{Element, Engine, Tiling};

use crate::destination::Destination;
use crate::device::MatrixFlag;
use crate::failure::{Failure, Result};
use crate::timing::{Inputs, Kind, Problem, Sizes, Trial};
use crate::{console, table};

/// Matrices come last, as likeliest to upset a driver.
const FAMILIES: [&str; 3] = ["portable", "decoding", "matrix"];
/// A prefill run has about the work that the device's peak does in this many seconds.
const RUN_SECONDS: f64 = 0.005;
const LEAST_TOKENS: usize = 128;
const MOST_TOKENS: usize = 4096;
/// In a round, each candidate runs once. Taking turns spreads a drift in speed over all of them.
const ROUNDS: std::ops::RangeInclusive<usize> = 2..=20;
const ENOUGH_TIME: Duration = Duration::from_secs(2);

#[derive(Args)]
pub(crate) struct Tune {
    /// Write the profile to a JSON file
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
    #[command(flatten)]
    matrices: MatrixFlag,
    /// Try two configurations of each family on a tiny problem, only to see that tuning works
    #[arg(long)]
    quick: bool,
}

/// A configuration, with its trial or the reason that it has dropped out.
type Candidate<'a> = (&'static str, Result<Trial<'a>>);

impl Tune {
    pub(crate) fn execute(self) -> Result<()> {
        let destination = Destination::check(&self.out)?;
        let engine = self.matrices.open()?;
        console::print(table::fields(0, &self.matrices.describe(&engine)))?;
        let (tokens, head_sizes) =
            if self.quick { (LEAST_TOKENS, &[64][..]) } else { (tokens(&engine)?, &[64, 128][..]) };
        let (mut profile, mut wrong) = (engine.profile(), Vec::new());
        for family in FAMILIES {
            for &head_size in head_sizes {
                let (best, all_are_right) = self.contest(&engine, family, tokens, head_size)?;
                wrong.extend((!all_are_right).then_some(family));
                let Some(best) = best else { continue };
                profile = profile.with(family, head_size, best);
                // A time limit or a driver's crash then loses only what was still to come.
                if destination.is_replaced() {
                    destination.write(profile.to_json().as_bytes())?;
                }
            }
        }
        destination.write(profile.to_json().as_bytes())?;
        if wrong.is_empty() {
            return Ok(());
        }
        wrong.dedup();
        let wrong = wrong.join(", ");
        Err(Failure::Differs(format!("wrong configurations were left out, of: {wrong}")))
    }

    /// Prints how the candidates did. Returns the best right one, and whether all were right.
    fn contest(
        &self,
        engine: &Engine,
        family: &str,
        tokens: usize,
        head_size: usize,
    ) -> Result<(Option<&'static str>, bool)> {
        let title = format!("\n{family} at head size {head_size}");
        let mut names = match engine.configurations(family, head_size) {
            Ok(names) if names.is_empty() => {
                return console::print(title + ": not on this device").map(|()| (None, true));
            }
            Ok(names) => names,
            Err(error) => {
                return console::print(format!("{title}: WRONG: {error}")).map(|()| (None, false));
            }
        };
        names.truncate(if self.quick { 2 } else { usize::MAX });
        let prefill = Sizes::prefill(tokens, head_size);
        let (kind, sizes, element, tiling) = match family {
            "decoding" => {
                (Kind::Decoding, Sizes::decoding(4 * tokens, head_size), Element::F16, Tiling::Gpu)
            }
            "matrix" => (Kind::Dense, prefill, Element::F16, Tiling::Matrix),
            _ => (Kind::Dense, prefill, Element::F32, Tiling::Gpu),
        };
        console::print(format_args!("{title}, {element}, {} keys", sizes.keys))?;
        let problem = Problem::new(engine, kind, &Inputs::new(engine, sizes, element)?)?;
        let enter = |name| {
            let chosen = engine.with_profile(&engine.profile().with(family, head_size, name))?;
            let trial = Trial::new(&chosen.with_tiling(tiling), &problem)?;
            if trial.tiles != [family] {
                return Err(Failure::Differs(format!("{:?} ran in its place", trial.tiles)));
            }
            Ok(trial)
        };
        let mut candidates: Vec<_> = names.into_iter().map(|name| (name, enter(name))).collect();
        self.race(&mut candidates);

        let right =
            candidates.iter().filter_map(|(name, trial)| Some((*name, trial.as_ref().ok()?)));
        let best = right.min_by_key(|(_, trial)| trial.fastest).map(|(name, _)| name);
        console::print(standings(&candidates, best))?;
        Ok((best, candidates.iter().all(|(_, trial)| trial.is_ok())))
    }

    fn race(&self, candidates: &mut [Candidate<'_>]) {
        let start = Instant::now();
        for round in 1..=*ROUNDS.end() {
            take_turns(candidates, Trial::time);
            if self.quick || ROUNDS.contains(&round) && start.elapsed() >= ENOUGH_TIME {
                break;
            }
        }
        take_turns(candidates, |trial| match trial.difference()? {
            difference if difference.matches() => Ok(()),
            difference => Err(Failure::Differs(difference.to_string())),
        });
    }
}

/// A candidate whose turn fails drops out.
fn take_turns<'a>(candidates: &mut [Candidate<'a>], turn: impl Fn(&mut Trial<'a>) -> Result<()>) {
    for (_, state) in candidates {
        if let Ok(trial) = state
            && let Err(failure) = turn(trial)
        {
            *state = Err(failure);
        }
    }
}

fn standings(candidates: &[Candidate<'_>], best: Option<&str>) -> String {
    let lines = candidates.iter().enumerate().map(|(index, (name, trial))| {
        let title = format!("{name}{}", if index == 0 { " (default)" } else { "" });
        match trial {
            Ok(trial) => [
                title,
                format!("{:.3} ms", trial.fastest.as_secs_f64() * 1e3),
                trial.rate_in_words(),
                if best == Some(name) { "chosen" } else { "" }.into(),
            ],
            Err(failure) => [title, "-".into(), "-".into(), format!("WRONG: {failure}")],
        }
    });
    table::columns(2, CellAlignment::Left, lines)
}

/// A length that fills a fast device, and does not keep a slow one long.
fn tokens(engine: &Engine) -> Result<usize> {
    let Sizes { heads, head_size, .. } = Sizes::prefill(1, 128);
    let operations = pollster::block_on(engine.peak_flops())? * RUN_SECONDS;
    let tokens = (operations / (4 * heads * head_size) as f64).sqrt() as usize;
    Ok(1 << tokens.clamp(LEAST_TOKENS, MOST_TOKENS).ilog2())
}
