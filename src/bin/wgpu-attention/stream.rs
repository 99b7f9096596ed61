//! Recognises the paths that name a file which is already open, as `/dev/stdout` does.

use std::fs::File;
use std::path::Path;

#[derive(Clone, Copy)]
pub(crate) enum Stream {
    Output,
    Error,
}

impl Stream {
    /// A handle that shares the stream's position, if the stream leads to the file, pipe or socket
    /// at `path`. Terminals and `/dev/null` keep nothing that could be spoilt, and do not count.
    #[cfg(unix)]
    pub(crate) fn leading_to(self, path: &Path) -> Option<File> {
        use std::os::fd::AsFd;
        use std::os::unix::fs::{FileTypeExt, MetadataExt};

        let handle = match self {
            Self::Output => std::io::stdout().as_fd().try_clone_to_owned(),
            Self::Error => std::io::stderr().as_fd().try_clone_to_owned(),
        };
        let handle = File::from(handle.ok()?);
        let own = handle.metadata().ok()?;
        // On macOS an entry of `/dev/fd` has a device of its own, and opening it is a duplication.
        let named = if cfg!(target_os = "macos") && is_descriptor(path) {
            File::options().write(true).open(path).and_then(|file| file.metadata())
        } else {
            path.metadata()
        };
        let is_same = named.is_ok_and(|named| (named.dev(), named.ino()) == (own.dev(), own.ino()));
        (is_same && !own.file_type().is_char_device()).then_some(handle)
    }

    #[cfg(not(unix))]
    pub(crate) fn leading_to(self, _: &Path) -> Option<File> {
        None
    }
}

/// Whether `path` lies in `/dev/fd`, or in the `fd` folder of a process or thread under `/proc`.
pub(crate) fn is_descriptor(path: &Path) -> bool {
    let folder = path.parent().and_then(|folder| Path::new(".").join(folder).canonicalize().ok());
    folder.is_some_and(|folder| {
        folder == Path::new("/dev/fd") || (folder.starts_with("/proc") && folder.ends_with("fd"))
    })
}
