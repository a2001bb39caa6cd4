//! Says how many bytes an output needs at least in order to be whole, for `close_at_limit`.
//!
//! The engine does not show its parser's state, so the grammar is run a second time here, from the
//! top down. A *thread* is a place in one lexeme, with the stack of symbols that must follow it. Its
//! distance is the bytes that end the lexeme, plus the shortest text of each of those symbols. The
//! output so far has a set of threads, and its distance is the least of theirs.
//!
//! Stacks and sets are interned, so the sets are the states of an automaton that is built as far as
//! it is used. All sequences of a grammar share it.

use std::collections::HashSet;

use indexmap::IndexSet;
use llguidance::derivre::StateID;

use super::shortest::{ENDLESS, Lexemes, shortest_texts};
use super::{Cfg, Definition, Lexeme, Symbol, check_count};
use crate::error::Result;
use crate::vocabulary::Vocabulary;

const MAX_THREADS: usize = 20_000;
/// Past this many states, the automaton is started anew.
const MAX_STATES: usize = 30_000;

/// A set of threads, by its index. The set at index 0 is empty.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Position(u32);

const DEAD: Position = Position(0);
const UNKNOWN: Position = Position(u32::MAX);

/// The top of a stack. The stack at index 0 is empty.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Frame {
    symbol: Symbol,
    /// The optional keys that the symbol's object has already.
    flags: u64,
    below: usize,
    /// The shortest text of the whole stack.
    length: usize,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
enum Thread {
    /// The output is whole.
    End,
    InText {
        state: u32,
        stack: usize,
    },
    BeforeToken {
        symbol: usize,
        stack: usize,
    },
}

pub(crate) struct Distances {
    vocabulary: Vocabulary,
    definitions: Vec<Definition>,
    start: Symbol,
    lexemes: Lexemes,
    /// The length of each symbol's shortest text.
    lengths: Vec<usize>,
    frames: IndexSet<Frame>,
    sets: IndexSet<Vec<Thread>>,
    /// For each set: its distance, the greatest one after any token, and where each byte leads.
    shortest: Vec<usize>,
    longest: Vec<Option<usize>>,
    next: Vec<[Position; 256]>,
    /// Counts the restarts, after each of which all older positions are void.
    pub era: usize,
}

impl Distances {
    /// `reached` are the lexemes that `start` can lead to.
    pub(super) fn new(
        cfg: &mut Cfg,
        start: Symbol,
        reached: &[Symbol],
        vocabulary: Vocabulary,
    ) -> Result<Self> {
        let mut lexemes = Lexemes::new(cfg, reached)?;
        let lengths = shortest_texts(cfg, &mut lexemes)?;
        let (frames, sets, shortest, longest, next) = Default::default();
        let definitions = cfg.definitions.clone();
        let mut distances = Self {
            vocabulary,
            definitions,
            start,
            lexemes,
            lengths,
            frames,
            sets,
            shortest,
            longest,
            next,
            era: 0,
        };
        distances.restart()?;
        Ok(distances)
    }

    fn restart(&mut self) -> Result<()> {
        (self.frames, self.sets, self.shortest, self.longest, self.next) = Default::default();
        self.frames.insert(Frame { symbol: super::EMPTY, flags: 0, below: 0, length: 0 });
        self.era += 1;
        self.position_of(Vec::new(), Vec::new()).map(drop)
    }

    /// Keeps the memory bounded. Call it between steps, and then check `era`.
    pub fn trim(&mut self) -> Result<()> {
        if self.sets.len() > MAX_STATES { self.restart() } else { Ok(()) }
    }

    pub fn start(&mut self) -> Result<Position> {
        let stack = self.push(0, self.start, 0);
        self.position_of(Vec::new(), vec![stack])
    }

    fn push(&mut self, below: usize, symbol: Symbol, flags: u64) -> usize {
        let length = ENDLESS.min(self.frames[below].length + self.lengths[symbol.0]);
        self.frames.insert_full(Frame { symbol, flags, below, length }).0
    }

    /// The set of `threads`, and of those that begin each of `stacks`.
    fn position_of(
        &mut self,
        mut threads: Vec<Thread>,
        mut stacks: Vec<usize>,
    ) -> Result<Position> {
        let mut seen = HashSet::new();
        while let Some(stack) = stacks.pop() {
            let Frame { symbol, flags, below, length } = self.frames[stack];
            if !seen.insert(stack) || length == ENDLESS {
                continue;
            } else if stack == 0 {
                threads.push(Thread::End);
            } else if let Some(&start) = self.lexemes.starts.get(&symbol) {
                threads.push(Thread::InText { state: start.as_u32(), stack: below });
                stacks.extend(self.lexemes.automaton.is_accepting(start).then_some(below));
            } else if matches!(self.definitions[symbol.0], Definition::Lexeme(_)) {
                threads.push(Thread::BeforeToken { symbol: symbol.0, stack: below });
            }
            for rule in 0..self.definitions[symbol.0].rules().len() {
                let definition = &self.definitions[symbol.0];
                let (mut parts, flag) = (definition.rules()[rule].clone(), definition.flag(rule));
                // A repeat is written as left recursion, which a stack can follow only when turned round.
                if parts.first() == Some(&symbol) {
                    parts.rotate_left(1);
                }
                if flags & flag == 0 {
                    // Only a rule's last part goes on with the same object.
                    let mut flags = flags | flag;
                    let push = |below, &part: &Symbol| {
                        let goes_on = self.definitions[part.0].is_flagged();
                        let own = std::mem::take(&mut flags);
                        self.push(below, part, if goes_on { own } else { 0 })
                    };
                    stacks.push(parts.iter().rev().fold(below, push));
                }
            }
            check_count(seen.len(), MAX_THREADS, "ways to go on under close_at_limit")?;
        }
        threads.sort_unstable();
        threads.dedup();
        if let Some(index) = self.sets.get_index_of(&threads) {
            return Ok(Position(index as u32));
        }
        let mut shortest = ENDLESS;
        for thread in &threads {
            shortest = shortest.min(match *thread {
                Thread::End => 0,
                Thread::InText { state, stack } => {
                    self.lexemes.distance(StateID::new(state))? + self.frames[stack].length
                }
                Thread::BeforeToken { stack, .. } => 1 + self.frames[stack].length,
            });
        }
        self.shortest.push(shortest);
        self.longest.push(None);
        self.next.push([UNKNOWN; 256]);
        Ok(Position(self.sets.insert_full(threads).0 as u32))
    }

    #[inline]
    fn after_byte(&mut self, from: Position, byte: u8) -> Result<Position> {
        match self.next[from.0 as usize][usize::from(byte)] {
            UNKNOWN => self.find_after_byte(from, byte),
            known => Ok(known),
        }
    }

    fn find_after_byte(&mut self, from: Position, byte: u8) -> Result<Position> {
        let (mut threads, mut stacks) = (Vec::new(), Vec::new());
        for &thread in &self.sets[from.0 as usize] {
            let Thread::InText { state, stack } = thread else { continue };
            let next = self.lexemes.automaton.transition(StateID::new(state), byte);
            if !next.is_dead() {
                threads.push(Thread::InText { state: next.as_u32(), stack });
                stacks.extend(self.lexemes.automaton.is_accepting(next).then_some(stack));
            }
        }
        let next = self.position_of(threads, stacks)?;
        let alphabet = self.lexemes.automaton.alpha();
        let alike = (0..=255).filter(|&other| alphabet.map(other) == alphabet.map(byte));
        alike.for_each(|other| self.next[from.0 as usize][usize::from(other)] = next);
        Ok(next)
    }

    /// The special tokens that may come next, each with the stack that follows it.
    fn special_tokens(&self, from: Position) -> Vec<(u32, usize)> {
        let mut found = Vec::new();
        for thread in &self.sets[from.0 as usize] {
            if let &Thread::BeforeToken { symbol, stack } = thread
                && let Definition::Lexeme(Lexeme::Tokens(ids)) = &self.definitions[symbol]
            {
                found.extend(ids.iter().cloned().flatten().map(|token| (token, stack)));
            }
        }
        found
    }

    pub fn after(&mut self, mut position: Position, token: u32) -> Result<Position> {
        if self.vocabulary.is_special(token) {
            let stacks = self.special_tokens(position).into_iter().filter(|next| next.0 == token);
            return self.position_of(Vec::new(), stacks.map(|next| next.1).collect());
        }
        for index in 0..self.vocabulary.piece(token).len() {
            position = self.after_byte(position, self.vocabulary.piece(token)[index])?;
            if position == DEAD {
                break;
            }
        }
        Ok(position)
    }

    /// The fewest bytes that make the output whole. A special token counts as one.
    pub fn shortest(&self, position: Position) -> usize {
        self.shortest[position.0 as usize]
    }

    /// Calls `visit` with each token that may come next, and the distance after it.
    pub fn for_each_token(
        &mut self,
        from: Position,
        visit: &mut dyn FnMut(u32, usize),
    ) -> Result<()> {
        for (token, _) in self.special_tokens(from) {
            let next = self.after(from, token)?;
            visit(token, self.shortest(next));
        }
        let vocabulary = self.vocabulary.clone();
        // Tokens that begin alike are next to each other, and share the steps for that beginning.
        let mut pending = vec![(vocabulary.by_text(), 0, from)];
        while let Some((mut tokens, depth, position)) = pending.pop() {
            while let Some(&first) = tokens.first() {
                let Some(&byte) = vocabulary.piece(first).get(depth) else {
                    if !vocabulary.is_special(first) {
                        visit(first, self.shortest(position));
                    }
                    tokens = &tokens[1..];
                    continue;
                };
                let alike;
                (alike, tokens) = tokens.split_at(
                    tokens.partition_point(|&token| vocabulary.piece(token)[depth] == byte),
                );
                let next = self.after_byte(position, byte)?;
                pending.extend((next != DEAD).then_some((alike, depth + 1, next)));
            }
        }
        Ok(())
    }

    /// The greatest value that `shortest` can have after one more token.
    pub fn longest_after_a_token(&mut self, from: Position) -> Result<usize> {
        if let Some(known) = self.longest[from.0 as usize] {
            return Ok(known);
        }
        let mut longest = 0;
        self.for_each_token(from, &mut |_, distance| longest = longest.max(distance))?;
        Ok(*self.longest[from.0 as usize].insert(longest))
    }
}
