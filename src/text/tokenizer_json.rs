//! Reads the parts of a Hugging Face `tokenizer.json` that decoding needs, and skips the rest.

use std::borrow::Cow;
use std::fmt;

use serde::de::{self, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};

use super::decoder::Decoder;
use super::vocabulary::{Kind, Pieces, Vocabulary};
use crate::error::{Code, Error, Result};
use crate::json::{self, Json};
use crate::limits;

#[derive(Deserialize)]
#[serde(expecting = "a tokenizer.json object")]
struct File<'a> {
    #[serde(borrow)]
    added_tokens: Option<Vec<Added<'a>>>,
    decoder: Option<Json>,
    #[serde(borrow)]
    model: Model<'a>,
}

#[derive(Deserialize)]
#[serde(expecting = "an added token, with an id and content")]
struct Added<'a> {
    id: u32,
    #[serde(borrow)]
    content: Cow<'a, str>,
    #[serde(default)]
    special: bool,
}

#[derive(Deserialize)]
#[serde(expecting = "a model, with a vocab")]
struct Model<'a> {
    #[serde(borrow)]
    vocab: Tokens<'a>,
}

/// Borrowed from the file unless it has escapes.
#[derive(Deserialize)]
struct Token<'a>(#[serde(borrow)] Cow<'a, str>);

/// Tokens by id.
#[derive(Default)]
struct Tokens<'a>(Vec<Option<Cow<'a, str>>>);

impl<'a> Tokens<'a> {
    fn place(&mut self, id: usize, token: Cow<'a, str>) -> Result<()> {
        limits::check("the vocabulary", id.saturating_add(1), limits::VOCABULARY, "ids or more")?;
        if self.0.len() <= id {
            self.0.resize(id + 1, None);
        }
        self.0[id] = Some(token);
        Ok(())
    }
}

impl<'de: 'a, 'a> Deserialize<'de> for Tokens<'a> {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        input.deserialize_any(Tokens::default())
    }
}

impl<'de: 'a, 'a> Visitor<'de> for Tokens<'a> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a vocab: an object of token ids, or a list of [token, score] pairs")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some((Token(token), id)) = map.next_entry::<Token<'a>, u32>()? {
            self.place(id as usize, token).map_err(de::Error::custom)?;
        }
        Ok(self)
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut list: A) -> Result<Self, A::Error> {
        while let Some((Token(token), IgnoredAny)) = list.next_element()? {
            self.place(self.0.len(), token).map_err(de::Error::custom)?;
        }
        Ok(self)
    }
}

pub(super) fn read(bytes: &[u8]) -> Result<Vocabulary> {
    limits::check("tokenizer.json", bytes.len(), limits::TOKENIZER_BYTES, "bytes")?;
    let within = |error: Error| error.within(format_args!("tokenizer.json"));
    let text = json::decode(bytes).map_err(within)?;
    let file: File<'_> = serde_json::from_str(&text).map_err(|fault| {
        let message = match fault.is_data() {
            true => fault.to_string(),
            false => json::explain_syntax(&text, &fault),
        };
        let is_past_limit = message.contains("the limit is") || message.contains("recursion limit");
        within(Error::new(
            if is_past_limit { Code::LimitExceeded } else { Code::InvalidTokenizer },
            message,
        ))
    })?;

    let decoder = Decoder::new(file.decoder.as_ref())?;
    let mut tokens = file.model.vocab;
    let mut special = Vec::new();
    for added in file.added_tokens.unwrap_or_default() {
        tokens.place(added.id as usize, added.content).map_err(within)?;
        special.extend(added.special.then_some(added.id as usize));
    }
    let kind = |token: &Option<_>| if token.is_some() { Kind::Text } else { Kind::Missing };
    let mut kinds: Vec<Kind> = tokens.0.iter().map(kind).collect();
    special.into_iter().for_each(|id| kinds[id] = Kind::Special);

    let decode_all = |is_first| {
        let mut pieces = Pieces::default();
        for token in &tokens.0 {
            if let Some(token) = token {
                decoder.decode(token, is_first, &mut pieces.bytes);
            }
            pieces.close_piece()?;
        }
        Ok::<_, Error>(pieces)
    };
    let openings = decoder.treats_first_token_apart().then(|| decode_all(true)).transpose()?;
    Vocabulary::new(decode_all(false)?, openings, kinds)
}
