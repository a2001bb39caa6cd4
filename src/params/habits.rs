//! Rewrites a request so that canonical parameters do what its engine would have done.

use super::canonical::GREEDY_BELOW;
use super::dialect::Habit;
use super::draft::Draft;
use super::fields::Field;
use crate::clamp::clamp;
use crate::sort::sorted_set;

impl Draft {
    fn has(&self, habit: Habit) -> bool {
        self.dialect.profile().habits.contains(&habit)
    }

    /// Gives `top_p: 0` its dialect's meaning, so that no other dialect ever sees it.
    pub(super) fn read_zeros(&mut self) {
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
        self.read_zeros();
        for &habit in self.dialect.profile().habits {
            self.follow(habit);
        }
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
            Habit::IgnoreEosBansEos if settings.ignore_eos => {
                let banned = [&settings.suppress_tokens.0[..], &settings.eos_token_id.0].concat();
                settings.suppress_tokens.0 = sorted_set(banned);
            }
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
