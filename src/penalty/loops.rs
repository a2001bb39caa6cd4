//! Notices that an output has fallen into a loop.

use super::repeats::for_each_repeat;
use crate::limits;
use crate::params::RepetitionDetection;

/// Whether `output` ends with `min_count` copies of a pattern of an allowed size.
pub(crate) fn ends_in_a_loop(output: &[u32], rule: RepetitionDetection) -> bool {
    let further_copies = rule.min_count as usize - 1;
    let largest = (rule.max_pattern_size as usize).min(output.len() / (further_copies + 1));
    let mut is_loop = false;
    // The copies of a pattern are one long match with what stands a pattern before.
    let visit = |size: usize, length: usize| {
        is_loop |= size >= rule.min_pattern_size as usize && length >= size * further_copies;
    };
    for_each_repeat(
        output,
        largest,
        1..=largest * further_copies,
        &mut [0; limits::PATTERN + 1],
        visit,
    );
    is_loop
}
