//! Lays a request over the model's generation config.

use super::canonical::GREEDY_BELOW;
use super::choices::Stage;
use super::draft::{Draft, Origin};
use super::fields::{Field, Role};
use super::shorthands::LASTING_SHORTHANDS;
use crate::error::Diagnostic;
use crate::filter::Filter;

impl Draft {
    /// Takes from `config` each field that it sets and the request does not.
    pub(super) fn inherit(&mut self, mut config: Draft) {
        config.expand_shorthands();
        config.read_own_values();
        config.read_top_p_zero();
        let mut inherited: Vec<Field> =
            Field::ALL.iter().copied().filter(|&field| config.is_written(field)).collect();
        // These two say what the config means even when only its dialect sets them.
        if config.settings.greedy {
            inherited.push(Field::Greedy);
        }
        if config.is_on(Field::ForcedBosTokenId) && !self.is_written(Field::ForcedBosTokenId) {
            inherited.push(Field::ForcedBosScope);
        }

        let asks_to_sample = self.asks_to_sample();
        for field in inherited {
            let is_shorthand = field.declaration().role == Role::Shorthand;
            let is_overridden = self.is_written(field)
                || rivals(field).iter().any(|&rival| self.is_written(rival))
                || (asks_to_sample && config.is_greedy_through(field));
            if !is_overridden && (!is_shorthand || LASTING_SHORTHANDS.contains(&field)) {
                self.settings.copy(field, &config.settings);
                self.origins[field as usize] = Origin::Config;
                self.lenient.extend(config.lenient.contains(&field).then_some(field));
            }
        }
        self.errors.extend(config.errors.into_iter().map(in_defaults));
        self.warnings.extend(config.warnings.into_iter().map(in_defaults));
    }

    fn asks_to_sample(&self) -> bool {
        Filter::ALL.iter().flat_map(|filter| filter.fields()).any(|&field| self.is_written(field))
    }

    fn is_greedy_through(&self, field: Field) -> bool {
        match field {
            Field::Greedy => self.settings.greedy,
            Field::TopK => self.settings.top_k == 1,
            Field::Temperature => self.settings.temperature < GREEDY_BELOW,
            _ => false,
        }
    }
}

/// The fields by which a request replaces the config's `field` as well.
fn rivals(field: Field) -> &'static [Field] {
    match field {
        Field::MaxNewTokens => &[Field::MaxLength],
        Field::MinNewTokens => &[Field::MinLength],
        Field::Samplers => &[Field::FilterOrder, Field::PenaltyOrder],
        _ if Field::GRAMMARS.contains(&field) => &Field::GRAMMARS,
        _ => &[],
    }
}

pub(super) fn in_defaults(diagnostic: Diagnostic) -> Diagnostic {
    Diagnostic { message: format!("defaults: {}", diagnostic.message), ..diagnostic }
}
