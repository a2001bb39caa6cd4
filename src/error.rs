//! The one error type, and the diagnostics that it is made of.

use std::fmt;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

/// The result of any fallible call in this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

macro_rules! codes {
    ($($(#[$doc:meta])+ $variant:ident = $name:literal,)+) => {
        /// What went wrong, for a program to match on. Messages may be reworded; codes stay.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
        #[non_exhaustive]
        pub enum Code {
            $($(#[$doc])+ #[cfg_attr(feature = "serde", serde(rename = $name))] $variant,)+
        }

        impl Code {
            #[cfg(any(all(test, not(target_arch = "wasm32")), all(target_arch = "wasm32", feature = "js")))]
            pub(crate) const ALL: &[Code] = &[$(Code::$variant),+];

            /// The code as JavaScript spells it, such as `"out_of_range"`.
            pub fn as_str(self) -> &'static str {
                match self {
                    $(Code::$variant => $name,)+
                }
            }
        }
    };
}

codes! {
    /// The text is not JSON, or not in an encoding that JSON is saved in.
    InvalidJson = "invalid_json",
    /// A value has the wrong type or shape.
    InvalidType = "invalid_type",
    /// A value lies outside what its field allows.
    OutOfRange = "out_of_range",
    /// Two settings cannot hold together.
    Conflict = "conflict",
    /// A key is unknown: an error if it is a near miss of a known one, else a warning.
    UnknownField = "unknown_field",
    /// A setting belongs to another engine and has no counterpart here.
    Unsupported = "unsupported",
    /// A warning: another setting disables this one.
    NoEffect = "no_effect",
    /// A setting needs something that was not given, such as a vocabulary.
    MissingRequirement = "missing_requirement",
    /// An input is past one of the documented limits.
    LimitExceeded = "limit_exceeded",
    /// A row or a batch has the wrong length.
    WrongLength = "wrong_length",
    /// A logit is NaN or positive infinity.
    InvalidLogit = "invalid_logit",
    /// Every token is masked.
    NoTokenLeft = "no_token_left",
    /// A token id lies outside the vocabulary.
    InvalidToken = "invalid_token",
    /// The sequence has already finished.
    Finished = "finished",
    /// A tokenizer file is malformed, or of a kind that cannot be streamed.
    InvalidTokenizer = "invalid_tokenizer",
    /// A grammar does not compile.
    InvalidGrammar = "invalid_grammar",
    /// A chat template does not compile, or fails on a conversation.
    InvalidTemplate = "invalid_template",
    /// The grammar forbids the token that was to be recorded.
    ForbiddenToken = "forbidden_token",
    /// The caller's own processor or constraint failed.
    CallbackFailed = "callback_failed",
    /// A model's file is missing or damaged, or the model is of a kind that its host cannot run.
    InvalidModel = "invalid_model",
    /// The model or its tokenizer has failed while it ran.
    ModelFailed = "model_failed",
    /// The system has no source of random seeds.
    NoEntropy = "no_entropy",
    /// No GPU adapter could be had.
    NoAdapter = "no_adapter",
    /// The GPU device is lost.
    DeviceLost = "device_lost",
    /// A GPU buffer is too small, lacks a usage or belongs to another device.
    InvalidBuffer = "invalid_buffer",
    /// The GPU refused the work, for example for lack of memory.
    GpuFailed = "gpu_failed",
    /// The sampler is in the middle of another call.
    Busy = "busy",
    /// The object was already freed or released.
    Freed = "freed",
}

impl fmt::Display for Code {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

/// One error or warning.
#[derive(Clone, Debug, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[non_exhaustive]
pub struct Diagnostic {
    /// The key as the caller spelled it, or the argument at fault.
    pub field: Option<String>,
    /// The kind of fault.
    pub code: Code,
    /// A sentence that names the field, its value and what is allowed.
    pub message: String,
    /// The lower bound of a number that is out of range.
    pub min: Option<f64>,
    /// The upper bound of a number that is out of range.
    pub max: Option<f64>,
    /// The other key of a conflict.
    pub related: Option<String>,
    /// The key that was probably meant.
    pub suggestion: Option<String>,
}

/// A bound is never NaN.
impl Eq for Diagnostic {}

impl Diagnostic {
    pub(crate) fn new(code: Code, field: &str, message: String) -> Self {
        Self { field: Some(field.to_owned()), ..Self::plain(code, message) }
    }

    fn plain(code: Code, message: String) -> Self {
        Self { field: None, code, message, min: None, max: None, related: None, suggestion: None }
    }

    pub(crate) fn bounded(self, [min, max]: [Option<f64>; 2]) -> Self {
        Self { min, max, ..self }
    }

    pub(crate) fn related_to(self, key: &str) -> Self {
        Self { related: Some(key.to_owned()), ..self }
    }

    pub(crate) fn suggesting(self, key: Option<&str>) -> Self {
        let hint = key.map(|key| format!("; did you mean {key}?")).unwrap_or_default();
        Self { message: self.message + &hint, suggestion: key.map(str::to_owned), ..self }
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

/// A failed call. It changed neither the sampler nor the caller's buffer.
///
/// A bad request fails with all of its faults at once: see [`Error::diagnostics`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    /// The faults of the call. There is always at least one.
    diagnostics: Vec<Diagnostic>,
    row: Option<usize>,
    source: Option<Source>,
}

/// The caller's own error. It is unwind safe because nothing changes it after it is stored.
#[derive(Clone, Debug)]
struct Source(Arc<AssertUnwindSafe<Box<dyn std::error::Error + Send + Sync>>>);

impl PartialEq for Source {
    fn eq(&self, other: &Self) -> bool {
        self.0.to_string() == other.0.to_string()
    }
}

impl Eq for Source {}

impl Error {
    /// Makes an error, for a model, a [`Processor`](crate::Processor) or a
    /// [`Constraint`](crate::Constraint) to return.
    #[cold]
    pub fn new(code: Code, message: impl Into<String>) -> Self {
        Diagnostic::plain(code, message.into()).into()
    }

    /// Keeps your own error as this one's [`source`](std::error::Error::source).
    #[must_use]
    pub fn with_source(self, source: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Self {
        Self { source: Some(Source(Arc::new(AssertUnwindSafe(source.into())))), ..self }
    }

    #[cold]
    pub(crate) fn on(code: Code, field: &str, message: String) -> Self {
        Diagnostic::new(code, field, message).into()
    }

    /// Fails if there is any diagnostic.
    pub(crate) fn check(diagnostics: Vec<Diagnostic>) -> Result<()> {
        if diagnostics.is_empty() {
            Ok(())
        } else {
            Err(Self { diagnostics, row: None, source: None })
        }
    }

    /// Says where the fault lies, such as in which row of a batch.
    #[cold]
    pub(crate) fn within(mut self, place: fmt::Arguments<'_>) -> Self {
        for diagnostic in &mut self.diagnostics {
            diagnostic.message = format!("{place}: {}", diagnostic.message);
        }
        self
    }

    #[cold]
    pub(crate) fn in_row(self, row: usize) -> Self {
        Self { row: Some(row), ..self.within(format_args!("row {row}")) }
    }

    /// Which row of a batch has failed, where the fault is one row's.
    pub fn row(&self) -> Option<usize> {
        self.row
    }

    /// Names the field, if no field is named yet.
    pub(crate) fn blaming(mut self, field: &str) -> Self {
        for diagnostic in &mut self.diagnostics {
            diagnostic.field.get_or_insert_with(|| field.to_owned());
        }
        self
    }

    /// The kind of the first fault.
    pub fn code(&self) -> Code {
        self.diagnostics[0].code
    }

    /// The field of the first fault, where one applies.
    pub fn field(&self) -> Option<&str> {
        self.diagnostics[0].field.as_deref()
    }

    /// Every fault; there is at least one.
    pub fn diagnostics(&self) -> &[Diagnostic] {
        &self.diagnostics
    }
}

impl From<Diagnostic> for Error {
    fn from(diagnostic: Diagnostic) -> Self {
        Self { diagnostics: vec![diagnostic], row: None, source: None }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, diagnostic) in self.diagnostics.iter().enumerate() {
            write!(f, "{}{diagnostic}", if index == 0 { "" } else { "\n" })?;
        }
        Ok(())
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        let Source(shared) = self.source.as_ref()?;
        Some(&*shared.0)
    }
}
