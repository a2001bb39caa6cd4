//! A rendered prompt, and its token ids.

use crate::error::Result;

/// A conversation as its model reads it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Prompt {
    /// The text, split inside each control token that a user or a tool has spelled.
    pieces: Vec<String>,
}

impl Prompt {
    pub(super) fn new(rendered: &str, separator: char) -> Self {
        let pieces = rendered.split(separator).filter(|piece| !piece.is_empty());
        Self { pieces: pieces.map(str::to_owned).collect() }
    }

    /// The prompt's text, for reading. Get its ids from [`encode`](Self::encode): in this text, a
    /// user's `<|im_end|>` looks like the template's.
    pub fn text(&self) -> String {
        self.pieces.concat()
    }

    /// The prompt's ids, in which only the template's own markers are control tokens.
    ///
    /// `tokenize` is your tokenizer. It must recognise special tokens, and add none of its own.
    ///
    /// # Errors
    ///
    /// Fails if `tokenize` does.
    pub fn encode(&self, mut tokenize: impl FnMut(&str) -> Result<Vec<u32>>) -> Result<Vec<u32>> {
        let Some((first, rest)) = self.pieces.split_first() else { return Ok(Vec::new()) };
        let mut ids = tokenize(first)?;
        if rest.is_empty() {
            return Ok(ids);
        }
        // Some tokenizers put a space before a text. A later piece must not get one, so it is
        // tokenized after a line break, whose ids are then taken off.
        let line_break = tokenize("\n")?;
        for piece in rest {
            match tokenize(&format!("\n{piece}"))?.strip_prefix(line_break.as_slice()) {
                Some(own) => ids.extend(own),
                None => ids.extend(tokenize(piece)?),
            }
        }
        Ok(ids)
    }
}
