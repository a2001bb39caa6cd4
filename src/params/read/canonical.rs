//! Checks the rules between fields, and gives equivalent requests one form.

use super::pending::PendingParams;
use crate::error::{Code, Diagnostic};
use crate::json::Json;
use crate::json::quotes::has_quotes;
use crate::json::schema::{IgnoredKey, check_schema, check_tag, check_wrapper};
use crate::params::choices::{Order, Stage};
use crate::params::dialect::Dialect;
use crate::params::fields::{Field, Role};
use crate::params::filters::Filter;

/// The two filters that can make a step greedy.
const GREEDY_PAIR: [Filter; 2] = [Filter::Temperature, Filter::TopK];

/// Returns the fields that turn on the filters, except for the filters in `kept`.
fn filter_switches_except(kept: &[Filter]) -> Vec<Field> {
    let others = Filter::ALL.iter().filter(|filter| !kept.contains(filter));
    others.flat_map(|filter| filter.fields()).copied().collect()
}

fn tunings() -> impl Iterator<Item = (&'static [Field], &'static [Field])> {
    let specs = Filter::ALL.iter().map(|filter| filter.spec());
    specs.map(|spec| (spec.enabled_by, spec.tuned_by)).chain(TUNING.iter().copied())
}

/// Pairs of the fields that turn a feature on and the fields that only tune it. The pairs for whole
/// filters are in `FilterSpec`.
const TUNING: &[(&[Field], &[Field])] = {
    use Field::*;
    &[
        (&[DynatempRange], &[DynatempExponent]),
        (&[PresencePenalty, FrequencyPenalty], &[PresenceFrequencyScope]),
        (&[RepetitionPenalty], &[RepetitionScope]),
        (&[RepetitionPenalty, PresencePenalty, FrequencyPenalty], &[PenaltyWindow]),
        (
            &[DryMultiplier],
            &[DryScope, DryBase, DryAllowedLength, DryPenaltyLastN, DrySequenceBreakers],
        ),
        (&[BadWordsIds], &[BadWordsScope]),
        (&[NoRepeatNgramSize], &[NoRepeatNgramScope]),
        (&[Stop], &[StopScope]),
        (&[ForcedBosTokenId], &[ForcedBosScope]),
        (&[JsonSchema, StructuralTag, Tools], &[JsonWhitespace, ClosedObjects]),
        (&[Logprobs], &[LogprobsMode]),
        (&[NumBeams], &[LengthPenalty, EarlyStopping]),
        (&[SkipSpecialTokens], &[SpacesBetweenSpecialTokens]),
    ]
};

impl PendingParams {
    pub(crate) fn canonicalise(&mut self) {
        self.settle_spellings_of_off();
        self.settle_lengths();
        self.settle_grammar();
        self.settle_tools();
        self.settle_structure();
        self.settle_search();
        self.normalise_switches();
        self.check_masks();
        self.check_healing();
        let penalties = self.settings.penalty_order.clone();
        self.require_places(&penalties, Field::PenaltyOrder);
        let filters = self.settings.filter_order.clone();
        self.require_places(&filters, Field::FilterOrder);
        self.settle_greedy();
        self.warn_of_idle_randomness();
        self.settle_thinking();
        self.settle_tuning();
        self.settings.penalty_order = self.canonical_order(&penalties);
        self.settings.filter_order = self.canonical_order(&self.settings.filter_order);
        for &field in Field::ALL.iter().filter(|f| f.declaration().role == Role::Shorthand) {
            self.reset(field);
        }
    }

    fn settle_spellings_of_off(&mut self) {
        let settings = &mut self.settings;
        Filter::ALL.iter().for_each(|filter| (filter.spec().normalise)(settings));
        settings.min_keep = settings.min_keep.max(1);
        settings.forced_eos_token_id.0.truncate(1);
    }

    fn settle_lengths(&mut self) {
        if self.is_on(Field::MaxNewTokens) {
            self.disable(&[Field::MaxLength], Field::MaxNewTokens, "because max_new_tokens wins");
        }
        let is_deliberate =
            self.is_written(Field::MinNewTokens) && !self.is_written(Field::MinLength);
        if self.is_on(Field::MinNewTokens) || is_deliberate {
            self.disable(&[Field::MinLength], Field::MinNewTokens, "because min_new_tokens wins");
        }
        let settings = &self.settings;
        let pairs = [
            (
                Field::MinNewTokens,
                settings.min_new_tokens,
                Field::MaxNewTokens,
                settings.max_new_tokens,
            ),
            (Field::MinLength, settings.min_length, Field::MaxLength, settings.max_length),
        ];
        for (min_field, min, max_field, max) in pairs {
            let Some(max) = max.filter(|&max| max < min) else { continue };
            if self.is_written(min_field) || self.set_by(min_field) == self.set_by(max_field) {
                self.conflict(min_field, max_field, "the minimum must not exceed the maximum");
            } else if min_field == Field::MinLength {
                // The maximum of the request or of a limit overrides the config's minimum.
                self.settings.min_length = max;
            } else {
                self.settings.min_new_tokens = max;
            }
        }
    }

    fn settle_grammar(&mut self) {
        let grammars: Vec<Field> = Field::GRAMMARS.into_iter().filter(|&f| self.is_on(f)).collect();
        let Some((&first, others)) = grammars.split_first() else { return };
        for &other in others {
            self.conflict(other, first, "give only one grammar");
        }
        self.check_schemas(first);
        if self.settings.ignore_eos {
            self.conflict(Field::IgnoreEos, first, "a finished grammar can only end with EOS");
        }
    }

    /// Turns off the settings for structured output where there is none for them to act on.
    fn settle_structure(&mut self) {
        let has_schema = self.is_on(Field::JsonSchema);
        if !has_schema && !self.settings.tool_choice.demands_a_call() {
            let why = "without a json_schema, or a tool_choice that demands a call";
            self.disable(&[Field::CloseAtLimit], Field::JsonSchema, why);
        } else if self.settings.close_at_limit && self.is_on(Field::Stop) {
            self.conflict(
                Field::Stop,
                Field::CloseAtLimit,
                "a stop string could cut the output off",
            );
        }
        if !has_schema && !self.is_on(Field::Tools) {
            self.disable(
                &[Field::EndStringLoops],
                Field::JsonSchema,
                "without a json_schema or tools",
            );
        }
        let schemas = [Field::JsonSchema, Field::StructuralTag, Field::Tools];
        if self.is_on(Field::QuoteSource)
            && !schemas.iter().any(|&field| has_quotes(&self.settings.json(field)))
        {
            self.disable(
                &[Field::QuoteSource],
                Field::JsonSchema,
                "without a schema that has \"x-quote\": true",
            );
        }
    }

    /// Turns off the filters that a beam search or mirostat replaces.
    fn settle_search(&mut self) {
        if self.settings.num_beams > 1 {
            if self.settings.n > self.settings.num_beams {
                self.conflict(
                    Field::N,
                    Field::NumBeams,
                    "no more can be returned than there are beams",
                );
            }
            let why = format!(
                "with {}: beams use no filters, draw nothing and have scores of their own",
                self.quote(Field::NumBeams)
            );
            let others =
                [Field::Temperature, Field::DynatempRange, Field::MinKeep, Field::Logprobs];
            self.disable(
                &[&filter_switches_except(&[Filter::Temperature])[..], &others].concat(),
                Field::NumBeams,
                &why,
            );
            self.warn_no_effect(Field::Seed, &why);
            if self.settings.do_sample == Some(true) {
                self.conflict(
                    Field::DoSample,
                    Field::NumBeams,
                    "beams are searched, and never drawn",
                );
            }
            return self.reset(Field::Greedy);
        }
        // Sampling always renormalises, so this setting matters only to beams.
        self.reset(Field::RenormalizeLogits);
        if self.settings.mirostat != 0 {
            if self.settings.greedy || self.settings.temperature == 0.0 {
                let idle = [Field::Mirostat, Field::DynatempRange];
                return self.disable(&idle, Field::Greedy, "on a greedy request");
            }
            let why = format!("with {}, which replaces it", self.quote(Field::Mirostat));
            self.disable(
                &filter_switches_except(&[Filter::Temperature, Filter::Mirostat]),
                Field::Mirostat,
                &why,
            );
            self.disable(&[Field::DynatempRange], Field::Mirostat, &why);
        }
    }

    /// Turns off each stage that one of its tuning values disables, such as a window of 0.
    fn normalise_switches(&mut self) {
        if !self.settings.thinking_markers {
            let thinking = [Field::ThinkingBudget, Field::ThinkingStartIds, Field::ThinkingEndIds];
            self.disable_with(&thinking, Field::ThinkingMarkers);
        }
        if self.settings.penalty_window == Some(0) {
            let penalties =
                [Field::PresencePenalty, Field::FrequencyPenalty, Field::RepetitionPenalty];
            self.disable_with(&penalties, Field::PenaltyWindow);
            self.reset(Field::PenaltyWindow);
        }
        if self.settings.dry_penalty_last_n == Some(0) {
            self.disable_with(&[Field::DryMultiplier], Field::DryPenaltyLastN);
            self.reset(Field::DryPenaltyLastN);
        }
        if self.settings.xtc_threshold > 0.5 {
            let why =
                format!("with {}, which no two tokens can reach", self.quote(Field::XtcThreshold));
            self.disable(&[Field::XtcProbability], Field::XtcThreshold, &why);
            self.reset(Field::XtcThreshold);
        }
    }

    /// The field that bans `token` at every step, if there is one.
    pub(crate) fn ban_of(&self, token: u32) -> Option<Field> {
        let settings = &self.settings;
        let bias = settings.logit_bias.0.binary_search_by_key(&token, |entry| entry.0);
        let bans = [
            (Field::SuppressTokens, settings.suppress_tokens.0.binary_search(&token).is_ok()),
            (Field::BadWordsIds, settings.bad_words_ids.0.binary_search(&vec![token]).is_ok()),
            (Field::LogitBias, bias.is_ok_and(|at| settings.logit_bias.0[at].1.is_infinite())),
        ];
        bans.into_iter().find(|ban| ban.1).map(|ban| ban.0)
    }

    /// Refuses bans that take every allowed token away.
    fn check_masks(&mut self) {
        let at_first = &self.settings.begin_suppress_tokens.0;
        let ban = |token: &u32| {
            self.ban_of(*token)
                .or(at_first.binary_search(token).ok().map(|_| Field::BeginSuppressTokens))
        };
        let bans: Option<Vec<Field>> = self.settings.allowed_token_ids.0.iter().map(ban).collect();
        if let Some(&ban) = bans.as_ref().and_then(|bans| bans.first()) {
            let (key, other) = (self.spelling(Field::AllowedTokenIds), self.spelling(ban));
            let message =
                format!("{key} has only banned tokens, as by {other}, so a step has none left");
            self.refuse_unless_stored(
                Diagnostic::new(Code::Conflict, key, message).related_to(other),
            );
        }
    }

    fn check_healing(&mut self) {
        for other in [Field::ForcedBosTokenId, Field::AllowedTokenIds] {
            if self.settings.token_healing && self.is_on(other) {
                self.conflict(
                    Field::TokenHealing,
                    other,
                    "each decides what the first token may be",
                );
            }
        }
    }

    fn is_stage_on(&self, stage: impl Stage) -> bool {
        stage.fields().iter().any(|&field| self.is_on(field))
    }

    /// Refuses an order that omits a stage which is on. If the order came from `samplers`, the
    /// stage is turned off instead.
    fn require_places<S: Stage>(&mut self, order: &Order<S>, order_field: Field) {
        for &(stage, name) in S::NAMES.iter().filter(|entry| !order.0.contains(&entry.0)) {
            let key = self.spelling(order_field).to_owned();
            for &field in stage.fields() {
                // Plain greedy needs no place: `settle_greedy` runs it last.
                let is_greedy = field == Field::Greedy
                    || (field == Field::Temperature && self.settings.temperature == 0.0)
                    || (field == Field::TopK && self.settings.greedy);
                if self.is_on(Field::Samplers) {
                    if field != Field::Greedy {
                        self.disable(
                            &[field],
                            Field::Samplers,
                            &format!("because {key} omits {name}"),
                        );
                    }
                } else if self.is_on(field) && !is_greedy {
                    let message =
                        format!("{key} must include \"{name}\", since {} is on", self.quote(field));
                    let error = Diagnostic::new(Code::Conflict, &key, message);
                    self.errors.push(error.related_to(self.spelling(field)));
                }
            }
        }
    }

    /// Gives every way to ask for a greedy step one form, and warns of what that step makes idle.
    fn settle_greedy(&mut self) {
        let mut order = self.settings.filter_order.0.clone();
        for filter in GREEDY_PAIR {
            if !order.contains(&filter) {
                order.push(filter);
            }
        }
        let Some((cause, at)) = self.greedy_step(&order) else { return };
        // Only a filter that may remove the best token makes the place of a greedy step matter.
        let matters =
            |&filter: &Filter| filter.spec().may_remove_the_best && self.is_stage_on(filter);
        let (active, idle) =
            order.split_at(order[..at].iter().rposition(matters).map_or(0, |last| last + 1));
        self.warn_of_idle_filters(cause, idle, active.is_empty());

        let mut order = order.clone();
        if idle.contains(&Filter::Temperature) {
            self.settings.greedy = true;
            self.attribute_to(Field::Greedy, cause);
            self.reset(Field::Temperature);
            self.reset(Field::DynatempRange);
            if idle.contains(&Filter::TopK) || !self.is_on(Field::TopK) {
                self.settings.top_k = 1;
                let others = |stages: &[Filter]| -> Vec<Filter> {
                    stages.iter().copied().filter(|stage| !GREEDY_PAIR.contains(stage)).collect()
                };
                order = [others(active), GREEDY_PAIR.to_vec(), others(idle)].concat();
            }
        }
        self.settings.filter_order =
            if active.is_empty() { Order::default() } else { Order(order) };
    }

    fn has_zero_temperature(&self) -> bool {
        self.settings.temperature == 0.0 && self.settings.dynatemp_range == 0.0
    }

    /// Finds the first field that leaves only one token, and its filter's place in `order`.
    fn greedy_step(&self, order: &[Filter]) -> Option<(Field, usize)> {
        order.iter().enumerate().find_map(|(at, filter)| match filter {
            Filter::TopK if self.settings.top_k == 1 => Some((Field::TopK, at)),
            Filter::Temperature if self.has_zero_temperature() => Some((Field::Temperature, at)),
            Filter::Temperature if self.settings.greedy => Some((Field::Greedy, at)),
            _ => None,
        })
    }

    fn warn_of_idle_filters(&mut self, cause: Field, idle: &[Filter], are_all: bool) {
        let why = match cause {
            Field::Greedy if !self.is_set(cause) => "without do_sample: true".to_owned(),
            Field::Greedy => format!("because {} makes the request greedy", self.spelling(cause)),
            _ => format!("because {} is greedy", self.quote(cause)),
        };
        for &field in idle.iter().flat_map(|filter| filter.fields()) {
            let says_greedy = field == Field::Greedy
                || (field == Field::TopK && self.settings.top_k == 1)
                || (field == Field::Temperature && self.has_zero_temperature());
            if !says_greedy {
                self.warn_no_effect(field, &why);
            }
        }
        // The last filters would see only one token, so they are turned off.
        Filter::LAST.iter().for_each(|filter| self.disable(filter.fields(), cause, &why));
        if are_all {
            self.warn_no_effect(Field::MinKeep, &why);
        }
    }

    fn warn_of_idle_randomness(&mut self) {
        // XTC may run before a greedy step, and uses the seed to decide whether it acts.
        if self.settings.greedy && !self.is_on(Field::XtcProbability) {
            self.warn_no_effect(Field::Seed, "on a greedy request; set a temperature to sample");
            self.warn_no_effect(Field::N, "on a greedy request, whose choices are all the same");
        }
    }

    /// Turns off the dialect's default `think_first` where nothing uses it. An explicit value
    /// stays, since the caller may give the sampler a constraint of its own.
    fn settle_thinking(&mut self) {
        let mut uses =
            Field::GRAMMARS.iter().chain(&Field::EXPECT_THOUGHTS).chain(&[Field::ToolChoice]);
        // A beam inside a thought cannot end, so a search with one would run to its length limit.
        let has_use = (self.settings.num_beams == 1 || self.dialect == Dialect::Canonical)
            && uses.any(|&field| self.is_on(field));
        if !self.is_set(Field::ThinkFirst) && !has_use {
            self.reset(Field::ThinkFirst);
        }
    }

    /// Whether `field` only tunes a stage that is off.
    pub(crate) fn is_idle_tuning(&self, field: Field) -> bool {
        let is_idle = |switches: &[Field]| !switches.iter().any(|&switch| self.is_on(switch));
        let mut tunings = tunings().chain([(&Field::GRAMMARS[..], &[Field::ThinkFirst][..])]);
        tunings.any(|(switches, tuned_by)| tuned_by.contains(&field) && is_idle(switches))
    }

    /// Resets the settings that only tune a stage which is off.
    fn settle_tuning(&mut self) {
        for (switches, tuned_by) in tunings() {
            if switches.iter().any(|&switch| self.is_on(switch)) {
                continue;
            }
            for &tuner in tuned_by {
                // Clients send these at their defaults all the time, which is not worth a warning.
                if self.is_written(tuner) && !self.settings.agrees_with(&self.baseline, tuner) {
                    self.warn_no_effect(tuner, &format!("with {}", self.quote(switches[0])));
                }
                self.reset(tuner);
            }
        }
    }

    /// Returns the default order, with the stages that are on permuted to follow `order`. Orders
    /// that differ only in stages that are off thus become equal.
    fn canonical_order<S: Stage>(&self, order: &Order<S>) -> Order<S> {
        let mut on = order.0.iter().copied().filter(|&stage| self.is_stage_on(stage));
        let place = |&(stage, _): &(S, &str)| match self.is_stage_on(stage) {
            true => on.next().unwrap_or(stage),
            false => stage,
        };
        Order(S::NAMES.iter().map(place).collect())
    }
}

impl PendingParams {
    /// Refuses the misspelled keywords in a field's schemas, and warns of other keys that do
    /// nothing.
    pub(crate) fn check_schemas(&mut self, field: Field) {
        let source = self.settings.json(field);
        let mut found = Vec::new();
        match field {
            Field::JsonSchema => {
                check_wrapper(&source, &mut found);
                check_schema(&source, "#", &mut found);
            }
            Field::StructuralTag => check_tag(&source, "#", &mut found),
            Field::Tools => {
                for (index, tool) in source.items().iter().enumerate() {
                    let schema = tool.get("function").and_then(|tool| tool.get("parameters"));
                    let path = format!("#/{index}/function/parameters");
                    check_schema(schema.unwrap_or(&Json::Null), &path, &mut found);
                }
            }
            _ => {}
        }
        let key = self.spelling(field).to_owned();
        for IgnoredKey { code, path, reason, meant } in found {
            let fault = Diagnostic::new(code, &key, format!("{key}: at {path}: {reason}"));
            match meant {
                Some(_) => self.refuse_unless_stored(fault.suggesting(meant)),
                None => self.note(fault),
            }
        }
    }
}
