//! Finds the fields through which a request can get the effect of another field, and so evade that
//! field's limit.

use super::keys::is_listed;
use super::pending::PendingParams;
use super::policy::{CAPS, Limit, is_number};
use crate::json::Json;
use crate::params::fields::{Field, NEUTRAL, Settings};
use crate::params::setting::amount;

const UNBOUNDED: f64 = f64::INFINITY;
const LENGTHS: [Field; 4] =
    [Field::MaxNewTokens, Field::MaxLength, Field::MinNewTokens, Field::MinLength];

/// Returns a field's value as a number. A cap that is off is infinite, and any other field whose
/// "off" is no real value gives `None`.
fn number(settings: &Settings, field: Field) -> Option<f64> {
    let value = amount(&settings.json(field));
    match field {
        Field::TopK => value.filter(|&count| count > 0.0).or(Some(UNBOUNDED)),
        Field::TopNSigma => value.filter(|&deviations| deviations > 0.0),
        Field::AdaptiveTarget => value.filter(|&target| target >= 0.0),
        _ => value.or(CAPS.contains(&field).then_some(UNBOUNDED)),
    }
}

/// Whether a structural tag, a schema or a tool has a part that does what a grammar field does.
fn holds_grammar(json: &Json, field: Field) -> bool {
    let is_it = |(key, value): &(String, Json)| match field {
        Field::Ebnf => key == "grammar" && value.as_str().is_some(),
        Field::Regex => {
            (key == "pattern" && value.as_str().is_some()) || key == "patternProperties"
        }
        _ => is_listed("json_schema schema parameters", key),
    };
    match json {
        Json::List(items) => items.iter().any(|item| holds_grammar(item, field)),
        _ => json.members().iter().any(|member| is_it(member) || holds_grammar(&member.1, field)),
    }
}

impl PendingParams {
    pub(crate) fn number(&self, field: Field) -> Option<f64> {
        number(&self.settings, field)
    }

    /// Finds the first field that breaks a limit on `field`. For a numeric limit, it also returns
    /// the value that `field` in effect has.
    pub(crate) fn breach(&self, field: Field, limit: Limit) -> Option<(Field, Option<f64>)> {
        let is_the_models = Field::OF_THE_MODEL.contains(&field) && !self.is_written(field);
        let is_past = |&(cause, value): &(Field, f64)| match limit {
            // One length counts the prompt and the other does not. The prompt's length is unknown
            // here, so only the maximum can be checked.
            Limit::Within(range) if cause != field && LENGTHS.contains(&field) => value > range.max,
            Limit::Off if cause != field && LENGTHS.contains(&field) => false,
            Limit::Within(range) => !range.contains(value.min(f64::MAX)),
            // Greedy stays open to every request, unless `greedy` itself is turned off.
            Limit::Off => !self.is_greedy_through(cause) && Some(value) != number(&NEUTRAL, field),
        };
        if is_number(field) {
            self.effects(field).into_iter().find(is_past).map(|(cause, value)| (cause, Some(value)))
        } else if self.is_on(field) && !is_the_models {
            Some((field, None))
        } else {
            // The app's own schema or the model's banned tokens are not what such a limit is for.
            let counts = |&other: &Field| self.is_written(other) || field == Field::LogitBias;
            self.substitutes(field).into_iter().find(counts).map(|other| (other, None))
        }
    }

    /// Lists each value that `field` in effect takes, with the field that causes it.
    fn effects(&self, field: Field) -> Vec<(Field, f64)> {
        use Field::*;
        let settings = &self.settings;
        let own = self.number(field).map(|value| (field, value));
        let when = |holds: bool, cause, value: f64| holds.then_some((cause, value));
        let also = |other| when(self.is_on(other), other, self.number(other).unwrap_or_default());
        // Mirostat replaces top-k, even where that is 1.
        let greedy = [Greedy, TopK].into_iter().find(|&cause| {
            self.is_greedy_through(cause) && (cause == Greedy || settings.mirostat == 0)
        });
        let is_cut =
            matches!(field, TopK | TopP | MinP | TypicalP | TopNSigma | EpsilonCutoff | EtaCutoff);
        let uncut = number(&NEUTRAL, field).unwrap_or(UNBOUNDED);
        let effects = match field {
            // A beam search samples nothing, so the filters have no effect.
            _ if (is_cut || field == Temperature) && settings.num_beams > 1 => vec![],
            Temperature | TopK if let Some(cause) = greedy => {
                vec![Some((cause, f64::from(field == TopK)))]
            }
            Temperature => {
                let (middle, range) = (settings.temperature, settings.dynatemp_range);
                let ends = [middle + range, (middle - range).max(0.0)];
                let [hottest, coldest] = ends.map(|end| when(range > 0.0, DynatempRange, end));
                // Adaptive-p can make the least likely token the likeliest.
                vec![
                    own,
                    hottest,
                    coldest,
                    when(self.number(AdaptiveTarget).is_some(), AdaptiveTarget, UNBOUNDED),
                ]
            }
            _ if is_cut && greedy.is_some() => vec![],
            _ if is_cut && settings.mirostat != 0 => {
                vec![when(field != TopNSigma, Mirostat, uncut)]
            }
            TopK => vec![
                own,
                also(MinKeep).filter(|_| settings.top_k > 0 && settings.min_keep > settings.top_k),
            ],
            _ if is_cut => vec![
                own,
                when(own.is_some() && field != TopNSigma && settings.min_keep > 1, MinKeep, uncut),
            ],
            N => vec![own, also(NumBeams)],
            MaxNewTokens if !self.is_on(field) && self.is_on(MaxLength) => vec![also(MaxLength)],
            MaxLength if self.is_on(MaxNewTokens) => {
                vec![own.filter(|_| self.is_on(field)), also(MaxNewTokens)]
            }
            MinNewTokens => vec![own, also(MinLength)],
            MinLength => vec![own, also(MinNewTokens)],
            ThinkingBudget => {
                // If the request replaces the model's thinking markers, thinking tokens go
                // uncounted.
                let moved = |ids| when(self.is_written(ids) && self.is_on(ids), ids, UNBOUNDED);
                vec![
                    when(!settings.thinking_markers, ThinkingMarkers, UNBOUNDED),
                    moved(ThinkingStartIds),
                    moved(ThinkingEndIds),
                    own,
                ]
            }
            _ if self.is_idle_tuning(field) => vec![],
            _ => vec![own],
        };
        effects.into_iter().flatten().collect()
    }

    /// Lists the other fields that, in this request, do what `field` does.
    fn substitutes(&self, field: Field) -> Vec<Field> {
        use Field::*;
        let settings = &self.settings;
        let sequence_ban = settings.sequence_bias.0.iter().any(|entry| entry.1.is_infinite());
        let candidates = match field {
            LogitBias => {
                [SequenceBias, BoostPhrases].map(|other| (other, self.is_on(other))).into()
            }
            BadWords => vec![(BannedStrings, self.is_on(BannedStrings))],
            BannedStrings => vec![(BadWords, self.is_on(BadWords))],
            BadWordsIds => vec![(SequenceBias, sequence_ban)],
            SuppressTokens => vec![
                (LogitBias, settings.logit_bias.0.iter().any(|entry| entry.1.is_infinite())),
                (SequenceBias, sequence_ban),
                (BadWordsIds, settings.bad_words_ids.0.iter().any(|ids| ids.len() == 1)),
                (AllowedTokenIds, self.is_on(AllowedTokenIds)),
            ],
            IgnoreEos => {
                return settings
                    .eos_token_id
                    .0
                    .iter()
                    .filter_map(|&eos| self.ban_of(eos))
                    .collect();
            }
            Ebnf => vec![(StructuralTag, holds_grammar(&settings.json(StructuralTag), field))],
            JsonSchema | Regex => [StructuralTag, Tools, JsonSchema]
                .map(|other| (other, holds_grammar(&settings.json(other), field)))
                .into(),
            _ => vec![],
        };
        candidates.into_iter().filter_map(|(other, does_it)| does_it.then_some(other)).collect()
    }
}
