//! Writes a file whole or not at all.

use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

use crate::failure::{Failure, Result};

/// A place that a file can be written to.
pub(crate) struct Destination(PathBuf);

impl Destination {
    /// Finds out before the work is done whether its result can be saved. It changes nothing.
    pub(crate) fn check(path: &Path) -> Result<Self> {
        // Renaming onto a symbolic link would replace the link and leave its target stale.
        let destination = Self(path.canonicalize().unwrap_or_else(|_| path.into()));
        destination.probe().map_err(Failure::file("write", path))?;
        Ok(destination)
    }

    pub(crate) fn is(&self, path: &Path) -> bool {
        path.canonicalize().is_ok_and(|path| path == self.0)
    }

    pub(crate) fn write(&self, bytes: &[u8]) -> Result<()> {
        let written =
            if self.is_stream() { std::fs::write(&self.0, bytes) } else { self.replace(bytes) };
        written.map_err(Failure::file("write", &self.0))
    }

    fn probe(&self) -> io::Result<()> {
        match self.0.metadata() {
            Ok(existing) if existing.is_dir() => Err(ErrorKind::IsADirectory.into()),
            Ok(existing) if existing.permissions().readonly() => {
                Err(ErrorKind::PermissionDenied.into())
            }
            _ if self.is_stream() => Ok(()),
            _ => self.sibling().map(drop),
        }
    }

    /// A pipe or a device such as `/dev/null` must be written to, not replaced.
    fn is_stream(&self) -> bool {
        self.0.metadata().is_ok_and(|existing| !existing.is_file())
    }

    fn replace(&self, bytes: &[u8]) -> io::Result<()> {
        let mut file = self.sibling()?;
        file.write_all(bytes)?;
        if let Ok(existing) = self.0.metadata() {
            file.as_file().set_permissions(existing.permissions())?;
        }
        file.persist(&self.0)?;
        Ok(())
    }

    /// A temporary file in the same folder, with the permissions of any new file.
    fn sibling(&self) -> io::Result<NamedTempFile> {
        let folder = self.0.parent().ok_or(ErrorKind::InvalidFilename)?;
        tempfile::Builder::new().make_in(folder, |path| std::fs::File::create_new(path))
    }
}
