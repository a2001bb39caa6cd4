//! Finds a thinking block in text, for a model that spells its markers in ordinary tokens.

use super::before_partial_marker;
use super::formats::THINKING;

#[derive(Clone, Copy, Default, PartialEq)]
enum Stage {
    /// There is only whitespace so far, or the beginning of a start marker.
    #[default]
    Undecided,
    /// A block is open. The value is the index of its markers in [`THINKING`].
    Thinking(u8),
    /// The block has closed, and only whitespace has followed it.
    AfterThought,
    Answer,
}

/// A place in a text that only grows. Each call goes on from where the last one stopped.
#[derive(Clone, Copy, Default)]
pub(crate) struct SpelledThought {
    stage: Stage,
    /// How many bytes have been handed out or passed over.
    read: usize,
}

/// The reasoning and the answer that a text has gained since the last call.
#[derive(Default)]
pub(crate) struct Gain<'t> {
    pub thought: &'t str,
    pub answer: &'t str,
}

impl SpelledThought {
    /// Whether the text ends in the block, or in the whitespace after it.
    pub fn is_before_answer(self) -> bool {
        matches!(self.stage, Stage::Thinking(_) | Stage::AfterThought)
    }

    /// What the model writes before its thoughts, in a text that has opened a block.
    pub fn label(text: &str) -> &'static str {
        let opened = THINKING.iter().find(|markers| text.trim_start().starts_with(markers.start));
        opened.map_or("", |markers| markers.label)
    }

    /// Reads what is new in `text`. Unless the text `is_over`, whatever may yet become a marker is
    /// kept for the next call.
    pub fn advance<'t>(&mut self, text: &'t str, is_over: bool) -> Gain<'t> {
        let mut gain = Gain::default();
        let mut rest = &text[self.read..];
        if self.stage == Stage::Undecided {
            let begun = rest.trim_start();
            if let Some(index) =
                THINKING.iter().position(|markers| begun.starts_with(markers.start))
            {
                self.stage = Stage::Thinking(index as u8);
                rest = &begun[THINKING[index].start.len()..];
            } else if is_over || !THINKING.iter().any(|markers| markers.start.starts_with(begun)) {
                self.stage = Stage::Answer;
            }
        }
        if let Stage::Thinking(index) = self.stage {
            let end = THINKING[usize::from(index)].end;
            if let Some((thought, after)) = rest.split_once(end) {
                self.stage = Stage::AfterThought;
                gain.thought = thought;
                rest = after;
            } else {
                gain.thought = if is_over { rest } else { before_partial_marker(rest, end) };
                rest = &rest[gain.thought.len()..];
            }
        }
        if self.stage == Stage::AfterThought {
            rest = rest.trim_start();
            if !rest.is_empty() {
                self.stage = Stage::Answer;
            }
        }
        if self.stage == Stage::Answer {
            gain.answer = std::mem::take(&mut rest);
        }
        self.read = text.len() - rest.len();
        gain
    }
}
