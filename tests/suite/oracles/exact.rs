//! The mathematics of a step, in double precision.

use super::{names, number};
use crate::support::Value;

/// The row after the three penalties in their default order, rounded only at the end.
pub fn penalised(params: &Value, row: &[f32], output: &[u32]) -> Vec<f32> {
    let [repetition, frequency, presence] =
        ["repetition_penalty", "frequency_penalty", "presence_penalty"]
            .map(|key| number(params, key));
    let mut counts = vec![0.0; row.len()];
    output.iter().for_each(|&token| counts[token as usize] += 1.0);
    let penalise = |(&logit, &count): (&f32, &f64)| {
        let lowered = f64::from(logit) - count * frequency - presence;
        let scaled = if lowered > 0.0 { lowered / repetition } else { lowered * repetition };
        if count == 0.0 { logit } else { scaled as f32 }
    };
    row.iter().zip(&counts).map(penalise).collect()
}

/// The softmax of `logits` over the tokens in `kept`, with zero for the others.
pub fn softmax(logits: &[f32], kept: &[usize], temperature: f64) -> Vec<f64> {
    let peak = kept.iter().map(|&id| f64::from(logits[id])).fold(f64::MIN, f64::max);
    let mut probabilities = vec![0.0; logits.len()];
    kept.iter()
        .for_each(|&id| probabilities[id] = ((f64::from(logits[id]) - peak) / temperature).exp());
    let total: f64 = probabilities.iter().sum();
    probabilities.iter().map(|weight| weight / total).collect()
}

/// The tokens that canonical `params` keep, if each threshold is moved by `slack` towards keeping
/// more. Shares of the mass move by that amount, and the other thresholds by that ratio.
pub fn survivors(params: &Value, logits: &[f32], slack: f64) -> Vec<usize> {
    let mut kept: Vec<usize> = (0..logits.len()).filter(|&id| logits[id].is_finite()).collect();
    kept.sort_by(|&a, &b| logits[b].total_cmp(&logits[a]));
    let mut temperature = 1.0;
    for filter in names(params, "filter_order").filter(|&filter| filter != "xtc") {
        let (p, value) = (softmax(logits, &kept, temperature), number(params, filter));
        let entropy = -p.iter().filter(|&&p| p > 0.0).map(|p| p * p.ln()).sum::<f64>();
        let keep_mass = |kept: &mut Vec<usize>| {
            let mut mass = 0.0;
            kept.retain(|&id| {
                let before = mass;
                mass += p[id];
                before < value + slack
            });
        };
        let best = kept[0];
        match filter {
            "temperature" => temperature = value,
            "top_k" if value > 0.0 => kept.truncate(value as usize),
            "top_p" if value < 1.0 => keep_mass(&mut kept),
            "min_p" if value > 0.0 => kept.retain(|&id| p[id] >= value * (1.0 - slack) * p[best]),
            "epsilon_cutoff" if value > 0.0 => kept.retain(|&id| p[id] >= value * (1.0 - slack)),
            "eta_cutoff" if value > 0.0 => kept
                .retain(|&id| p[id] >= value.min(value.sqrt() * (-entropy).exp()) * (1.0 - slack)),
            "typical_p" if value < 1.0 => {
                kept.sort_by(|&a, &b| {
                    (p[a].ln() + entropy).abs().total_cmp(&(p[b].ln() + entropy).abs())
                });
                keep_mass(&mut kept);
            }
            "top_n_sigma" if value > 0.0 => {
                let values = || kept.iter().map(|&id| f64::from(logits[id]));
                let mean = values().sum::<f64>() / kept.len() as f64;
                let sigma =
                    (values().map(|x| (x - mean).powi(2)).sum::<f64>() / kept.len() as f64).sqrt();
                kept.retain(|&id| {
                    f64::from(logits[best] - logits[id]) <= value * (1.0 + slack) * sigma
                });
            }
            _ => {}
        }
    }
    kept
}
