//! Sorting for lists that are short or seldom sorted.

use std::cmp::Ordering;

/// An unstable sort. The standard one adds 4 KB of wasm for each type, so there it is a heapsort.
pub(crate) fn sort_by<T>(items: &mut [T], compare: impl Fn(&T, &T) -> Ordering) {
    if cfg!(not(target_arch = "wasm32")) {
        return items.sort_unstable_by(compare);
    }
    // The first half of the turns build the heap, and the others take its top off.
    for turn in (0..items.len() + items.len() / 2).rev() {
        let (mut parent, end) = (turn.saturating_sub(items.len()), turn.min(items.len()));
        if turn < items.len() {
            items.swap(0, turn);
        }
        while 2 * parent + 1 < end {
            let left = 2 * parent + 1;
            let child = left
                + usize::from(left + 1 < end && compare(&items[left], &items[left + 1]).is_lt());
            if compare(&items[parent], &items[child]).is_ge() {
                break;
            }
            items.swap(parent, child);
            parent = child;
        }
    }
}

pub(crate) fn sort_by_key<T, K: Ord>(items: &mut [T], key: impl Fn(&T) -> K) {
    sort_by(items, |a, b| key(a).cmp(&key(b)));
}

pub(crate) fn sorted_set<T: Ord>(mut items: Vec<T>) -> Vec<T> {
    sort_by(&mut items, T::cmp);
    items.dedup();
    items
}
