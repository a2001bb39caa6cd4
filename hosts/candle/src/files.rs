//! Finds a model's files, in a folder or on the Hugging Face hub.

use std::fmt::Display;
use std::path::{Path, PathBuf};

use hf_hub::progress::{DownloadEvent, Progress, ProgressEvent, ProgressHandler};
use hf_hub::{HFClientSync, HFError};
use indicatif::{ProgressBar, ProgressStyle};
use logitwise::{Code, Error, Result};

/// The files of one model. Those from the hub are downloaded when they are first read, and are
/// kept in the hub's usual cache.
#[derive(Clone, Debug)]
pub struct Files {
    source: PathBuf,
    /// The owner and the name on the hub, unless the source is a folder.
    on_hub: Option<(String, String)>,
}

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

/// The file's path in the hub's cache, or `None` if the model has no such file.
fn download(owner: &str, model: &str, name: &str) -> Result<Option<PathBuf>, HFError> {
    let repository = HFClientSync::new()?.model(owner, model);
    let request = || repository.download_file().filename(name);
    let found = request().local_files_only(true).send().or_else(|error| {
        if matches!(error, HFError::EntryNotFound { .. }) {
            return Err(error);
        }
        let style = ProgressStyle::with_template("{msg} {wide_bar} {bytes}/{total_bytes} {eta}");
        let bar = ProgressBar::new(0).with_style(style.expect("the template is valid"));
        bar.set_message(name.to_owned());
        let path = request().progress(Progress::new(Download(bar.clone()))).send();
        bar.finish_and_clear();
        path
    });
    match found {
        Err(HFError::EntryNotFound { .. }) => Ok(None),
        found => found.map(Some),
    }
}

impl Files {
    /// `source` is a folder, or a name on the hub such as `HuggingFaceTB/SmolLM2-135M-Instruct`.
    ///
    /// # Errors
    ///
    /// Fails if it is neither.
    pub fn new(source: impl AsRef<Path>) -> Result<Self> {
        let files = Self { source: source.as_ref().to_owned(), on_hub: None };
        if files.source.is_dir() {
            return Ok(files);
        }
        let is_name =
            |part: &str| part.starts_with(char::is_alphanumeric) && !part.contains(['/', '\\']);
        match source.as_ref().to_str().and_then(|source| source.split_once('/')) {
            Some((owner, model)) if is_name(owner) && is_name(model) && !files.source.exists() => {
                Ok(Self { on_hub: Some((owner.into(), model.into())), ..files })
            }
            _ => {
                Err(files
                    .fault("it is neither a folder nor a name on the hub, such as owner/model"))
            }
        }
    }

    pub(crate) fn fault(&self, why: impl Display) -> Error {
        Error::new(Code::InvalidModel, format!("cannot load {}: {why}", self.source.display()))
    }

    /// The path of a file, or `None` if the model has no such file.
    ///
    /// # Errors
    ///
    /// Fails if the hub cannot be reached, or has no such model.
    pub fn find(&self, name: &str) -> Result<Option<PathBuf>> {
        let Some((owner, model)) = &self.on_hub else {
            return Ok(Some(self.source.join(name)).filter(|path| path.is_file()));
        };
        download(owner, model, name).map_err(|cause| {
            self.fault(format!("it is no folder, and the hub does not give its {name}: {cause}"))
                .with_source(cause)
        })
    }

    /// The path of a file that the model must have.
    ///
    /// # Errors
    ///
    /// Fails as [`find`](Self::find) does, and if there is no such file.
    pub fn path(&self, name: &str) -> Result<PathBuf> {
        self.find(name)?.ok_or_else(|| self.fault(format!("it has no {name}")))
    }

    /// The text of a file that the model must have, without any byte-order mark.
    ///
    /// # Errors
    ///
    /// Fails as [`path`](Self::path) does, and if the file cannot be read.
    pub fn read(&self, name: &str) -> Result<String> {
        let bytes = std::fs::read(self.path(name)?);
        let bytes =
            bytes.map_err(|cause| self.fault(format!("{name}: {cause}")).with_source(cause))?;
        Ok(encoding_rs::UTF_8.decode(&bytes).0.into_owned())
    }

    pub(crate) fn read_if_there(&self, name: &str) -> Result<Option<String>> {
        self.find(name)?.map(|_| self.read(name)).transpose()
    }
}
