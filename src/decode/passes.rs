//! Plans the passes that bring a host's KV cache to a sequence, and keeps its record right.
//!
//! A plan begins at the longest beginning of the sequence that the host can get back to: by
//! cutting its cache, or else from a snapshot. The rest is fed in chunks. Where the cache cannot be
//! cut, a chunk ends at each place that a later sequence is likely to go back to, and a snapshot
//! is taken there.

use std::collections::VecDeque;
use std::mem;

use super::action::{Action, Row};
use super::cache::{CacheRecord, Snapshot};
use super::output::Usage;
use crate::error::Result;
use crate::vocabulary::common_length;

/// The slots of the snapshots. Beams use those from `FIRST_BEAM` up.
const NEXT_TURN: usize = 0;
const PROMPT: usize = 1;
const BEFORE_GUESS: usize = 2;
const FIRST_BEAM: usize = 3;

enum Task {
    Forward {
        keep: usize,
        end: usize,
        rows: usize,
        keeps_row: bool,
    },
    ExtendBeams {
        keep: usize,
        parents: Vec<usize>,
        tokens: Vec<u32>,
    },
    Save(usize),
    /// A sliding window can fill up during a pass, so this is decided after it.
    SaveUnlessCuttable(usize),
    Restore(usize),
    Release(usize),
    Feed(Row),
    Progress {
        fed: usize,
        total: usize,
    },
}

/// What the record will hold once the host has confirmed an action.
enum Change {
    Fed {
        ids: Vec<u32>,
        keeps_row: bool,
    },
    Saved(usize),
    Restored(usize),
    /// A batch of beams is no sequence that a prompt could go on from.
    Nothing,
}

pub(super) struct Passes {
    /// The sequence that the plan leads to. It always begins with the prompt.
    ids: Vec<u32>,
    /// This many of `ids` are known to be in the cache, so that a step need not compare them all.
    agreed: usize,
    prompt_length: usize,
    shared_with_next_turn: usize,
    plan: VecDeque<Task>,
    unconfirmed: Option<Change>,
    count: usize,
    /// The tokens that have been guessed from the text, and those of them that were right.
    pub drafted: usize,
    pub accepted: usize,
    cached_tokens: Option<usize>,
}

impl Passes {
    pub fn new(prompt: &[u32], shared_with_next_turn: usize) -> Self {
        Self {
            ids: prompt.to_vec(),
            agreed: 0,
            prompt_length: prompt.len(),
            shared_with_next_turn,
            plan: VecDeque::new(),
            unconfirmed: None,
            count: 0,
            drafted: 0,
            accepted: 0,
            cached_tokens: None,
        }
    }

    pub fn set_prompt(&mut self, prompt: &[u32]) {
        self.aim_at(common_length(&self.ids, prompt), &[]);
        self.ids.extend(&prompt[self.ids.len()..]);
        self.prompt_length = prompt.len();
    }

    pub fn ids(&self) -> &[u32] {
        &self.ids
    }

    pub fn prompt_length(&self) -> usize {
        self.prompt_length
    }

    /// Makes the wanted sequence the first `kept` ids of the last one, followed by `rest`.
    pub fn aim_at(&mut self, kept: usize, rest: &[u32]) {
        self.ids.truncate(kept);
        self.ids.extend(rest);
        self.agreed = self.agreed.min(kept);
    }

    /// The longest beginning, of at most `most` ids, that the host can get back to, and the
    /// snapshot that holds it if the cache does not.
    fn start(&self, cache: &CacheRecord, most: usize) -> (usize, Option<usize>) {
        let usable = |held: &[u32], agreed: usize, can_cut: bool| {
            let common = agreed + common_length(&held[agreed..], &self.ids[agreed..]);
            let length = common.min(most);
            if can_cut || length == held.len() { length } else { 0 }
        };
        let agreed = self.agreed.min(cache.ids.len());
        let mut best = (usable(&cache.ids, agreed, cache.abilities.can_cut), None);
        for (&slot, Snapshot { ids, can_cut }) in &cache.snapshots {
            if ids.len().min(most) > best.0 && usable(ids, 0, *can_cut) > best.0 {
                best = (usable(ids, 0, *can_cut), Some(slot));
            }
        }
        best
    }

    /// How many tokens a pass for the next row would have to feed.
    pub fn backlog(&self, cache: &CacheRecord) -> usize {
        self.ids.len() - self.start(cache, self.ids.len() - 1).0
    }

    /// Plans the first passes of a sequence, after which its row is [`Row::Kept`]. Further choices
    /// and a regeneration then need no pass.
    pub fn prefill(&mut self, cache: &CacheRecord) -> Result<()> {
        let length = self.ids.len();
        let (from, snapshot) = self.start(cache, length);
        if from == length && cache.before_kept_row == self.ids {
            self.cached_tokens.get_or_insert(self.prompt_length);
            self.plan.extend(snapshot.map(Task::Restore));
            return Ok(());
        }
        let marks = [(self.shared_with_next_turn, NEXT_TURN), (self.prompt_length, PROMPT)];
        let marks = &marks[usize::from(self.shared_with_next_turn >= self.prompt_length)..];
        self.plan_passes(cache, 1, marks, true)
    }

    /// Plans the passes that give the logits after each of the last `rows` ids.
    pub fn read(&mut self, cache: &CacheRecord, rows: usize) -> Result<()> {
        self.plan_passes(cache, rows, &[], false)
    }

    /// Like `read`, where all but the first of the rows follow a guess that may be taken back.
    pub fn read_guess(&mut self, cache: &CacheRecord, rows: usize) -> Result<()> {
        let (from, _) = self.start(cache, self.ids.len() - rows);
        self.plan_passes(cache, rows, &[(from, BEFORE_GUESS)], false)
    }

    /// `marks` are the lengths at which a snapshot is wanted, in order, each with its slot.
    fn plan_passes(
        &mut self,
        cache: &CacheRecord,
        rows: usize,
        marks: &[(usize, usize)],
        is_prefill: bool,
    ) -> Result<()> {
        let (length, abilities) = (self.ids.len(), cache.abilities);
        let per_pass = abilities.tokens_per_pass.max(1);
        debug_assert!((1..=per_pass.min(length)).contains(&rows));
        cache.check_room(length, 0)?;
        let (from, snapshot) = self.start(cache, length - rows);
        self.cached_tokens.get_or_insert(from.min(self.prompt_length));
        self.plan.extend(snapshot.map(Task::Restore));
        if is_prefill {
            let is_stale = |&(&slot, snapshot): &(&usize, &Snapshot)| {
                slot >= BEFORE_GUESS || snapshot.ids.is_empty()
            };
            self.plan
                .extend(cache.snapshots.iter().filter(is_stale).map(|old| Task::Release(*old.0)));
        }
        let mut fed = from;
        loop {
            let here = marks.iter().filter(|mark| mark.0 == fed && fed > 0);
            self.plan.extend(here.map(|mark| Task::SaveUnlessCuttable(mark.1)));
            if fed == length {
                return Ok(());
            }
            let needs_snapshots = abilities.can_copy && !abilities.can_cut;
            let mark = marks.iter().map(|mark| mark.0).find(|&at| at > fed && needs_snapshots);
            let mut end = mark.unwrap_or(length).min(fed.saturating_add(per_pass));
            let is_last = end == length;
            if !is_last {
                // All the wanted rows come from the last pass.
                end = end.min(length - rows);
            }
            let (rows, keeps_row) = if is_last { (rows, is_prefill) } else { (0, false) };
            self.plan.push_back(Task::Forward { keep: fed, end, rows, keeps_row });
            if is_prefill {
                self.plan.push_back(Task::Progress { fed: end - from, total: length - from });
            }
            debug_assert!(end > fed);
            fed = end;
        }
    }

    pub fn feed(&mut self, row: Row) {
        self.plan.push_back(Task::Feed(row));
    }

    /// Plans one pass for all beams, which have `length` tokens of output before `tokens`.
    pub fn extend_beams(&mut self, length: usize, parents: Vec<usize>, tokens: Vec<u32>) {
        if length == 0 {
            self.plan.push_back(Task::Save(FIRST_BEAM));
        }
        let keep = self.prompt_length + length;
        self.plan.push_back(Task::ExtendBeams { keep, parents, tokens });
    }

    /// Keeps a snapshot for the children of a beam that has had a pass of its own.
    pub fn save_beam(&mut self, index: usize) {
        self.plan.push_back(Task::SaveUnlessCuttable(FIRST_BEAM + index));
    }

    /// Brings one sequence back in place of a batch, and frees the beams' snapshots.
    pub fn end_beams(&mut self, cache: &CacheRecord, was_batched: bool) {
        self.plan.extend(was_batched.then_some(Task::Restore(FIRST_BEAM)));
        self.plan.extend(cache.snapshots.range(FIRST_BEAM..).map(|(&slot, _)| Task::Release(slot)));
    }

    /// The plan's next action. What it is about to change is taken off the record until `confirm`.
    pub fn next(&mut self, cache: &mut CacheRecord) -> Option<Action> {
        let (action, change) = match self.plan.pop_front()? {
            Task::Forward { keep, end, rows, keeps_row } => {
                let tokens = self.ids[keep..end].to_vec();
                let mut ids = mem::take(&mut cache.ids);
                ids.truncate(keep);
                debug_assert_eq!(ids.len(), keep);
                ids.extend(&tokens);
                if keeps_row {
                    cache.before_kept_row.clear();
                }
                self.count += 1;
                (Action::Forward { keep, tokens, rows, keeps_row }, Change::Fed { ids, keeps_row })
            }
            Task::ExtendBeams { keep, parents, tokens } => {
                cache.ids.clear();
                self.count += 1;
                (Action::ExtendBeams { keep, parents, tokens }, Change::Nothing)
            }
            Task::SaveUnlessCuttable(slot) => {
                let is_saved = cache.snapshots.get(&slot).is_some_and(|old| old.ids == cache.ids);
                if cache.abilities.can_copy && !cache.abilities.can_cut && !is_saved {
                    self.plan.push_front(Task::Save(slot));
                }
                return self.next(cache);
            }
            Task::Save(slot) => {
                cache.snapshots.insert(slot, Snapshot { ids: Vec::new(), can_cut: false });
                (Action::Save(slot), Change::Saved(slot))
            }
            Task::Restore(slot) => {
                cache.ids.clear();
                (Action::Restore(slot), Change::Restored(slot))
            }
            Task::Release(slot) => {
                cache.snapshots.remove(&slot);
                return Some(Action::Release(slot));
            }
            // A host may learn only from a pass that it gets one row. The job then plans anew.
            Task::Feed(Row::FromEnd(1..)) if !cache.abilities.returns_rows => {
                self.plan.clear();
                return None;
            }
            Task::Feed(row) => return Some(Action::Feed(row)),
            Task::Progress { fed, total } => return Some(Action::Progress { fed, total }),
        };
        self.unconfirmed = Some(change);
        Some(action)
    }

    pub fn is_unconfirmed(&self) -> bool {
        self.unconfirmed.is_some()
    }

    pub fn confirm(&mut self, cache: &mut CacheRecord) {
        match self.unconfirmed.take() {
            Some(Change::Fed { ids, keeps_row }) => {
                if keeps_row {
                    cache.before_kept_row.clone_from(&ids);
                }
                self.agreed = ids.len();
                cache.ids = ids;
            }
            Some(Change::Saved(slot)) => {
                let snapshot =
                    Snapshot { ids: cache.ids.clone(), can_cut: cache.abilities.can_cut };
                cache.snapshots.insert(slot, snapshot);
            }
            Some(Change::Restored(slot)) => {
                let Snapshot { ids, can_cut } = cache.snapshots[&slot].clone();
                (cache.ids, cache.abilities.can_cut, self.agreed) = (ids, can_cut, 0);
            }
            Some(Change::Nothing) | None => {}
        }
    }

    /// Records passes that the host has run by itself, on the last `count` of `history`.
    #[cfg(all(target_arch = "wasm32", feature = "js"))]
    pub fn record_own(&mut self, cache: &mut CacheRecord, history: Vec<u32>, count: usize) {
        self.count += count;
        cache.ids = history;
    }

    pub fn cancel(&mut self) {
        self.plan.clear();
        self.unconfirmed = None;
    }

    pub fn usage(&self) -> Usage {
        let cached_tokens = self.cached_tokens.unwrap_or(0);
        Usage {
            cached_tokens,
            forward_passes: self.count,
            drafted_tokens: self.drafted,
            accepted_tokens: self.accepted,
            ..Usage::default()
        }
    }
}
