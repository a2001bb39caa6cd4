//! Compares keys regardless of letter case and separators, and finds the name behind a typo.

fn folded(key: &str) -> impl Iterator<Item = u8> {
    let letters = key.trim().bytes().filter(|byte| !matches!(byte, b'_' | b'-' | b' ' | b'.'));
    letters.map(|byte| byte.to_ascii_lowercase())
}

/// Whether two keys differ only in letter case and word separators.
pub(crate) fn same_key(a: &str, b: &str) -> bool {
    folded(a).eq(folded(b))
}

/// A key that is prepared for comparison with many names.
pub(crate) struct Word {
    /// The key in lower case, without word separators.
    pub folded: String,
    length: usize,
    /// A bit for each letter that occurs, as a cheap test before the edit distance.
    letters: u32,
}

impl Word {
    pub fn new(key: &str) -> Self {
        Self {
            folded: folded(key).map(char::from).collect(),
            length: folded(key).count(),
            letters: folded(key).fold(0, |letters, byte| letters | 1 << (byte % 32)),
        }
    }

    /// Returns the name that this word is most likely a misspelling of. The first wins a tie.
    pub fn nearest<'w>(
        &self,
        names: impl Iterator<Item = (&'static str, &'w Self)>,
    ) -> Option<&'static str> {
        let near = names.filter_map(|(name, word)| Some((self.edits_from(word)?, name)));
        near.min_by_key(|&(edits, _)| edits).map(|(_, name)| name)
    }

    /// Returns the edit distance from `name` to this word, if it is small for the word's length.
    fn edits_from(&self, name: &Self) -> Option<usize> {
        let most = match self.folded.len() {
            0..4 => return None,
            4..9 => 1,
            _ => 2,
        };
        // An edit adds at most one letter and removes at most one, which rules out most names at
        // once.
        let is_far = |a: u32, b: u32| (a & !b).count_ones() as usize > most;
        if self.length.abs_diff(name.length) > most
            || is_far(self.letters, name.letters)
            || is_far(name.letters, self.letters)
        {
            return None;
        }
        Some(strsim::osa_distance(&name.folded, &self.folded)).filter(|&edits| edits <= most)
    }
}
