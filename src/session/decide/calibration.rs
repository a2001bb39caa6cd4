//! Turns the evidence for each option into probabilities, and fits that step to labelled examples.

use super::question::fault;
use crate::decode::log_sum_exp;
use crate::error::{Code, Result};
use crate::json::Json;

const VERSION: i128 = 1;
/// Small models are too sure of themselves. This fitted both of those that were measured.
const DEFAULT_TEMPERATURE: f64 = 2.0;
const ROUNDS: usize = 300;

/// An option's probability is in proportion to `exp(evidence / temperature + bias)`.
#[derive(Clone)]
pub(crate) struct Calibration {
    temperature: f64,
    biases: Vec<f64>,
}

fn number(json: &Json) -> Option<f64> {
    match *json {
        Json::Integer(value) => Some(value as f64),
        Json::Float(value) if value.is_finite() => Some(value),
        _ => None,
    }
}

impl Calibration {
    /// Biases are stored under their options' texts, so the options may be put in another order.
    pub fn read(json: &Json, options: &[String], place: &str) -> Result<Self> {
        if *json == Json::Null {
            return Ok(Self { temperature: DEFAULT_TEMPERATURE, biases: vec![0.0; options.len()] });
        }
        let read = || {
            let stored = json.get("biases").filter(|all| all.members().len() == options.len())?;
            let biases =
                options.iter().map(|option| number(stored.get(option)?)).collect::<Option<_>>()?;
            let temperature = number(json.get("temperature")?).filter(|&value| value >= 1e-6)?;
            (json.get("version") == Some(&Json::Integer(VERSION)))
                .then_some(Self { temperature, biases })
        };
        let rest =
            ".calibration must be what calibrate has returned for these options; calibrate again";
        read().ok_or_else(|| fault(Code::Conflict, place, rest))
    }

    pub fn to_json(&self, options: &[String]) -> Json {
        let biases = options.iter().cloned().zip(self.biases.iter().copied().map(Json::number));
        Json::object([
            ("version", Json::Integer(VERSION)),
            ("temperature", Json::number(self.temperature)),
            ("biases", Json::Object(biases.collect())),
        ])
    }

    pub fn probabilities(&self, evidence: &[f64]) -> Vec<f64> {
        let logits: Vec<f64> = evidence
            .iter()
            .zip(&self.biases)
            .map(|(x, bias)| x / self.temperature + bias)
            .collect();
        // The sum is taken in order of size, so that the options' order cannot change its last bit.
        let mut sorted = logits.clone();
        sorted.sort_by(f64::total_cmp);
        let total = log_sum_exp(&sorted);
        logits.iter().map(|logit| libm::exp(logit - total)).collect()
    }

    /// Finds the most likely calibration for examples, each of which is its evidence and its label.
    ///
    /// This is logistic regression, by damped Newton steps in each parameter. The evidence is first
    /// centred on each option's mean, which alone removes much of a model's liking for an option.
    /// A standard normal prior on each parameter keeps a few examples from making it certain.
    pub fn fit(examples: &[(Vec<f64>, usize)]) -> Self {
        let count = examples[0].0.len();
        let mean = |option: usize| {
            examples.iter().map(|example| example.0[option]).sum::<f64>() / examples.len() as f64
        };
        let means: Vec<f64> = (0..count).map(mean).collect();
        let centred = |(evidence, label): &(Vec<f64>, usize)| {
            (evidence.iter().zip(&means).map(|(x, mean)| x - mean).collect(), *label)
        };
        let examples: Vec<(Vec<f64>, usize)> = examples.iter().map(centred).collect();

        let mut fitted = Self { temperature: DEFAULT_TEMPERATURE, biases: vec![0.0; count] };
        for _ in 0..ROUNDS {
            // The slope and the curvature of the loss, in each bias and in 1 / temperature.
            let mut in_biases: Vec<[f64; 2]> =
                fitted.biases.iter().map(|&bias| [bias, 1.0]).collect();
            let scale = fitted.temperature.recip();
            let mut in_scale = [scale - DEFAULT_TEMPERATURE.recip(), 1.0];
            for (evidence, label) in &examples {
                let chances = fitted.probabilities(evidence);
                let expected: f64 =
                    chances.iter().zip(evidence).map(|(chance, x)| chance * x).sum();
                in_scale[0] += expected - evidence[*label];
                for (option, &chance) in chances.iter().enumerate() {
                    in_biases[option][0] += chance - f64::from(option == *label);
                    in_biases[option][1] += chance * (1.0 - chance);
                    in_scale[1] += chance * (evidence[option] - expected).powi(2);
                }
            }
            let step = |[slope, curvature]: [f64; 2]| (0.4 * slope / curvature).clamp(-0.5, 0.5);
            fitted.temperature = (scale - step(in_scale)).max(0.5 * scale).max(1e-3).recip();
            fitted
                .biases
                .iter_mut()
                .zip(in_biases)
                .for_each(|(bias, in_bias)| *bias -= step(in_bias));
        }
        fitted
            .biases
            .iter_mut()
            .zip(means)
            .for_each(|(bias, mean)| *bias -= mean / fitted.temperature);
        fitted
    }
}
