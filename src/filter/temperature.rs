//! Temperature scales the logits. It is fixed, greedy, or dynamic (rising with the entropy).

use super::logit_filter::{LogitFilter, ShaderFilter, stateless};
use crate::params::{GREEDY_BELOW, Settings};

pub(super) fn build(settings: &Settings) -> Box<dyn LogitFilter> {
    let Settings { temperature, dynatemp_range: range, dynatemp_exponent: exponent, .. } =
        *settings;
    if settings.greedy {
        return Box::new(ShaderFilter::Greedy);
    } else if range == 0.0 {
        return Box::new(ShaderFilter::Temperature(temperature));
    }
    let (coldest, hottest) = ((temperature - range).max(0.0), (temperature + range).min(f64::MAX));
    stateless(move |survivors, _| {
        let most_entropy = libm::log(survivors.count().max(2) as f64);
        let evenness = (survivors.entropy() / most_entropy).min(1.0);
        match coldest + (hottest - coldest) * libm::pow(evenness, exponent) {
            ..GREEDY_BELOW => survivors.keep_best(1),
            temperature => survivors.set_temperature(temperature),
        }
    })
}
