//! Token healing: the prompt's last token is drawn again, among those that begin with its text.

use super::steer::situation;
use super::{Sampler, Setup};
use crate::error::{Code, Error, Result};
use crate::mask::TokenMask;
use crate::text::Start;
use crate::vocabulary::Vocabulary;

impl Setup {
    /// The prompt that the model reads, and the token that healing has taken off it.
    pub(super) fn heal<'a>(&self, prompt: &'a [u32]) -> (&'a [u32], Option<u32>) {
        // A prompt of one token stays whole, because the model needs a token to continue from.
        match prompt.split_last() {
            Some((&last, rest))
                if self.params.token_healing() && !rest.is_empty() && self.is_plain_text(last) =>
            {
                (rest, Some(last))
            }
            _ => (prompt, None),
        }
    }

    /// Whether the token means nothing but its text.
    fn is_plain_text(&self, token: u32) -> bool {
        let has_text = self.text.as_ref().is_some_and(|rules| {
            !rules.vocabulary.is_special(token) && !rules.vocabulary.piece(token).is_empty()
        });
        let is_marker = self.markers.as_ref().is_some_and(|markers| markers.are(token));
        has_text
            && !is_marker
            && (token as usize) < self.token_count
            && self.stop_tokens.binary_search(&token).is_err()
    }
}

impl Sampler {
    /// The text that the next token must begin with, if it is the one that heals.
    pub(super) fn healing_prefix(&self) -> Option<(&Vocabulary, &[u8])> {
        let token = self.healed.filter(|_| self.output().is_empty())?;
        self.vocabulary().map(|vocabulary| (vocabulary, vocabulary.piece(token)))
    }

    pub(super) fn text_start(&self) -> Start {
        let healed_bytes = self.healing_prefix().map_or(0, |(_, text)| text.len());
        Start { last_of_prompt: self.prompt().last().copied(), healed_bytes }
    }

    /// Fills a cleared mask with the tokens that heal, and whose further text may begin the output.
    pub(super) fn fill_healing_mask(&mut self, mask: &mut TokenMask) -> Result<()> {
        let setup = std::sync::Arc::clone(&self.setup);
        let (Some(rules), Some(healed)) = (&setup.text, self.healed) else { return Ok(()) };
        let vocabulary = &rules.vocabulary;
        let now = situation(&setup, &self.history, &self.phases, true);
        let prefix = vocabulary.piece(healed);
        let mut firsts = TokenMask::none(setup.mask_length());
        let mut guide = self.guide.as_mut().filter(|_| !now.is_free);
        if let Some(guide) = &mut guide {
            guide.fill_bare_mask(firsts.words_mut(setup.token_count))?;
        }
        for &token in &vocabulary.by_text()[vocabulary.run_of(prefix)] {
            let rest = &vocabulary.piece(token)[prefix.len()..];
            let mut is_allowed = setup.is_plain_text(token)
                && rules.bad_words.as_ref().is_none_or(|words| words.allow(rest))
                && rules.banned_strings.as_ref().is_none_or(|phrases| phrases.allow(rest));
            if let Some(guide) = guide.as_mut().filter(|_| is_allowed) {
                is_allowed = match vocabulary.spell(rest).as_deref() {
                    None => false,
                    Some([]) => true,
                    Some(tokens) => {
                        firsts.allows(tokens[0])
                            && (tokens.len() == 1 || guide.would_begin_with(tokens)?)
                    }
                };
            }
            mask.set(token, is_allowed);
        }
        Ok(())
    }

    /// Refuses a first token that does not heal, and shows the guide the rest of its text.
    pub(super) fn accept_healing_token(&mut self, token: u32) -> Result<()> {
        let Some((vocabulary, prefix)) = self.healing_prefix() else { return Ok(()) };
        let refuse = |why: &str| {
            Err(Error::on(
                Code::ForbiddenToken,
                "token",
                format!("{why} token {token} at output position 0"),
            ))
        };
        let rest = vocabulary.piece(token).strip_prefix(prefix);
        let Some(rest) = rest.filter(|_| self.setup.is_plain_text(token)) else {
            return refuse("token_healing forbids");
        };
        let spelled = vocabulary.spell(rest);
        let is_free = self.situation().is_free;
        let is_allowed = match (self.guide.as_mut().filter(|_| !is_free), spelled) {
            (None, _) => true,
            (Some(guide), Some(tokens)) => guide.begin_with(&tokens)?,
            (Some(_), None) => false,
        };
        if is_allowed { Ok(()) } else { refuse("the grammar forbids") }
    }
}
