//! A request's filters, in their order, as cuts of the survivors.

use std::f64::consts::LN_2;

use super::survivors::Survivors;
use crate::kernels;
use crate::params::{Field, Filter, GREEDY_BELOW, Named, Params, count};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Narrowing {
    Greedy,
    Temperature(f64),
    TopK(usize),
    /// The share of the mass, over 2^32.
    TopP(u32),
    MinP(f64),
    DynamicTemperature {
        coldest: f64,
        hottest: f64,
        exponent: f64,
    },
    TopNSigma(f64),
    /// The share of the mass, over 2^32.
    Typical(u32),
    Epsilon(f64),
    Eta(f64),
    /// `chance` is over 2^64.
    Xtc {
        chance: u128,
        threshold: f64,
    },
    MirostatOne,
    MirostatTwo,
}

/// What an adaptive filter carries from one step to the next.
pub(crate) type Memory = [f64; 2];

/// What varies from step to step.
#[derive(Clone, Copy)]
pub(crate) struct Chance {
    pub xtc_bits: u64,
    /// The most surprise that mirostat allows, in bits.
    pub mu: f64,
}

pub(crate) struct Filters {
    /// Each with the name under which `explain` reports it.
    pub stages: Vec<(&'static str, Narrowing)>,
    pub min_keep: usize,
}

/// Rounded down, so that 0.3 of ten equal tokens is three.
fn fraction(share: f64) -> u32 {
    (share * 2f64.powi(32)) as u32
}

impl Filters {
    pub fn new(params: &Params) -> Self {
        let settings = params.settings();
        let min_keep = count(settings.min_keep);
        let (temperature, range) = (settings.temperature, settings.dynatemp_range);
        let mut stages = Vec::new();
        for &filter in settings.filter_order.0.iter().filter(|&&filter| params.is_stage_on(filter))
        {
            let narrowing = match filter {
                Filter::Temperature if settings.greedy => Narrowing::Greedy,
                Filter::Temperature if range > 0.0 => Narrowing::DynamicTemperature {
                    coldest: (temperature - range).max(0.0),
                    hottest: (temperature + range).min(f64::MAX),
                    exponent: settings.dynatemp_exponent,
                },
                Filter::Temperature => Narrowing::Temperature(temperature),
                Filter::TopK if settings.top_k == 1 => Narrowing::Greedy,
                Filter::TopK => Narrowing::TopK(count(settings.top_k).max(min_keep)),
                Filter::TopP => Narrowing::TopP(fraction(settings.top_p)),
                Filter::MinP => Narrowing::MinP(settings.min_p),
                Filter::TopNSigma => Narrowing::TopNSigma(settings.top_n_sigma),
                Filter::TypicalP => Narrowing::Typical(fraction(settings.typical_p)),
                Filter::EpsilonCutoff => Narrowing::Epsilon(settings.epsilon_cutoff),
                Filter::EtaCutoff => Narrowing::Eta(settings.eta_cutoff),
                Filter::Xtc => Narrowing::Xtc {
                    chance: (settings.xtc_probability * 2f64.powi(64)) as u128,
                    threshold: settings.xtc_threshold,
                },
            };
            if narrowing == Narrowing::Greedy {
                stages.push((Field::Greedy.name(), narrowing));
                break;
            }
            stages.push((filter.name(), narrowing));
        }
        match settings.mirostat {
            1 => stages.push((Field::Mirostat.name(), Narrowing::MirostatOne)),
            2 => stages.push((Field::Mirostat.name(), Narrowing::MirostatTwo)),
            _ => {}
        }
        Self { stages, min_keep }
    }

    pub fn apply(&self, survivors: &mut Survivors<'_>, chance: Chance) {
        for &(_, narrowing) in &self.stages {
            narrowing.apply(survivors, self.min_keep, chance);
        }
    }
}

impl Narrowing {
    pub fn apply(self, survivors: &mut Survivors<'_>, min_keep: usize, chance: Chance) {
        let keep_likely = |survivors: &mut Survivors<'_>, probability| {
            let gap = survivors.gap_of_probability(probability);
            survivors.keep_within(gap, min_keep);
        };
        match self {
            Self::Greedy => survivors.keep_best(1),
            Self::Temperature(temperature) => survivors.set_temperature(temperature),
            Self::TopK(count) => survivors.keep_best(count),
            Self::TopP(fraction) => survivors.keep_mass(fraction, min_keep),
            Self::MinP(ratio) => {
                let gap = Survivors::gap_of_ratio(survivors.temperature(), ratio);
                survivors.keep_within(gap, min_keep);
            }
            Self::DynamicTemperature { coldest, hottest, exponent } => {
                let most_entropy = libm::log(survivors.logits().len().max(2) as f64);
                let evenness = (survivors.entropy() / most_entropy).min(1.0);
                match coldest + (hottest - coldest) * libm::pow(evenness, exponent) {
                    ..GREEDY_BELOW => survivors.keep_best(1),
                    temperature => survivors.set_temperature(temperature),
                }
            }
            Self::TopNSigma(sigmas) => {
                let peak = survivors.peak();
                let gap = -sigmas * kernels::spread(survivors.logits(), peak);
                survivors.keep_within(gap as f32, min_keep);
            }
            Self::Typical(fraction) => survivors.keep_typical(fraction, min_keep),
            Self::Epsilon(epsilon) => keep_likely(survivors, epsilon),
            Self::Eta(eta) => {
                let adapted = eta.sqrt() * libm::exp(-survivors.entropy());
                keep_likely(survivors, eta.min(adapted));
            }
            Self::Xtc { chance: odds, threshold } if u128::from(chance.xtc_bits) < odds => {
                let gap = survivors.gap_of_probability(threshold);
                let excess = survivors.count_within(gap).saturating_sub(1);
                if excess > 0 && survivors.logits().len() - excess >= min_keep {
                    survivors.remove_best(excess);
                }
            }
            Self::Xtc { .. } => {}
            Self::MirostatOne => {
                let count = zipf_count(survivors, chance.mu);
                survivors.keep_best(count.max(min_keep));
            }
            Self::MirostatTwo => keep_likely(survivors, libm::exp(-chance.mu * LN_2)),
        }
    }
}

/// Mirostat 1: fits Zipf's law to the best tokens, and solves for the k whose surprise is `mu`.
fn zipf_count(survivors: &mut Survivors<'_>, mu: f64) -> usize {
    const FITTED: usize = 100;
    let (temperature, vocabulary) = (survivors.temperature(), survivors.row().len() as f64);
    let (mut products, mut squares, mut previous) = (0.0, 0.0, 0.0);
    for (rank, (_, logit)) in survivors.ranked(FITTED).enumerate() {
        if rank > 0 {
            let step = libm::log((rank + 1) as f64 / rank as f64);
            products += step * ((previous - f64::from(logit)) / temperature);
            squares += step * step;
        }
        previous = logit.into();
    }
    let exponent = products / squares;
    let excess = exponent - 1.0;
    let scaled = excess * libm::exp(mu * LN_2) / (1.0 - libm::pow(vocabulary, -excess));
    // NaN, from a single token, becomes 0.
    libm::pow(scaled, 1.0 / exponent) as usize
}
