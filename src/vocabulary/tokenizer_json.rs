//! Reads the parts of a Hugging Face `tokenizer.json` that decoding needs, and skips the rest.

use std::borrow::Cow;

use super::decoder::Decoder;
use super::{Kind, Pieces, Vocabulary};
use crate::error::{Code, Error, Result};
use crate::json::{self, Json, Reader};
use crate::limits;

#[derive(Default)]
struct File<'a> {
    /// The tokens' texts, indexed by id.
    tokens: Vec<Option<Cow<'a, str>>>,
    added: Vec<Added<'a>>,
    normalizer: Option<Json>,
    decoder: Option<Json>,
    has_vocab: bool,
}

struct Added<'a> {
    id: usize,
    content: Cow<'a, str>,
    is_special: bool,
    is_normalized: bool,
}

/// An added token that is `normalized` is decoded in the form in which the tokenizer looks for it.
/// Unicode's normal forms are left out, since they do not change a token in ASCII.
fn normalized(normalizer: &Json, token: String) -> Result<String> {
    let text = |key| normalizer.get(key).and_then(Json::as_str).unwrap_or_default();
    let is_on = |key| normalizer.get(key) == Some(&Json::Bool(true));
    let replaced = normalizer.get("pattern").and_then(|pattern| pattern.get("String")?.as_str());
    // A few replacements could otherwise make a token of any size.
    const MAX_GROWTH: usize = 1 << 20;
    limits::check(
        "normalizer",
        token.len().saturating_mul(text("content").len()),
        MAX_GROWTH,
        "bytes in one token",
    )?;
    Ok(match (text("type"), replaced) {
        ("Sequence", _) => {
            let mut steps = normalizer.get("normalizers").into_iter().flat_map(Json::items);
            steps.try_fold(token, |token, step| normalized(step, token))?
        }
        ("Prepend", _) => format!("{}{token}", text("prepend")),
        ("Replace", Some(from)) if !from.is_empty() => token.replace(from, text("content")),
        ("Lowercase", _) => token.to_lowercase(),
        ("BertNormalizer", _) if is_on("lowercase") => token.to_lowercase(),
        ("Strip", _) => {
            let rest = if is_on("strip_left") { token.trim_start() } else { &token };
            if is_on("strip_right") { rest.trim_end() } else { rest }.to_owned()
        }
        _ => token,
    })
}

fn check_id(reader: &Reader<'_>, id: &Json) -> Result<usize> {
    const LIMIT: i128 = limits::VOCABULARY as i128;
    match *id {
        Json::Integer(id @ 0..LIMIT) => Ok(id as usize),
        Json::Integer(LIMIT..) => Err(reader.fail(
            Code::LimitExceeded,
            &format!("id {id} is past the limit of {} tokens", limits::VOCABULARY),
        )),
        _ => Err(reader.fail(
            Code::InvalidTokenizer,
            &format!("a token's id must be a whole number >= 0, got {}", id.quoted()),
        )),
    }
}

impl<'a> File<'a> {
    fn place(&mut self, id: usize, token: Cow<'a, str>) {
        if self.tokens.len() <= id {
            self.tokens.resize(id + 1, None);
        }
        self.tokens[id] = Some(token);
    }

    fn read_member(&mut self, reader: &mut Reader<'a>, key: &str) -> Result<()> {
        match key {
            _ if reader.peek() == Some(b'n') => reader.skip(),
            "added_tokens" => reader.items(&mut |reader| self.read_added(reader)),
            "decoder" => reader.value().map(|decoder| self.decoder = Some(decoder)),
            "normalizer" => reader.value().map(|normalizer| self.normalizer = Some(normalizer)),
            "model" => reader.members(&mut |reader, key| {
                if key == "vocab" { self.read_vocab(reader) } else { reader.skip() }
            }),
            _ => reader.skip(),
        }
    }

    fn read_added(&mut self, reader: &mut Reader<'a>) -> Result<()> {
        let mut id = Json::Null;
        let mut content = None;
        let (mut is_special, mut is_normalized) = (false, false);
        reader.members(&mut |reader, key| match &*key {
            "id" => reader.value().map(|value| id = value),
            "content" => reader.string().map(|text| content = Some(text)),
            "special" => reader.value().map(|value| is_special = value == Json::Bool(true)),
            "normalized" => reader.value().map(|value| is_normalized = value == Json::Bool(true)),
            _ => reader.skip(),
        })?;
        let content = content
            .ok_or_else(|| reader.fail(Code::InvalidTokenizer, "an added token has no content"))?;
        self.added.push(Added { id: check_id(reader, &id)?, content, is_special, is_normalized });
        Ok(())
    }

    /// Reads `model.vocab`, which is an object of ids or, for Unigram, a list of `[token, score]`.
    fn read_vocab(&mut self, reader: &mut Reader<'a>) -> Result<()> {
        self.has_vocab = true;
        if reader.peek() != Some(b'[') {
            return reader.members(&mut |reader, token| {
                let id = reader.value()?;
                check_id(reader, &id).map(|id| self.place(id, token))
            });
        }
        reader.items(&mut |reader| {
            let id = check_id(reader, &Json::Integer(self.tokens.len() as i128))?;
            let mut token = None;
            reader.items(&mut |reader| {
                if token.is_some() {
                    reader.skip()
                } else {
                    reader.string().map(|text| token = Some(text))
                }
            })?;
            token
                .map(|token| self.place(id, token))
                .ok_or_else(|| reader.fail(Code::InvalidTokenizer, "this entry has no token"))
        })
    }
}

pub(super) fn read(bytes: &[u8]) -> Result<Vocabulary> {
    limits::check("tokenizer.json", bytes.len(), limits::TOKENIZER_BYTES, "bytes")?;
    let within = |error: Error| error.within(format_args!("tokenizer.json"));
    let text = json::decode(bytes).map_err(within)?;
    let mut file = File::default();
    Reader::whole(&text, Code::InvalidTokenizer, |reader| {
        reader.members(&mut |reader, key| file.read_member(reader, &key))
    })
    .map_err(within)?;
    if !file.has_vocab {
        return Err(within(Error::new(
            Code::InvalidTokenizer,
            "there is no model.vocab; is this another of the model's files?",
        )));
    }

    let decoder = Decoder::new(file.decoder.as_ref())?;
    let mut special = Vec::new();
    let mut added_bytes = 0;
    for Added { id, mut content, is_special, is_normalized } in std::mem::take(&mut file.added) {
        // A special token keeps its name, by which stops and grammars know it.
        if let Some(normalizer) = file.normalizer.as_ref().filter(|_| is_normalized && !is_special)
        {
            content = normalized(normalizer, content.into_owned())?.into();
            added_bytes += content.len();
            limits::check("vocabulary", added_bytes, limits::TOKENIZER_BYTES, "bytes or more")?;
        }
        file.place(id, content);
        special.extend(is_special.then_some(id));
    }
    let kind = |token: &Option<_>| if token.is_some() { Kind::Text } else { Kind::Missing };
    let mut kinds: Vec<Kind> = file.tokens.iter().map(kind).collect();
    special.into_iter().for_each(|id| kinds[id] = Kind::Special);

    let decode_all = |is_first| {
        let mut pieces = Pieces::default();
        for token in &file.tokens {
            if let Some(token) = token {
                decoder.decode(token, is_first, &mut pieces.bytes);
            }
            pieces.close_piece()?;
        }
        Ok::<_, Error>(pieces)
    };
    let openings = decoder.treats_first_token_apart().then(|| decode_all(true)).transpose()?;
    Vocabulary::new(decode_all(false)?, openings, kinds, decoder.replacements())
}
