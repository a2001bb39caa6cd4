//! Turns messages and tools into the ids of a prompt, through the model's own chat template.
//!
//! 1. `probe` finds out, once for each template, what it can do and what shape it wants.
//! 2. `messages` reads a conversation as people write it, and `escape` keeps its texts from
//!    becoming control tokens.
//! 3. `fit` looks for the most faithful of the forms in `rewrite` that the template renders whole.
//! 4. `write` and `jinja` render it, and `prompt` has the host tokenize the result.

mod continued;
#[cfg(any(feature = "session", all(target_arch = "wasm32", feature = "js-chat")))]
mod encoded;
mod escape;
mod fit;
mod jinja;
mod media;
mod messages;
#[cfg(any(feature = "session", all(target_arch = "wasm32", feature = "js-chat")))]
mod overflow;
mod probe;
mod prompt;
mod python;
mod rewrite;
mod write;

use std::fmt::{self, Display};

use continued::continued;
#[cfg(any(feature = "session", all(target_arch = "wasm32", feature = "js-chat")))]
pub(crate) use encoded::Encoding;
use escape::{ControlTokens, Escaper};
use fit::Fitter;
use jinja::Jinja;
use messages::{Message, Reader, Role};
use probe::Abilities;
pub use prompt::Prompt;
use write::Setting;

use crate::error::Result;
use crate::json::{self, Json};
use crate::limits;
use crate::params::{Params, ToolChoice};
use crate::reply::format::{Format, Thinking};
use crate::vocabulary::Vocabulary;

/// A model's chat template, which turns a conversation into that model's prompt.
///
/// It renders the template as Python's transformers does. A conversation that the template would
/// cut short or refuse is first rewritten into one that it can take.
///
/// ```
/// use logitwise::{ChatTemplate, Params, Vocabulary};
///
/// let source = "{% for m in messages %}{{ m.role }}: {{ m.content + eos_token }}{% endfor %}bot:";
/// let vocabulary = Vocabulary::from_tokens(["</s>"], &[0])?;
/// let template = ChatTemplate::new(source, &vocabulary, &[("eos_token", "</s>")])?;
/// let messages = r#"[{ "role": "user", "content": [{ "type": "text", "text": "Hi" }] }]"#;
/// assert_eq!(template.prompt(messages, &Params::default())?.text(), "user: Hi</s>bot:");
/// # Ok::<(), logitwise::Error>(())
/// ```
pub struct ChatTemplate {
    source: String,
    jinja: Jinja,
    abilities: Abilities,
    controls: ControlTokens,
}

/// The parts of a request that decide its prompt.
pub(crate) struct Request {
    pub messages: Json,
    pub tools: Vec<Json>,
    /// The format that the request names, in place of the template's own.
    pub tool_format: Option<&'static Format>,
    /// `tool_choice` is `none`.
    pub forbids_calls: bool,
    pub variables: Vec<(String, Json)>,
    pub add_generation_prompt: bool,
    pub continue_final_message: bool,
    /// What each image or sound grows to in the prompt. It is empty if the host takes none.
    pub expansions: Vec<String>,
    /// A text to put before the user's last message.
    pub instruction: Option<String>,
}

impl Request {
    fn new(messages: impl Display, params: &Params) -> Result<Self> {
        let text = messages.to_string();
        limits::check("prompt", text.len(), limits::TOKENIZER_BYTES, "bytes")?;
        let settings = params.settings();
        let variables = settings.chat_template_kwargs.0.as_ref();
        Ok(Self {
            messages: json::parse(&text).map_err(|error| error.blaming("prompt"))?,
            tools: settings.tools.to_json().items().to_vec(),
            tool_format: settings.tool_format.0,
            forbids_calls: settings.tool_choice == ToolChoice::None,
            variables: variables.map_or(&[][..], Json::members).to_vec(),
            add_generation_prompt: settings.add_generation_prompt,
            continue_final_message: settings.continue_final_message,
            expansions: Vec::new(),
            instruction: None,
        })
    }
}

impl ChatTemplate {
    /// Compiles a template, and finds out what it can do.
    ///
    /// `special_tokens` are the variables of `tokenizer_config.json` that templates use, such as
    /// `("bos_token", "<s>")`.
    ///
    /// # Errors
    ///
    /// Fails if the template does not compile, or does not end.
    pub fn new(
        source: &str,
        vocabulary: &Vocabulary,
        special_tokens: &[(&str, &str)],
    ) -> Result<Self> {
        let variables = special_tokens.iter().map(|&(name, text)| (name.into(), Json::text(text)));
        let [special, others] = vocabulary.possible_markers();
        Self::with_markers(source, variables.collect(), &special, &others)
    }

    /// `special` are the texts of the special tokens, and `others` of tokens that may be markers.
    pub(crate) fn with_markers(
        source: &str,
        special_tokens: Vec<(String, Json)>,
        special: &[String],
        others: &[String],
    ) -> Result<Self> {
        let jinja = Jinja::new(source, special_tokens)?;
        let abilities =
            Abilities::of(&jinja, source, &special.iter().chain(others).collect::<Vec<_>>())?;
        let controls = ControlTokens::new(source, special, others);
        Ok(Self { source: source.to_owned(), jinja, abilities, controls })
    }

    /// The `tool_format` in which this template's model writes calls, if it is a known one.
    /// Without one, a prompt teaches the model `hermes`.
    pub fn tool_format(&self) -> Option<&'static str> {
        self.abilities.format.map(|format| format.name)
    }

    /// The texts that open and close a thought, if the template has any.
    pub fn thinking_markers(&self) -> Option<[&'static str; 2]> {
        self.thinking().map(|markers| [markers.start, markers.end])
    }

    /// The prompt for `messages`, which are JSON text or a [`serde_json::Value`]. `params` gives the
    /// tools, `chat_template_kwargs`, `add_generation_prompt` and `continue_final_message`.
    ///
    /// # Errors
    ///
    /// Fails, naming the message, if one is malformed or cannot reach the model, and with the
    /// template's own message and line if that fails.
    pub fn prompt(&self, messages: impl Display, params: &Params) -> Result<Prompt> {
        self.render(&Request::new(messages, params)?, false)
    }

    /// The prompt that would follow once the model has replied and the user has written again.
    ///
    /// Templates rewrite the last turn then, for example to drop a thought. So the next prompt
    /// will share only the ids that this one shares with the [`prompt`](Self::prompt) for now. Copy
    /// a KV cache that cannot be cut at that point.
    ///
    /// # Errors
    ///
    /// Fails as `prompt` does.
    pub fn next_prompt(&self, messages: impl Display, params: &Params) -> Result<Prompt> {
        self.render(&Request::new(messages, params)?, true)
    }

    pub(crate) fn render(&self, request: &Request, is_next_turn: bool) -> Result<Prompt> {
        let beside = [Json::List(request.tools.clone()), Json::Object(request.variables.clone())];
        let instruction = request.instruction.as_deref().unwrap_or_default();
        let input = format!("{}{}{}{instruction}", request.messages, beside[0], beside[1]);
        let escaper = Escaper::new(&self.controls, &[&input, &self.source])?;
        let mut rendered = self.render_with(escaper, request, is_next_turn)?;
        // A template that deletes a word, as SmolLM3's does `/think`, can join the text around it
        // into a control token. A strict rendering shows how many are the template's own.
        if self.source.contains("replace") {
            let strict = self.render_with(escaper.strict(), request, is_next_turn)?;
            if self.controls.count_in(&strict) < self.controls.count_in(&rendered) {
                rendered = strict;
            }
        }
        let rendered = self.expanded(rendered, &request.messages, &request.expansions)?;
        Ok(Prompt::new(&rendered, escaper.separator))
    }

    fn render_with(
        &self,
        escaper: Escaper<'_>,
        request: &Request,
        is_next_turn: bool,
    ) -> Result<String> {
        let is_thinking_off =
            request.variables.contains(&("enable_thinking".into(), Json::Bool(false)));
        let opens_thought = self.abilities.opens_thought && !is_thinking_off;
        let media_count = request.expansions.len();
        let reader =
            Reader { escaper, thinking: self.abilities.thinking, opens_thought, media_count };
        let mut messages = reader.read(&request.messages)?;
        let tools: Vec<Json> = request.tools.iter().map(|tool| escaper.json(tool)).collect();
        let fitter = Fitter {
            jinja: &self.jinja,
            abilities: &self.abilities,
            format: request.tool_format.or(self.abilities.format),
            may_call: !tools.is_empty() && !request.forbids_calls,
            setting: Setting {
                tools: &tools,
                variables: &escaper.members(&request.variables),
                add_generation_prompt: request.add_generation_prompt,
                media_separator: (media_count > 0).then_some(escaper.separator),
            },
            separator: escaper.separator,
        };
        if is_next_turn {
            if !request.continue_final_message {
                messages.push(Message::new(Role::Assistant, "..."));
            }
            messages.push(Message::new(Role::User, "..."));
        }
        if let Some(instruction) = &request.instruction {
            add_instruction(&mut messages, &escaper.text(instruction));
        }
        if request.continue_final_message && !is_next_turn {
            return continued(fitter, messages, self.thinking());
        }
        fitter.render(messages)
    }

    fn thinking(&self) -> Option<&'static Thinking> {
        let of_channels = self.abilities.format.filter(|format| format.has_channels);
        of_channels.map(|format| &format.thinking).or(self.abilities.thinking)
    }
}

fn add_instruction(messages: &mut Vec<Message>, instruction: &str) {
    match messages.iter_mut().rfind(|message| message.role == Role::User) {
        Some(last) => last.text.insert_str(0, &format!("{instruction}\n\n")),
        None => {
            let place = messages.iter().take_while(|message| message.role.is_instruction()).count();
            messages.insert(place, Message::new(Role::User, instruction));
        }
    }
}

impl fmt::Debug for ChatTemplate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ChatTemplate")
            .field("tool_format", &self.tool_format())
            .finish_non_exhaustive()
    }
}
