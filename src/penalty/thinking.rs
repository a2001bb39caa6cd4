//! Follows thinking blocks through the history.

/// The token sequences that open and close a thinking block.
pub(crate) struct Markers {
    pub start: Vec<u32>,
    pub end: Vec<u32>,
}

impl Markers {
    /// The next token of the end marker, of which `thoughts` may already hold the beginning.
    pub fn next_of_end(&self, thoughts: &[u32]) -> u32 {
        let begun = (1..self.end.len()).rev().find(|&n| thoughts.ends_with(&self.end[..n]));
        self.end[begun.unwrap_or(0)]
    }
}

/// The lengths of the history at which a block opened or closed, in turn.
#[derive(Clone, Default)]
pub(super) struct Blocks(Vec<usize>);

impl Blocks {
    /// Where the thoughts of the open block begin.
    pub fn open_at(&self) -> Option<usize> {
        self.0.last().copied().filter(|_| self.0.len() % 2 == 1)
    }

    pub fn push(&mut self, tokens: &[u32], markers: &Markers) {
        let awaited = if self.open_at().is_some() { &markers.end } else { &markers.start };
        if tokens[self.0.last().copied().unwrap_or(0)..].ends_with(awaited) {
            self.0.push(tokens.len());
        }
    }

    pub fn truncate(&mut self, history_length: usize) {
        self.0.truncate(self.0.partition_point(|&length| length <= history_length));
    }
}
