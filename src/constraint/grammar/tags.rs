//! Translates structural tags to Lark: XGrammar's `format` tree, and the legacy `structures` form.
//!
//! Free text must know what ends it, because the engine's lexer would otherwise swallow that too.
//! So each node is translated together with the literal text that follows it.

use super::lark::{self, Rules};
use super::tag_node::Node;
use super::{gbnf_to_lark, schema};
use crate::error::{Code, Result};
use crate::json::Json;
use crate::text::Vocabulary;

const ANY_TEXT: &str = "/(?s:.*)/";

/// Nodes are translated once for each way in which they can end, which could multiply.
const MOST_NODES: usize = 16_384;

/// What follows a node.
#[derive(Clone, Copy)]
enum Then<'a> {
    Nothing,
    /// To be included in the node's translation.
    Text(&'a str),
    Unknown,
}

fn sign_of(repeat: &str) -> &'static str {
    match repeat {
        "optional" => "?",
        "star" => "*",
        _ => "+",
    }
}

struct Translation<'a> {
    out: &'a mut Rules,
    /// The special tokens' names with their ids, the longest first.
    specials: Vec<(&'a str, u32)>,
    nodes: usize,
}

/// Adds the tag's definitions to `out`, and returns what to start with.
pub(super) fn translate(source: &Json, vocabulary: &Vocabulary, out: &mut Rules) -> Result<String> {
    let named =
        |id| Some((str::from_utf8(vocabulary.piece(id)).ok().filter(|name| !name.is_empty())?, id));
    let ids = (0..vocabulary.size() as u32).filter(|&id| vocabulary.is_special(id));
    let mut specials: Vec<(&str, u32)> = ids.filter_map(named).collect();
    specials.sort_by_key(|special| usize::MAX - special.0.len());
    let mut translation = Translation { out, specials, nodes: 0 };
    let root = Node { json: source, path: "#".into() };
    if source.get("structures").is_some() {
        root.allow(&["structures", "triggers"])?;
        return translation.triggered(&root, "structures", Then::Nothing);
    }
    root.allow(&["format"])?;
    translation.node(&root.member("format")?, Then::Nothing)
}

impl Translation<'_> {
    /// Splits `text` at its first special token.
    fn split_special<'t>(&self, text: &'t str) -> (&'t str, Option<u32>, &'t str) {
        let found =
            self.specials.iter().filter_map(|&(name, id)| Some((text.find(name)?, name.len(), id)));
        match found.min_by_key(|found| found.0) {
            Some((at, length, id)) => (&text[..at], Some(id), &text[at + length..]),
            None => (text, None, ""),
        }
    }

    /// Literal text, in which a special token's name stands for that token.
    fn literal(&self, mut text: &str) -> String {
        let mut parts = Vec::new();
        while !text.is_empty() {
            let (plain, special, rest) = self.split_special(text);
            parts.extend((!plain.is_empty()).then(|| lark::literal(plain)));
            parts.extend(special.map(|id| format!("<[{id}]>")));
            text = rest;
        }
        if parts.is_empty() { lark::literal("") } else { parts.join(" ") }
    }

    fn closed(&self, body: &str, then: Then<'_>) -> String {
        match then {
            Then::Text(text) => format!("{body} {}", self.literal(text)),
            _ => body.to_owned(),
        }
    }

    /// A match of `lexeme` up to the first place where `end` can follow it, with that.
    fn until(&mut self, lexeme: &str, end: &str) -> String {
        let plain = self.split_special(end).0;
        let text = match plain {
            "" => lexeme.to_owned(),
            _ => self.out.lazy(&format!("{lexeme} {}", lark::literal(plain))),
        };
        format!("{text} {}", self.literal(&end[plain.len()..]))
    }

    fn free_text(&mut self, node: &Node<'_>, then: Then<'_>) -> Result<String> {
        match then {
            Then::Nothing => Ok(ANY_TEXT.into()),
            Then::Text(end) => Ok(self.until(ANY_TEXT, end)),
            Then::Unknown => Err(node.fail(
                Code::Unsupported,
                "free text must come last, or before a const_string or a tag's begin or end",
            )),
        }
    }

    /// Whether a node is made only of plain text and patterns.
    fn is_regular(&self, node: &Json) -> bool {
        let text = |key| node.get(key).and_then(Json::as_str);
        match text("type").unwrap_or_default() {
            "const_string" => {
                text("value").is_some_and(|value| self.split_special(value).1.is_none())
            }
            "regex" => true,
            "optional" | "star" | "plus" => {
                node.get("content").is_some_and(|inner| self.is_regular(inner))
            }
            "or" | "sequence" => {
                matches!(node.get("elements"), Some(Json::List(all)) if all.iter().all(|inner| self.is_regular(inner)))
            }
            _ => false,
        }
    }

    /// Regular nodes as one lexeme. Apart, each would take all that it can from the next.
    fn lexeme(&mut self, nodes: &[Node<'_>], separator: &str) -> Result<String> {
        let mut parts = Vec::new();
        for node in nodes {
            self.count(node)?;
            let member = |key| node.allow(&[key]).and_then(|()| node.member(key));
            parts.push(match node.kind()? {
                "const_string" => lark::literal(member("value")?.text()?),
                "regex" => {
                    lark::regex(member("pattern")?.text()?).map_err(|error| node.locate(error))?
                }
                kind @ ("or" | "sequence") => {
                    node.allow(&["elements"])?;
                    self.lexeme(&node.items("elements")?, if kind == "or" { " | " } else { " " })?
                }
                kind => self.lexeme(&[member("content")?], " ")? + sign_of(kind),
            });
        }
        Ok(self.out.lexeme(&parts.join(separator)))
    }

    /// [`closed`](Self::closed), for a body that may be a lexeme.
    fn ended(&mut self, body: &str, then: Then<'_>) -> String {
        match then {
            Then::Text(end) if lark::is_lexeme(body) => self.until(body, end),
            _ => self.closed(body, then),
        }
    }

    fn count(&mut self, node: &Node<'_>) -> Result<()> {
        self.nodes += 1;
        if self.nodes > MOST_NODES {
            return Err(
                node.fail(Code::LimitExceeded, "the tag unfolds into more than 16384 nodes")
            );
        }
        Ok(())
    }

    fn node(&mut self, node: &Node<'_>, then: Then<'_>) -> Result<String> {
        self.count(node)?;
        let kind = node.kind()?;
        let member = |key| node.allow(&[key]).and_then(|()| node.member(key));
        let body = match kind {
            _ if self.is_regular(node.json) => self.lexeme(std::slice::from_ref(node), " ")?,
            "const_string" => self.literal(member("value")?.text()?),
            "json_schema" => self.out.rule(&schema::to_lark(member("json_schema")?.json)),
            "grammar" => gbnf_to_lark::translate(member("grammar")?.text()?, self.out)
                .map_err(|error| node.locate(error))?,
            "optional" | "star" | "plus" => {
                let inner = self.node(&member("content")?, Then::Unknown)?;
                self.out.rule(&inner) + sign_of(kind)
            }
            "tags_with_separator" => self.separated(node)?,
            "any_text" => return node.allow(&[]).and_then(|()| self.free_text(node, then)),
            "tag" => return self.tag(node, 0, then),
            "sequence" => return self.sequence(node, then),
            "or" => {
                node.allow(&["elements"])?;
                let options: Result<Vec<_>> =
                    node.items("elements")?.iter().map(|option| self.node(option, then)).collect();
                return Ok(self.any(options?));
            }
            "triggered_tags" => {
                node.allow(&["triggers", "tags", "at_least_one", "stop_after_first"])?;
                return self.triggered(node, "tags", then);
            }
            _ => {
                return Err(node.fail(
                    Code::Unsupported,
                    &format!("the node type {} is not supported", Json::text(kind).quoted()),
                ));
            }
        };
        Ok(self.ended(&body, then))
    }

    fn any(&mut self, options: Vec<String>) -> String {
        self.out.rule(&options.join(" | "))
    }

    /// A tag without the first `begun` bytes of its begin.
    fn tag(&mut self, tag: &Node<'_>, begun: usize, then: Then<'_>) -> Result<String> {
        tag.allow(&["begin", "content", "schema", "end"])?;
        let mut endings = Vec::new();
        for end in tag.items("end")? {
            let end = end.text()?;
            let content_then = if end.is_empty() { then } else { Then::Text(end) };
            let content = match tag.json.get("schema") {
                Some(schema) => {
                    let json = self.out.rule(&schema::to_lark(schema));
                    self.closed(&json, content_then)
                }
                None => self.node(&tag.member("content")?, content_then)?,
            };
            endings.push(if end.is_empty() { content } else { self.closed(&content, then) });
        }
        Ok(format!(
            "{} {}",
            self.literal(&tag.member("begin")?.text()?[begun..]),
            self.any(endings)
        ))
    }

    fn sequence(&mut self, node: &Node<'_>, then: Then<'_>) -> Result<String> {
        node.allow(&["elements"])?;
        let elements = node.items("elements")?;
        // The opening text of an element goes with the element before it.
        let opening = |element: &Node<'_>| -> Result<String> {
            Ok(match element.kind()? {
                "const_string" => {
                    element.allow(&["value"]).and_then(|()| element.member("value"))?.text()?.into()
                }
                "tag" => element.member("begin")?.text()?.into(),
                _ => String::new(),
            })
        };
        let runs: Vec<_> =
            elements.chunk_by(|a, b| self.is_regular(a.json) && self.is_regular(b.json)).collect();
        let openings = runs.iter().map(|run| opening(&run[0])).collect::<Result<Vec<_>>>()?;
        let mut parts = vec![self.literal(&openings[0])];
        for (index, run) in runs.iter().enumerate() {
            let then = openings.get(index + 1).map_or(then, |next| {
                if next.is_empty() { Then::Unknown } else { Then::Text(next) }
            });
            let rest = &run[usize::from(run[0].kind()? == "const_string")..];
            parts.push(match rest {
                [] => self.closed("", then),
                [tag] if tag.kind()? == "tag" => self.tag(tag, openings[index].len(), then)?,
                [only] => self.node(only, then)?,
                _ => self.lexeme(rest, " ").map(|lexeme| self.ended(&lexeme, then))?,
            });
        }
        Ok(parts.join(" "))
    }

    fn any_tag(&mut self, tags: &[Node<'_>]) -> Result<String> {
        let options: Result<Vec<_>> =
            tags.iter().map(|tag| self.tag(tag, 0, Then::Unknown)).collect();
        Ok(self.any(options?))
    }

    fn separated(&mut self, node: &Node<'_>) -> Result<String> {
        node.allow(&["tags", "separator", "at_least_one", "stop_after_first"])?;
        let tag = self.any_tag(&node.items("tags")?)?;
        let separator = self.literal(node.member("separator")?.text()?);
        let more = if node.flag("stop_after_first")? {
            String::new()
        } else {
            format!("({separator} {tag})*")
        };
        Ok(format!("({tag} {more}){}", if node.flag("at_least_one")? { "" } else { "?" }))
    }

    /// Free text in which each trigger opens one of the tags that begin with it.
    fn triggered(&mut self, node: &Node<'_>, tags_key: &str, then: Then<'_>) -> Result<String> {
        let (tags, triggers) = (node.items(tags_key)?, node.items("triggers")?);
        let texts = triggers.iter().map(Node::text).collect::<Result<Vec<_>>>()?;
        let mut by_trigger = vec![Vec::new(); texts.len()];
        for tag in &tags {
            let begin = tag.member("begin")?.text()?;
            let mut matching = (0..texts.len())
                .filter(|&index| !texts[index].is_empty() && begin.starts_with(texts[index]));
            let (Some(index), None) = (matching.next(), matching.next()) else {
                return Err(tag.fail(
                    Code::InvalidGrammar,
                    "begin must start with exactly one of the triggers",
                ));
            };
            by_trigger[index].push(tag);
        }
        let mut calls = Vec::new();
        for ((trigger, text), tags) in triggers.iter().zip(texts).zip(by_trigger) {
            if tags.is_empty() {
                return Err(trigger.fail(Code::InvalidGrammar, "no tag begins with this trigger"));
            }
            for tag in tags {
                // A trigger that is only the start of a special token's name means that token.
                let begin = tag.member("begin")?.text()?;
                let (plain, special, rest) = self.split_special(begin);
                let cuts_special = special.is_some() && plain.len() < text.len();
                let begun = if cuts_special {
                    text.len().max(begin.len() - rest.len())
                } else {
                    text.len()
                };
                calls.push(format!(
                    "{} {}",
                    self.until(ANY_TEXT, &begin[..begun]),
                    self.tag(tag, begun, Then::Unknown)?
                ));
            }
        }
        let call = self.any(calls);
        let first = if node.flag("at_least_one")? { self.any_tag(&tags)? } else { String::new() };
        Ok(match (first.is_empty(), node.flag("stop_after_first")?) {
            (false, true) => self.closed(&first, then),
            (true, true) => {
                format!("({} | {})", self.closed(&call, then), self.free_text(node, then)?)
            }
            (_, false) => format!("{first} {call}* {}", self.free_text(node, then)?),
        })
    }
}
