//! Reads one call of a session: its request, over the model's config and the app's options.

use super::describe::instruction;
use crate::error::{Code, Diagnostic, Error, Result};
use crate::json::{self, Json};
use crate::params::read::pending::SetBy;
use crate::params::{self, Dialect, Field, Params, ReadOptions, SessionDefaults, ToolChoice};
use crate::reply::formats::HERMES;
use crate::validate::ParseOptions;
use crate::vocabulary::Vocabulary;

/// What a session knows of its model.
pub(crate) struct ModelFacts<'a> {
    pub vocabulary: &'a Vocabulary,
    /// The JSON of the generation config, in transformers' dialect unless it names another.
    pub generation_config: &'a [u8],
    pub context: Option<usize>,
    /// The sources of the chat template for requests without tools, and with them.
    pub templates: [Option<&'a str>; 2],
    /// The format in which the template's model writes calls, if it is a known one.
    pub tool_format: Option<&'a str>,
}

/// One call, as the app has made it.
pub(crate) struct Call<'a> {
    pub request: &'a [u8],
    /// The app's parameters, which lie between the model's config and the request, lowest first.
    pub layers: &'a [&'a [u8]],
    pub dialect: Option<Dialect>,
    pub limits: Option<&'a [u8]>,
    /// The JSON Schema of a typed answer.
    pub schema: Option<Json>,
    /// Whether the prompt shows the answer's schema. By default, it shows `schema`.
    pub describes_schema: Option<bool>,
    /// The app's own variables for the chat template.
    pub variables: Vec<(String, Json)>,
    pub is_chat: bool,
    /// The reply goes on with the last message.
    pub continues: bool,
}

/// A call that is valid.
pub(crate) struct CheckedCall {
    pub params: Params,
    /// What the sampler will not warn of.
    pub warnings: Vec<Diagnostic>,
    /// What the conversation layer needs beside the messages.
    pub chat_settings: Json,
}

impl CheckedCall {
    pub fn needs_grammars(&self) -> bool {
        self.params.grammar().or(self.params.calling()).is_some()
    }

    /// Whether the call has quotes, and leaves it to the prompt to give their source.
    pub fn lacks_quote_source(&self) -> bool {
        !self.params.is_on(Field::QuoteSource) && self.params.quoting().is_some()
    }

    /// Takes quotes from a prompt's text or, if it `is_chat`, from the last user message in its JSON.
    pub fn quote_from(&mut self, prompt: &str, is_chat: bool) {
        let source = if is_chat { last_user_text(prompt) } else { Some(prompt.to_owned()) };
        self.params = self.params.clone().with_quote_source(source.unwrap_or_default());
    }

    pub fn has_tools(&self) -> bool {
        self.chat_settings.get("tools").is_some_and(|tools| !tools.items().is_empty())
    }

    /// The most tokens that a prompt may have if the reply is to fit too. A reply without a limit
    /// of its own gets a quarter of the context.
    pub fn most_prompt_tokens(&self) -> Option<usize> {
        let own = self.params.max_length().filter(|_| self.params.max_new_tokens().is_none());
        let context = own.into_iter().chain(self.params.max_total_tokens()).min()?;
        let reply =
            self.params.max_new_tokens().filter(|&most| most < context).unwrap_or(context / 4);
        Some(context.saturating_sub(reply.max(self.params.min_new_tokens()).max(1)))
    }

    /// Fails if the app's limits or the context leave no room for a prompt of `length`.
    pub fn check_prompt(&self, length: usize) -> Result<()> {
        crate::decode::check_room(self.params.max_total_tokens(), length, 0)
    }

    /// The tokens of which one must follow a scored text, so that it is the whole reply.
    pub fn reply_ends(&self) -> &[u32] {
        let is_on = |name| self.chat_settings.get(name) == Some(&Json::Bool(true));
        let opens_a_turn = is_on("add_generation_prompt") && !is_on("continue_final_message");
        if opens_a_turn { self.params.eos_token_id() } else { &[] }
    }
}

fn last_user_text(messages: &str) -> Option<String> {
    let messages = json::parse(messages).ok()?;
    let last = messages
        .items()
        .iter()
        .rfind(|message| message.get("role") == Some(&Json::text("user")))?;
    let parts = last.get("content")?.items().iter();
    Some(parts.filter_map(|part| part.get("text").unwrap_or(part).as_str()).collect())
}

fn set(members: &mut Vec<(String, Json)>, name: &str, value: Json) {
    members.retain(|member| member.0 != name);
    members.push((name.to_owned(), value));
}

fn take(members: &mut Vec<(String, Json)>, name: &str) -> Option<Json> {
    let index = members.iter().position(|member| member.0 == name)?;
    Some(members.remove(index).1)
}

fn at_most(field: Field, most: usize) -> Json {
    Json::object([(field.name(), Json::object([("max", Json::Integer(most as i128))]))])
}

impl Call<'_> {
    pub fn check(&self, model: &ModelFacts<'_>) -> Result<CheckedCall> {
        if self.continues && !self.is_chat {
            let message = "prompt must be messages that end with the assistant's, to continue it";
            return Err(Error::on(Code::InvalidType, "prompt", message.into()));
        }
        let mut params = self.read(model, &[], None)?;
        if self.schema.is_some() {
            refuse_second_grammar(&params)?;
            refuse_stop_strings(&params)?;
        }
        let variables = self.variables_with(&params)?;
        let template = model.templates[usize::from(params.is_on(Field::Tools))];
        let template = template.filter(|_| self.is_chat).unwrap_or_default();
        let is_thinking_off = variables.contains(&("enable_thinking".into(), Json::Bool(false)));
        let continues = self.continues
            || params.continue_final_message()
            || variables.contains(&("continue_final_message".into(), Json::Bool(true)));
        // These defaults follow from the request, which is therefore read again with them. A
        // message that is continued may end inside what would have been one token.
        let mut defaults = Vec::new();
        defaults.extend(
            (continues && self.is_chat && can_heal(&params))
                .then_some((Field::TokenHealing, Json::Bool(true))),
        );
        defaults.extend(is_thinking_off.then_some((Field::ThinkFirst, Json::Bool(false))));
        // A model that was not trained on calls goes on making them for as long as it may.
        let is_untrained = model.tool_format.is_none()
            && self.is_chat
            && *params.set_by(Field::ToolFormat) == SetBy::Unset;
        if is_untrained && params.settings().tool_choice == ToolChoice::Required {
            defaults.push((Field::ParallelToolCalls, Json::Bool(false)));
        }
        if !defaults.is_empty() {
            // Where the template cannot turn thinking off, the sampler does.
            let needs_budget = is_thinking_off
                && params.thinking_markers()
                && !template.contains("enable_thinking");
            params = self.read(
                model,
                &defaults,
                needs_budget.then(|| at_most(Field::ThinkingBudget, 0)),
            )?;
        }
        Ok(CheckedCall {
            warnings: unread_switches(&params, template, is_thinking_off).into_iter().collect(),
            chat_settings: self.chat_settings(&params, variables, model),
            params,
        })
    }

    fn read(
        &self,
        model: &ModelFacts<'_>,
        more_defaults: &[(Field, Json)],
        more_limits: Option<Json>,
    ) -> Result<Params> {
        let config =
            params::parse(model.generation_config).map_err(|error| error.blaming("defaults"))?;
        let mut config = config.members().to_vec();
        if config.iter().all(|member| member.0 != "dialect") {
            set(&mut config, "dialect", Json::Text(Dialect::HuggingFace.to_string()));
        }
        // These join the model's config, so that a request in any form can override them.
        let closed = if self.schema.is_some() { "all" } else { "tools" };
        let own = [
            (Field::JsonWhitespace, Json::text("spaced")),
            (Field::ClosedObjects, Json::text(closed)),
        ];
        let typed = self
            .schema
            .clone()
            .map(|schema| [(Field::JsonSchema, schema), (Field::EndStringLoops, Json::Bool(true))]);
        for (field, value) in
            own.into_iter().chain(typed.into_iter().flatten()).chain(more_defaults.iter().cloned())
        {
            set(&mut config, field.name(), value);
        }
        let config = Json::Object(config).to_string();
        let context = model.context.map(|context| at_most(Field::MaxTotalTokens, context));
        let limits = self.limits_with(context.into_iter().chain(more_limits));
        let tool_format = Some(model.tool_format.unwrap_or(HERMES.name));
        let read = ReadOptions {
            dialect: self.dialect,
            defaults: Some(config.as_bytes()),
            vocab_size: None,
            vocabulary: Some(model.vocabulary),
            limits: Some(&limits),
            session: Some(SessionDefaults { tool_format, layers: self.layers }),
        };
        Params::from_json_with(self.request, &ParseOptions { read, sampler: None })
    }

    /// The JSON of a list of limits, which all hold.
    fn limits_with(&self, more: impl Iterator<Item = Json>) -> Vec<u8> {
        let own = match self.limits.map(params::parse) {
            // Reading the request reports this fault.
            Some(Err(_)) => return self.limits.unwrap_or_default().to_vec(),
            Some(Ok(Json::List(parts))) => parts,
            Some(Ok(one)) => vec![one],
            None => Vec::new(),
        };
        Json::List(own.into_iter().chain(more).chain([Json::object([])]).collect())
            .to_string()
            .into()
    }

    /// The request's switches for the chat template, together with the app's variables.
    fn variables_with(&self, params: &Params) -> Result<Vec<(String, Json)>> {
        let switches = params.settings().chat_template_kwargs.0.as_ref();
        let mut variables = switches.map_or(&[][..], Json::members).to_vec();
        for (name, value) in &self.variables {
            if switches.and_then(|all| all.get(name)).is_some_and(|switch| switch != value) {
                let message = format!(
                    "chat_template_kwargs conflicts with the option {} on {name}: give only one",
                    crate::names::CHAT_TEMPLATE
                );
                return Err(Error::on(Code::Conflict, "chat_template_kwargs", message));
            }
            set(&mut variables, name, value.clone());
        }
        Ok(variables)
    }

    fn chat_settings(
        &self,
        params: &Params,
        mut variables: Vec<(String, Json)>,
        model: &ModelFacts<'_>,
    ) -> Json {
        let settings = params.settings();
        let mut flag =
            |name, default| take(&mut variables, name).map_or(default, |on| on == Json::Bool(true));
        let add_generation_prompt = flag("add_generation_prompt", settings.add_generation_prompt);
        let continues =
            flag("continue_final_message", settings.continue_final_message) || self.continues;
        // An app that gives the template its tools reads the calls itself. Naming a format keeps the
        // template's own listing of them.
        let own_tools = take(&mut variables, "tools").filter(|tools| *tools != Json::Null);
        let own_tools = own_tools
            .map(|tools| tools.as_str().and_then(|text| json::parse(text).ok()).unwrap_or(tools));
        let named =
            params.tool_format().filter(|_| *params.set_by(Field::ToolFormat) != SetBy::Unset);
        let format = named.or(own_tools.as_ref().map(|_| model.tool_format.unwrap_or(HERMES.name)));
        let describes = self.describes_schema.unwrap_or(self.schema.is_some());
        let schema = settings.json_schema.0.as_ref().filter(|_| describes);
        Json::object([
            ("instruction", schema.map_or(Json::Null, |schema| Json::Text(instruction(schema)))),
            ("tools", own_tools.unwrap_or_else(|| settings.tools.to_json())),
            ("tool_format", format.map_or(Json::Null, Json::text)),
            ("forbids_calls", Json::Bool(settings.tool_choice == ToolChoice::None)),
            ("variables", Json::Object(variables)),
            ("add_generation_prompt", Json::Bool(add_generation_prompt && self.is_chat)),
            ("continue_final_message", Json::Bool(continues)),
            ("needs_final_reply", Json::Bool(self.continues)),
        ])
    }
}

/// Healing draws the prompt's last token again. That takes a step, and fails if the token is banned.
fn can_heal(params: &Params) -> bool {
    let restrictions = [Field::AllowedTokenIds, Field::ForcedBosTokenId, Field::NoRepeatNgramSize];
    // In a model's own config, these ban only tokens that no message ends with.
    let bans =
        [Field::SuppressTokens, Field::BeginSuppressTokens, Field::BadWordsIds, Field::LogitBias];
    let bans = bans.into_iter().filter(|&field| *params.set_by(field) != SetBy::Config);
    params.max_new_tokens().is_none_or(|most| most > 1)
        && !bans.chain(restrictions).any(|field| params.is_on(field))
}

/// A typed answer's schema lies among the defaults, where another grammar would replace it.
fn refuse_second_grammar(params: &Params) -> Result<()> {
    let is_rival = |field: &Field| matches!(params.set_by(*field), SetBy::Written(_) | SetBy::App);
    let Some(rival) = Field::GRAMMARS.into_iter().find(is_rival) else { return Ok(()) };
    let message = format!("schema conflicts with {}: give only one grammar", rival.name());
    Err(Error::on(Code::Conflict, "schema", message))
}

fn refuse_stop_strings(params: &Params) -> Result<()> {
    if !params.is_on(Field::Stop) || *params.set_by(Field::Stop) == SetBy::Config {
        return Ok(());
    }
    let rest =
        "conflicts with schema: a stop string could cut the object off, and it ends by itself";
    Err(params.fault(Code::Conflict, Field::Stop, rest).related_to("schema").into())
}

/// Warns of the request's switches that the template never reads.
fn unread_switches(params: &Params, template: &str, is_thinking_off: bool) -> Option<Diagnostic> {
    const THINKING: [&str; 2] = ["enable_thinking", "reasoning_effort"];
    let is_read = |name: &str| match THINKING.contains(&name) {
        true => is_thinking_off || THINKING.iter().any(|name| template.contains(name)),
        false => template.contains(name),
    };
    let switches = params.settings().chat_template_kwargs.0.as_ref()?.members();
    let unread: Vec<&str> =
        switches.iter().map(|switch| &*switch.0).filter(|name| !is_read(name)).collect();
    let why = match template {
        "" => "this prompt goes through no chat template",
        _ => "the chat template has no such switch",
    };
    let message = format!("{} has no effect, because {why}", unread.join(" and "));
    (!unread.is_empty()).then(|| Diagnostic::new(Code::NoEffect, "chat_template_kwargs", message))
}

/// A text that a chat template has rendered begins with the BOS token already, and must not get a
/// second. `added` are the ids that the tokenizer gives the empty text.
pub(crate) fn without_second_bos(mut ids: Vec<u32>, added: &[u32]) -> Vec<u32> {
    if ids.len() > added.len() && added.first().is_some_and(|&bos| ids.starts_with(&[bos, bos])) {
        ids.remove(0);
    }
    ids
}
