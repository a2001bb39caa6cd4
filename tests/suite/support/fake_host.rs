//! A causal model whose logits hash the whole history, and a host that runs a `Generation` on it.
//!
//! The host panics if it is asked for anything that its abilities do not declare.

use std::collections::HashMap;

use fastrand::Rng;
use logitwise::{
    Abilities, Action, CacheRecord, Constraint, GeneratedStep, Generation, Result, Row,
};

pub const TOKENS: [&str; 12] = ["</s>", "a", "b", "c", "ab", "bc", "=", ";", "x", "y", "xy", "\n"];

pub fn hash(values: impl IntoIterator<Item = u64>) -> u64 {
    values
        .into_iter()
        .fold(1, |hash, value| (hash.rotate_left(5) ^ value).wrapping_mul(0x9E37_79B9_7F4A_7C15))
}

/// The last token decides much of the row, so that texts repeat and guesses are often right.
pub fn logits_after(history: &[u32]) -> Vec<f32> {
    let mut rng = Rng::with_seed(hash(history.iter().map(|&id| id.into())));
    let mut row: Vec<f32> = TOKENS.iter().map(|_| f32::from(rng.u8(..)) / 64.0).collect();
    row[1 + *history.last().unwrap() as usize % 3] += 3.0;
    row[0] -= 1.0;
    row
}

pub fn tokenize(mut text: &str) -> Vec<u32> {
    let mut ids = Vec::new();
    while !text.is_empty() {
        let matches = (0..TOKENS.len()).filter(|&id| text.starts_with(TOKENS[id]));
        let id = matches.max_by_key(|&id| TOKENS[id].len()).unwrap();
        ids.push(id as u32);
        text = &text[TOKENS[id].len()..];
    }
    ids
}

/// Allows one text, in which each `?` is `x` or `y`.
#[derive(Clone, Default)]
pub struct Form(Vec<u32>);

impl Form {
    const TEXT: &str = "abc=??;bcab=?abcabc;";

    fn rest(&self) -> &'static [u8] {
        &Self::TEXT.as_bytes()[self.0.iter().map(|&id| TOKENS[id as usize].len()).sum()..]
    }

    fn allows(&self, token: usize) -> bool {
        let (text, rest) = (TOKENS[token].as_bytes(), self.rest());
        let fits = |(a, b): (&u8, &u8)| a == b || (*b == b'?' && b"xy".contains(a));
        text.len() <= rest.len() && text.iter().zip(rest).all(fits)
    }
}

impl Constraint for Form {
    fn fill_mask(&mut self, mask: &mut [u32]) -> Result<()> {
        mask[0] = (0..TOKENS.len()).map(|token| u32::from(self.allows(token)) << token).sum();
        Ok(())
    }

    fn is_complete(&mut self) -> Result<bool> {
        Ok(self.rest().is_empty())
    }

    fn accept(&mut self, token: u32) -> Result<bool> {
        Ok(self.allows(token as usize).then(|| self.0.push(token)).is_some())
    }

    fn rollback(&mut self, tokens: usize) -> Result<()> {
        self.0.truncate(self.0.len() - tokens);
        Ok(())
    }

    fn forced_bytes(&mut self) -> Result<Vec<u8>> {
        Ok(self.rest().iter().copied().take_while(|&byte| byte != b'?').collect())
    }

    fn fork(&self) -> Box<dyn Constraint> {
        Box::new(self.clone())
    }
}

#[derive(Default)]
pub struct FakeHost {
    pub record: CacheRecord,
    abilities: Abilities,
    /// The cache can be cut only while it is no longer than this, like a sliding window.
    pub window: Option<usize>,
    /// The model returns one row although `abilities` promise more, until a pass shows that.
    pub has_one_row: bool,
    /// One sequence, or one for each beam.
    cache: Vec<Vec<u32>>,
    snapshots: HashMap<usize, Vec<Vec<u32>>>,
    rows: Vec<Vec<f32>>,
    kept_row: Vec<f32>,
    /// For each pass: the tokens that were kept, those that were fed, and the rows.
    pub passes: Vec<[usize; 3]>,
    /// The host fails at the action with this number, and spoils what that was changing.
    pub fails_in: Option<usize>,
}

#[allow(clippy::large_enum_variant)]
pub enum Event {
    Step(GeneratedStep),
    Done,
    Failed,
}

impl FakeHost {
    pub fn new(abilities: Abilities) -> Self {
        Self {
            record: CacheRecord::new(abilities),
            abilities,
            cache: vec![Vec::new()],
            ..Self::default()
        }
    }

    pub fn snapshot_count(&self) -> usize {
        self.snapshots.len()
    }

    fn can_cut(&self) -> bool {
        self.abilities.can_cut && self.window.is_none_or(|window| self.cache[0].len() <= window)
    }

    fn cut(&mut self, keep: usize) {
        let length = self.cache[0].len();
        assert!(
            keep == 0 || keep == length || (keep < length && self.can_cut()),
            "{keep} of {length}"
        );
        self.cache.iter_mut().for_each(|sequence| sequence.truncate(keep));
    }

    fn forward(&mut self, keep: usize, tokens: &[u32], rows: usize) {
        assert!(keep == 0 || self.cache.len() == 1);
        assert!(
            (1..=self.abilities.tokens_per_pass).contains(&tokens.len()) && rows <= tokens.len()
        );
        assert!(rows <= 1 || self.record.abilities.returns_rows);
        assert!(keep + tokens.len() <= self.abilities.context.unwrap_or(usize::MAX));
        self.cut(keep);
        self.cache = vec![[&self.cache[0], tokens].concat()];
        self.passes.push([keep, tokens.len(), rows]);
        self.record.abilities.returns_rows &= rows <= 1 || !self.has_one_row;
        let rows = if self.has_one_row { rows.min(1) } else { rows };
        let ids = &self.cache[0];
        self.rows =
            (ids.len() + 1 - rows..=ids.len()).map(|end| logits_after(&ids[..end])).collect();
    }

    pub fn next(&mut self, generation: &mut Generation) -> Result<Event> {
        loop {
            let action = generation.poll(&mut self.record)?;
            self.fails_in = self.fails_in.map(|count| count.saturating_sub(1));
            let fails = self.fails_in == Some(0);
            match action {
                Action::Forward { .. } | Action::ExtendBeams { .. } | Action::Restore(_)
                    if fails =>
                {
                    self.cache = vec![vec![7; 3]];
                    return Ok(Event::Failed);
                }
                Action::Save(slot) if fails => {
                    self.snapshots.remove(&slot);
                    return Ok(Event::Failed);
                }
                Action::Forward { keep, tokens, rows, keeps_row } => {
                    self.forward(keep, &tokens, rows);
                    if keeps_row {
                        self.kept_row = self.rows.pop().unwrap();
                    }
                }
                Action::ExtendBeams { keep, parents, tokens } => {
                    assert!(self.abilities.batches_beams);
                    self.cut(keep);
                    let beams = parents.iter().zip(&tokens);
                    self.cache = beams
                        .map(|(&parent, &token)| [&self.cache[parent][..], &[token]].concat())
                        .collect();
                    self.rows = self.cache.iter().map(|beam| logits_after(beam)).collect();
                    self.passes.push([keep, tokens.len(), tokens.len()]);
                }
                Action::Save(slot) => {
                    assert!(self.abilities.can_copy);
                    self.snapshots.insert(slot, self.cache.clone());
                }
                Action::Restore(slot) => self.cache = self.snapshots[&slot].clone(),
                action => {
                    match action {
                        Action::Release(slot) => drop(self.snapshots.remove(&slot)),
                        Action::Feed(row) => {
                            let row = match row {
                                Row::Kept => &self.kept_row,
                                Row::FromEnd(back) => &self.rows[self.rows.len() - 1 - back],
                                Row::Beam(beam) => &self.rows[beam],
                            };
                            generation.feed(row, &mut self.record)?;
                        }
                        Action::Encode(text) => generation.encoded(&tokenize(&text))?,
                        Action::Step(step) => return Ok(Event::Step(step)),
                        Action::Done => return Ok(Event::Done),
                        _ => {}
                    }
                    continue;
                }
            }
            self.record.abilities.can_cut = self.can_cut();
            generation.confirm(&mut self.record)?;
        }
    }
}
