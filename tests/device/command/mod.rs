//! Runs the `wgpu-attention` command.

mod forward;
mod plot;
mod training;
mod tuning;

use std::process::{Command, Output};

use tempfile::TempDir;

use crate::files::File;

/// An empty folder for the command to work in.
pub(crate) struct Folder(pub(crate) TempDir);

impl Folder {
    pub(crate) fn with_case(file: &File) -> Self {
        let folder = Self(TempDir::new().unwrap());
        folder.write("case", file.bytes());
        folder
    }

    pub(crate) fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        std::fs::write(self.0.path().join(name), bytes).unwrap();
    }

    pub(crate) fn read(&self, name: &str) -> Vec<u8> {
        std::fs::read(self.0.path().join(name)).unwrap()
    }

    pub(crate) fn open(&self, name: &str) -> File {
        File::open(self.0.path().join(name))
    }

    pub(crate) fn command(&self, arguments: &str) -> Command {
        let mut command = command(arguments);
        command.current_dir(self.0.path());
        command
    }
}

pub(crate) fn command(arguments: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_wgpu-attention"));
    command.args(arguments.split_whitespace());
    command
}

/// Hides every adapter: the no-op back end is not compiled in.
pub(crate) fn without_adapter(command: &mut Command) -> &mut Command {
    command.env("WGPU_BACKEND", "noop")
}

#[track_caller]
pub(crate) fn finish(command: &mut Command, status: i32) -> (String, String) {
    let Output { status: found, stdout, stderr } = command.output().unwrap();
    let [stdout, stderr] = [stdout, stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert_eq!(found.code(), Some(status), "{command:?}\n{stdout}\n{stderr}");
    (stdout, stderr)
}

#[track_caller]
pub(crate) fn assert_fails(command: &mut Command, status: i32, cause: &str) {
    let (stdout, stderr) = finish(command, status);
    assert!(stdout.is_empty() && stderr.contains(cause), "{stdout}\n{stderr}");
}
