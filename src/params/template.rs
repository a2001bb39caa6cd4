//! What a request passes on to the chat template. A sampler only carries it, for whoever builds the
//! prompt.

use super::documents::Document;
use super::fields::Field;
use super::read::keys::is_listed;
use super::read::pending::PendingParams;
use super::setting::{Criteria, Fault, Read, Setting, flag};
use crate::error::Code;
use crate::json::Json;
use crate::spelling::same_key;

/// The names that a request may not set, because they could replace the app's prompt, template or
/// special tokens.
const RESERVED: &str = "messages conversation chat_template tools custom_tools xml_tools \
    python_tools documents add_generation_prompt continue_final_message tokenize padding \
    truncation max_length return_tensor return_dict tokenizer_kwargs bos_token eos_token \
    unk_token sep_token pad_token cls_token mask_token additional_special_tokens \
    raise_exception strftime_now namespace range";

/// The value of `chat_template_kwargs`. Its keys are sorted, so that equivalent requests are equal.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct TemplateArguments(pub Option<Json>);

impl TemplateArguments {
    fn members(&self) -> &[(String, Json)] {
        self.0.as_ref().map_or(&[], Json::members)
    }

    fn of(mut members: Vec<(String, Json)>) -> Self {
        // The sort is stable, so that of two equal keys the first is kept.
        members.sort_by(|a, b| a.0.cmp(&b.0));
        members.dedup_by(|second, first| second.0 == first.0);
        Self((!members.is_empty()).then_some(Json::Object(members)))
    }

    /// Returns these arguments, together with those of `lower` that they do not name.
    pub(crate) fn over(&self, lower: &Self) -> Self {
        Self::of([self.members(), lower.members()].concat())
    }
}

impl Setting for TemplateArguments {
    fn read(json: &Json, criteria: &Criteria<'_>) -> Read<Self> {
        let members = Document::read(json, criteria)?.write().members().to_vec();
        match members.iter().find(|(name, _)| is_listed(RESERVED, name)) {
            None => Ok(Self::of(members)),
            Some((name, _)) => {
                let allowed = "made of the template's switches, and no name that the app sets";
                Err(Fault::expected(Code::Unsupported, allowed, &Json::text(name)))
            }
        }
    }

    fn write(&self) -> Json {
        self.0.clone().unwrap_or(Json::Null)
    }
}

/// How much the model should think: `true`, `false`, or a level such as "high".
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Effort(Option<Json>);

impl Setting for Effort {
    fn read(json: &Json, _: &Criteria<'_>) -> Read<Self> {
        match (flag(json), json.as_str()) {
            (Some(thinks), _) => Ok(Self(Some(Json::Bool(thinks)))),
            (_, Some(level)) if same_key(level, "none") => Ok(Self(Some(Json::Bool(false)))),
            // A template writes the level into its system message, so it must be no free text.
            (_, Some(level)) if is_listed("minimal low medium high xhigh max", level) => {
                Ok(Self(Some(Json::Text(level.trim().to_ascii_lowercase()))))
            }
            _ => Err(Fault::wrong_type(
                "true, false, none, minimal, low, medium, high, xhigh or max",
                json,
            )),
        }
    }

    fn write(&self) -> Json {
        self.0.clone().unwrap_or(Json::Null)
    }
}

impl PendingParams {
    /// Turns `think` or `reasoning_effort` into the template's switches.
    pub(crate) fn expand_effort(&mut self, field: Field) {
        let switches = match self.settings.json(field) {
            Json::Null => return,
            thinks @ Json::Bool(_) => Json::object([("enable_thinking", thinks)]),
            level => {
                Json::object([("enable_thinking", Json::Bool(true)), ("reasoning_effort", level)])
            }
        };
        let (ours, theirs) =
            (TemplateArguments(Some(switches)), &self.settings.chat_template_kwargs);
        if ours.over(theirs) != theirs.over(&ours) {
            return self.conflict(field, Field::ChatTemplateKwargs, "give only one");
        }
        self.settings.chat_template_kwargs = ours.over(theirs);
        if !self.is_written(Field::ChatTemplateKwargs) {
            self.attribute_to(Field::ChatTemplateKwargs, field);
        }
    }
}
