//! Why a command failed, and the exit status that says so.

use std::fmt::Display;
use std::path::Path;
use std::process::ExitCode;

use wgpu_attention::Error;

pub(crate) type Result<T, E = Failure> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Failure {
    /// A result differs from the expected one.
    #[error("{0}")]
    Differs(String),
    /// The input is bad or past a limit, or a file cannot be read or written.
    #[error("{0}")]
    Input(String),
    #[error(transparent)]
    Library(#[from] Error),
}

impl Failure {
    /// For `map_err`: says what could not be done to which file.
    pub(crate) fn file<E: Display>(action: &str, path: &Path) -> impl Fn(E) -> Self {
        move |error| Self::Input(format!("cannot {action} {}: {error}", path.display()))
    }

    pub(crate) fn status(&self) -> ExitCode {
        ExitCode::from(match self {
            Self::Differs(_) => 1,
            Self::Library(Error::NoAdapter(_) | Error::Device(_)) => 3,
            Self::Input(_) | Self::Library(_) => 2,
        })
    }
}
