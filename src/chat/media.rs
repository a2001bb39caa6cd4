//! Images and audio in a conversation.
//!
//! A template writes a placeholder for each such part, and the model's processor says what that
//! grows to for one image or sound. Only the host has a processor, so it gives each part an `index`
//! into a list of those expansions.

use super::ChatTemplate;
use super::messages::{Message, Role};
use super::write::Setting;
use crate::error::{Code, Error, Result};
use crate::json::Json;

pub(super) const KINDS: [&str; 2] = ["image", "audio"];

/// A part's kind and the index of its expansion, if it is an image or audio.
pub(super) fn media_part(part: &Json) -> Option<(&'static str, usize)> {
    let kind =
        KINDS.into_iter().find(|&kind| part.get("type").and_then(Json::as_str) == Some(kind))?;
    let Json::Integer(index) = part.get("index")? else { return None };
    Some((kind, usize::try_from(*index).ok()?))
}

/// Every image and sound of the user's messages, in order.
pub(super) fn media_in(messages: &Json) -> impl Iterator<Item = (&'static str, usize)> {
    let is_user = |message: &&Json| message.get("role").and_then(Json::as_str) == Some("user");
    let contents =
        messages.items().iter().filter(is_user).filter_map(|message| message.get("content"));
    contents.flat_map(Json::items).filter_map(media_part)
}

/// Stands for a part inside a message's text, so that every rewrite of the text keeps it in place.
pub(super) fn mark(kind: &str, separator: char) -> String {
    format!("{separator}@{kind}{separator}")
}

/// Splits a text at its marks into parts for the template, or returns `None` if it has no mark.
pub(super) fn parts_of(mut text: &str, separator: char) -> Option<Vec<Json>> {
    let text_part = |text: &str| {
        (!text.is_empty())
            .then(|| Json::object([("type", Json::text("text")), ("text", Json::text(text))]))
    };
    let next_mark = |text: &str| {
        KINDS.iter().filter_map(|&kind| Some((text.find(&mark(kind, separator))?, kind))).min()
    };
    let mut parts = Vec::new();
    while let Some((at, kind)) = next_mark(text) {
        parts.extend(text_part(&text[..at]));
        parts.push(Json::object([("type", Json::text(kind))]));
        text = &text[at + mark(kind, separator).len()..];
    }
    (!parts.is_empty()).then(|| parts.into_iter().chain(text_part(text)).collect())
}

impl ChatTemplate {
    /// What the template writes for a part of this kind.
    pub(crate) fn placeholder(&self, kind: &str) -> Result<String> {
        const AROUND: [&str; 2] = ["ProbeBefore", "ProbeAfter"];
        let separator = *super::escape::SEPARATORS.start();
        let probe = Message::new(Role::User, AROUND.join(&mark(kind, separator)));
        let setting = Setting { media_separator: Some(separator), ..Setting::default() };
        let rendered =
            self.abilities.shape.render(&self.jinja, &[probe], setting).unwrap_or_default();
        let between = rendered.split_once(AROUND[0]).and_then(|ends| ends.1.split_once(AROUND[1]));
        // A template that knows no parts prints them as a list.
        match between
            .map(|ends| ends.0.trim())
            .filter(|text| !text.is_empty() && !text.contains("type"))
        {
            Some(placeholder) => Ok(placeholder.to_owned()),
            None => Err(unserved(kind, "the chat template writes nothing for one")),
        }
    }

    /// Replaces each placeholder in a rendered prompt by its part's expansion.
    pub(super) fn expanded(
        &self,
        mut prompt: String,
        messages: &Json,
        expansions: &[String],
    ) -> Result<String> {
        for kind in KINDS {
            let of_kind = media_in(messages).filter(|part| part.0 == kind);
            let own: Vec<&str> =
                of_kind.filter_map(|part| expansions.get(part.1).map(String::as_str)).collect();
            if own.is_empty() {
                continue;
            }
            let placeholder = self.placeholder(kind)?;
            let around: Vec<&str> = prompt.split(&placeholder).collect();
            if around.len() != own.len() + 1 {
                return Err(unserved(kind, "the chat template does not write each of them once"));
            }
            prompt = around
                .iter()
                .zip(own.iter().chain([&""]))
                .flat_map(|(text, own)| [*text, own])
                .collect();
        }
        Ok(prompt)
    }
}

fn unserved(kind: &str, why: &str) -> Error {
    Error::on(
        Code::Unsupported,
        "prompt",
        format!("prompt has a part of the type \"{kind}\", but {why}"),
    )
}
