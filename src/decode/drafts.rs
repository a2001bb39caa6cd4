//! Guesses tokens from earlier repeats in the history (Saxena's prompt lookup).

/// A match of one token is too often chance, and each wrong guess makes a forward pass wider.
const SHORTEST_MATCH: usize = 2;
const LONGEST_MATCH: usize = 8;

/// Guesses `most` tokens from what followed the longest, then latest, match of the history's end.
pub(super) fn draft_from(history: &[u32], most: usize) -> Vec<u32> {
    let (mut longest, mut next) = (SHORTEST_MATCH - 1, None);
    for end in (1..history.len()).rev() {
        if most == 0 || longest == LONGEST_MATCH {
            break;
        }
        let pairs = history[..end].iter().rev().zip(history.iter().rev());
        let length = pairs.take(LONGEST_MATCH).take_while(|(a, b)| a == b).count();
        if length > longest {
            (longest, next) = (length, Some(end));
        }
    }
    // A repeat that runs into the end is a cycle, which goes round again.
    next.map_or(Vec::new(), |next| history[next..].iter().copied().cycle().take(most).collect())
}
