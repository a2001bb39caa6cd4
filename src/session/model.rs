//! The trait that a model runtime implements, so that a session can run on it.

use std::any::Any;

use crate::decode::Abilities;
use crate::error::{Code, Error, Result};
use crate::json::{self, Json};
use crate::vocabulary::Vocabulary;

/// A copy of a KV cache, of any type that the host likes.
pub type Snapshot = Box<dyn Any + Send>;

/// A language model with its tokenizer and one KV cache.
///
/// The session decides every pass and knows what the cache holds, so an implementation keeps no
/// ids. Return a failure as an [`Error`] with the code [`Code::ModelFailed`]. The session then
/// counts the cache as lost, and its next pass has a `keep` of 0.
pub trait Model {
    /// Describes the model. A session asks once.
    ///
    /// # Errors
    ///
    /// Fails if the model's files do not hold what is needed.
    fn info(&self) -> Result<ModelInfo>;

    /// What the model and its cache can do now. A session asks again after each pass.
    fn abilities(&self) -> Abilities;

    /// Tokenizes `text`, in which the names of special tokens stand for those tokens. With
    /// `add_special_tokens`, it also adds those that the model expects around a text, such as BOS.
    ///
    /// # Errors
    ///
    /// Fails if the tokenizer does.
    fn encode(&self, text: &str, add_special_tokens: bool) -> Result<Vec<u32>>;

    /// Cuts the cache to `keep` tokens and feeds `tokens`. It then appends to `logits` the row that
    /// follows each of the last `rows` tokens.
    ///
    /// Without `can_cut`, `keep` is 0 or the cache's length. Without `returns_rows`, `rows` is 0 or 1.
    ///
    /// # Errors
    ///
    /// Fails if the runtime does.
    fn forward(
        &mut self,
        keep: usize,
        tokens: &[u32],
        rows: usize,
        logits: &mut Vec<f32>,
    ) -> Result<()>;

    /// Copies the cache. Only a model that has `can_copy` and cannot cut is asked.
    ///
    /// # Errors
    ///
    /// Fails if the runtime does.
    fn save(&mut self) -> Result<Snapshot> {
        Err(cannot_copy())
    }

    /// Goes back to a copy that `save` has made.
    ///
    /// # Errors
    ///
    /// Fails if the runtime does.
    fn restore(&mut self, _snapshot: &Snapshot) -> Result<()> {
        Err(cannot_copy())
    }
}

fn cannot_copy() -> Error {
    Error::new(Code::ModelFailed, "the model declares can_copy, but lacks save or restore")
}

/// Lets an app choose its runtime when it starts.
impl<M: Model + ?Sized> Model for Box<M> {
    fn info(&self) -> Result<ModelInfo> {
        (**self).info()
    }

    fn abilities(&self) -> Abilities {
        (**self).abilities()
    }

    fn encode(&self, text: &str, add_special_tokens: bool) -> Result<Vec<u32>> {
        (**self).encode(text, add_special_tokens)
    }

    fn forward(
        &mut self,
        keep: usize,
        tokens: &[u32],
        rows: usize,
        logits: &mut Vec<f32>,
    ) -> Result<()> {
        (**self).forward(keep, tokens, rows, logits)
    }

    fn save(&mut self) -> Result<Snapshot> {
        (**self).save()
    }

    fn restore(&mut self, snapshot: &Snapshot) -> Result<()> {
        (**self).restore(snapshot)
    }
}

/// What a session must know of a model before it runs.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ModelInfo {
    /// The text of each token.
    pub vocabulary: Vocabulary,
    /// The length of a row of logits, which padding can make longer than the vocabulary.
    pub vocab_size: usize,
    /// The JSON of the model's defaults, as in `generation_config.json`. It must give
    /// `eos_token_id`, or replies will not end.
    pub generation_config: String,
    /// The Jinja source of the chat template. Without one, the model takes only text and ids.
    pub chat_template: Option<String>,
    /// The template for requests with tools, if the model has a separate one.
    pub tool_chat_template: Option<String>,
    /// The template's variables that hold a special token, such as `("bos_token", "<s>")`.
    pub special_tokens: Vec<(String, String)>,
}

impl ModelInfo {
    /// A model that has no chat template and no defaults, and whose rows have no padding.
    pub fn new(vocabulary: Vocabulary) -> Self {
        Self {
            vocab_size: vocabulary.size(),
            vocabulary,
            generation_config: "{}".into(),
            chat_template: None,
            tool_chat_template: None,
            special_tokens: Vec::new(),
        }
    }

    /// Takes the chat templates and the special tokens from a `tokenizer_config.json`.
    ///
    /// # Errors
    ///
    /// Fails if the file is not JSON.
    pub fn read_tokenizer_config(&mut self, file: impl AsRef<[u8]>) -> Result<()> {
        let config = json::decode(file.as_ref()).and_then(|text| json::parse(&text));
        let config = config.map_err(|error| error.within(format_args!("tokenizer_config.json")))?;
        let text = |json: &Json| json.as_str().map(str::to_owned);
        let templates = config.get("chat_template").unwrap_or(&Json::Null);
        let named = |name| {
            let found =
                templates.items().iter().find(|one| one.get("name") == Some(&Json::text(name)));
            text(found?.get("template")?)
        };
        self.chat_template = text(templates).or_else(|| named("default"));
        self.tool_chat_template = named("tool_use");
        let tokens = config.members().iter().filter(|member| member.0.ends_with("_token"));
        self.special_tokens = tokens
            .filter_map(|(name, token)| {
                Some((name.clone(), text(token.get("content").unwrap_or(token))?))
            })
            .collect();
        Ok(())
    }
}
