//! Finds where a list's ending has occurred before.
//!
//! This is the Z-algorithm, run backwards. A match at `distance` says that the tokens there are a
//! copy of the ending, so the matches inside that copy are known from those found nearer the end,
//! and the search takes linear time. Only places that hold the last token, or the last two, are
//! of interest, and a SIMD comparison skips the rest.

use std::ops::RangeInclusive;

use crate::kernels;

/// Calls `visit(distance, length)`, nearest first, for each distance from 1 to `furthest` at which
/// the last `length` tokens also occur. A length is capped at the end of `wanted`, and one below its
/// start may be left out. `lengths` is scratch space, indexed by distance.
pub(super) fn for_each_repeat(
    tokens: &[u32],
    furthest: usize,
    wanted: RangeInclusive<usize>,
    lengths: &mut [u32],
    mut visit: impl FnMut(usize, usize),
) {
    let Some((&last, before)) = tokens.split_last() else { return };
    let back = |distance: usize| tokens[before.len() - distance];
    let (shortest, longest) = wanted.into_inner();
    // In ordinary text a token has many earlier places, and a pair has few.
    let compared = if shortest.min(longest) >= 2 { 2 } else { 1 };
    // The match that reaches furthest back so far.
    let (mut from, mut to) = (0, 0);
    let first = before.len().saturating_sub(furthest).max(compared - 1);
    let places = before.get(first..).unwrap_or_default();
    for (group, part) in places.rchunks(u64::BITS as usize).enumerate() {
        let mut hits = kernels::equal_ids(part, last);
        if compared == 2 && hits != 0 {
            let end = before.len() - group * u64::BITS as usize - 1;
            hits &= kernels::equal_ids(&before[end - part.len()..end], back(1));
        }
        while hits != 0 {
            let lane = hits.ilog2() as usize;
            hits ^= 1 << lane;
            let distance = group * u64::BITS as usize + part.len() - lane;
            let mut length = compared.min(longest);
            if distance + length < to {
                debug_assert_eq!(back(distance - from), last, "so that length is of this call");
                length = (lengths[distance - from] as usize).min(to - distance);
            }
            if distance + length >= to {
                let most = longest.min(tokens.len() - distance);
                while length < most && back(length) == back(distance + length) {
                    length += 1;
                }
                (from, to) = (distance, distance + length);
            }
            lengths[distance] = length as u32;
            visit(distance, length);
        }
    }
}
