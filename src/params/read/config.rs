//! Lays a request over its defaults: the model's generation config, and a session's own parameters.

use super::pending::{PendingParams, SetBy};
use super::shorthands::DEFERRED_SHORTHANDS;
use crate::error::Diagnostic;
use crate::params::GREEDY_BELOW;
use crate::params::choices::Stage;
use crate::params::dialect::Dialect;
use crate::params::fields::{Field, Role};
use crate::params::filters::Filter;

/// Settings that are paired with a scope. Whoever inherits the setting also inherits the scope that
/// its dialect gave it.
const SCOPED: [(Field, Field); 2] =
    [(Field::ForcedBosTokenId, Field::ForcedBosScope), (Field::Stop, Field::StopScope)];

impl PendingParams {
    /// Turns these parameters into defaults that a request can inherit. Their diagnostics get
    /// `name` as a prefix.
    pub(crate) fn into_defaults(mut self, set_by: SetBy, name: &str) -> Self {
        self.read_top_p_zero();
        for &field in Field::ALL {
            // Canonical parameters write every field, even those that they make no use of.
            let is_filler = self.dialect == Dialect::Canonical
                && !self.is_on(field)
                && self.is_idle_tuning(field);
            // A config gives only what it writes, but a preset means all that its dialect says.
            let is_implied = !self.is_set(field)
                && self.is_on(field)
                && (field == Field::Greedy
                    || (set_by == SetBy::App && self.dialect != Dialect::Default));
            if is_filler {
                self.set_by[field as usize] = SetBy::Unset;
            } else if self.is_written(field) || is_implied {
                self.set_by[field as usize] = set_by.clone();
            }
        }
        for Diagnostic { message, .. } in self.errors.iter_mut().chain(&mut self.warnings) {
            message.insert_str(0, &format!("{name}: "));
        }
        self
    }

    /// Takes from `lower` each field that it sets and the request does not.
    pub(crate) fn inherit(&mut self, mut lower: PendingParams) {
        for (field, scope) in SCOPED {
            if lower.is_on(field) && !self.is_written(field) && !lower.is_set(scope) {
                lower.attribute_to(scope, field);
            }
        }
        let asks_to_sample = self.asks_to_sample();
        let samples = !self.is_greedy();
        for &field in Field::ALL.iter().filter(|&&field| lower.is_set(field)) {
            let is_shorthand = field.declaration().role == Role::Shorthand;
            let is_overridden = self.is_written(field)
                || overriding_fields(field).iter().any(|&other| self.is_written(other))
                || (asks_to_sample && lower.is_greedy_through(field))
                // Beams and mirostat would take the place of the filters that the request has
                // written.
                || (field == Field::NumBeams && samples && self.writes_a_filter())
                || (field == Field::Mirostat && self.cuts_tokens());
            let repeats_the_model = Field::OF_THE_MODEL.contains(&field)
                && self.settings.agrees_with(&lower.settings, field);
            if repeats_the_model
                || !(is_overridden || is_shorthand && !DEFERRED_SHORTHANDS.contains(&field))
            {
                self.settings.copy(field, &lower.settings);
                self.set_by[field as usize] = lower.set_by(field).clone();
            }
        }
        self.settings.chat_template_kwargs =
            self.settings.chat_template_kwargs.over(&lower.settings.chat_template_kwargs);
        self.errors.extend(lower.errors);
        self.warnings.extend(lower.warnings);
    }

    fn writes_a_filter(&self) -> bool {
        Filter::ALL.iter().flat_map(|filter| filter.fields()).any(|&field| self.is_written(field))
    }

    /// Whether the request turns on a filter other than temperature.
    fn cuts_tokens(&self) -> bool {
        let cuts = Filter::ALL.iter().filter(|&&filter| filter != Filter::Temperature);
        cuts.flat_map(|filter| filter.fields())
            .any(|&field| self.is_written(field) && self.is_on(field))
    }

    /// Whether the request implies sampling, by writing a filter or by asking for several choices.
    /// Greedy choices would all be the same.
    fn asks_to_sample(&self) -> bool {
        self.writes_a_filter() || (self.is_written(Field::N) && self.is_on(Field::N))
    }

    fn is_greedy(&self) -> bool {
        [Field::Greedy, Field::TopK, Field::Temperature]
            .into_iter()
            .any(|field| self.is_greedy_through(field))
    }

    /// Whether the value of `field` makes the request greedy.
    pub(crate) fn is_greedy_through(&self, field: Field) -> bool {
        match field {
            Field::Greedy => self.settings.greedy,
            Field::TopK => self.settings.top_k == 1,
            Field::Temperature => self.settings.temperature < GREEDY_BELOW,
            _ => false,
        }
    }
}

/// Returns the other fields that, when a request writes them, override the config's `field`.
fn overriding_fields(field: Field) -> &'static [Field] {
    match field {
        Field::MaxNewTokens => &[Field::MaxLength],
        Field::MinNewTokens => &[Field::MinLength],
        Field::Samplers => &[Field::FilterOrder, Field::PenaltyOrder],
        _ if Field::GRAMMARS.contains(&field) => &Field::GRAMMARS,
        _ => &[],
    }
}
