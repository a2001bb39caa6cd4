//! Loads a GGUF file, and makes a context for it.

use std::num::NonZeroU32;
use std::path::Path;
use std::sync::{Arc, LazyLock};

use llama_cpp_2::LogOptions;
use llama_cpp_2::context::params::LlamaContextParams;
use llama_cpp_2::llama_backend::LlamaBackend;
use llama_cpp_2::model::LlamaModel;
use logitwise::{Code, Error, Result};

use crate::{LlamaCpp, Loaded, metadata};

/// llama.cpp allocates the whole KV cache at once, and for some models' full context that is more
/// memory than a laptop has.
const LONGEST_DEFAULT_CONTEXT: u32 = 16_384;

/// A pass is bound by the memory's speed, so more threads than this seldom help.
const MOST_THREADS: usize = 8;

/// llama.cpp's backend, which a process can start only once.
///
/// Unless the app has started it already, this does, and sends llama.cpp's log to `tracing`.
pub fn backend() -> &'static LlamaBackend {
    static BACKEND: LazyLock<LlamaBackend> = LazyLock::new(|| {
        let started = LlamaBackend::init();
        let started = started.inspect(|_| llama_cpp_2::send_logs_to_tracing(LogOptions::default()));
        // A static is never dropped, so this stand-in cannot end the app's own backend.
        started.unwrap_or_else(|_| LlamaBackend {})
    });
    &BACKEND
}

impl LlamaCpp {
    /// Loads a GGUF file. Its context is the model's own, up to 16,384 tokens.
    ///
    /// # Errors
    ///
    /// Fails with [`Code::InvalidModel`] if the file is missing or damaged, or holds no model that
    /// generates text.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let invalid = |why: &str| {
            Error::new(Code::InvalidModel, format!("cannot load {}: {why}", path.display()))
        };
        std::fs::File::open(path)
            .map_err(|cause| invalid(&cause.to_string()).with_source(cause))?;
        let model = LlamaModel::load_from_file(backend(), path, &Default::default()).map_err(|cause| {
            let why = "it is no GGUF file, is damaged or cut off, or has an architecture that this llama.cpp lacks";
            invalid(why).with_source(cause)
        })?;
        let threads = std::thread::available_parallelism()
            .map_or(1, |count| count.get().min(MOST_THREADS)) as i32;
        let params = LlamaContextParams::default()
            .with_n_ctx(NonZeroU32::new(model.n_ctx_train().min(LONGEST_DEFAULT_CONTEXT)))
            .with_n_threads(threads)
            .with_n_threads_batch(threads);
        Self::new(model, params)
    }

    /// Makes a context with these parameters, for a model that the app has loaded. It holds one
    /// sequence.
    ///
    /// # Errors
    ///
    /// Fails with [`Code::InvalidModel`] if the model does not generate text, and with
    /// [`Code::ModelFailed`] if llama.cpp cannot make the context.
    pub fn new(model: impl Into<Arc<LlamaModel>>, params: LlamaContextParams) -> Result<Self> {
        let model = model.into();
        metadata::check_kind(&model)?;
        let loaded =
            Loaded::try_new(model, |model| model.new_context(backend(), params.with_n_seq_max(1)));
        loaded.map(Self).map_err(|cause| {
            let message =
                "llama.cpp cannot make a context for this model; a shorter one needs less memory";
            Error::new(Code::ModelFailed, message).with_source(cause)
        })
    }
}
