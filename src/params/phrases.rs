//! The settings `boost_phrases` and `prediction`.

use super::lists::{read_pair, read_patterns, sorted_biases};
use super::setting::{Criteria, Fault, Read, Setting, number};
use crate::json::Json;
use crate::limits;

/// Phrases with their boosts, sorted by their text.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Boosts(pub Vec<(String, f64)>);

impl Setting for Boosts {
    fn read(json: &Json, criteria: &Criteria<'_>) -> Read<Self> {
        let pairs: Vec<(Json, &Json)> = match json {
            Json::Object(members) => {
                members.iter().map(|(text, boost)| (Json::text(text), boost)).collect()
            }
            Json::List(pairs) if pairs.iter().all(|pair| pair.as_str().is_none()) => {
                let pair = |pair| read_pair(pair).map(|(text, boost)| (text.clone(), boost));
                pairs.iter().map(pair).collect::<Read<_>>()?
            }
            _ => return Err(Fault::wrong_type("an object that gives each phrase its boost", json)),
        };
        // A phrase begins at a word, so the whitespace around it means nothing.
        let trimmed = |text: &Json| {
            text.as_str().map_or_else(|| text.clone(), |text| Json::text(text.trim()))
        };
        let texts = Json::List(pairs.iter().map(|pair| trimmed(&pair.0)).collect());
        read_patterns(&texts, limits::PHRASES, limits::PHRASE_BYTES)?;
        let allowed = || format!("given, as each boost, a number {}", criteria.range);
        let entry = |(text, (_, boost)): (&Json, &(Json, &Json))| match number(boost, &allowed)? {
            value if criteria.range.contains(value) => {
                Ok((text.as_str().unwrap_or_default().to_owned(), value))
            }
            _ => Err(Fault::outside(criteria.range, &allowed(), boost)),
        };
        let boosts = texts.items().iter().zip(&pairs).map(entry).collect::<Read<_>>()?;
        sorted_biases(boosts, |text: &String| Json::text(text)).map(Self)
    }

    fn write(&self) -> Json {
        Json::Object(
            self.0.iter().map(|(text, boost)| (text.clone(), Json::number(*boost))).collect(),
        )
    }
}

/// A predicted output, which may be written as text or as OpenAI's object.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Prediction(pub Option<String>);

impl Setting for Prediction {
    fn read(json: &Json, _: &Criteria<'_>) -> Read<Self> {
        let parts = json.get("content").unwrap_or(json).items().iter();
        let text: Option<String> =
            parts.map(|part| part.get("text").unwrap_or(part).as_str()).collect();
        let text = text.ok_or_else(|| {
            Fault::wrong_type(r#"text, or { "type": "content", "content": text }"#, json)
        })?;
        Ok(Self(Some(text).filter(|text| !text.is_empty())))
    }

    fn write(&self) -> Json {
        self.0.as_deref().map_or(Json::Null, Json::text)
    }
}
