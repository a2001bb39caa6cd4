//! Finds a model's files, in a folder or on the Hugging Face hub.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use hf_hub::HFClientSync;
use hf_hub::progress::{DownloadEvent, Progress, ProgressEvent, ProgressHandler};
use indicatif::{ProgressBar, ProgressStyle};

pub const DEFAULT_MODEL: &str = "HuggingFaceTB/SmolLM2-135M-Instruct";

struct Download(ProgressBar);

impl ProgressHandler for Download {
    fn on_progress(&self, event: &ProgressEvent) {
        let (done, total) = match event {
            ProgressEvent::Download(DownloadEvent::Progress { files }) if !files.is_empty() => {
                (files[0].bytes_completed, files[0].total_bytes)
            }
            ProgressEvent::Download(DownloadEvent::AggregateProgress {
                bytes_completed,
                total_bytes,
                ..
            }) => (*bytes_completed, *total_bytes),
            _ => return,
        };
        self.0.set_length(total);
        self.0.set_position(done);
    }
}

/// The path of the file `name` of `source`, which is a folder or a name on the hub.
pub fn locate(source: &str, name: &str) -> Result<PathBuf> {
    if Path::new(source).is_dir() {
        let path = Path::new(source).join(name);
        return if path.is_file() { Ok(path) } else { bail!("the folder {source} has no {name}") };
    }
    let is_hub_name = |(owner, model): &(&str, &str)| {
        !owner.is_empty() && !owner.starts_with('.') && !model.contains('/')
    };
    let Some((owner, model)) = source.split_once('/').filter(is_hub_name) else {
        bail!("{source} is neither a folder nor a hub name such as {DEFAULT_MODEL}");
    };
    let repository = HFClientSync::new()?.model(owner, model);
    if let Ok(cached) = repository.download_file().filename(name).local_files_only(true).send() {
        return Ok(cached);
    }
    let style = ProgressStyle::with_template("{msg} {wide_bar} {bytes}/{total_bytes} {eta}")?;
    let bar = ProgressBar::new(0).with_style(style).with_message(name.to_owned());
    let progress = Progress::new(Download(bar.clone()));
    let path = repository.download_file().filename(name).progress(progress).send();
    bar.finish_and_clear();
    path.with_context(|| {
        format!("{source} is not a folder, and its {name} could not be downloaded")
    })
}

pub fn read(source: &str, name: &str) -> Result<Vec<u8>> {
    let path = locate(source, name)?;
    std::fs::read(&path).with_context(|| format!("cannot read {}", path.display()))
}
