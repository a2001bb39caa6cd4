//! Rewrites a request so that canonical parameters do what its engine would have done.

use super::canonical::GREEDY_BELOW;
use super::dialect::Habit;
use super::draft::Draft;
use super::fields::Field;
use super::samplers::Link;
use crate::clamp::clamp;
use crate::filter::Filter;
use crate::sort::sorted_set;

impl Draft {
    fn has(&self, habit: Habit) -> bool {
        self.dialect.profile().habits.contains(&habit)
    }

    /// Gives the dialect's own units and zeros their meaning, so that no other dialect ever sees them.
    pub(super) fn read_own_values(&mut self) {
        if self.has(Habit::WindowZeroIsEverything) {
            for window in [&mut self.settings.penalty_window, &mut self.settings.dry_penalty_last_n]
            {
                *window = window.filter(|&tokens| tokens > 0);
            }
        }
        if self.has(Habit::CutoffsAreInTenThousandths) {
            self.settings.epsilon_cutoff /= 1e4;
            self.settings.eta_cutoff /= 1e4;
        }
    }

    /// This may depend on the top-k that the model's config gives.
    pub(super) fn read_top_p_zero(&mut self) {
        if self.settings.top_p != 0.0 {
            return;
        }
        self.reset(Field::TopP);
        if self.has(Habit::TopPZeroIsGreedy) || self.settings.top_k <= 0 {
            self.settings.greedy = true;
            self.credit(Field::Greedy, Field::TopP);
        }
    }

    pub(super) fn follow_habits(&mut self) {
        self.read_top_p_zero();
        for &habit in self.dialect.profile().habits {
            self.follow(habit);
        }
        self.follow_chain();
        if self.settings.ban_eos_token {
            self.ban_eos();
        }
    }

    /// Turns off each last filter that a chain could list, and does not.
    fn follow_chain(&mut self) {
        let default_chain = self.has(Habit::LastFiltersNeedAChain).then(Vec::new);
        let Some(chain) = self.settings.samplers.0.clone().or(default_chain) else { return };
        for &filter in Filter::LAST.iter().filter(|&&last| !chain.contains(&Link::Filter(last))) {
            let unit = filter.unit();
            if unit.link.is_some() {
                (unit.settle)(&mut self.settings);
                self.disable(unit.switches, &format!("unless samplers lists {}", unit.name));
            }
        }
    }

    fn ban_eos(&mut self) {
        if Field::GRAMMARS.iter().any(|&field| self.is_on(field)) {
            return self.warn_no_effect(Field::BanEosToken, "under a grammar, which ends with EOS");
        }
        if !self.is_on(Field::EosTokenId) {
            self.warn_no_effect(Field::BanEosToken, "without an eos_token_id");
        }
        let banned = [&self.settings.suppress_tokens.0[..], &self.settings.eos_token_id.0].concat();
        self.settings.suppress_tokens.0 = sorted_set(banned);
    }

    fn follow(&mut self, habit: Habit) {
        let settings = &mut self.settings;
        match habit {
            Habit::TemperatureIsAtLeastAHundredth if settings.temperature > 0.0 => {
                settings.temperature = settings.temperature.max(0.01);
            }
            Habit::TemperatureComesBeforePresenceAndFrequency
                if settings.temperature >= GREEDY_BELOW =>
            {
                // x / T - p equals (x - p * T) / T.
                for penalty in [&mut settings.presence_penalty, &mut settings.frequency_penalty] {
                    *penalty = clamp(*penalty * settings.temperature, f64::MIN, f64::MAX);
                }
            }
            Habit::BiasesClampToAHundred => {
                // A ban, which the engine cannot write, stays a ban.
                for (_, bias) in settings.logit_bias.0.iter_mut().filter(|e| e.1.is_finite()) {
                    *bias = clamp(*bias, -100.0, 100.0);
                }
            }
            Habit::GreedyMakesOneChoice
                if settings.temperature == 0.0 && settings.n > 1 && settings.num_beams == 1 =>
            {
                self.conflict(Field::N, Field::Temperature, "greedy choices would all be the same");
            }
            Habit::IgnoresN => self.disable(&[Field::N], &format!("in dialect {}", self.dialect)),
            Habit::IgnoreEosClearsStopTokens if settings.ignore_eos => {
                let why = format!("under ignore_eos in dialect {}", self.dialect);
                self.disable(&[Field::StopTokenIds], &why);
            }
            Habit::IgnoreEosBansEos if settings.ignore_eos => self.ban_eos(),
            Habit::EosIsNeverABadWord => {
                let is_eos = |id: &u32| settings.eos_token_id.0.binary_search(id).is_ok();
                settings.bad_words_ids.0.retain(|word| !matches!(&word[..], [id] if is_eos(id)));
            }
            Habit::LargestU32IsNoSeed if settings.seed.0 == Some(u32::MAX.into()) => {
                self.reset(Field::Seed);
            }
            Habit::MirostatDropsPenalties if settings.mirostat != 0 => {
                let penalties = [
                    Field::PresencePenalty,
                    Field::FrequencyPenalty,
                    Field::RepetitionPenalty,
                    Field::DryMultiplier,
                ];
                self.disable(&penalties, &format!("under mirostat in dialect {}", self.dialect));
            }
            _ => {}
        }
    }
}
