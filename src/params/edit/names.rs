//! What each engine calls a setting, and where it looks for it.

use super::{Editor, Value};
use crate::error::Result;
use crate::json::{Json, Path};
use crate::params::Dialect;
use crate::params::fields::Field::{self, *};
use crate::params::read::keys::is_listed;

/// An engine's names, where they are not the canonical ones. A name with a dot lies in an object at
/// the top of the request, and one that begins with a dot at the top itself.
fn own_names(dialect: Dialect) -> &'static [(Field, &'static str)] {
    match dialect {
        Dialect::Default | Dialect::Canonical | Dialect::Tokenspeed => &[],
        Dialect::OpenAi => &[(MaxNewTokens, "max_completion_tokens")],
        Dialect::Sglang => &[(Seed, "sampling_seed")],
        Dialect::Vllm => &[
            (MaxNewTokens, "max_tokens"),
            (MinNewTokens, "min_tokens"),
            (NoStopTrim, "include_stop_str_in_output"),
            (ThinkingBudget, "thinking_token_budget"),
            (JsonSchema, "structured_outputs.json"),
            (Regex, "structured_outputs.regex"),
            (Ebnf, "structured_outputs.grammar"),
            (Choice, "structured_outputs.choice"),
            (StructuralTag, "structured_outputs.structural_tag"),
        ],
        Dialect::HuggingFace => &[(N, "num_return_sequences"), (Stop, "stop_strings")],
        Dialect::LlamaCpp => &[
            (MaxNewTokens, "n_predict"),
            (RepetitionPenalty, "repeat_penalty"),
            (PenaltyWindow, "repeat_last_n"),
            (Ebnf, "grammar"),
            (N, "n_cmpl"),
            (TopLogprobs, "n_probs"),
        ],
        Dialect::TensorRtLlm => &[
            (MaxNewTokens, "max_tokens"),
            (MinNewTokens, "min_tokens"),
            (NoStopTrim, "include_stop_str_in_output"),
            (EosTokenId, "end_id"),
            (BadWords, "bad"),
            (SuppressTokens, "bad_token_ids"),
        ],
        Dialect::Ollama => &[
            (MaxNewTokens, "num_predict"),
            (RepetitionPenalty, "repeat_penalty"),
            (PenaltyWindow, "repeat_last_n"),
            (ResponseFormat, ".format"),
            (Think, ".think"),
            (Tools, ".tools"),
            (Logprobs, ".logprobs"),
            (TopLogprobs, ".top_logprobs"),
        ],
        Dialect::SillyTavern => &[
            (Temperature, "temp"),
            (MaxNewTokens, "genamt"),
            (RepetitionPenalty, "rep_pen"),
            (PenaltyWindow, "rep_pen_range"),
            (FrequencyPenalty, "freq_pen"),
            (PresencePenalty, "presence_pen"),
            (Mirostat, "mirostat_mode"),
            (TopNSigma, "nsigma"),
            (Ebnf, "grammar_string"),
            (IgnoreEos, "ignore_eos_token"),
        ],
        Dialect::LmStudio => &[
            (Temperature, "temp"),
            (MaxNewTokens, "n_predict"),
            (RepetitionPenalty, "repeat_penalty"),
            (PenaltyWindow, "repeat_last_n"),
            (Stop, "antiprompt"),
            (Ebnf, "grammar"),
        ],
        Dialect::OnnxRuntimeGenAi => &[
            (N, "num_return_sequences"),
            (Seed, "random_seed"),
            (EosTokenId, "model.eos_token_id"),
        ],
    }
}

impl Editor<'_> {
    /// The object at the top that has this key. It is added if need be.
    fn object_at_top(&mut self, key: &str) -> Result<Option<Path>> {
        let Some(path) = self.member(&[], key) else {
            return self.document.append(&[], Some(key), "{}").map(Some);
        };
        if self.document.value(&path) == Json::Null {
            self.document.replace(&path, "{}")?;
        }
        Ok(self.document.is_object(&path).then_some(path))
    }

    /// The object in which the engine reads most of its settings.
    fn home(&mut self) -> Result<Path> {
        let has = |keys| {
            self.document.children(&[]).any(|path| is_listed(keys, self.document.key(&path)))
        };
        // Without these keys, the text is the settings' object by itself.
        let wrapper = match self.dialect() {
            Dialect::Ollama if has("options model prompt messages keep_alive") => "options",
            Dialect::OnnxRuntimeGenAi if has("search model") => "search",
            Dialect::Sglang | Dialect::Tokenspeed if has("sampling_params text input_ids") => {
                "sampling_params"
            }
            Dialect::LmStudio if has("inference_params") => "inference_params",
            _ => return Ok(self.busiest_holder()),
        };
        Ok(self.object_at_top(wrapper)?.unwrap_or_default())
    }

    /// Adds a key for a field that has none. A field that the engine lacks gets its canonical name.
    pub(super) fn add(&mut self, field: Field, value: &Value) -> Result<()> {
        let own = own_names(self.dialect()).iter().find(|entry| entry.0 == field);
        let name = own.map_or(field.name(), |entry| entry.1);
        let (object, name) = match name.split_once('.') {
            Some(("", name)) => (Path::new(), name),
            Some((key, name)) => self
                .object_at_top(key)?
                .map_or((Path::new(), field.name()), |object| (object, name)),
            None => (self.home()?, name),
        };
        self.put(&object, name, &value.text)
    }

    /// Sets one member of an object.
    pub(super) fn put(&mut self, object: &[usize], key: &str, json: &str) -> Result<()> {
        match self.member(object, key) {
            Some(path) => self.document.replace(&path, json),
            None => self.document.append(object, Some(key), json).map(drop),
        }
    }
}
