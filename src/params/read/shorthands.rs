//! Turns other engines' ways of writing a setting into the fields that they stand for.

use super::pending::PendingParams;
use crate::params::choices::{LogprobsMode, Order, Penalty, Whitespace};
use crate::params::fields::Field;
use crate::params::filters::Filter;

/// The shorthands that act on values from the model's config, and so must outlast the first
/// expansion.
pub(crate) const DEFERRED_SHORTHANDS: [Field; 2] = [Field::Samplers, Field::BanEosToken];

impl PendingParams {
    pub(crate) fn expand_shorthands(&mut self) {
        self.expand_do_sample();
        self.expand_logprobs();
        self.expand_response_format();
        self.expand_samplers();
        self.expand_whitespace();
        self.expand_effort(Field::Think);
        self.expand_effort(Field::ReasoningEffort);
    }

    fn expand_whitespace(&mut self) {
        if !self.settings.disable_any_whitespace || self.is_on(Field::JsonWhitespace) {
            return;
        } else if self.is_written(Field::JsonWhitespace) {
            return self.conflict(
                Field::DisableAnyWhitespace,
                Field::JsonWhitespace,
                "give only one",
            );
        }
        self.settings.json_whitespace = Whitespace::Spaced;
        self.attribute_to(Field::JsonWhitespace, Field::DisableAnyWhitespace);
    }

    fn expand_do_sample(&mut self) {
        let Some(samples) = self.settings.do_sample else { return };
        if self.is_written(Field::Greedy) && self.settings.greedy == samples {
            return self.conflict(Field::DoSample, Field::Greedy, "give only one");
        }
        self.settings.greedy = !samples;
        self.attribute_to(Field::Greedy, Field::DoSample);
    }

    fn expand_logprobs(&mut self) {
        let top = self.settings.top_logprobs;
        if top > 0 {
            match self.settings.logprobs.0 {
                None if !self.is_written(Field::Logprobs) => {
                    self.attribute_to(Field::Logprobs, Field::TopLogprobs);
                }
                None => self.conflict(Field::TopLogprobs, Field::Logprobs, "set logprobs to true"),
                // A `logprobs` of 0 or 1 may be a way to write `true`, so it does not conflict.
                Some(0 | 1) => {}
                Some(count) if count == top => {}
                Some(_) => self.conflict(Field::TopLogprobs, Field::Logprobs, "give only one"),
            }
            self.settings.logprobs.0 = Some(top);
        }
        if self.settings.post_sampling_probs {
            if self.is_written(Field::LogprobsMode) && !self.is_on(Field::LogprobsMode) {
                self.conflict(Field::PostSamplingProbs, Field::LogprobsMode, "give only one");
            }
            self.settings.logprobs_mode = LogprobsMode::Processed;
            self.attribute_to(Field::LogprobsMode, Field::PostSamplingProbs);
        }
    }

    fn expand_response_format(&mut self) {
        let Some((field, document)) = self.settings.response_format.0.clone() else { return };
        if self.is_on(field) && self.settings.json(field) != document {
            return self.conflict(Field::ResponseFormat, field, "give only one grammar");
        }
        match field {
            Field::StructuralTag => self.settings.structural_tag.0 = Some(document),
            _ => self.settings.json_schema.0 = Some(document),
        }
        self.attribute_to(field, Field::ResponseFormat);
    }

    /// Sets both orders from `samplers`. The stages that the list omits are turned off later, once
    /// the model's config is merged in.
    fn expand_samplers(&mut self) {
        let Some(links) = self.settings.samplers.0.clone() else { return };
        for order in [Field::FilterOrder, Field::PenaltyOrder] {
            if self.is_written(order) {
                self.conflict(Field::Samplers, order, "give only one order");
            }
            self.attribute_to(order, Field::Samplers);
        }
        let penalties = links.iter().flat_map(|link| link.penalties()).copied();
        self.settings.penalty_order = Order([Penalty::Bias].into_iter().chain(penalties).collect());

        // llama.cpp has no name for the two cutoffs, so they keep their place before XTC.
        let mut filters: Vec<Filter> =
            links.iter().filter_map(|link| link.ordered_filter()).collect();
        let place =
            filters.iter().position(|&filter| filter == Filter::Xtc).unwrap_or(filters.len());
        filters.insert(place, Filter::EtaCutoff);
        filters.insert(place, Filter::EpsilonCutoff);
        self.settings.filter_order = Order(filters);
    }
}
