//! A row with its masks and penalties, which are applied only to the blocks that get opened.

use crate::error::{Code, Error, Result};
use crate::kernels::{self, BLOCK, Block, LANES, Logits, MASKED, flush};
use crate::penalty::{Count, Edits, Formula};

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

pub(crate) struct Row<'a> {
    logits: Logits<'a>,
    /// No logit of a block ends up above its bound. Padded to whole vectors.
    bounds: &'a mut [f32],
    overlay: Overlay<'a>,
}

pub(crate) fn invalid_logit(index: usize, is_nan: bool) -> Error {
    let value = if is_nan { "NaN" } else { "Infinity" };
    let message = format!(
        "logits has {value} at index {index}; a logit must be finite, or -Infinity to mask its \
         token (remove_invalid_values tolerates the others)"
    );
    Error::on(Code::InvalidLogit, "logits", message)
}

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
        Ok(Self { logits, bounds, overlay: Overlay::none() })
    }

    /// Lays masks and penalties over a scanned row.
    pub fn with(mut self, overlay: Overlay<'a>) -> Self {
        self.overlay = overlay;
        // A mask may hide a block's best tokens, and a loose bound would open it for nothing.
        let mut buffer = Block::default();
        for (index, words) in overlay.allowed.unwrap_or_default().chunks_exact(WORDS).enumerate() {
            if words.iter().all(|&word| word == 0) {
                self.bounds[index] = MASKED;
            } else if words.iter().any(|&word| word != u32::MAX) {
                let block = self.open(index, Edits::default(), MASKED, &mut buffer);
                self.bounds[index] = kernels::maximum(block);
            }
        }
        // Edits that lower a logit leave the bounds valid, so only the others are looked at.
        let mut rising = overlay.edits;
        let all_may_rise = overlay.formula.rewards_repeats();
        if !all_may_rise {
            rising.counts = &[];
        }
        for edit in rising.filter(|edit| all_may_rise || edit.adjustment.bias > 0.0) {
            let token = edit.token() as usize;
            if token < self.logits.len() {
                let raised = overlay.formula.apply(&edit, self.logits.get(token));
                self.bounds[token / BLOCK] = self.bounds[token / BLOCK].max(raised);
            }
        }
        self
    }

    pub fn len(&self) -> usize {
        self.logits.len()
    }

    /// The logits before masks and penalties.
    pub fn raw(&self) -> Logits<'a> {
        self.logits
    }

    pub fn bounds(&self) -> &[f32] {
        self.bounds
    }

    /// A block's final logits. One that ends up below `floor` may be left higher, but below it.
    #[inline(always)]
    fn open<'b>(
        &'b self,
        index: usize,
        edits: Edits<'_>,
        floor: f32,
        buffer: &'b mut Block,
    ) -> &'b [f32; BLOCK] {
        let raw = self.logits.slice(index * BLOCK..self.len().min((index + 1) * BLOCK));
        let words = self.overlay.allowed.map(|words| &words[index * WORDS..][..WORDS]);
        let words = words.filter(|words| words.iter().any(|&word| word != u32::MAX));
        if let (Logits::F32(raw), None, true) = (raw, words, edits.is_empty())
            && let Ok(block) = raw.try_into()
        {
            return block;
        }
        self.open_copy(raw, words, edits, floor, buffer)
    }

    fn open_copy<'b>(
        &self,
        raw: Logits<'_>,
        words: Option<&[u32]>,
        edits: Edits<'_>,
        floor: f32,
        buffer: &'b mut Block,
    ) -> &'b [f32; BLOCK] {
        kernels::widen(raw, &mut buffer.0);
        if raw.len() < BLOCK {
            buffer.0[raw.len()..].fill(MASKED);
        }
        if let Some(words) = words {
            kernels::mask(buffer, words);
        }
        let formula = self.overlay.formula;
        if edits.adjustments.is_empty() && !formula.rewards_repeats() {
            lower(&mut buffer.0, edits.counts, floor, formula);
        } else {
            for edit in edits {
                let logit = &mut buffer.0[edit.token() as usize % BLOCK];
                *logit = formula.apply(&edit, *logit);
            }
        }
        &buffer.0
    }

    pub fn block<'b>(&'b self, index: usize, buffer: &'b mut Block) -> &'b [f32; BLOCK] {
        let first = (index * BLOCK) as u32;
        let edits = { self.overlay.edits }.advance(first, first + BLOCK as u32);
        self.open(index, edits, MASKED, buffer)
    }

    /// Opens, in order, each block that may hold a logit from `floor` up.
    pub fn for_each_block(&self, floor: f32, visit: &mut dyn FnMut(usize, &[f32; BLOCK])) {
        let floor = with_zeros(floor);
        let (mut rest, mut buffer) = (self.overlay.edits, Block::default());
        for (group, bounds) in self.bounds.chunks(u64::BITS as usize).enumerate() {
            for bit in set_bits(kernels::at_least(bounds, floor)) {
                let index = group * u64::BITS as usize + bit;
                let first = (index * BLOCK) as u32;
                let edits = rest.advance(first, first + BLOCK as u32);
                visit(index, self.open(index, edits, floor, &mut buffer));
            }
        }
    }

    /// The final logit of one token.
    pub fn logit(&self, token: u32) -> f32 {
        flush(self.block(token as usize / BLOCK, &mut Block::default())[token as usize % BLOCK])
    }

    /// The best token and its logit, unless all are masked.
    pub fn best(&self) -> Option<(u32, f32)> {
        let leader = |index: usize, block: &[f32; BLOCK], top: f32| {
            let lane = match top {
                0.0 => block.iter().position(|&logit| flush(logit) == 0.0),
                _ => kernels::nth_equal(block, top, 1),
            };
            ((index * BLOCK + lane.unwrap_or(0)) as u32, top)
        };
        // The block with the highest bound gives a floor that few others reach.
        let highest = kernels::maximum(self.bounds);
        let first = kernels::nth_equal(self.bounds, highest, 1).filter(|_| highest > MASKED)?;
        let mut buffer = Block::default();
        let block = self.block(first, &mut buffer);
        let mut best = leader(first, block, flush(kernels::maximum(block)));
        if best.1 == highest && highest != 0.0 {
            return Some(best);
        }
        self.for_each_block(best.1, &mut |index, block| {
            let top = flush(kernels::maximum(block));
            if top > best.1 || (top == best.1 && index < best.0 as usize / BLOCK) {
                best = leader(index, block, top);
            }
        });
        Some(best).filter(|best| best.1 > MASKED)
    }
}

/// Applies penalties that only lower logits, to those that reach `floor`. This is the usual case,
/// and the one in which a long history must cost next to nothing.
#[inline]
fn lower(block: &mut [f32; BLOCK], counts: &[Count], floor: f32, formula: &Formula) {
    const GROUP: usize = u64::BITS as usize;
    let lane = |seen: &Count| seen.token as usize % BLOCK;
    if counts.len() > 16 {
        let groups = block.as_chunks::<GROUP>().0;
        let hits: [u64; BLOCK / GROUP] =
            std::array::from_fn(|group| kernels::at_least(&groups[group], floor));
        // Looking up the few logits that matter beats walking through the many counts.
        if 4 * hits.iter().map(|hits| hits.count_ones() as usize).sum::<usize>() < counts.len() {
            for at in (0..)
                .zip(hits)
                .flat_map(|(group, hits)| set_bits(hits).map(move |bit| group * GROUP + bit))
            {
                if let Ok(found) = counts.binary_search_by_key(&at, lane) {
                    block[at] = formula.penalise_seen(counts[found], block[at]);
                }
            }
            return;
        }
    }
    for seen in counts {
        if block[lane(seen)] >= floor {
            block[lane(seen)] = formula.penalise_seen(*seen, block[lane(seen)]);
        }
    }
}

fn set_bits(mut bits: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lowest = (bits != 0).then_some(bits.trailing_zeros() as usize);
        bits &= bits.wrapping_sub(1);
        lowest
    })
}

/// Lowers a floor near zero past all that counts as zero, and keeps it above the masks.
pub(super) fn with_zeros(floor: f32) -> f32 {
    if flush(floor) == 0.0 { (-f32::MIN_POSITIVE).next_up() } else { floor.max(f32::MIN) }
}
