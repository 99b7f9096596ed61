//! Results go to standard output and all else to standard error. Either may be closed.
//!
//! While a file is written to one of the two, all text goes to the other.

use std::fmt::Display;
use std::io::{self, ErrorKind, Write};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use serde::Serialize;

use crate::failure::{Failure, Result};
use crate::stream::Stream;

static HOLDS_A_FILE: [AtomicBool; 2] = [const { AtomicBool::new(false) }; 2];

/// Leaves a stream to a file, which text would spoil.
pub(crate) fn give_up(stream: Stream) {
    HOLDS_A_FILE[stream as usize].store(true, Relaxed);
}

pub(crate) fn take_back(stream: Stream) {
    HOLDS_A_FILE[stream as usize].store(false, Relaxed);
}

/// Prints a result and a line end. A reader that has left, as `head` does, is no failure.
pub(crate) fn print(text: impl Display) -> Result<()> {
    match write_line(Stream::Output, text) {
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
    let _ = write_line(Stream::Error, text);
}

fn write_line(usual: Stream, text: impl Display) -> io::Result<()> {
    let holds_a_file = |stream: Stream| HOLDS_A_FILE[stream as usize].load(Relaxed);
    // Where both hold the file, sharing one position keeps text and file from overwriting each other.
    let stream = match (holds_a_file(Stream::Output), holds_a_file(Stream::Error)) {
        (_, true) => Stream::Output,
        (true, false) => Stream::Error,
        (false, false) => usual,
    };
    match stream {
        Stream::Output => writeln!(io::stdout(), "{text}"),
        Stream::Error => writeln!(io::stderr(), "{text}"),
    }
}

/// JSON has no infinity, and `null` would read as "not compared".
pub(crate) fn finite(error: f64) -> f64 {
    error.min(f64::MAX)
}
