//! Computes a step's masks without drawing, for a caller that draws the token itself.

use super::Sampler;
use super::cpu::with_workspace;
use crate::error::Result;
use crate::kernels::{self, Logit, MASKED};
use crate::mask::TokenMask;
use crate::select::no_token_left;

impl Sampler {
    /// The tokens that this step allows, after padding, bans, lengths, forced tokens and the
    /// grammar. It has a bit for each logit of a row.
    ///
    /// # Errors
    ///
    /// Fails if the sequence has finished, if the grammar fails, or if no token is left.
    pub fn mask(&mut self) -> Result<TokenMask> {
        let mut mask = TokenMask::none(self.vocab_size());
        with_workspace(|workspace| {
            let plan = self.plan(true, &mut workspace.plan)?;
            if let Some((token, _)) = plan.forced {
                mask.set(token, true);
                return Ok(());
            }
            mask.allow_below(plan.token_count);
            mask.intersect(plan.overlay.allowed.unwrap_or_default());
            for adjustment in plan.overlay.edits.adjustments {
                if adjustment.ban.is_some() || adjustment.bias == MASKED {
                    mask.set(adjustment.token, false);
                }
            }
            mask.tokens().next().map(drop).ok_or_else(no_token_left)
        })?;
        Ok(mask)
    }

    /// Sets each logit that [`mask`](Self::mask) forbids to negative infinity. With
    /// [`apply_penalties`](Self::apply_penalties) and [`accept`](Self::accept), that is a whole
    /// step around a draw of the caller's own.
    ///
    /// ```
    /// let params = logitwise::Params::builder().eos_token_id(&[0]).min_new_tokens(1).build()?;
    /// let mut logits = [3.0, 1.0];
    /// logitwise::Sampler::new(&params, 2)?.apply_masks(&mut logits)?;
    /// assert_eq!(logits, [f32::NEG_INFINITY, 1.0]);
    /// # Ok::<(), logitwise::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// Fails if the row has the wrong length, or as `mask` does.
    pub fn apply_masks<L: Logit>(&mut self, logits: &mut [L]) -> Result<()> {
        self.check_length(logits.len())?;
        let mask = self.mask()?;
        let mut masked = <L as bytemuck::Zeroable>::zeroed();
        kernels::update(&mut masked, |_| MASKED);
        for (part, &word) in
            logits.chunks_mut(32).zip(mask.words()).filter(|(_, word)| **word != u32::MAX)
        {
            for (bit, logit) in part.iter_mut().enumerate() {
                *logit = if word >> bit & 1 == 1 { *logit } else { masked };
            }
        }
        Ok(())
    }
}
