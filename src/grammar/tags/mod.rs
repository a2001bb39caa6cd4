//! Translates structural tags: XGrammar's `format` tree, and the legacy `structures` form.
//!
//! Free text must know what ends it, because the engine's lexer would otherwise swallow that too.
//! So each node is translated together with the literal text that follows it.

mod node;

use node::Node;

use super::cfg::{Cfg, EMPTY, Symbol};
use super::regexes::Regex;
use super::{Piece, gbnf, schema};
use crate::error::{Code, Result};
use crate::json::Json;
use crate::vocabulary::Vocabulary;

/// The limit on translated nodes. A node is translated once for each way it can end, which can
/// multiply.
const MAX_NODES: usize = 16_384;

/// What follows a node.
#[derive(Clone, Copy)]
enum Then<'a> {
    Nothing,
    /// Literal text, which the node's translation must include.
    Text(&'a str),
    /// Something that free text could not stop at, because it is not known literal text.
    Unknown,
}

/// Returns the minimum and maximum count of an `optional`, `star` or `plus` node.
fn counts_of(repeat: &str) -> (u32, Option<u32>) {
    match repeat {
        "optional" => (0, Some(1)),
        "star" => (0, None),
        _ => (1, None),
    }
}

struct TagEmitter<'a> {
    cfg: &'a mut Cfg,
    vocabulary: &'a Vocabulary,
    /// The special tokens' names with their ids, the longest first.
    specials: Vec<(&'a str, u32)>,
    nodes: usize,
}

pub(super) fn translate(source: &Json, vocabulary: &Vocabulary, cfg: &mut Cfg) -> Result<Symbol> {
    let named =
        |id| Some((str::from_utf8(vocabulary.piece(id)).ok().filter(|name| !name.is_empty())?, id));
    let ids = (0..vocabulary.size() as u32).filter(|&id| vocabulary.is_special(id));
    let mut specials: Vec<(&str, u32)> = ids.filter_map(named).collect();
    specials.sort_by_key(|special| usize::MAX - special.0.len());
    let mut emitter = TagEmitter { cfg, vocabulary, specials, nodes: 0 };
    let root = Node { json: source, path: "#".into() };
    if source.get("structures").is_some() {
        root.allow(&["structures", "triggers"])?;
        return emitter.triggered(&root, "structures", Then::Nothing);
    }
    root.allow(&["format"])?;
    emitter.node(&root.member("format")?, Then::Nothing)
}

impl TagEmitter<'_> {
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
    fn literal(&mut self, mut text: &str) -> Symbol {
        let mut parts = Vec::new();
        while !text.is_empty() {
            let (plain, special, rest) = self.split_special(text);
            parts.push(self.cfg.literal(plain));
            parts.extend(special.map(|id| self.cfg.token(vec![id..=id])));
            text = rest;
        }
        self.cfg.sequence(&parts)
    }

    /// Matches `body` and then the literal text of `then`, if there is any.
    fn followed_by(&mut self, body: Symbol, then: Then<'_>) -> Symbol {
        let Then::Text(text) = then else { return body };
        let end = self.literal(text);
        self.cfg.sequence(&[body, end])
    }

    /// Matches `regex` and then `end`, stopping at the first position where `end` can follow.
    fn until(&mut self, regex: Regex, end: &str) -> Symbol {
        let plain = self.split_special(end).0;
        let text = if plain.is_empty() {
            self.cfg.lexeme(regex)
        } else {
            let parts = [regex, self.cfg.regexes.literal(plain)];
            let whole = self.cfg.regexes.sequence(&parts);
            self.cfg.lazy(whole)
        };
        self.followed_by(text, Then::Text(&end[plain.len()..]))
    }

    fn free_text(&mut self, node: &Node<'_>, then: Then<'_>) -> Result<Symbol> {
        let any_text = self.cfg.regexes.any_text(0, None);
        match then {
            Then::Nothing => Ok(self.cfg.lexeme(any_text)),
            Then::Text(end) => Ok(self.until(any_text, end)),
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

    /// Joins regular nodes into one pattern. As separate lexemes, each could swallow part of the
    /// next.
    fn regular(&mut self, nodes: &[Node<'_>]) -> Result<Regex> {
        self.each_regular(nodes).map(|parts| self.cfg.regexes.sequence(&parts))
    }

    fn each_regular(&mut self, nodes: &[Node<'_>]) -> Result<Vec<Regex>> {
        let mut parts = Vec::new();
        for node in nodes {
            self.count(node)?;
            let member = |key| node.allow(&[key]).and_then(|()| node.member(key));
            let elements = || node.allow(&["elements"]).and_then(|()| node.items("elements"));
            parts.push(match node.kind()? {
                "const_string" => self.cfg.regexes.literal(member("value")?.text()?),
                "regex" => {
                    let pattern = member("pattern")?.text()?;
                    self.cfg.regexes.parse(pattern).map_err(|error| node.locate(error))?
                }
                "sequence" => self.regular(&elements()?)?,
                "or" => self.each_regular(&elements()?).map(|all| self.cfg.regexes.any_of(&all))?,
                kind => {
                    let content = self.regular(&[member("content")?])?;
                    let (min, max) = counts_of(kind);
                    self.cfg.regexes.repeat(content, min, max)
                }
            });
        }
        Ok(parts)
    }

    /// Works like [`Self::followed_by`], but a regular body stops where the following text first
    /// matches.
    fn piece_followed_by(&mut self, body: Piece, then: Then<'_>) -> Symbol {
        if let (Piece::Regular(regex), Then::Text(end)) = (body, then) {
            return self.until(regex, end);
        }
        let body = body.symbol(self.cfg);
        self.followed_by(body, then)
    }

    fn schema(&mut self, node: &Node<'_>) -> Result<Symbol> {
        schema::translate(node.json, &node.path, self.cfg)
    }

    fn count(&mut self, node: &Node<'_>) -> Result<()> {
        self.nodes += 1;
        if self.nodes > MAX_NODES {
            return Err(
                node.fail(Code::LimitExceeded, "the tag unfolds into more than 16384 nodes")
            );
        }
        self.cfg.spend(1)
    }

    fn node(&mut self, node: &Node<'_>, then: Then<'_>) -> Result<Symbol> {
        self.count(node)?;
        let kind = node.kind()?;
        let member = |key| node.allow(&[key]).and_then(|()| node.member(key));
        let body = match kind {
            _ if self.is_regular(node.json) => {
                Piece::Regular(self.regular(std::slice::from_ref(node))?)
            }
            "const_string" => Piece::Symbol(self.literal(member("value")?.text()?)),
            "json_schema" => Piece::Symbol(self.schema(&member("json_schema")?)?),
            "grammar" => gbnf::translate(
                member("grammar")?.text()?,
                self.vocabulary,
                gbnf::Embedding::Embedded,
                self.cfg,
            )
            .map_err(|error| node.locate(error))?,
            "optional" | "star" | "plus" => {
                let content = self.node(&member("content")?, Then::Unknown)?;
                let (min, max) = counts_of(kind);
                Piece::Symbol(self.cfg.repeat(content, min, max))
            }
            "tags_with_separator" => Piece::Symbol(self.separated(node)?),
            "any_text" => return node.allow(&[]).and_then(|()| self.free_text(node, then)),
            "tag" => return self.tag(node, 0, then),
            "sequence" => return self.sequence(node, then),
            "or" => {
                node.allow(&["elements"])?;
                let options: Result<Vec<_>> =
                    node.items("elements")?.iter().map(|option| self.node(option, then)).collect();
                return Ok(self.cfg.any_of(&options?));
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
        Ok(self.piece_followed_by(body, then))
    }

    /// Matches a tag, less the first `begun` bytes of its `begin`, which the caller has matched.
    fn tag(&mut self, tag: &Node<'_>, begun: usize, then: Then<'_>) -> Result<Symbol> {
        tag.allow(&["begin", "content", "schema", "end"])?;
        let mut endings = Vec::new();
        for end in tag.items("end")? {
            let end = end.text()?;
            let content_then = if end.is_empty() { then } else { Then::Text(end) };
            let content = match tag.member("schema") {
                Ok(schema) => {
                    self.schema(&schema).map(|json| self.followed_by(json, content_then))?
                }
                Err(_) => self.node(&tag.member("content")?, content_then)?,
            };
            endings.push(if end.is_empty() { content } else { self.followed_by(content, then) });
        }
        let parts =
            [self.literal(&tag.member("begin")?.text()?[begun..]), self.cfg.any_of(&endings)];
        Ok(self.cfg.sequence(&parts))
    }

    fn sequence(&mut self, node: &Node<'_>, then: Then<'_>) -> Result<Symbol> {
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
                [] => self.followed_by(EMPTY, then),
                [tag] if tag.kind()? == "tag" => self.tag(tag, openings[index].len(), then)?,
                [only] => self.node(only, then)?,
                _ => self
                    .regular(rest)
                    .map(|regex| self.piece_followed_by(Piece::Regular(regex), then))?,
            });
        }
        Ok(self.cfg.sequence(&parts))
    }

    fn any_tag(&mut self, tags: &[Node<'_>]) -> Result<Symbol> {
        let options: Result<Vec<_>> =
            tags.iter().map(|tag| self.tag(tag, 0, Then::Unknown)).collect();
        Ok(self.cfg.any_of(&options?))
    }

    fn separated(&mut self, node: &Node<'_>) -> Result<Symbol> {
        node.allow(&["tags", "separator", "at_least_one", "stop_after_first"])?;
        let tag = self.any_tag(&node.items("tags")?)?;
        let separator = self.literal(node.member("separator")?.text()?);
        let next = self.cfg.sequence(&[separator, tag]);
        let more = self.cfg.repeat(next, 0, node.flag("stop_after_first")?.then_some(0));
        let some = self.cfg.sequence(&[tag, more]);
        Ok(if node.flag("at_least_one")? { some } else { self.cfg.any_of(&[EMPTY, some]) })
    }

    /// Free text in which each trigger opens one of the tags that begin with it.
    fn triggered(&mut self, node: &Node<'_>, tags_key: &str, then: Then<'_>) -> Result<Symbol> {
        let tags = node.items(tags_key)?;
        let triggers = node.items("triggers")?;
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
                let any_text = self.cfg.regexes.any_text(0, None);
                let parts =
                    [self.until(any_text, &begin[..begun]), self.tag(tag, begun, Then::Unknown)?];
                calls.push(self.cfg.sequence(&parts));
            }
        }
        let call = self.cfg.any_of(&calls);
        let first = node.flag("at_least_one")?.then(|| self.any_tag(&tags)).transpose()?;
        Ok(match (first, node.flag("stop_after_first")?) {
            (Some(first), true) => self.followed_by(first, then),
            (None, true) => {
                let options = [self.followed_by(call, then), self.free_text(node, then)?];
                self.cfg.any_of(&options)
            }
            (_, false) => {
                let calls = self.cfg.repeat(call, 0, None);
                let rest = self.free_text(node, then)?;
                self.cfg.sequence(&[first.unwrap_or(EMPTY), calls, rest])
            }
        })
    }
}
