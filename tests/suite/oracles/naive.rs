//! The definition of a step, bit for bit: dense rows, full sorts, and rescans of the history.
//!
//! Every tuned path must return this token, which is what keeps a seed's output for good.

use std::f64::consts::{LN_2, LOG2_E};

use super::{names, number};
use crate::support::{MASKED, Value};

const FULL: f64 = (1 << 30) as f64;

pub struct Naive {
    /// Canonical.
    pub params: Value,
    pub token_count: usize,
    pub choice: u32,
    pub prompt: Vec<u32>,
    pub output: Vec<u32>,
    /// Mirostat's state after each token.
    mus: Vec<f64>,
    /// The probability of each token before adaptive-p.
    drawn_at: Vec<f64>,
}

#[derive(Debug, PartialEq)]
pub struct NaiveStep {
    pub token: u32,
    pub logprob: Option<f32>,
    pub top_logprobs: Vec<(u32, f32)>,
}

fn flush(x: f32) -> f32 {
    if x.is_subnormal() || x == 0.0 { 0.0 } else { x }
}

fn settle(x: f32) -> f32 {
    flush(x.clamp(f32::MIN, f32::MAX))
}

fn ids(list: &Value) -> Vec<u32> {
    list.as_array().into_iter().flatten().map(|id| id.as_u64().unwrap() as u32).collect()
}

fn last<'a>(tokens: &'a [u32], window: &Value) -> &'a [u32] {
    &tokens[window.as_u64().map_or(0, |window| tokens.len().saturating_sub(window as usize))..]
}

/// The tokens still standing, best first, and the temperature so far.
#[derive(Clone)]
struct Ranking {
    tokens: Vec<(u32, f32)>,
    temperature: f64,
}

impl Ranking {
    fn new(logits: &[f32]) -> Self {
        let tokens =
            (0..).zip(logits.iter().map(|&x| flush(x))).filter(|entry| entry.1 != MASKED).collect();
        Self { tokens, temperature: 1.0 }.sorted()
    }

    fn sorted(mut self) -> Self {
        self.tokens.sort_by(|a, b| b.1.total_cmp(&a.1).then(a.0.cmp(&b.0)));
        self
    }

    fn by_id(&self) -> Vec<(u32, f32)> {
        let mut tokens = self.tokens.clone();
        tokens.sort_by_key(|entry| entry.0);
        tokens
    }

    fn peak(&self) -> f32 {
        self.tokens[0].1
    }

    fn exponent(&self, logit: f32) -> f32 {
        let scale = ((LOG2_E / self.temperature) as f32).max(f32::MIN_POSITIVE);
        ((logit - self.peak()) * scale).max(-40.0)
    }

    fn unrounded_weight(&self, logit: f32) -> f32 {
        let whole = self.exponent(logit).round_ties_even();
        let f = self.exponent(logit) - whole;
        let power =
            (((f * 0.009_582_863 + 0.055_906_456) * f + 0.240_240_99) * f + 0.693_124_2) * f + 1.0;
        libm::ldexpf(power, whole as i32 + 30)
    }

    fn weight(&self, logit: f32) -> u64 {
        self.unrounded_weight(logit).round_ties_even() as u64
    }

    fn total(&self) -> u64 {
        self.tokens.iter().map(|entry| self.weight(entry.1)).sum()
    }

    fn mean_surprise(&self) -> f64 {
        let term = |logit| {
            (self.unrounded_weight(logit) * self.exponent(logit).abs()).round_ties_even() as u64
        };
        LN_2 * self.tokens.iter().map(|entry| term(entry.1)).sum::<u64>() as f64
            / self.total() as f64
    }

    fn entropy(&self) -> f64 {
        self.mean_surprise() + libm::log(self.total() as f64 / FULL)
    }

    fn logprob(&self) -> impl Fn(f32) -> f64 + use<> {
        let (peak, temperature, log_total) =
            (f64::from(self.peak()), self.temperature, libm::log(self.total() as f64 / FULL));
        move |logit| (f64::from(logit) - peak) / temperature - log_total
    }

    fn within(&self, gap: f32) -> usize {
        self.tokens.iter().filter(|entry| entry.1 - self.peak() >= gap).count()
    }

    fn with_ratio(&self, ratio: f64) -> usize {
        self.within(flush(((self.temperature * libm::log(ratio)) as f32).max(f32::MIN)))
    }

    fn with_probability(&self, probability: f64) -> usize {
        self.with_ratio(probability * (self.total() as f64 / FULL))
    }

    /// How many of `order` it takes to reach `share` of the mass.
    fn reaching(&self, order: &[(u32, f32)], share: f64) -> usize {
        let needed =
            (u128::from(self.total()) * (share * 2f64.powi(32)) as u128).div_ceil(1 << 32).max(1);
        let mut mass = 0;
        let reaches = |entry: &(u32, f32)| {
            mass += u128::from(self.weight(entry.1));
            mass >= needed
        };
        1 + order.iter().position(reaches).unwrap()
    }

    fn sigma(&self) -> f64 {
        let (mut sums, mut squares) = ([0.0; 16], [0.0; 16]);
        for (index, (_, logit)) in self.by_id().into_iter().enumerate() {
            let gap = f64::from(self.peak()) - f64::from(logit);
            sums[index % 16] += gap;
            squares[index % 16] += gap * gap;
        }
        let mean = |terms: [f64; 16]| terms.iter().sum::<f64>() / self.tokens.len() as f64;
        (mean(squares) - mean(sums) * mean(sums)).max(0.0).sqrt()
    }
}

impl Naive {
    pub fn new(params: Value, token_count: usize, prompt: &[u32]) -> Self {
        Self {
            params,
            token_count,
            choice: 0,
            prompt: prompt.to_vec(),
            output: Vec::new(),
            mus: Vec::new(),
            drawn_at: Vec::new(),
        }
    }

    fn number(&self, field: &str) -> f64 {
        number(&self.params, field)
    }

    fn seen(&self, scope: &str) -> Vec<u32> {
        if self.params[scope] == "output" {
            self.output.clone()
        } else {
            [&self.prompt[..], &self.output].concat()
        }
    }

    /// Philox4x32-10.
    fn random(&self, stream: u32) -> u64 {
        let seed: u64 = self.params["seed"].as_str().unwrap().parse().unwrap();
        let mut words = [self.output.len() as u32, self.choice, stream, 0];
        for round in 0..10u32 {
            let keys = [(seed as u32, 0x9E37_79B9), ((seed >> 32) as u32, 0xBB67_AE85)]
                .map(|(key, step)| key.wrapping_add(round.wrapping_mul(step)));
            let (low_a, high_a) = words[0].carrying_mul(0xD251_1F53, 0);
            let (low_b, high_b) = words[2].carrying_mul(0xCD9E_8D57, 0);
            words = [high_b ^ words[1] ^ keys[0], low_b, high_a ^ words[3] ^ keys[1], low_a];
        }
        u64::from(words[0]) | u64::from(words[1]) << 32
    }

    fn biases(&self) -> Vec<(u32, f32)> {
        let amount = |bias: &Value| bias.as_f64().map_or(MASKED, |bias| settle(bias as f32));
        let by_token = self.params["logit_bias"].as_object().unwrap().iter();
        let mut biases: Vec<_> =
            by_token.map(|(id, bias)| (id.parse().unwrap(), amount(bias))).collect();
        for pair in self.params["sequence_bias"].as_array().unwrap() {
            let mut context = ids(&pair[0]);
            let token = context.pop().unwrap();
            biases.extend(self.seen("").ends_with(&context).then(|| (token, amount(&pair[1]))));
        }
        biases
    }

    /// For each token, the longest repeat that it would extend.
    fn repeats(&self, vocab_size: usize) -> Vec<Option<usize>> {
        let (history, mut longest) = (self.seen("dry_scope"), vec![None; vocab_size]);
        let tokens = last(&history, &self.params["dry_penalty_last_n"]);
        for next in 1..tokens.len() {
            let length = (1..=next)
                .take_while(|back| tokens[next - back] == tokens[tokens.len() - back])
                .count();
            longest[tokens[next] as usize] = longest[tokens[next] as usize].max(Some(length));
        }
        longest
    }

    pub fn penalised(&self, logits: &[f32]) -> Vec<f32> {
        let mut row = logits.to_vec();
        let counts = |scope| {
            let mut counts = vec![0u32; logits.len()];
            last(&self.seen(scope), &self.params["penalty_window"])
                .iter()
                .for_each(|&token| counts[token as usize] += 1);
            counts
        };
        for stage in names(&self.params, "penalty_order") {
            let mut edit = |id: usize, change: &dyn Fn(f32) -> f32| {
                if row[id] != MASKED {
                    row[id] = change(flush(row[id]));
                }
            };
            let (presence, frequency) =
                (self.number("presence_penalty") as f32, self.number("frequency_penalty") as f32);
            let repetition =
                (self.number("repetition_penalty") as f32).clamp(f32::MIN_POSITIVE, f32::MAX);
            let inverse = (1.0 / repetition).max(f32::MIN_POSITIVE);
            match stage {
                "logit_bias" => {
                    let biases = self.biases();
                    for id in
                        biases.iter().map(|bias| bias.0).collect::<std::collections::BTreeSet<_>>()
                    {
                        let own = || biases.iter().filter(|bias| bias.0 == id).map(|bias| bias.1);
                        let is_ban = own().any(|bias| bias == MASKED);
                        edit(id as usize, &|x| {
                            if is_ban { MASKED } else { settle(x + settle(own().sum())) }
                        });
                    }
                }
                "presence_frequency" if presence != 0.0 || frequency != 0.0 => {
                    for (id, count) in counts("presence_frequency_scope")
                        .into_iter()
                        .enumerate()
                        .filter(|entry| entry.1 > 0)
                    {
                        edit(id, &|x| settle(settle(x - presence) - count as f32 * frequency));
                    }
                }
                "repetition" if repetition != 1.0 => {
                    for (id, _) in counts("repetition_scope")
                        .into_iter()
                        .enumerate()
                        .filter(|entry| entry.1 > 0)
                    {
                        edit(id, &|x| settle(if x > 0.0 { x * inverse } else { x * repetition }));
                    }
                }
                "dry" if self.number("dry_multiplier") > 0.0 => {
                    for (id, length) in self.repeats(logits.len()).into_iter().enumerate() {
                        let excess = length.map_or(-1.0, |length| {
                            length as f64 - self.number("dry_allowed_length")
                        });
                        if excess >= 0.0 {
                            let penalty = self.number("dry_multiplier")
                                * libm::pow(self.number("dry_base"), excess);
                            edit(id, &|x| settle(x - settle(penalty as f32)));
                        }
                    }
                }
                _ => {}
            }
        }
        row
    }

    fn banned(&self) -> Vec<u32> {
        let mut banned = ids(&self.params["suppress_tokens"]);
        if self.output.is_empty() {
            banned.extend(ids(&self.params["begin_suppress_tokens"]));
        }
        let mut ban_last = |sequence: &[u32], history: &[u32]| {
            let (token, context) = sequence.split_last().unwrap();
            banned.extend(history.ends_with(context).then_some(token));
        };
        for word in self.params["bad_words_ids"].as_array().unwrap() {
            ban_last(&ids(word), &self.seen("bad_words_scope"));
        }
        let (history, size) =
            (self.seen("no_repeat_ngram_scope"), self.number("no_repeat_ngram_size") as usize);
        if size > 0 {
            history.windows(size).for_each(|ngram| ban_last(ngram, &history));
        }
        if let Some(allowed) =
            Some(ids(&self.params["allowed_token_ids"])).filter(|allowed| !allowed.is_empty())
        {
            banned.extend(
                (0..self.token_count as u32).filter(|id| allowed.binary_search(id).is_err()),
            );
        }
        banned
    }

    fn mu(&self) -> f64 {
        self.mus.last().copied().unwrap_or(2.0 * self.number("mirostat_tau"))
    }

    /// How many of the best tokens `filter` keeps. It may also change the ranking in other ways.
    fn apply(&self, filter: &str, ranking: &mut Ranking) -> usize {
        let (all, min_keep) = (ranking.tokens.len(), self.number("min_keep") as usize);
        let value = self.number(if filter == "xtc" { "xtc_probability" } else { filter });
        let count = match filter {
            "temperature" if self.params["greedy"] == true => return 1,
            "temperature" if self.number("dynatemp_range") > 0.0 => {
                let (coldest, hottest) = (
                    (value - self.number("dynatemp_range")).max(0.0),
                    value + self.number("dynatemp_range"),
                );
                let evenness = (ranking.entropy() / libm::log(all.max(2) as f64)).min(1.0);
                match coldest
                    + (hottest - coldest) * libm::pow(evenness, self.number("dynatemp_exponent"))
                {
                    ..1e-6 => return 1,
                    temperature => ranking.temperature = temperature,
                }
                all
            }
            "temperature" => {
                ranking.temperature = value;
                all
            }
            "top_k" if value == 1.0 => return 1,
            "top_k" if value > 0.0 => value as usize,
            "top_p" if value < 1.0 => ranking.reaching(&ranking.tokens, value),
            "min_p" if value > 0.0 => ranking.with_ratio(value),
            "top_n_sigma" if value > 0.0 => ranking.within((-value * ranking.sigma()) as f32),
            "epsilon_cutoff" if value > 0.0 => ranking.with_probability(value),
            "eta_cutoff" if value > 0.0 => {
                ranking.with_probability(value.min(value.sqrt() * libm::exp(-ranking.entropy())))
            }
            "typical_p" if value < 1.0 => {
                let centre =
                    ((-ranking.mean_surprise() * ranking.temperature) as f32).max(f32::MIN);
                let distance = |entry: &(u32, f32)| ((entry.1 - ranking.peak()) - centre).abs();
                let mut tokens = ranking.by_id();
                tokens.sort_by(|a, b| distance(a).total_cmp(&distance(b)));
                tokens.truncate(ranking.reaching(&tokens, value).max(min_keep));
                *ranking = Ranking { tokens, ..*ranking }.sorted();
                all
            }
            "xtc" if u128::from(self.random(1)) < (value * 2f64.powi(64)) as u128 => {
                let removed =
                    ranking.with_probability(self.number("xtc_threshold")).saturating_sub(1);
                if all - removed >= min_keep {
                    ranking.tokens.drain(..removed);
                }
                all
            }
            "mirostat" if value == 1.0 => {
                let (mut products, mut squares) = (0.0, 0.0);
                for (rank, pair) in (1..100).zip(ranking.tokens.windows(2)) {
                    let step = libm::log(f64::from(rank + 1) / f64::from(rank));
                    products += step
                        * ((f64::from(pair[0].1) - f64::from(pair[1].1)) / ranking.temperature);
                    squares += step * step;
                }
                let (s, n) = (products / squares, self.token_count as f64);
                libm::pow(
                    (s - 1.0) * libm::exp(self.mu() * LN_2) / (1.0 - libm::pow(n, 1.0 - s)),
                    1.0 / s,
                ) as usize
            }
            "mirostat" if value == 2.0 => ranking.with_probability(libm::exp(-self.mu() * LN_2)),
            _ => all,
        };
        count.max(min_keep)
    }

    fn adapted(&self, ranking: Ranking) -> Ranking {
        let (target, decay) = (self.number("adaptive_target"), self.number("adaptive_decay"));
        if target < 0.0 {
            return ranking;
        }
        let (mut sum, mut weight) = (target / (1.0 - decay), 1.0 / (1.0 - decay));
        for probability in &self.drawn_at {
            (sum, weight) = (probability + decay * sum, 1.0 + decay * weight);
        }
        let (aim, total) = ((2.0 * target - sum / weight).clamp(0.0, 1.0), ranking.total() as f64);
        let adapt = |&(id, logit): &(u32, f32)| {
            let distance = (ranking.weight(logit) as f64 / total - aim).abs() / 0.3;
            (id, flush((5.0 - 10.0 * distance * distance / (1.0 + distance)) as f32))
        };
        Ranking { tokens: ranking.tokens.iter().map(adapt).collect(), temperature: 1.0 }.sorted()
    }

    fn filtered(&self, logits: &[f32]) -> Option<Ranking> {
        let mut row = self.penalised(logits);
        self.banned().into_iter().for_each(|token| row[token as usize] = MASKED);
        let mut ranking = Some(Ranking::new(&row[..self.token_count]))
            .filter(|ranking| !ranking.tokens.is_empty())?;
        for filter in names(&self.params, "filter_order").chain(["mirostat"]) {
            let count = self.apply(filter, &mut ranking);
            ranking.tokens.truncate(count);
        }
        Some(ranking)
    }

    pub fn probabilities(&self, logits: &[f32]) -> Option<Vec<f32>> {
        let (ranking, mut probabilities) =
            (self.adapted(self.filtered(logits)?), vec![0.0; logits.len()]);
        let total = ranking.total() as f64;
        ranking.tokens.iter().for_each(|&(id, logit)| {
            probabilities[id as usize] = (ranking.weight(logit) as f64 / total) as f32
        });
        Some(probabilities)
    }

    /// None if no token is left.
    pub fn sample(&mut self, logits: &[f32]) -> Option<NaiveStep> {
        let before = self.filtered(logits)?;
        let ranking = self.adapted(before.clone());
        let target = ((u128::from(self.random(0)) * u128::from(ranking.total())) >> 64) as u64;
        let mut mass = 0;
        let (token, logit) = ranking.by_id().into_iter().find(|entry| {
            mass += ranking.weight(entry.1);
            mass > target
        })?;

        let surprise = -ranking.logprob()(logit) / LN_2;
        let mu = self.mu() - self.number("mirostat_eta") * (surprise - self.number("mirostat_tau"));
        self.mus.push(if mu.is_finite() { mu } else { self.mu() });
        let unadapted = before.tokens.iter().find(|entry| entry.0 == token).unwrap().1;
        self.drawn_at.push(libm::exp(before.logprob()(unadapted)));
        self.output.push(token);
        let Some(top) = self.params["logprobs"].as_u64() else {
            return Some(NaiveStep { token, logprob: None, top_logprobs: Vec::new() });
        };
        let (reported, logit) = match self.params["logprobs_mode"] == "raw" {
            true => (Ranking::new(&logits[..self.token_count]), logits[token as usize]),
            false => (ranking, logit),
        };
        let exact = reported.logprob();
        let logprob = |logit| (exact(logit) as f32).max(f32::MIN);
        let top_logprobs = reported
            .tokens
            .iter()
            .take(top as usize)
            .map(|entry| (entry.0, logprob(entry.1)))
            .collect();
        Some(NaiveStep { token, logprob: Some(logprob(logit)), top_logprobs })
    }

    pub fn accept(&mut self, token: u32) {
        self.mus.push(self.mu());
        self.output.push(token);
    }

    pub fn truncate(&mut self, length: usize) {
        self.output.truncate(length);
        self.mus.truncate(length);
        self.drawn_at.truncate(length);
    }
}
