//! Settings that choose among names: scopes, modes and the orders of stages.

use super::fields::Field;
use super::setting::{Criteria, Fault, Read, Setting, number};
use crate::error::Code;
use crate::json::Json;
use crate::spelling::same_key;

/// An enum whose values a request chooses by name.
pub(crate) trait Named: Copy + PartialEq + 'static {
    /// Every value with its name. Stages are listed in their default order.
    const NAMES: &[(Self, &str)];

    fn name(self) -> &'static str {
        Self::NAMES.iter().find(|entry| entry.0 == self).map_or("", |entry| entry.1)
    }

    fn named(json: &Json) -> Read<Self> {
        let text = json.as_str().unwrap_or_default();
        let found = Self::NAMES.iter().find(|entry| same_key(entry.1, text));
        found.map(|entry| entry.0).ok_or_else(|| {
            let names = Json::List(Self::NAMES.iter().map(|entry| Json::text(entry.1)).collect());
            Fault::expected(Code::OutOfRange, &format!("chosen from {names}"), json)
        })
    }
}

macro_rules! named {
    ($(#[$doc:meta])* $type:ident { $($variant:ident = $name:literal,)+ }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub(crate) enum $type {
            $($variant,)+
        }

        impl Named for $type {
            const NAMES: &[(Self, &str)] = &[$((Self::$variant, $name)),+];
        }
    };
}

named! {
    /// Which part of the history a setting sees.
    Scope { Output = "output", All = "all", }
}

named! {
    StopScope { All = "all", Answer = "answer", }
}

named! {
    /// Which schemas have their objects closed to keys that they do not list.
    ClosedObjects { None = "none", Tools = "tools", All = "all", }
}

named! {
    LogprobsMode { Raw = "raw", Processed = "processed", }
}

named! {
    /// What JSON may have around its punctuation.
    Whitespace { Flexible = "flexible", Spaced = "spaced", Compact = "compact", }
}

named! {
    Penalty {
        Bias = "logit_bias",
        PresenceFrequency = "presence_frequency",
        Repetition = "repetition",
        Dry = "dry",
    }
}

/// A step of the pipeline that has a place in an order.
pub(crate) trait Stage: Named {
    /// Returns the fields that turn the stage on. It is on when any of them is not neutral.
    fn fields(self) -> &'static [Field];
}

impl Stage for Penalty {
    fn fields(self) -> &'static [Field] {
        match self {
            Self::Bias => &[Field::LogitBias, Field::SequenceBias, Field::BoostPhrases],
            Self::PresenceFrequency => &[Field::PresencePenalty, Field::FrequencyPenalty],
            Self::Repetition => &[Field::RepetitionPenalty],
            Self::Dry => &[Field::DryMultiplier],
        }
    }
}

macro_rules! settings_by_name {
    ($($type:ty),+) => {$(
        impl Setting for $type {
            fn read(json: &Json, _: &Criteria<'_>) -> Read<Self> {
                Self::named(json)
            }

            fn write(&self) -> Json {
                Json::text(self.name())
            }
        }
    )+};
}

settings_by_name!(Scope, StopScope, Whitespace, ClosedObjects);

impl Setting for LogprobsMode {
    fn read(json: &Json, _: &Criteria<'_>) -> Read<Self> {
        // vLLM spells the modes "raw_logprobs" and "processed_logprobs".
        let short = json.as_str().and_then(|text| text.strip_suffix("_logprobs")).map(Json::text);
        Self::named(short.as_ref().unwrap_or(json))
    }

    fn write(&self) -> Json {
        Json::text(self.name())
    }
}

/// When a beam search ends.
#[expect(clippy::enum_variant_names, reason = "each reads as an answer to when")]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum EarlyStopping {
    OnceEnoughHaveFinished,
    OnceBetterIsUnlikely,
    OnceBetterIsImpossible,
}

impl Named for EarlyStopping {
    const NAMES: &[(Self, &str)] = &[
        (Self::OnceEnoughHaveFinished, "true"),
        (Self::OnceBetterIsUnlikely, "false"),
        (Self::OnceBetterIsImpossible, "never"),
    ];
}

impl Setting for EarlyStopping {
    fn read(json: &Json, criteria: &Criteria<'_>) -> Read<Self> {
        let allowed = || "true, false, \"never\" or a number".to_owned();
        match bool::read(json, criteria) {
            Ok(true) => Ok(Self::OnceEnoughHaveFinished),
            Ok(false) => Ok(Self::OnceBetterIsUnlikely),
            _ if json.as_str().is_some_and(|text| same_key(text, "never")) => {
                Ok(Self::OnceBetterIsImpossible)
            }
            _ => match number(json, &allowed)? {
                1.0 => Ok(Self::OnceEnoughHaveFinished),
                0.0 => Ok(Self::OnceBetterIsUnlikely),
                other if other.is_finite() => Ok(Self::OnceBetterIsImpossible),
                _ => Err(Fault::expected(Code::OutOfRange, &allowed(), json)),
            },
        }
    }

    fn write(&self) -> Json {
        match self {
            Self::OnceEnoughHaveFinished => Json::Bool(true),
            Self::OnceBetterIsUnlikely => Json::Bool(false),
            Self::OnceBetterIsImpossible => Json::text("never"),
        }
    }
}

/// The order in which stages run. Each stage appears at most once.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Order<S>(pub Vec<S>);

impl<S: Stage> Default for Order<S> {
    fn default() -> Self {
        Self(S::NAMES.iter().map(|entry| entry.0).collect())
    }
}

impl<S: Stage> Setting for Order<S> {
    fn read(json: &Json, _: &Criteria<'_>) -> Read<Self> {
        let mut stages = Vec::new();
        for item in json.items() {
            let stage = S::named(item)?;
            if stages.contains(&stage) {
                return Err(repeated(item));
            }
            stages.push(stage);
        }
        Ok(Self(stages))
    }

    fn write(&self) -> Json {
        Json::List(self.0.iter().map(|stage| Json::text(stage.name())).collect())
    }
}

pub(crate) fn repeated(stage: &Json) -> Fault {
    let message = format!("names {} twice; each stage runs once", stage.quoted());
    Fault::new(Code::Conflict, message)
}
