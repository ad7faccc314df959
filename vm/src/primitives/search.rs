//! Finding a part in a text.

use std::ops::Range;

use memchr::memmem;

use crate::value::is_same;

/// Below this length, looking at each place is faster than preparing a search.
const SHORT_SEARCH: usize = 128;

/// The offset of the first occurrence.
#[inline]
pub(super) fn find(text: &str, part: &str) -> Option<usize> {
    let (text, part) = (text.as_bytes(), part.as_bytes());
    match part {
        [] => Some(0),
        [byte] if text.len() < 8 => text.iter().position(|it| it == byte),
        [byte] if text.len() > 32 => memchr::memchr(*byte, text),
        _ if text.len() < SHORT_SEARCH => find_by_ends(text, part),
        _ => memmem::find(text, part),
    }
}

/// Tries eight places at a time for the part's first and last bytes.
#[inline]
fn find_by_ends(text: &[u8], part: &[u8]) -> Option<usize> {
    let (first, last, reach) = (*part.first()?, *part.last()?, part.len() - 1);
    let places = text.len().checked_sub(reach)?;
    let is_at = |place: usize| is_same(&text[place..=place + reach], part);
    let Some(last_start) = places.checked_sub(8) else {
        return (0..places).find(|&place| text[place] == first && is_at(place));
    };
    let mut start = 0;
    loop {
        let mut hits = marks(text[start..].first_chunk()?, first)
            & marks(text[start + reach..].first_chunk()?, last);
        while hits != 0 {
            let place = start + hits.trailing_zeros() as usize / 8;
            if is_at(place) {
                return Some(place);
            }
            hits &= hits - 1;
        }
        if start == last_start {
            return None;
        }
        start = last_start.min(start + 8);
    }
}

/// The top bit of each byte that is the wanted one, the first byte lowest.
#[inline(always)]
fn marks(chunk: &[u8; 8], wanted: u8) -> u64 {
    const LOW: u64 = u64::from_ne_bytes([0x7F; 8]);
    let difference = u64::from_le_bytes(*chunk) ^ u64::from_ne_bytes([wanted; 8]);
    !(((difference & LOW) + LOW) | difference | LOW)
}

/// Visits the pieces between the occurrences of a separator that is not empty.
#[inline]
pub(super) fn each_piece(text: &str, separator: &str, mut visit: impl FnMut(Range<usize>)) {
    let mut start = 0;
    let mut found = |offset: usize| {
        visit(start..offset);
        start = offset + separator.len();
    };
    match *separator.as_bytes() {
        [byte] => each_offset(text.as_bytes(), byte, found),
        _ if text.len() < SHORT_SEARCH => {
            let mut searched = 0;
            while let Some(offset) = find(&text[searched..], separator) {
                found(searched + offset);
                searched += offset + separator.len();
            }
        }
        _ => memmem::find_iter(text.as_bytes(), separator).for_each(found),
    }
    visit(start..text.len());
}

/// Finds a byte eight at a time. Separators lie close together, where `memchr` would start anew
/// for each.
#[inline]
fn each_offset(bytes: &[u8], wanted: u8, mut visit: impl FnMut(usize)) {
    let (chunks, rest) = bytes.as_chunks();
    for (index, chunk) in chunks.iter().enumerate() {
        let mut hits = marks(chunk, wanted);
        while hits != 0 {
            visit(index * 8 + hits.trailing_zeros() as usize / 8);
            hits &= hits - 1;
        }
    }
    let offsets = bytes.len() - rest.len()..bytes.len();
    offsets.filter(|&offset| bytes[offset] == wanted).for_each(visit);
}
