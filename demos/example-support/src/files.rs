//! Reads a model's files, from a folder or from Hugging Face.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Error, Result};
use hf_hub::HFClientSync;
use hf_hub::progress::{DownloadEvent, ProgressEvent, ProgressHandler};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use serde::de::DeserializeOwned;
use tokenizers::Tokenizer;
use wgpu_attention::Checkpoint;

/// A model on Hugging Face.
pub struct Repository {
    /// The part of its name before the slash.
    pub owner: &'static str,
    /// The part after the slash.
    pub model: &'static str,
    /// Those of its files that are read. With this list, a second run needs no network.
    pub files: &'static [&'static str],
}

/// Where a model's files come from.
pub struct Files(Source);

enum Source {
    Folder(PathBuf),
    Hub(HFClientSync, Repository),
}

impl Files {
    /// Without a folder, `HF_ENDPOINT`, `HF_HOME` and hf-hub's other variables apply.
    pub fn new(folder: Option<PathBuf>, otherwise: Repository) -> Result<Self> {
        let client = || HFClientSync::new().context("could not set up downloads");
        Ok(Self(match folder {
            Some(folder) => Source::Folder(folder),
            None => Source::Hub(client()?, otherwise),
        }))
    }

    /// Whether the model has a file that not all models have.
    pub fn contains(&self, name: &str) -> bool {
        match &self.0 {
            Source::Folder(folder) => folder.join(name).symlink_metadata().is_ok(),
            Source::Hub(_, repository) => repository.files.contains(&name),
        }
    }

    /// A JSON file.
    pub fn json<T: DeserializeOwned>(&self, name: &str) -> Result<T> {
        self.read(name, |bytes| Ok(serde_json::from_slice(&bytes)?))
    }

    /// A file of UTF-8.
    pub fn text(&self, name: &str) -> Result<String> {
        self.read(name, |bytes| Ok(String::from_utf8(bytes)?))
    }

    /// The tokenizer in `tokenizer.json`.
    pub fn tokenizer(&self) -> Result<Tokenizer> {
        self.read("tokenizer.json", |bytes| Tokenizer::from_bytes(bytes).map_err(Error::msg))
    }

    /// The bytes of a whole safetensors file.
    pub fn safetensors(&self, name: &str) -> Result<Vec<u8>> {
        self.read(name, |bytes| {
            Checkpoint::new(&bytes)?;
            Ok(bytes)
        })
    }

    fn read<T>(&self, name: &str, parse: fn(Vec<u8>) -> Result<T>) -> Result<T> {
        match &self.0 {
            Source::Folder(folder) => {
                let path = folder.join(name);
                parse(read(&path)?).with_context(|| format!("could not use {}", path.display()))
            }
            Source::Hub(client, repository @ Repository { owner, model, .. }) => {
                download(client, repository, name, parse)
                    .with_context(|| format!("could not download {name} of {owner}/{model}"))
            }
        }
    }
}

fn read(path: &Path) -> Result<Vec<u8>> {
    fs::read(path).with_context(|| format!("could not read {}", path.display()))
}

fn download<T>(
    client: &HFClientSync,
    repository: &Repository,
    name: &str,
    parse: fn(Vec<u8>) -> Result<T>,
) -> Result<T> {
    let model = client.model(repository.owner, repository.model);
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
