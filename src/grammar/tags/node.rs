//! Reads the nodes of a structural tag, and reports errors with their JSON pointer.

use crate::error::{Code, Error, Result};
use crate::json::Json;

/// A node of the tag, with its JSON pointer.
#[derive(Clone)]
pub(super) struct Node<'a> {
    pub json: &'a Json,
    pub path: String,
}

impl<'a> Node<'a> {
    pub fn fail(&self, code: Code, what: &str) -> Error {
        self.locate(Error::new(code, what))
    }

    pub fn locate(&self, error: Error) -> Error {
        error.within(format_args!("at {}", self.path))
    }

    pub fn member(&self, key: &str) -> Result<Node<'a>> {
        let json = self
            .json
            .get(key)
            .ok_or_else(|| self.fail(Code::InvalidGrammar, &format!("{key} is missing")))?;
        Ok(Node { json, path: format!("{}/{key}", self.path) })
    }

    pub fn text(&self) -> Result<&'a str> {
        self.json.as_str().ok_or_else(|| {
            self.fail(Code::InvalidGrammar, &format!("expected text, got {}", self.json.quoted()))
        })
    }

    /// The items of a list that must not be empty, or the one value in its place.
    pub fn items(&self, key: &str) -> Result<Vec<Node<'a>>> {
        let list = self.member(key)?;
        match list.json {
            Json::List(items) if items.is_empty() => {
                Err(list.fail(Code::InvalidGrammar, "this list must not be empty"))
            }
            Json::List(items) => Ok((0..)
                .zip(items)
                .map(|(i, json)| Node { json, path: format!("{}/{i}", list.path) })
                .collect()),
            _ => Ok(vec![list]),
        }
    }

    pub fn flag(&self, key: &str) -> Result<bool> {
        match self.json.get(key) {
            None => Ok(false),
            Some(Json::Bool(flag)) => Ok(*flag),
            Some(other) => Err(self.fail(
                Code::InvalidGrammar,
                &format!("{key} must be true or false, got {}", other.quoted()),
            )),
        }
    }

    pub fn kind(&self) -> Result<&'a str> {
        self.member("type")?.text()
    }

    /// Refuses any option outside `keys`, unless its value has no effect, so that none is silently
    /// ignored.
    pub fn allow(&self, keys: &[&str]) -> Result<()> {
        let Json::Object(members) = self.json else {
            return Err(self.fail(
                Code::InvalidGrammar,
                &format!("expected an object, got {}", self.json.quoted()),
            ));
        };
        let is_idle = |key: &str, value: &Json| {
            value.is_blank()
                || *value == Json::Bool(false)
                || (key == "style" && value.as_str() == Some("json"))
        };
        match members.iter().find(|(key, value)| {
            key != "type" && !keys.contains(&key.as_str()) && !is_idle(key, value)
        }) {
            Some((key, value)) => {
                Err(self
                    .fail(Code::Unsupported, &format!("{key} {} is not supported", value.quoted())))
            }
            None => Ok(()),
        }
    }
}
