//! Tokenizes a text as it would be in the middle of a sequence.
//!
//! By itself, a text would get the space that some tokenizers put before their first word. So it is
//! encoded after a context, and its own tokens are then taken from the end.

use crate::vocabulary::Vocabulary;

pub(super) struct Continuation {
    text: String,
    /// The contexts that are left to try, from the last on. A text can merge with its context.
    contexts: Vec<String>,
}

pub(super) enum Spelling {
    /// These tokens spell the text byte for byte.
    Exact(Vec<u32>),
    /// The text must be encoded again, after another context.
    Again,
    /// No context has helped, as when a tokenizer changes the text. These are its ids alone.
    Alone(Vec<u32>),
}

impl Continuation {
    /// `last` is the token before the text.
    pub fn new(text: String, last: Option<u32>, vocabulary: &Vocabulary) -> Self {
        let mut contexts = vec![String::new()];
        if let Some(last) = last {
            contexts.extend(["\n".into(), String::from_utf8_lossy(vocabulary.piece(last)).into()]);
        }
        Self { text, contexts }
    }

    /// The text for the host to encode.
    pub fn request(&self) -> String {
        format!("{}{}", self.contexts.last().map_or("", String::as_str), self.text)
    }

    pub fn read(&mut self, ids: &[u32], vocabulary: &Vocabulary) -> Spelling {
        self.contexts.pop();
        let mut rest = self.text.as_bytes();
        for (at, &token) in ids.iter().enumerate().rev() {
            let Some(before) = rest.strip_suffix(vocabulary.piece(token)) else { break };
            // Without a context, a token before the text's own belongs to it too.
            if before.is_empty() && (at == 0 || !self.contexts.is_empty()) {
                return Spelling::Exact(ids[at..].to_vec());
            }
            rest = before;
        }
        if self.contexts.is_empty() { Spelling::Alone(ids.to_vec()) } else { Spelling::Again }
    }
}
