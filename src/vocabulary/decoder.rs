//! A tokenizer's `decoder`, run once for each token when the vocabulary is loaded.

use std::borrow::Cow;

use crate::error::{Code, Error, Result};
use crate::json::Json;
use crate::names::FROM_TOKENS;

enum Rewrite {
    Replace {
        from: String,
        to: String,
    },
    /// SentencePiece's mark for a space, which may vanish from the first token.
    Metaspace {
        mark: String,
        drops_first: bool,
    },
    WordPiece {
        prefix: String,
        cleanup: bool,
    },
}

#[derive(Default)]
pub(super) struct Decoder {
    rewrites: Vec<Rewrite>,
    /// How many of `rewrites` come before the tokens are turned into bytes.
    early_rewrites: usize,
    is_byte_level: bool,
    has_byte_fallback: bool,
    /// Whether an earlier decoder step has joined the tokens into one string.
    is_fused: bool,
    /// A prefix that is removed once from the start of the text.
    stripped: Option<String>,
}

/// What WordPiece's clean-up replaces within a token.
const CLEANUP: [(&str, &str); 11] = [
    (" .", "."),
    (" ?", "?"),
    (" !", "!"),
    (" ,", ","),
    (" ' ", "'"),
    (" n't", "n't"),
    (" 'm", "'m"),
    (" do not", " don't"),
    (" 's", "'s"),
    (" 've", "'ve"),
    (" 're", "'re"),
];

impl Decoder {
    pub fn new(json: Option<&Json>) -> Result<Self> {
        let mut decoder = Self::default();
        match json {
            Some(json) => decoder.add(json)?,
            // With no decoder, tokens are joined by spaces.
            None => {
                decoder.rewrites.push(Rewrite::WordPiece { prefix: String::new(), cleanup: false });
                decoder.early_rewrites = 1;
            }
        }
        Ok(decoder)
    }

    fn add(&mut self, json: &Json) -> Result<()> {
        let refuse = |why: &str| {
            let message = format!("tokenizer.json: the decoder {} {why}", json.quoted());
            Error::on(Code::InvalidTokenizer, "decoder", message)
        };
        let unsupported = || {
            refuse(&format!("is not supported; list the tokens' texts with {FROM_TOKENS} instead"))
        };
        let out_of_order =
            || refuse("cannot run one token at a time at this place in its sequence");
        let text = |json: Option<&Json>| json.and_then(Json::as_str).map(str::to_owned);
        let is_false = |key| json.get(key) == Some(&Json::Bool(false));
        let count = |key| json.get(key).cloned().unwrap_or(Json::Integer(0));
        let rewrite =
            match json.get("type").and_then(Json::as_str).ok_or_else(|| refuse("has no type"))? {
                "Sequence" => {
                    let decoders = json.get("decoders").ok_or_else(|| refuse("has no decoders"))?;
                    return decoders.items().iter().try_for_each(|decoder| self.add(decoder));
                }
                kind @ ("ByteLevel" | "ByteFallback" | "Fuse") => {
                    // Once tokens are fused, none is left that could stand for a byte.
                    let is_fallback = kind == "ByteFallback" && !self.is_fused;
                    let has_bytes = self.is_byte_level || self.has_byte_fallback;
                    if (kind == "ByteLevel" || is_fallback) && (has_bytes || self.has_late_steps())
                    {
                        return Err(out_of_order());
                    }
                    self.is_byte_level |= kind == "ByteLevel";
                    self.has_byte_fallback |= is_fallback;
                    self.is_fused |= kind != "ByteFallback";
                    return Ok(());
                }
                "Strip" if count("stop") == Json::Integer(0) && self.is_fused => {
                    match count("start") {
                        Json::Integer(0) => {}
                        Json::Integer(1) => self.stripped = text(json.get("content")),
                        _ => return Err(unsupported()),
                    }
                    return Ok(());
                }
                "Replace" => {
                    let from = text(json.get("pattern").and_then(|pattern| pattern.get("String")));
                    // A replacement that grows could turn a small file into a huge vocabulary.
                    let pair = from
                        .zip(text(json.get("content")))
                        .filter(|(from, to)| to.len() <= from.len());
                    pair.map(|(from, to)| Rewrite::Replace { from, to }).ok_or_else(unsupported)?
                }
                "Metaspace" => Rewrite::Metaspace {
                    mark: text(json.get("replacement"))
                        .filter(|mark| !mark.is_empty())
                        .unwrap_or("▁".into()),
                    drops_first: !is_false("add_prefix_space")
                        && text(json.get("prepend_scheme")).as_deref() != Some("never"),
                },
                "WordPiece" => Rewrite::WordPiece {
                    prefix: text(json.get("prefix")).unwrap_or("##".into()),
                    cleanup: !is_false("cleanup"),
                },
                _ => return Err(unsupported()),
            };
        const MAX_REWRITES: usize = 16;
        if self.rewrites.len() == MAX_REWRITES {
            return Err(refuse("is one too many; the limit is 16 in a sequence"));
        }
        if !(self.is_fused || self.has_byte_fallback) {
            self.early_rewrites += 1;
        } else if self.stripped.is_some() || !rewrite.can_follow_bytes(self.is_fused) {
            return Err(out_of_order());
        }
        self.rewrites.push(rewrite);
        Ok(())
    }

    fn has_late_steps(&self) -> bool {
        self.stripped.is_some() || self.early_rewrites < self.rewrites.len()
    }

    /// What the rewrites that come after the bytes make of single characters.
    pub fn replacements(&self) -> Vec<(String, String)> {
        let late = &self.rewrites[self.early_rewrites..];
        let replaced = |from: &String| {
            (from.clone(), late.iter().fold(from.clone(), |text, next| next.apply(&text, false)))
        };
        late.iter().filter_map(Rewrite::pattern).map(replaced).collect()
    }

    pub fn treats_first_token_apart(&self) -> bool {
        self.stripped.is_some()
            || self.rewrites.iter().any(|r| !matches!(r, Rewrite::Replace { .. }))
    }

    pub fn decode(&self, token: &str, is_first: bool, out: &mut Vec<u8>) {
        let mut token = Cow::Borrowed(token);
        let (early, late) = self.rewrites.split_at(self.early_rewrites);
        for rewrite in early {
            token = Cow::Owned(rewrite.apply(&token, is_first));
        }
        let start = out.len();
        if let Some(byte) = fallback_byte(&token).filter(|_| self.has_byte_fallback) {
            out.push(byte);
        } else if !self.is_byte_level
            || token.chars().try_for_each(|c| byte_of(c).map(|byte| out.push(byte))).is_none()
        {
            // Added tokens of a byte-level tokenizer may be plain text.
            out.truncate(start);
            out.extend_from_slice(token.as_bytes());
        }
        for rewrite in late {
            for chunk in out.split_off(start).utf8_chunks() {
                out.extend_from_slice(rewrite.apply(chunk.valid(), is_first).as_bytes());
                out.extend_from_slice(chunk.invalid());
            }
        }
        if let Some(stripped) = self.stripped.as_ref().filter(|_| is_first)
            && out[start..].starts_with(stripped.as_bytes())
        {
            out.drain(start..start + stripped.len());
        }
    }
}

impl Rewrite {
    fn pattern(&self) -> Option<&String> {
        match self {
            Self::Replace { from, .. } | Self::Metaspace { mark: from, .. } => Some(from),
            Self::WordPiece { .. } => None,
        }
    }

    /// Whether the rewrite may come after tokens are turned into bytes. Several tokens may have
    /// become one by then, so it must work on each character alone.
    fn can_follow_bytes(&self, is_fused: bool) -> bool {
        let needs_tokens = is_fused && matches!(self, Self::Metaspace { drops_first: true, .. });
        !needs_tokens && self.pattern().is_some_and(|pattern| pattern.chars().count() == 1)
    }

    fn apply(&self, token: &str, is_first: bool) -> String {
        match self {
            Self::Replace { from, to } => token.replace(from, to),
            Self::Metaspace { mark, drops_first } => {
                token.replace(mark, if is_first && *drops_first { "" } else { " " })
            }
            Self::WordPiece { prefix, cleanup } => {
                let mut text = match token.strip_prefix(prefix).filter(|_| !prefix.is_empty()) {
                    _ if is_first => token.to_owned(),
                    Some(rest) => rest.to_owned(),
                    None => format!(" {token}"),
                };
                for (from, to) in CLEANUP.iter().filter(|_| *cleanup) {
                    if text.contains(from) {
                        text = text.replace(from, to);
                    }
                }
                text
            }
        }
    }
}

/// The byte that a token such as `<0x0A>` stands for.
fn fallback_byte(token: &str) -> Option<u8> {
    let digits = token.strip_prefix("<0x")?.strip_suffix('>').filter(|digits| digits.len() == 2)?;
    u8::from_str_radix(digits, 16).ok()
}

/// Byte-level BPE writes printable bytes as themselves, and numbers the others from U+0100.
fn byte_of(c: char) -> Option<u8> {
    match u32::from(c) {
        code @ (0x21..=0x7E | 0xA1..=0xAC | 0xAE..=0xFF) => Some(code as u8),
        code @ 0x100..=0x120 => Some((code - 0x100) as u8),
        code @ 0x121..=0x142 => Some((code - 0x121 + 0x7F) as u8),
        0x143 => Some(0xAD),
        _ => None,
    }
}
