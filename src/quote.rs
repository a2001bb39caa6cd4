//! Says where a quote from a text may begin and end: at the edge of a word, or of any character in
//! a script that is written without spaces.

use std::ops::Range;

/// The most characters in a source.
pub(crate) const MAX_SOURCE: usize = 200_000;

/// Whether a character is a word by itself: punctuation, a symbol, or a character of a script
/// without spaces.
pub(crate) fn stands_alone(character: char) -> bool {
    match u32::from(character) {
        0..=0x2FF => !character.is_alphanumeric() && character != '_',
        // The punctuation of Greek, Armenian, Arabic, Devanagari and Ethiopic.
        0x37E | 0x589 | 0x60C | 0x61B | 0x61F | 0x6D4 | 0x964 | 0x965 | 0x1360..=0x1368 => true,
        // Thai, Lao, Tibetan, Myanmar and Khmer.
        0xE00..=0x109F | 0x1780..=0x17FF => true,
        // Symbols, kana and Han. The joiners at U+200C and U+200D belong to their word.
        0x2010..=0x9FFF | 0xF900..=0xFAFF | 0xFE10..=0xFE6F | 0xFF00..=0xFFEF | 0x1F000.. => true,
        _ => false,
    }
}

fn is_edge(text: &str, at: usize) -> bool {
    let is_in_word = |character: char| !character.is_whitespace() && !stands_alone(character);
    // A joiner, a variation selector or a skin tone is a part of one emoji.
    let attaches =
        |character| matches!(character, '\u{200D}' | '\u{FE0F}' | '\u{1F3FB}'..='\u{1F3FF}');
    let is_in_emoji =
        at > 0 && (text[..at].ends_with('\u{200D}') || text[at..].starts_with(attaches));
    let has_gap = at == text.len()
        || text[..at].ends_with(char::is_whitespace)
        || text[at..].starts_with(char::is_whitespace);
    (has_gap || !is_in_emoji)
        && !(text[..at].ends_with(is_in_word) && text[at..].starts_with(is_in_word))
}

/// The words of `text`, each with the whitespace before it.
#[cfg(feature = "grammar")]
pub(crate) fn words(text: &str) -> impl Iterator<Item = &str> {
    let ends = text.char_indices().filter(|(_, last)| !last.is_whitespace());
    let ends = ends.map(|(at, last)| at + last.len_utf8()).filter(|&end| is_edge(text, end));
    ends.scan(0, |start, end| Some(&text[std::mem::replace(start, end)..end]))
}

/// The first place at which `quote` stands in `source`.
pub(crate) fn find(source: &str, quote: &str) -> Option<Range<usize>> {
    let mut places = source.char_indices().map(|(start, _)| start..start + quote.len());
    places.find(|place| {
        !quote.is_empty()
            && source[place.start..].starts_with(quote)
            && is_edge(source, place.start)
            && is_edge(source, place.end)
    })
}
