//! Results go to standard output and all else to standard error. Either may be closed.

use std::fmt::Display;
use std::io::{ErrorKind, Write};

use serde::Serialize;

use crate::failure::{Failure, Result};

/// Prints a result and a line end. A reader that has left, as `head` does, is no failure.
pub(crate) fn print(text: impl Display) -> Result<()> {
    match writeln!(std::io::stdout(), "{text}") {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => {
            Err(Failure::Input(format!("cannot write to standard output: {error}")))
        }
        _ => Ok(()),
    }
}

pub(crate) fn print_json(value: &impl Serialize) -> Result<()> {
    let json = serde_json::to_string(value);
    print(json.map_err(|error| Failure::Input(format!("cannot write JSON: {error}")))?)
}

pub(crate) fn note(text: impl Display) {
    // There is nowhere left to report that this failed.
    let _ = writeln!(std::io::stderr(), "{text}");
}

/// JSON has no infinity, and `null` would read as "not compared".
pub(crate) fn finite(error: f64) -> f64 {
    error.min(f64::MAX)
}
