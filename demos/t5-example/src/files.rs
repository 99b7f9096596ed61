//! Reads the model's files, from a folder or from Hugging Face.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use hf_hub::HFClientSync;
use hf_hub::progress::{DownloadEvent, ProgressEvent, ProgressHandler};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

const OWNER: &str = "google-t5";
const MODEL: &str = "t5-small";

pub(crate) enum Files {
    Folder(PathBuf),
    Hub(HFClientSync),
}

impl Files {
    /// Without a folder, `HF_ENDPOINT`, `HF_HOME` and hf-hub's other variables apply.
    pub(crate) fn new(folder: Option<PathBuf>) -> Result<Self> {
        Ok(match folder {
            Some(folder) => Self::Folder(folder),
            None => Self::Hub(HFClientSync::new().context("could not set up downloads")?),
        })
    }

    pub(crate) fn read<T>(&self, name: &str, parse: fn(Vec<u8>) -> Result<T>) -> Result<T> {
        match self {
            Self::Folder(folder) => {
                let path = folder.join(name);
                parse(read(&path)?).with_context(|| format!("could not use {}", path.display()))
            }
            Self::Hub(client) => download(client, name, parse)
                .with_context(|| format!("could not download {name} of {OWNER}/{MODEL}")),
        }
    }
}

fn read(path: &Path) -> Result<Vec<u8>> {
    fs::read(path).with_context(|| format!("could not read {}", path.display()))
}

fn download<T>(client: &HFClientSync, name: &str, parse: fn(Vec<u8>) -> Result<T>) -> Result<T> {
    let model = client.model(OWNER, MODEL);
    let request = || model.download_file().filename(name);
    let path = match request().local_files_only(true).send() {
        Ok(cached) => cached,
        Err(_) => request().progress(Bar::new(name)?).send()?,
    };
    // hf-hub also keeps an error page, and a reply of unstated length that was cut off.
    parse(read(&path)?).or_else(|error| {
        let blob = path.canonicalize()?;
        fs::remove_file(&path)?;
        if blob.exists() {
            fs::remove_file(blob)?;
        }
        Err(error.context("it came damaged and has been removed"))
    })
}

struct Bar(ProgressBar);

impl Bar {
    fn new(name: &str) -> Result<Self> {
        let style = ProgressStyle::with_template("{msg} {wide_bar} {bytes}/{total_bytes} {eta}")?;
        let bar = ProgressBar::no_length().with_style(style).with_message(name.to_owned());
        Ok(Self(bar.with_finish(ProgressFinish::AndClear)))
    }
}

impl ProgressHandler for Bar {
    fn on_progress(&self, event: &ProgressEvent) {
        let ProgressEvent::Download(event) = event else { return };
        match event {
            DownloadEvent::Start { total_bytes, .. } => self.0.set_length(*total_bytes),
            DownloadEvent::Progress { files } => {
                files.iter().for_each(|file| self.0.set_position(file.bytes_completed));
            }
            DownloadEvent::AggregateProgress { bytes_completed, .. } => {
                self.0.set_position(*bytes_completed);
            }
            DownloadEvent::Complete => self.0.finish_and_clear(),
        }
    }
}
