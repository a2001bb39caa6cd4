//! Rewrites a request so that canonical parameters do what its engine would have done.

use super::pending::PendingParams;
use crate::params::choices::Stage;
use crate::params::dialect::Quirk;
use crate::params::fields::Field;
use crate::params::filters::Filter;
use crate::params::lists::sorted_set;
use crate::params::samplers::Link;

impl PendingParams {
    fn has(&self, quirk: Quirk) -> bool {
        self.dialect.profile().quirks.contains(&quirk)
    }

    /// Converts the dialect's own units and special zeros to canonical values. This must happen
    /// before the request is merged with one in another dialect.
    pub(crate) fn convert_dialect_values(&mut self) {
        if self.has(Quirk::WindowZeroIsEverything) {
            for window in [&mut self.settings.penalty_window, &mut self.settings.dry_penalty_last_n]
            {
                *window = window.filter(|&tokens| tokens > 0);
            }
        }
        if self.has(Quirk::CutoffsAreInTenThousandths) {
            self.settings.epsilon_cutoff /= 1e4;
            self.settings.eta_cutoff /= 1e4;
        }
    }

    /// Replaces a top-p of 0 with "off" or with greedy. Which it means may depend on top-k, so a
    /// request must inherit from the model's config first.
    pub(crate) fn read_top_p_zero(&mut self) {
        if self.settings.top_p != 0.0 {
            return;
        }
        self.reset(Field::TopP);
        if self.has(Quirk::TopPZeroIsGreedy) || self.settings.top_k <= 0 {
            self.settings.greedy = true;
            self.attribute_to(Field::Greedy, Field::TopP);
        }
    }

    pub(crate) fn apply_quirks(&mut self) {
        self.read_top_p_zero();
        for &quirk in self.dialect.profile().quirks {
            self.follow(quirk);
        }
        self.follow_chain();
        if self.settings.ban_eos_token {
            self.ban_eos(Field::BanEosToken);
        }
    }

    /// Turns off each filter of `Filter::LAST` that `samplers` could list and does not.
    fn follow_chain(&mut self) {
        let default_chain = self.has(Quirk::LastFiltersNeedAChain).then(Vec::new);
        let Some(chain) = self.settings.samplers.0.clone().or(default_chain) else { return };
        for &filter in Filter::LAST.iter().filter(|&&last| !chain.contains(&Link::Filter(last))) {
            let spec = filter.spec();
            if spec.llama_cpp.is_some() {
                (spec.normalise)(&mut self.settings);
                self.disable(
                    spec.enabled_by,
                    Field::Samplers,
                    &format!("unless samplers lists {}", spec.name),
                );
            }
        }
    }

    /// Adds the EOS tokens to `suppress_tokens`, unless a grammar needs them in order to end.
    fn ban_eos(&mut self, cause: Field) {
        if Field::GRAMMARS.iter().chain(&[Field::Tools]).any(|&field| self.is_on(field)) {
            return self.warn_no_effect(Field::BanEosToken, "under a grammar, which ends with EOS");
        }
        if !self.is_on(Field::EosTokenId) {
            self.warn_no_effect(Field::BanEosToken, "without an eos_token_id");
        }
        let banned = [&self.settings.suppress_tokens.0[..], &self.settings.eos_token_id.0].concat();
        self.settings.suppress_tokens.0 = sorted_set(banned);
        if !self.is_written(Field::SuppressTokens) {
            self.attribute_to(Field::SuppressTokens, cause);
        }
    }

    fn follow(&mut self, quirk: Quirk) {
        let is_greedy_set = self.is_set(Field::Greedy);
        let settings = &mut self.settings;
        match quirk {
            Quirk::TemperatureIsAtLeastAHundredth if settings.temperature > 0.0 => {
                settings.temperature = settings.temperature.max(0.01);
            }
            Quirk::AnyFilterSamples if !is_greedy_set => {
                let mut fields = Filter::ALL.iter().flat_map(|filter| filter.fields());
                self.settings.greedy = !fields.any(|&field| self.is_set(field));
            }
            Quirk::BiasesClampToAHundred => {
                // A ban is not clamped, although the engine itself has no way to write one.
                for (_, bias) in settings.logit_bias.0.iter_mut().filter(|e| e.1.is_finite()) {
                    *bias = bias.clamp(-100.0, 100.0);
                }
            }
            Quirk::GreedyMakesOneChoice
                if settings.temperature == 0.0 && settings.n > 1 && settings.num_beams == 1 =>
            {
                self.conflict(Field::N, Field::Temperature, "greedy choices would all be the same");
            }
            Quirk::IgnoreEosClearsStopTokens if settings.ignore_eos => {
                let why = format!("under ignore_eos in dialect {}", self.dialect);
                self.disable(&[Field::StopTokenIds], Field::IgnoreEos, &why);
            }
            Quirk::IgnoreEosBansEos if settings.ignore_eos => self.ban_eos(Field::IgnoreEos),
            Quirk::EosIsNeverABadWord => {
                let is_eos = |id: &u32| settings.eos_token_id.0.binary_search(id).is_ok();
                settings.bad_words_ids.0.retain(|word| !matches!(&word[..], [id] if is_eos(id)));
            }
            Quirk::LargestU32IsNoSeed if settings.seed.0 == Some(u32::MAX.into()) => {
                self.reset(Field::Seed);
            }
            Quirk::MirostatDropsPenalties if settings.mirostat != 0 => {
                let penalties = [
                    Field::PresencePenalty,
                    Field::FrequencyPenalty,
                    Field::RepetitionPenalty,
                    Field::DryMultiplier,
                ];
                self.disable(
                    &penalties,
                    Field::Mirostat,
                    &format!("under mirostat in dialect {}", self.dialect),
                );
            }
            _ => {}
        }
    }
}
