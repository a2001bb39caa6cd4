//! Constraints: anything that can say which tokens may come next.

mod guide;
mod spec;

pub(crate) use guide::{Guidance, Guide, Situation};
#[cfg(feature = "grammar")]
pub(crate) use spec::Calls;
pub(crate) use spec::GrammarSpec;

use crate::error::Result;

/// A grammar engine's state for one sequence, seen as a bitmask over tokens.
///
/// The sampler deals with EOS and with thinking blocks, so a constraint sees only the answer's
/// own tokens. A method that fails must leave the state as it was.
///
/// ```
/// use logitwise::{Code, Constraint, Error, Params, Result, Sampler, SamplerOptions};
///
/// /// Exactly three tokens, each with an even id.
/// #[derive(Clone)]
/// struct ThreeEvens(usize);
///
/// impl Constraint for ThreeEvens {
///     fn fill_mask(&mut self, mask: &mut [u32]) -> Result<()> {
///         mask.fill(if self.0 < 3 { 0x5555_5555 } else { 0 });
///         Ok(())
///     }
///     fn is_complete(&mut self) -> Result<bool> {
///         Ok(self.0 == 3)
///     }
///     fn accept(&mut self, token: u32) -> Result<bool> {
///         let is_allowed = self.0 < 3 && token % 2 == 0;
///         self.0 += usize::from(is_allowed);
///         Ok(is_allowed)
///     }
///     fn rollback(&mut self, tokens: usize) -> Result<()> {
///         self.0 -= tokens;
///         Ok(())
///     }
///     fn fork(&self) -> Box<dyn Constraint> {
///         Box::new(self.clone())
///     }
/// }
///
/// let params = Params::builder().greedy(true).eos_token_id(&[3]).build()?;
/// let mut sampler = Sampler::with_options(&params, &SamplerOptions::new(4).constraint(ThreeEvens(0)))?;
/// while sampler.finish_reason().is_none() {
///     sampler.sample(&[0.0, 9.0, 1.0, 5.0])?;
/// }
/// assert_eq!(sampler.output(), [2, 2, 2, 3]);
/// # Ok::<(), Error>(())
/// ```
pub trait Constraint: Send + Sync {
    /// Sets bit `token % 32` of `mask[token / 32]` for each token that may come next. The mask
    /// arrives cleared, and covers the sampler's token count.
    ///
    /// # Errors
    ///
    /// Any error fails the step.
    fn fill_mask(&mut self, mask: &mut [u32]) -> Result<()>;

    /// Whether the tokens so far are a whole answer, so that EOS may follow.
    ///
    /// # Errors
    ///
    /// Any error fails the step.
    fn is_complete(&mut self) -> Result<bool>;

    /// Advances by one token, or returns false and stays put if the token is forbidden.
    ///
    /// # Errors
    ///
    /// Any error fails the step.
    fn accept(&mut self, token: u32) -> Result<bool>;

    /// Takes back the last `tokens` accepted tokens.
    ///
    /// # Errors
    ///
    /// Any error fails the rollback.
    fn rollback(&mut self, tokens: usize) -> Result<()>;

    /// An independent copy in the same state.
    fn fork(&self) -> Box<dyn Constraint>;

    /// The bytes that must come next, as far as they are known. A special token counts as its name.
    ///
    /// # Errors
    ///
    /// Any error fails [`Sampler::forced_text`](crate::Sampler::forced_text).
    fn forced_bytes(&mut self) -> Result<Vec<u8>> {
        Ok(Vec::new())
    }

    // The next two are how `close_at_limit` asks this crate's own grammars. They are not public.

    #[doc(hidden)]
    fn bytes_to_close(&mut self) -> Result<Rest> {
        Ok(Rest::default())
    }

    /// Leaves in a filled mask the tokens after which the answer needs at most `most` bytes.
    #[doc(hidden)]
    fn mask_to_close(&mut self, _mask: &mut [u32], _most: usize) -> Result<()> {
        Ok(())
    }
}

/// The fewest bytes that make an answer whole. A special token counts as one.
#[derive(Clone, Copy, Debug, Default)]
pub struct Rest {
    pub(crate) now: usize,
    /// The most that this can be after the next token.
    pub(crate) after_any_token: usize,
}
