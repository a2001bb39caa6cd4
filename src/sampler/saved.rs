//! Saves a sampler as JSON text, and restores it.
//!
//! The state is the request, the tokens, and the little that cannot be worked out from them again.

use super::cpu::Choice;
use super::setup::check_ids;
use super::{FinishReason, Sampler, SamplerOptions};
use crate::checksum::CRC_32;
use crate::error::{Code, Error, Result};
use crate::filter::FilterState;
use crate::json::{self, Json};
use crate::limits;
use crate::names::VOCAB_SIZE;
use crate::params::{self, Params, ReadOptions, Reading};

const FORMAT: &str = "logitwise sampler";
const VERSION: u32 = 1;
/// The members of a saved state, in the order in which the checksum takes them.
const MEMBERS: [&str; 12] = [
    "params",
    "seed",
    "choiceIndex",
    "vocabSize",
    "tokenCount",
    "vocabulary",
    "constraint",
    "processors",
    "prompt",
    "output",
    "memories",
    "finished",
];

fn fault(code: Code, rest: &str) -> Error {
    Error::on(code, "saved", format!("saved {rest}"))
}

fn damaged(member: &str) -> Error {
    fault(Code::InvalidType, &format!("is damaged: its {member} is not as it was saved"))
}

fn checksum(saved: &Json) -> Json {
    let members = MEMBERS.map(|name| saved.get(name).cloned().unwrap_or(Json::Null));
    Json::Integer(CRC_32.checksum(Json::List(members.into()).to_string().as_bytes()).into())
}

fn as_u32(json: &Json) -> Option<u32> {
    if let Json::Integer(value) = json { u32::try_from(*value).ok() } else { None }
}

/// A saved state that matches its checksum, and has a version that this release reads.
pub(crate) struct Saved(Json);

impl Saved {
    pub fn read(bytes: &[u8]) -> Result<Self> {
        limits::check("saved", bytes.len(), limits::TOKENIZER_BYTES, "bytes")?;
        let blamed = |error: Error| error.within(format_args!("saved")).blaming("saved");
        let saved = json::decode(bytes).and_then(|text| json::parse(&text)).map_err(blamed)?;
        if saved.get("format").and_then(Json::as_str) != Some(FORMAT) {
            return Err(fault(Code::InvalidType, "must be what a sampler's save() has returned"));
        }
        let version = saved.get("version").and_then(as_u32).filter(|&version| version > 0);
        let version = version.ok_or_else(|| damaged("version"))?;
        if version > VERSION {
            let rest = format!(
                "has version {version}, from a newer release; this one reads up to {VERSION}"
            );
            return Err(fault(Code::Unsupported, &rest));
        }
        if saved.get("checksum") != Some(&checksum(&saved)) {
            return Err(fault(Code::InvalidType, "is damaged: it does not match its checksum"));
        }
        Ok(Self(saved))
    }

    fn member<'a, T>(&'a self, name: &str, read: impl FnOnce(&'a Json) -> Option<T>) -> Result<T> {
        self.0.get(name).and_then(read).ok_or_else(|| damaged(name))
    }

    fn ids(&self, name: &str) -> Result<Vec<u32>> {
        self.member(name, |list| list.items().iter().map(as_u32).collect())
    }

    pub fn vocab_size(&self) -> Result<usize> {
        self.member("vocabSize", as_u32).map(|size| size as usize)
    }

    pub fn params(&self, limits: Option<&[u8]>) -> Result<Params> {
        let blamed = |error: Error| error.within(format_args!("saved"));
        let request = params::parse(self.member("params", Json::as_str)?.as_bytes());
        let options = ReadOptions { limits, ..ReadOptions::default() };
        Reading::of(request, &options).into_result().map_err(blamed)
    }

    /// Refuses options with which the sampler would go on differently.
    fn check(&self, options: &SamplerOptions) -> Result<()> {
        let lacking = |option: &str| {
            let message = format!("saved comes from a sampler with {option}; give the same again");
            Err(Error::on(Code::MissingRequirement, option, message))
        };
        let vocab_size = self.vocab_size()?;
        if options.vocab_size != vocab_size {
            let message =
                format!("{VOCAB_SIZE} is {}, but saved has {vocab_size}", options.vocab_size);
            return Err(Error::on(Code::Conflict, "vocabSize", message));
        }
        match (self.0.get("vocabulary").map(as_u32), &options.vocabulary) {
            (Some(_), None) => return lacking("vocabulary"),
            (Some(theirs), Some(ours)) if theirs != Some(ours.fingerprint()) => {
                let message = "saved was made for another vocabulary than this".to_owned();
                return Err(Error::on(Code::Conflict, "vocabulary", message));
            }
            _ => {}
        }
        let present = [
            ("constraint", options.constraint.is_some()),
            ("processors", !options.processors.is_empty()),
        ];
        let is_lacking = |&(name, is_there): &(&str, bool)| {
            !is_there && self.0.get(name) == Some(&Json::Bool(true))
        };
        present.into_iter().find(is_lacking).map_or(Ok(()), |(name, _)| lacking(name))
    }

    pub fn restore(&self, params: &Params, options: &SamplerOptions) -> Result<Sampler> {
        self.check(options)?;
        let options = SamplerOptions {
            token_count: Some(self.member("tokenCount", as_u32)? as usize),
            prompt: self.ids("prompt")?,
            choice_index: Some(self.member("choiceIndex", as_u32)?),
            seed: Some(self.member("seed", |seed| seed.as_str()?.parse().ok())?),
            ..options.clone()
        };
        let mut sampler = Sampler::with_options(params, &options)?;
        let output = self.ids("output")?;
        sampler.setup.check_prompt(&options.prompt, output.len())?;
        check_ids("saved output", &output, sampler.setup.token_count)?;
        sampler.history.expect(output.len());
        let set_restoring = |sampler: &mut Sampler, is_restoring| {
            // Only a request's grammar tolerates a saved token that it forbids. The caller's own
            // constraint must be the one that was saved.
            let guide = sampler.guide.as_mut().filter(|_| options.constraint.is_none());
            guide.into_iter().for_each(|guide| guide.is_restoring = is_restoring);
        };
        set_restoring(&mut sampler, true);
        for (position, &token) in output.iter().enumerate() {
            let step = sampler.record_within(Choice::of(token), position + 1 == output.len());
            step.map_err(|error| error.within(format_args!("saved")))?;
        }
        set_restoring(&mut sampler, false);
        sampler.history.recount();

        let number =
            |json: &Json| json::parse_float(json.as_str()?).filter(|value| value.is_finite());
        let filter_state = |pair: &Json| {
            pair.items().iter().map(number).collect::<Option<Vec<_>>>()?.try_into().ok()
        };
        let filter_states: Vec<FilterState> =
            self.member("memories", |list| list.items().iter().map(filter_state).collect())?;
        if filter_states.len() != sampler.filter_states.len() {
            return Err(damaged("memories"));
        }
        sampler.filter_states = filter_states;
        if self.0.get("finished") == Some(&Json::Bool(true)) {
            sampler.finish();
        }
        Ok(sampler)
    }
}

impl Sampler {
    /// The whole state as JSON, from which [`restore`](Self::restore) goes on with the same tokens
    /// and text, natively or in wasm, in any release from this one on.
    ///
    /// ```
    /// use logitwise::{Params, Sampler, SamplerOptions};
    ///
    /// let mut sampler = Sampler::new(&Params::default(), 100)?;
    /// sampler.sample(&[0.0; 100])?;
    /// let mut restored = Sampler::restore(sampler.save(), &SamplerOptions::new(100))?;
    /// assert_eq!(restored.sample(&[0.0; 100])?, sampler.sample(&[0.0; 100])?);
    /// # Ok::<(), logitwise::Error>(())
    /// ```
    pub fn save(&self) -> String {
        let setup = &self.setup;
        let count = |count: usize| Json::Integer(count as i128);
        let ids =
            |ids: &[u32]| Json::List(ids.iter().map(|&id| Json::Integer(id.into())).collect());
        // Parameters and fractions are text, which no store reorders or rounds.
        let filter_state = |pair: &FilterState| {
            Json::List(pair.map(|value| Json::Text(Json::number(value).to_string())).into())
        };
        let values = [
            Json::Text(self.params().to_json()),
            Json::Text(self.seed().to_string()),
            Json::Integer(self.choice_index.into()),
            count(setup.vocab_size),
            count(setup.token_count),
            self.vocabulary().map_or(Json::Null, |known| Json::Integer(known.fingerprint().into())),
            Json::Bool(setup.has_own_constraint),
            Json::Bool(!setup.processors.is_empty()),
            ids(&[self.prompt(), self.healed.as_slice()].concat()),
            ids(self.output()),
            Json::List(self.filter_states.iter().map(filter_state).collect()),
            Json::Bool(self.ending == Some(FinishReason::Stop)),
        ];
        let head = [("format", Json::text(FORMAT)), ("version", Json::Integer(VERSION.into()))];
        let members = head.into_iter().chain(MEMBERS.into_iter().zip(values));
        let mut members: Vec<(String, Json)> =
            members.map(|(key, value)| (key.into(), value)).collect();
        members.push(("checksum".into(), checksum(&Json::Object(members.clone()))));
        Json::Object(members).to_string()
    }

    /// The sampler that [`save`](Self::save) has described. `options` brings its vocabulary,
    /// grammars, constraint and processors; its prompt and choice index are not used.
    ///
    /// # Errors
    ///
    /// Fails if the state is damaged, from a newer release or for another vocabulary, or if
    /// `options` lacks something that the saved sampler had.
    pub fn restore(saved: impl AsRef<[u8]>, options: &SamplerOptions) -> Result<Self> {
        let saved = Saved::read(saved.as_ref())?;
        saved.restore(&saved.params(None)?, options)
    }
}
