//! `plot`: pictures of patterns, position schemes, scores and weights. One file draws each.

mod buckets;
mod comparison;
mod draw;
mod example;
mod grid;
mod image;
mod patterns;
mod profiles;
mod schemes;
mod scores;
mod source;

use std::path::PathBuf;

use clap::{Args, Subcommand};

use crate::console;
use crate::failure::{Failure, Result};
pub(crate) use draw::Picture;

#[derive(Args)]
pub(crate) struct Plot {
    #[command(subcommand)]
    subject: Subject,
    /// The file to write, ending in .svg or .png [default: the picture's name and .svg]
    #[arg(long, value_name = "FILE", global = true)]
    out: Option<PathBuf>,
}

#[derive(Subcommand)]
enum Subject {
    /// Sparse patterns side by side, with their pair counts and sparsity
    Patterns(patterns::Patterns),
    /// Content scores, position scores and weights as heat maps
    Scores(scores::Scores),
    /// T5's bucket for each distance, and the distances in each bucket
    Buckets(buckets::Buckets),
    /// How Shaw's clipping, T5's buckets and ALiBi's slopes treat a distance
    Profiles(profiles::Profiles),
    /// One input under no position, Shaw and T5
    Schemes(schemes::Schemes),
}

impl Plot {
    pub(crate) fn execute(self) -> Result<()> {
        let (name, source) = match &self.subject {
            Subject::Patterns(patterns) => ("patterns.svg", Some(&patterns.source)),
            Subject::Scores(scores) => ("scores.svg", Some(&scores.source)),
            Subject::Buckets(_) => ("buckets.svg", None),
            Subject::Profiles(_) => ("profiles.svg", None),
            Subject::Schemes(schemes) => ("schemes.svg", Some(&schemes.source)),
        };
        let out = self.out.unwrap_or_else(|| name.into());
        let picture = Picture::check(&out)?;
        if source.iter().flat_map(|source| source.files()).any(|file| picture.is(file)) {
            let out = out.display();
            return Err(Failure::Input(format!("--out would overwrite the input {out}")));
        }
        picture.save(&match &self.subject {
            Subject::Patterns(patterns) => patterns.figure(),
            Subject::Scores(scores) => scores.figure(),
            Subject::Buckets(buckets) => buckets.figure(),
            Subject::Profiles(profiles) => profiles.figure(),
            Subject::Schemes(schemes) => schemes.figure(),
        }?)?;
        console::note(format_args!("wrote {}", out.display()));
        Ok(())
    }
}
