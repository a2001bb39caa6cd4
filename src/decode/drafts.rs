//! Guesses the next tokens from the prompt, the output and the prediction, and decides how many
//! guesses a pass is worth.
//!
//! The guess is what followed an earlier match of the text's ending (Saxena's prompt lookup). How
//! often such a guess is right depends on the match's length and on the task. So it is counted for
//! each class of length, at every token, whether or not a pass was spent on the guess. No clock is
//! read, so the same request asks for the same passes.

use super::cache::PassCost;
use super::suffixes::{Match, SuffixIndex};

/// Parts the prediction from the prompt. It equals no token.
const SEPARATOR: u32 = u32::MAX;
/// The most guesses that `Draft::Auto` gives a pass.
const LONGEST_DRAFT: usize = 32;
/// After an edit, a copy mostly goes on within this many tokens of where it was left.
const LONGEST_SKIP: usize = 12;
/// The least length of a match in each class, and the chance of its guess before any is counted.
const CLASSES: [(usize, f32); 6] = [(0, 0.1), (1, 0.2), (2, 0.35), (3, 0.5), (5, 0.7), (10, 0.85)];
/// How many counted guesses that first estimate is worth.
const PRIOR_WEIGHT: f32 = 4.0;
/// What is left of a count after each later one of its class.
const MEMORY: f32 = 0.97;

/// How many tokens a pass may guess.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Draft {
    /// As many as are expected to save time, given how often guesses have been right and the host's
    /// [`PassCost`].
    #[default]
    Auto,
    /// This many, whenever the text ends in at least two tokens that it has had before. 0 is off.
    Tokens(usize),
}

impl From<usize> for Draft {
    fn from(tokens: usize) -> Self {
        Self::Tokens(tokens)
    }
}

#[derive(Clone, Copy, Default)]
struct Tally {
    right: f32,
    all: f32,
}

pub(super) struct Drafter {
    index: SuffixIndex,
    /// Where the output begins in the index.
    output_start: usize,
    /// The match that the next guess comes from.
    best: Option<Match>,
    /// The place after the last token that was copied from a long match.
    copied_to: Option<usize>,
    tallies: [Tally; CLASSES.len()],
}

fn class_of(length: usize) -> usize {
    CLASSES.partition_point(|class| class.0 <= length) - 1
}

impl Drafter {
    pub fn new(prediction: &[u32], prompt: &[u32]) -> Self {
        let index = SuffixIndex::new([prediction, &[SEPARATOR], prompt].concat());
        let mut drafter = Self {
            output_start: index.tokens().len(),
            index,
            best: None,
            copied_to: None,
            tallies: Default::default(),
        };
        drafter.truncate(0);
        drafter
    }

    /// Goes back to an output of this length.
    pub fn truncate(&mut self, length: usize) {
        self.index.truncate(self.output_start + length);
        // An answer probably begins as its prediction does, although nothing matches yet.
        let is_predicted = length == 0 && self.index.tokens()[0] != SEPARATOR;
        self.best = is_predicted.then_some(Match { next: 0, length: 4 });
        self.copied_to = is_predicted.then_some(0);
    }

    /// Adds a token of the output. A forced one says nothing of how good the guesses are.
    pub fn push(&mut self, token: u32, is_forced: bool) {
        let is_right = |guess: &Match| self.index.tokens()[guess.next] == token;
        if let Some(guess) = self.best.filter(|_| !is_forced) {
            let tally = &mut self.tallies[class_of(guess.length)];
            *tally = Tally {
                right: MEMORY * tally.right + f32::from(is_right(&guess)),
                all: MEMORY * tally.all + 1.0,
            };
        }
        let going_on = self
            .best
            .filter(is_right)
            .map(|guess| Match { next: guess.next + 1, length: guess.length + 1 });
        self.copied_to =
            going_on.filter(|found| found.length >= 4).map(|found| found.next).or(self.copied_to);
        self.index.push(token);
        let nearby = self
            .copied_to
            .filter(|_| going_on.is_none())
            .into_iter()
            .flat_map(|place| place..place + LONGEST_SKIP);
        let nearby =
            nearby.filter_map(|next| self.index.match_at(next)).filter(|found| found.length > 0);
        // Of matches of one length, the first of these is taken.
        let matches = going_on.into_iter().chain(nearby).chain(self.index.longest_match());
        self.best = matches.min_by_key(|found| std::cmp::Reverse(found.length));
    }

    /// The chance that the guess after a match of this length is right.
    fn chance(&self, length: usize) -> f32 {
        let class = class_of(length);
        let Tally { right, all } = self.tallies[class];
        (right + PRIOR_WEIGHT * CLASSES[class].1) / (all + PRIOR_WEIGHT)
    }

    /// The number of guesses with which a pass is expected to give the most tokens for its time.
    fn best_count(&self, length: usize, cost: PassCost) -> usize {
        let (mut chance, mut tokens) = (1.0, 1.0);
        let mut best = (0, 1.0);
        for count in 1..=LONGEST_DRAFT {
            chance *= self.chance(length + count - 1);
            tokens += chance;
            let speed = tokens / cost.of_guesses(count);
            if speed > best.1 {
                best = (count, speed);
            }
        }
        best.0
    }

    pub fn guess(&self, draft: Draft, cost: PassCost, most: usize) -> Vec<u32> {
        let Some(Match { next, length }) = self.best else { return Vec::new() };
        let count = match draft {
            Draft::Auto => self.best_count(length, cost),
            Draft::Tokens(count) if length >= 2 => count,
            Draft::Tokens(_) => 0,
        };
        // A repeat that runs into the end is a cycle, which goes round again.
        let following = self.index.tokens()[next..].iter().copied().cycle();
        following.take_while(|&token| token != SEPARATOR).take(count.min(most)).collect()
    }
}
