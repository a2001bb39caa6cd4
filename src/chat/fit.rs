//! Finds the most faithful form of a conversation that a template renders whole.
//!
//! Templates drop what they do not expect, and seldom say so. Whether they do can depend on the
//! whole conversation, so each candidate form is tried on the conversation itself. For the trial,
//! each text is replaced by a numbered tag. A form passes if every tag comes out, in order, and
//! the model's turn is open at the end. Only then are the real texts rendered in that form.

use super::jinja::Jinja;
use super::messages::{Message, Role, fault, function_of};
use super::probe::{Abilities, sample_tool};
use super::rewrite::{self, Calls, Instructions};
use super::write::Setting;
use crate::error::{Code, Error, Result};
use crate::json::Json;
use crate::reply::format::Format;
use crate::reply::formats::HERMES;

const LEFT_OUT: &str = "would not reach the model, because the chat template leaves it out";

fn tools_fault(what: &str) -> Error {
    Error::on(Code::Unsupported, "tools", format!("the list of tools {what}"))
}

/// One combination of the rewrites.
#[derive(Clone, Copy)]
struct Form {
    has_tools_as_text: bool,
    calls: Calls,
    instructions: Instructions,
    alternates: bool,
}

/// Something that must reach the prompt.
struct Tag {
    /// The message that holds it, or `None` for the tools.
    message: Option<usize>,
    /// Templates may move instructions and tools, and put a call before or after its text.
    keeps_its_place: bool,
}

/// A conversation with tags in place of its texts.
struct Trial {
    messages: Vec<Message>,
    tools: Vec<Json>,
    tags: Vec<Tag>,
}

pub(super) struct Fitter<'a> {
    pub jinja: &'a Jinja,
    pub abilities: &'a Abilities,
    /// The format of the model's calls, if the template or the request has told it.
    pub format: Option<&'static Format>,
    /// Whether the model may call a tool in this reply.
    pub may_call: bool,
    pub setting: Setting<'a>,
    /// A character that is in none of the input. Tags are written with it.
    pub separator: char,
}

impl Fitter<'_> {
    pub fn render(&self, mut messages: Vec<Message>) -> Result<String> {
        for message in &mut messages {
            if message.role == Role::Developer && !self.abilities.knows_developer {
                message.role = Role::System;
            }
        }
        if self.abilities.needs_short_ids {
            rewrite::shorten_ids(&mut messages);
        }
        let listed = self.listed_tools();
        let trial = self.trial(&messages);
        let mut tried: Vec<(bool, Vec<Message>)> = Vec::new();
        let mut last_error = None;
        for form in self.forms(listed.is_some()) {
            // Most rewrites leave most conversations as they are.
            let tagged =
                (form.has_tools_as_text, self.rewritten(&trial.messages, &trial.tools, form));
            if tried.contains(&tagged)
                || (!form.alternates && self.would_mistake_a_speaker(&tagged.1))
                || self.has_replies_in_a_row(&tagged.1)
            {
                continue;
            }
            let tools = listed.as_deref().unwrap_or(self.setting.tools);
            let rendered = self
                .render_form(&tagged.1, &trial.tools, form)
                .and_then(|text| self.check(&trial, &text, &messages))
                .and_then(|()| {
                    self.render_form(&self.rewritten(&messages, tools, form), tools, form)
                })
                .and_then(|text| self.with_all_tools(text));
            match rendered {
                Err(error) if error.code() != Code::LimitExceeded => last_error = Some(error),
                result => return result,
            }
            tried.push(tagged);
        }
        // The last form is the plainest, so its error is the one that no rewrite could avoid.
        Err(last_error.expect("a form that alternates is always tried"))
    }

    fn would_mistake_a_speaker(&self, messages: &[Message]) -> bool {
        let first = messages.iter().find(|message| !message.role.is_instruction());
        self.abilities.needs_user_first
            && !self.setting.tools.is_empty()
            && first.is_some_and(|first| first.role == Role::Assistant)
    }

    /// Whether the template would write a reply that follows a text reply outside any turn.
    fn has_replies_in_a_row(&self, messages: &[Message]) -> bool {
        let is_pair = |pair: &[Message]| {
            pair.iter().all(|message| message.role == Role::Assistant) && pair[0].calls.is_empty()
        };
        self.abilities.needs_replies_apart && messages.windows(2).any(is_pair)
    }

    /// A text can make a template leave the tools out, and the trial has none of the real texts.
    fn with_all_tools(&self, rendered: String) -> Result<String> {
        let mut names =
            self.setting.tools.iter().filter_map(|tool| function_of(tool).get("name")?.as_str());
        // A template may write other characters as escapes.
        let is_missing = |name: &str| {
            name.chars().all(|c| c.is_ascii_alphanumeric() || "_-.".contains(c))
                && !rendered.contains(name)
        };
        if names.any(is_missing) {
            return Err(tools_fault(LEFT_OUT));
        }
        Ok(rendered)
    }

    /// The tools, in a form that the template lists, or `None` if they must be described in text.
    fn listed_tools(&self) -> Option<Vec<Json>> {
        let tools = self.setting.tools;
        if tools.is_empty() {
            return Some(Vec::new());
        }
        // A template would teach its own format of calls, so that must be one that can be parsed.
        self.format.filter(|_| self.abilities.lists_tools)?;
        [tools.to_vec(), rewrite::with_descriptions(tools)].into_iter().find(|tools| {
            let setting = Setting { tools, ..self.setting };
            self.abilities
                .shape
                .render(self.jinja, &[Message::new(Role::User, "Hi")], setting)
                .is_ok()
        })
    }

    /// Every form that is worth a trial, from the most faithful on.
    fn forms(&self, are_tools_listed: bool) -> Vec<Form> {
        let Abilities { renders_calls, lists_tools, .. } = *self.abilities;
        let has_tools = !self.setting.tools.is_empty();
        let mut ways = Vec::new();
        if renders_calls && (self.format.is_some() || !has_tools) {
            ways.extend(Calls::native());
        }
        if lists_tools && self.format.is_some() {
            ways.push(Calls::InContent);
        }
        let shows_calls = self.may_call || self.abilities.format.is_some();
        ways.push(if shows_calls { Calls::PlainTurns } else { Calls::Sentences });
        let listings = [are_tools_listed.then_some(false), has_tools.then_some(true)];
        let mut forms = Vec::new();
        for has_tools_as_text in listings.into_iter().flatten() {
            for &calls in &ways {
                for instructions in Instructions::ALL {
                    let form =
                        |alternates| Form { has_tools_as_text, calls, instructions, alternates };
                    forms.extend([false, true].map(form));
                }
            }
        }
        forms
    }

    fn rewritten(&self, messages: &[Message], tools: &[Json], form: Form) -> Vec<Message> {
        // A call with channels is a message of its own, and cannot be written into another.
        let format = self.format.filter(|format| !format.has_channels).unwrap_or(&HERMES);
        let mut messages = form.calls.apply(messages.to_vec(), format);
        if form.has_tools_as_text {
            messages = rewrite::with_tools_as_text(messages, tools, format);
        }
        messages = form.instructions.apply(messages);
        if form.alternates { rewrite::alternating(messages) } else { messages }
    }

    fn render_form(&self, messages: &[Message], tools: &[Json], form: Form) -> Result<String> {
        let tools = if form.has_tools_as_text { &[] } else { tools };
        self.abilities.shape.render(self.jinja, messages, Setting { tools, ..self.setting })
    }

    fn trial(&self, messages: &[Message]) -> Trial {
        let mut tags = Vec::new();
        let mut tag = |message, keeps_its_place| {
            tags.push(Tag { message, keeps_its_place });
            format!("{0}#{1}{0}", self.separator, tags.len() - 1)
        };
        let mut messages = messages.to_vec();
        for message in &mut messages {
            if !message.text.trim().is_empty() {
                message.text = tag(Some(message.index), !message.role.is_instruction());
                message.structured = None;
            }
            for call in &mut message.calls {
                call.arguments = vec![("city".into(), Json::Text(tag(Some(message.index), false)))];
            }
        }
        let has_tools = !self.setting.tools.is_empty();
        let tools = has_tools.then(|| sample_tool(&tag(None, false))).into_iter().collect();
        Trial { messages, tools, tags }
    }

    fn check(&self, trial: &Trial, rendered: &str, messages: &[Message]) -> Result<()> {
        let mut places = vec![None; trial.tags.len()];
        for (place, piece) in rendered.split(self.separator).enumerate() {
            let number = piece.strip_prefix('#').and_then(|number| number.parse::<usize>().ok());
            if let Some(found) = number.and_then(|number| places.get_mut(number)) {
                found.get_or_insert(place);
            }
        }
        let mut latest = 0;
        for (tag, place) in trial.tags.iter().zip(places) {
            let what = match place {
                None => LEFT_OUT,
                Some(place) if tag.keeps_its_place && place < latest => {
                    "would reach the model out of order, because the chat template moves it"
                }
                Some(place) => {
                    latest = if tag.keeps_its_place { place } else { latest };
                    continue;
                }
            };
            return Err(match tag.message {
                Some(index) => fault(Code::Unsupported, index, what),
                None => tools_fault(what),
            });
        }
        let end_of_turn = &self.abilities.end_of_turn;
        let is_closed = !end_of_turn.is_empty() && rendered.trim_end().ends_with(end_of_turn);
        if self.setting.add_generation_prompt && is_closed {
            let last = messages.last().map_or(0, |last| last.index);
            let what = "ends the chat, and the chat template opens no turn for the model after it";
            return Err(fault(Code::Unsupported, last, what));
        }
        Ok(())
    }
}
