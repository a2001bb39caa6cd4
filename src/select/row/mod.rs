//! A row with its masks and penalties, which are applied only to the blocks that get opened.

mod search;
mod weigh;

use crate::error::{Code, Error, Result};
use crate::kernels::{self, BLOCK, Block, LANES, Logits, MASKED, flush};
use crate::penalty::{Edits, Formula};

/// What a step does to the raw logits before any filter.
#[derive(Clone, Copy)]
pub(crate) struct Overlay<'a> {
    /// One bit for each token, in whole blocks.
    pub allowed: Option<&'a [u32]>,
    pub edits: Edits<'a>,
    pub formula: &'a Formula,
}

impl Overlay<'_> {
    pub fn none() -> Overlay<'static> {
        static NEUTRAL: Formula = Formula::NEUTRAL;
        Overlay { allowed: None, edits: Edits::default(), formula: &NEUTRAL }
    }
}

/// The buffers behind a [`Row`].
#[derive(Default)]
pub(crate) struct Scan {
    bounds: Vec<f32>,
    cleaned: Vec<f32>,
}

/// One step's logits, seen through an [`Overlay`] without being copied or changed.
pub(crate) struct Row<'a> {
    logits: Logits<'a>,
    /// No logit of a block ends up above its bound. Padded to whole vectors.
    bounds: &'a mut [f32],
    overlay: Overlay<'a>,
    /// Whether an edit may raise a logit, so that a search cannot go by the unedited logits.
    has_rising_edits: bool,
}

pub(crate) fn invalid_logit(index: usize, is_nan: bool) -> Error {
    let value = if is_nan { "NaN" } else { "Infinity" };
    let message = format!(
        "logits has {value} at index {index}; a logit must be finite, or -Infinity to mask its \
         token (remove_invalid_values tolerates the others)"
    );
    Error::on(Code::InvalidLogit, "logits", message)
}

/// The words of a token mask that cover one block.
const WORDS: usize = BLOCK / 32;

impl<'a> Row<'a> {
    /// Reads the row once, for the maximum of each block and for invalid values.
    pub fn scan(mut logits: Logits<'a>, remove_invalid: bool, scan: &'a mut Scan) -> Result<Self> {
        let Scan { bounds, cleaned } = scan;
        let blocks = logits.len().div_ceil(BLOCK);
        bounds.resize(blocks.next_multiple_of(LANES), MASKED);
        bounds[blocks..].fill(MASKED);
        if !kernels::block_maxima(logits, &mut bounds[..blocks]) {
            cleaned.resize(logits.len(), 0.0);
            kernels::widen(logits, cleaned);
            if remove_invalid {
                for logit in cleaned.iter_mut() {
                    *logit = if logit.is_nan() { MASKED } else { logit.min(f32::MAX) };
                }
                logits = Logits::F32(cleaned);
                kernels::block_maxima(logits, &mut bounds[..blocks]);
            } else if let Some(index) =
                cleaned.iter().position(|x| x.is_nan() || *x == f32::INFINITY)
            {
                return Err(invalid_logit(index, cleaned[index].is_nan()));
            }
        }
        Ok(Self { logits, bounds, overlay: Overlay::none(), has_rising_edits: false })
    }

    /// Lays masks and penalties over a scanned row.
    pub fn with(mut self, overlay: Overlay<'a>) -> Self {
        self.overlay = overlay;
        // Where a mask hides most of a block, a loose bound would open it again and again.
        let mut buffer = Block::default();
        const GROUP: usize = u64::BITS as usize;
        for (group, words) in overlay.allowed.unwrap_or_default().chunks(GROUP * WORDS).enumerate()
        {
            let mut sparse = kernels::sparse_blocks(words);
            while sparse != 0 {
                let at = sparse.trailing_zeros() as usize;
                let index = group * GROUP + at;
                self.bounds[index] = match words[at * WORDS..][..WORDS] == [0; WORDS] {
                    true => MASKED,
                    false => kernels::maximum(self.unedited_block(index, &mut buffer)),
                };
                sparse &= sparse - 1;
            }
        }
        // Edits that lower a logit leave the bounds valid, so only the others are looked at.
        if overlay.formula.rewards_repeats() {
            for edit in { overlay.edits }.advance(0, self.len() as u32) {
                let token = edit.token() as usize;
                self.raise_bound(token, overlay.formula.apply(&edit, self.logits.get(token)));
            }
            return self;
        }
        // Boosted phrases favour thousands of tokens, so this leaves out what only lowers them again.
        for adjustment in { overlay.edits }.advance(0, self.len() as u32).adjustments {
            let token = adjustment.token as usize;
            if adjustment.bias > 0.0 {
                self.raise_bound(token, flush(self.logits.get(token)) + adjustment.bias);
            }
        }
        self
    }

    #[inline(always)]
    fn raise_bound(&mut self, token: usize, logit: f32) {
        self.has_rising_edits = true;
        if logit > self.bounds[token / BLOCK] {
            self.bounds[token / BLOCK] = logit.min(f32::MAX);
        }
    }

    pub fn len(&self) -> usize {
        self.logits.len()
    }

    /// The logits before masks and penalties.
    pub fn raw(&self) -> Logits<'a> {
        self.logits
    }

    pub fn edit_count(&self) -> usize {
        self.overlay.edits.counts.len() + self.overlay.edits.adjustments.len()
    }

    pub fn bounds(&self) -> &[f32] {
        self.bounds
    }

    /// A block's logits after the mask and `edits`. They are copied only if they must be.
    #[inline(always)]
    fn open<'b>(
        &'b self,
        index: usize,
        edits: Edits<'_>,
        buffer: &'b mut Block,
    ) -> &'b [f32; BLOCK] {
        let raw = self.logits.slice(index * BLOCK..self.len().min((index + 1) * BLOCK));
        let words = self.overlay.allowed.map(|words| &words.as_chunks().0[index]);
        let words = words.filter(|&words| *words != [u32::MAX; WORDS]);
        if let (Some(block), None, true) = (whole_block(raw), words, edits.is_empty()) {
            return block;
        }
        self.open_copy(raw, words, edits, buffer)
    }

    fn open_copy<'b>(
        &self,
        raw: Logits<'_>,
        words: Option<&[u32; WORDS]>,
        edits: Edits<'_>,
        buffer: &'b mut Block,
    ) -> &'b [f32; BLOCK] {
        // The masking kernel can copy a whole `f32` block as it goes, which saves a pass.
        let source = whole_block(raw).filter(|_| words.is_some());
        if source.is_none() {
            kernels::widen(raw, &mut buffer.0);
            buffer.0[raw.len()..].fill(MASKED);
        }
        if let Some(words) = words {
            kernels::mask(source, buffer, words);
        }
        for edit in edits {
            let logit = &mut buffer.0[edit.token() as usize % BLOCK];
            *logit = self.overlay.formula.apply(&edit, *logit);
        }
        &buffer.0
    }

    /// A block's final logits.
    pub fn block<'b>(&'b self, index: usize, buffer: &'b mut Block) -> &'b [f32; BLOCK] {
        self.open(index, edits_in(index, &mut { self.overlay.edits }), buffer)
    }

    /// A block's logits after the mask, and before the edits.
    #[inline(always)]
    pub fn unedited_block<'b>(&'b self, index: usize, buffer: &'b mut Block) -> &'b [f32; BLOCK] {
        self.open(index, Edits::default(), buffer)
    }

    /// Visits, in order, each block that may hold a logit from `floor` up.
    #[inline(always)]
    fn for_each_index(&self, floor: f32, mut visit: impl FnMut(usize)) {
        for (group, bounds) in self.bounds.chunks(u64::BITS as usize).enumerate() {
            let mut hits = kernels::at_least(bounds, with_zeros(floor));
            while hits != 0 {
                visit(group * u64::BITS as usize + hits.trailing_zeros() as usize);
                hits &= hits - 1;
            }
        }
    }

    /// Visits the final logits of each block that may hold a logit from `floor` up.
    pub fn for_each_block(&self, floor: f32, visit: &mut dyn FnMut(usize, &[f32; BLOCK])) {
        let mut rest = self.overlay.edits;
        let mut buffer = Block::default();
        self.for_each_index(floor, |index| {
            visit(index, self.open(index, edits_in(index, &mut rest), &mut buffer));
        });
    }

    /// How many tokens are neither masked nor banned.
    pub fn count(&self) -> usize {
        let (mut count, mut buffer) = (0, Block::default());
        self.for_each_index(MASKED, |index| {
            count += kernels::count_at_least(self.unedited_block(index, &mut buffer), f32::MIN);
        });
        // Only an adjustment can ban a token.
        let bans = Edits { counts: &[], ..self.overlay.edits }.filter(|edit| {
            let logit = self.unedited(edit.token() as usize);
            logit > MASKED && self.overlay.formula.apply(edit, logit) == MASKED
        });
        count - bans.count()
    }

    /// A token's logit after the mask, and before the edits.
    #[inline]
    pub fn unedited(&self, token: usize) -> f32 {
        let is_allowed = |words: &[u32]| words[token / 32] >> (token % 32) & 1 == 1;
        if token < self.len() && self.overlay.allowed.is_none_or(is_allowed) {
            return self.logits.get(token);
        }
        MASKED
    }

    /// The final logit of one token.
    pub fn logit(&self, token: u32) -> f32 {
        flush(self.block(token as usize / BLOCK, &mut Block::default())[token as usize % BLOCK])
    }
}

#[inline(always)]
fn whole_block(logits: Logits<'_>) -> Option<&[f32; BLOCK]> {
    if let Logits::F32(logits) = logits { logits.try_into().ok() } else { None }
}

/// Moves `rest` past a block, and returns that block's edits.
#[inline(always)]
fn edits_in<'a>(index: usize, rest: &mut Edits<'a>) -> Edits<'a> {
    rest.advance((index * BLOCK) as u32, ((index + 1) * BLOCK) as u32)
}

/// Adapts a floor for comparison with unflushed logits: a floor of zero sinks below the negative
/// denormals, which count as zero, and any floor stays above the masked logits.
fn with_zeros(floor: f32) -> f32 {
    if flush(floor) == 0.0 { (-f32::MIN_POSITIVE).next_up() } else { floor.max(f32::MIN) }
}
