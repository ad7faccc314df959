//! Texts made of parts. Texts, Integers and Decimals describe themselves, so they need no types.

use super::text::copy_bytes;
use super::{Crash, Draft, Handle, Items, Ref, Text, Word, check_size};

/// With more parts than this, the result is measured first, so that it is allocated once.
const MANY_PARTS: usize = 64;

/// The bytes of a short text, or the digits of a small natural number, from the top of a word
/// down, and how many they are.
#[inline(always)]
pub(super) fn spelling(word: Word) -> Option<(u64, usize)> {
    if word.is_short_text() {
        return Some((word.0 & !0xFF, usize::from(word.0 as u8 >> 5)));
    }
    if !word.is_small() || word.0 >= 2 * 100_000_000 {
        return None;
    }
    // Halves the number of digits in each lane three times, dividing by multiplication.
    let number = word.0 >> 1;
    let fours = (number / 10_000) << 32 | (number % 10_000);
    let hundreds = (fours * 10_486) >> 20 & 0x7F_0000_007F;
    let twos = hundreds << 16 | (fours - 100 * hundreds);
    let tens = (twos * 103) >> 10 & 0x000F_000F_000F_000F;
    let digits = tens << 8 | (twos - 10 * tens);
    let zeros = (digits | 1).leading_zeros() & !7;
    Some(((digits | 0x3030_3030_3030_3030) << zeros, 8 - zeros as usize / 8))
}

impl Draft {
    /// Appends a Text, an Integer or a Decimal.
    #[inline(always)]
    fn put_scalar(&mut self, part: Ref<'_>) -> Result<(), Crash> {
        match spelling(part.word()) {
            // SAFETY: a spelling is whole characters.
            Some((bytes, length)) => unsafe { super::draft::put_word(self, bytes, length) },
            None if Text::accepts(part) => {
                let text = part.text();
                check_size(self.len() + text.len())?;
                self.put(&text);
            }
            None => self.put_number(part),
        }
        Ok(())
    }

    #[inline(never)]
    fn put_number(&mut self, number: Ref<'_>) {
        match number.try_decimal() {
            Some(decimal) => decimal.write(self),
            None => number.integer().write(self),
        }
    }

    /// Appends Texts, Integers and Decimals.
    #[inline(always)]
    pub fn put_scalars(&mut self, parts: Items<'_>) -> Result<(), Crash> {
        for part in parts.iter() {
            self.put_scalar(part)?;
        }
        Ok(())
    }
}

impl Text {
    /// Texts, Integers and Decimals, one after another.
    #[inline(always)]
    pub fn concatenated(parts: Items<'_>) -> Result<Text, Crash> {
        // Most results are names and numbers that fit the word, so it is filled first.
        let (mut bytes, mut length, mut taken) = (0, 0, 0);
        while let Some((more, added)) = parts.words().get(taken).copied().and_then(spelling)
            && length + added < 8
        {
            (bytes, length, taken) = (bytes | more >> (8 * length), length + added, taken + 1);
        }
        if taken == parts.len() {
            // SAFETY: the word holds whole characters, and their length.
            return Ok(unsafe {
                Text::from_word(Word(bytes | (length as u64) << 5 | Word::TEXT_MARK))
            });
        }
        let mut draft = Draft::new();
        if parts.len() > MANY_PARTS {
            draft.reserve(size_of_texts(parts)?);
        }
        // SAFETY: the word holds whole characters.
        unsafe { super::draft::put_word(&mut draft, bytes, length) };
        draft.put_scalars(parts.part(taken..parts.len()))?;
        Ok(draft.finish())
    }

    /// Texts with a separator between them.
    pub fn separated(parts: Items<'_>, separator: &Text) -> Result<Text, Crash> {
        let Some(first) = parts.get(0).filter(|_| !separator.is_empty()) else {
            return Text::concatenated(parts);
        };
        if parts.len() > MANY_PARTS {
            return many_separated(parts, separator);
        }
        let mut draft = Draft::new();
        draft.put_scalar(first)?;
        for part in parts.iter().skip(1) {
            draft.put_scalar(separator.view())?;
            draft.put_scalar(part)?;
        }
        Ok(draft.finish())
    }
}

/// Measures the result, and then writes it without further checks.
fn many_separated(parts: Items<'_>, separator: &Text) -> Result<Text, Crash> {
    let gaps = parts.len() - 1;
    let (mut bytes, mut characters) = (gaps * separator.len(), gaps * separator.characters());
    for part in parts.iter().map(Ref::text) {
        (bytes, characters) = (bytes + part.len(), characters + part.characters());
    }
    let mut joined = Vec::<u8>::with_capacity(check_size(bytes)? + 8);
    // SAFETY: there is room for the texts, which are whole characters, and for a word beyond.
    unsafe {
        let mut end = write_text(joined.as_mut_ptr(), &parts.at(0).text());
        for part in parts.iter().skip(1) {
            end = write_text(write_text(end, separator), &part.text());
        }
        joined.set_len(bytes);
        Ok(Text::adopt(String::from_utf8_unchecked(joined), characters))
    }
}

/// Gives the address after the text. A short one is written as a whole word.
#[inline(always)]
unsafe fn write_text(target: *mut u8, text: &Text) -> *mut u8 {
    let word = text.view().word();
    // SAFETY: the caller has room for the text, and for a word.
    unsafe {
        if word.is_short_text() {
            target.cast::<[u8; 8]>().write(word.0.to_be_bytes());
        } else {
            copy_bytes(text.as_bytes(), target);
        }
        target.add(text.len())
    }
}

fn size_of_texts(parts: Items<'_>) -> Result<usize, Crash> {
    let size = |part: Ref<'_>| if Text::accepts(part) { part.text().len() } else { 0 };
    // A whole word is written for the last part, however short it is.
    check_size(parts.iter().map(size).sum::<usize>() + 8)
}
