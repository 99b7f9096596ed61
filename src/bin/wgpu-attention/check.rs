//! `check`: every kernel that the adapter supports, against the reference.

use clap::Args;
use comfy_table::CellAlignment;
use serde_json::{Value, json};
use wgpu_attention::Verdict;

use crate::device::{MatrixFlag, ProfileFlag};
use crate::failure::{Failure, Result};
use crate::{console, table};

#[derive(Args)]
pub(crate) struct Check {
    #[command(flatten)]
    profile: ProfileFlag,
    #[command(flatten)]
    matrices: MatrixFlag,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

impl Check {
    pub(crate) fn execute(self) -> Result<()> {
        let engine = self.profile.apply_to(|| self.matrices.open())?;
        // These lines are all that is left if a driver crashes or hangs.
        let verdicts = pollster::block_on(engine.check(|verdict| {
            let Verdict { kernel, problem, .. } = verdict;
            console::note(format_args!("{kernel} on {problem}: {}", in_words(verdict)));
        }));
        let faulty = verdicts.iter().filter(|verdict| verdict.fault.is_some());
        let mut wrong: Vec<_> = faulty.map(|verdict| verdict.kernel).collect();
        wrong.sort_unstable();
        wrong.dedup();
        if self.json {
            let info = engine.device().adapter_info();
            console::print_json(&json!({
                "adapter": info.name,
                "backend": info.backend.to_string(),
                "matches": wrong.is_empty(),
                "verdicts": verdicts.iter().map(as_json).collect::<Value>(),
            }))?;
        } else {
            let heading = table::fields(0, &self.matrices.describe(&engine));
            console::print(format_args!("{heading}\n\n{}", as_table(&verdicts)))?;
        }
        if wrong.is_empty() {
            return Ok(());
        }
        Err(Failure::Differs(format!("wrong on this adapter: {}", wrong.join(", "))))
    }
}

fn in_words(verdict: &Verdict) -> String {
    verdict.fault.as_ref().map_or("right".into(), |fault| format!("WRONG: {fault}"))
}

fn as_json(verdict: &Verdict) -> Value {
    json!({
        "kernel": verdict.kernel,
        "configuration": verdict.configuration,
        "problem": verdict.problem,
        "error": verdict.error.map(console::finite),
        "matches": verdict.fault.is_none(),
        "fault": verdict.fault,
    })
}

fn as_table(verdicts: &[Verdict]) -> String {
    let titles = ["kernel", "configuration", "problem", "error", "verdict"].map(String::from);
    let lines = verdicts.iter().map(|verdict| {
        [
            verdict.kernel.into(),
            verdict.configuration.unwrap_or("-").into(),
            verdict.problem.clone(),
            verdict.error.map_or("-".into(), |error| format!("{error:.1e}")),
            in_words(verdict),
        ]
    });
    let mut text = table::columns(0, CellAlignment::Left, [titles].into_iter().chain(lines));
    if verdicts.iter().all(|verdict| verdict.kernel != "matrix") {
        text += "\n\nWith no cooperative matrices, the matrix kernel did not run.";
    }
    text
}
