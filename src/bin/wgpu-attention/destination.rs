//! Writes a file whole or not at all, or adds to one that the caller has opened.

use std::fs::File;
use std::io::{self, ErrorKind, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

use crate::console;
use crate::failure::{Failure, Result};
use crate::stream::{Stream, is_descriptor};

/// As many as Linux follows.
const MAX_LINKS: usize = 40;

/// A place that a file can be written to.
pub(crate) struct Destination {
    path: PathBuf,
    target: Target,
}

enum Target {
    /// A new or ordinary file, which is replaced.
    File(PathBuf),
    /// Standard output or standard error.
    Stream(File),
    /// Another open descriptor, a pipe, or a device such as `/dev/null`. It is added to.
    Special,
}

impl Destination {
    /// Finds out before the work is done whether its result can be saved. It changes no file.
    /// If `path` leads to a standard stream, the console keeps its text out of that stream.
    pub(crate) fn check(path: &Path) -> Result<Self> {
        let target = Target::of(path).map_err(Failure::file("write", path))?;
        Ok(Self { path: path.into(), target })
    }

    pub(crate) fn is(&self, path: &Path) -> bool {
        matches!((self.path.canonicalize(), path.canonicalize()), (Ok(own), Ok(other)) if own == other)
    }

    /// Whether a second write replaces the first, so that work can be saved as it goes.
    pub(crate) fn is_replaced(&self) -> bool {
        matches!(self.target, Target::File(_))
    }

    pub(crate) fn write(&self, bytes: &[u8]) -> Result<()> {
        let written = match &self.target {
            Target::File(path) => replace(path, bytes),
            Target::Stream(stream) => append(stream, bytes),
            Target::Special => {
                File::options().append(true).open(&self.path).and_then(|file| append(&file, bytes))
            }
        };
        written.map_err(Failure::file("write", &self.path))
    }
}

impl Target {
    fn of(path: &Path) -> io::Result<Self> {
        let path = follow_links(path)?;
        let mut taken = None;
        // Output comes last, because the console too falls back on it when both lead here.
        for stream in [Stream::Error, Stream::Output] {
            if let Some(handle) = stream.leading_to(&path) {
                console::give_up(stream);
                taken = Some(handle);
            }
        }
        if let Some(handle) = taken {
            return Ok(Self::Stream(handle));
        }
        // A descriptor's own permissions say whether it was opened for writing.
        match path.symlink_metadata() {
            Ok(_) if path.is_dir() => Err(ErrorKind::IsADirectory.into()),
            Ok(entry) if entry.permissions().readonly() => Err(ErrorKind::PermissionDenied.into()),
            Ok(entry) if !entry.is_file() || is_descriptor(&path) => Ok(Self::Special),
            Err(error) if is_descriptor(&path) => Err(error),
            _ => sibling(&path).map(|_| Self::File(path)),
        }
    }
}

/// Renaming onto a symbolic link would replace the link and leave its target stale. A descriptor
/// is not followed, since its file would then look like any other and be replaced.
fn follow_links(path: &Path) -> io::Result<PathBuf> {
    let mut path = PathBuf::from(path);
    for _ in 0..=MAX_LINKS {
        match path.read_link() {
            Ok(target) if !is_descriptor(&path) => path.set_file_name(target),
            _ => return Ok(path),
        }
    }
    Err(io::Error::other("too many levels of symbolic links"))
}

fn append(mut file: &File, bytes: &[u8]) -> io::Result<()> {
    if file.metadata().is_ok_and(|file| file.is_file()) {
        file.seek(SeekFrom::End(0))?;
    }
    file.write_all(bytes)
}

fn replace(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let mut file = sibling(path)?;
    file.write_all(bytes)?;
    if let Ok(existing) = path.metadata() {
        file.as_file().set_permissions(existing.permissions())?;
    }
    file.persist(path)?;
    Ok(())
}

/// A temporary file in the same folder, with the permissions of any new file.
fn sibling(path: &Path) -> io::Result<NamedTempFile> {
    let folder = path.parent().ok_or(ErrorKind::InvalidFilename)?;
    tempfile::Builder::new().make_in(folder, |path| File::create_new(path))
}
