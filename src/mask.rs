//! A set of tokens, stored as one bit per id.

/// Which tokens may come next: bit `token % 32` of word `token / 32` is set for each.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct TokenMask(Vec<u32>);

impl TokenMask {
    /// Whether `token` may come next.
    #[inline]
    pub fn allows(&self, token: u32) -> bool {
        self.0.get(token as usize / 32).is_some_and(|word| word >> (token % 32) & 1 == 1)
    }

    /// The allowed tokens, in order of id.
    pub fn tokens(&self) -> impl Iterator<Item = u32> {
        (0..).zip(&self.0).flat_map(|(index, &word)| {
            let rests =
                std::iter::successors(Some(word), |&rest| Some(rest & rest.wrapping_sub(1)));
            rests.take_while(|&rest| rest != 0).map(move |rest| index * 32 + rest.trailing_zeros())
        })
    }

    /// The bits, for an engine that applies them on its own device.
    pub fn words(&self) -> &[u32] {
        &self.0
    }

    /// Allows nothing, and has room for `tokens`.
    pub(crate) fn none(tokens: usize) -> Self {
        Self(vec![0; tokens.div_ceil(32)])
    }

    /// Resets the mask to [`none`](Self::none), reusing its memory.
    pub(crate) fn clear(&mut self, tokens: usize) {
        self.0.clear();
        self.0.resize(tokens.div_ceil(32), 0);
    }

    /// The words that cover the first `tokens`.
    pub(crate) fn words_mut(&mut self, tokens: usize) -> &mut [u32] {
        &mut self.0[..tokens.div_ceil(32)]
    }

    /// Allows or forbids `token`. An id past the end of the mask is ignored.
    pub(crate) fn set(&mut self, token: u32, is_allowed: bool) {
        if let Some(word) = self.0.get_mut(token as usize / 32) {
            *word = *word & !(1 << (token % 32)) | u32::from(is_allowed) << (token % 32);
        }
    }

    pub(crate) fn forbid(&mut self, tokens: &[u32]) {
        tokens.iter().for_each(|&token| self.set(token, false));
    }

    /// Copies `other`, reusing this mask's memory.
    pub(crate) fn copy(&mut self, other: &Self) {
        self.0.clone_from(&other.0);
    }

    pub(crate) fn allow_below(&mut self, end: usize) {
        self.words_mut(end).fill(u32::MAX);
        self.forbid_from(end);
    }

    pub(crate) fn forbid_from(&mut self, first: usize) {
        if let Some((partial, rest)) =
            self.0.get_mut(first / 32..).and_then(<[u32]>::split_first_mut)
        {
            *partial &= (1 << (first % 32)) - 1;
            rest.fill(0);
        }
    }

    pub(crate) fn intersect(&mut self, other: &[u32]) {
        self.0.iter_mut().zip(other).for_each(|(word, other)| *word &= other);
    }

    /// Whether every allowed token is among `tokens`, which must be distinct.
    pub(crate) fn allows_only(&self, tokens: &[u32]) -> bool {
        let count: usize = self.0.iter().map(|word| word.count_ones() as usize).sum();
        count == tokens.iter().filter(|&&token| self.allows(token)).count()
    }
}
