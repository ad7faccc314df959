//! The methods of Text.

use std::ops::Range;

use memchr::memmem;

use super::list::bounds;
use super::search::{each_piece, find};
use super::{Answer, Fault, Group, Saturated, regex};
use crate::operations::parse_float;
use crate::value::{Bytes, Crash, Decimal, Draft, Integer, List, Text, Value, check_size, is_same};

pub(super) static TEXT: Group = primitives! {
    "std.prelude.Text.";
    layout "InvalidNumber" is "(Text)";
    "length" "(Text) Integer" => Text::characters,
    "is_empty" "(Text) Boolean" => str::is_empty,
    "trim" "(Text) Text" => trim,
    "trim_start" "(Text) Text" => |text: Text| keep(text, str::trim_start),
    "trim_end" "(Text) Text" => |text: Text| keep(text, str::trim_end),
    "to_lower" "(Text) Text" => Text::lower,
    "to_upper" "(Text) Text" => Text::upper,
    "split" "(Text, Text) List<Text>" => split,
    "lines" "(Text) List<Text>" => lines,
    "characters" "(Text) List<Text>" => characters,
    "to_list" "(Text) List<Text>" => characters,
    "contains" "(Text, Text) Boolean" => |text: &str, part: &str| find(text, part).is_some(),
    "starts_with" "(Text, Text) Boolean" => starts_with,
    "ends_with" "(Text, Text) Boolean" => ends_with,
    "index_of" "(Text, Text) Integer?" => index_of,
    "replace" "(Text, Text, Text) Text" => replace,
    "pad_left" "(Text, Integer) Text" => pad_left,
    "pad_right" "(Text, Integer) Text" => pad_right,
    "repeat" "(Text, Integer) Text" => repeat,
    "take" "(Text, Integer) Text" => take,
    "drop" "(Text, Integer) Text" => skip,
    "reversed" "(Text) Text" => reversed,
    "matches" "(Text, Text) Boolean" => regex::matches_whole,
    "to_integer" "(Text) Integer ! InvalidNumber" => |text: &Text| parsed(text, Integer::parse(text)),
    "to_decimal" "(Text) Decimal ! InvalidNumber" => |text: &Text| parsed(text, Decimal::parse(text, false)),
    "to_float" "(Text) Float ! InvalidNumber" => |text: &Text| parsed(text, parse_float(text)),
    "to_bytes" "(Text) Bytes" => |text: &str| Bytes::from(text.as_bytes().to_vec()),
    "slice" "(Text, Integer, Integer) Text" => slice,
    "last_index_of" "(Text, Text) Integer?" => last_index_of,
    "without_prefix" "(Text, Text) Text" =>
        |text, prefix: &str| keep(text, |text| text.strip_prefix(prefix).unwrap_or(text)),
    "without_suffix" "(Text, Text) Text" =>
        |text, suffix: &str| keep(text, |text| text.strip_suffix(suffix).unwrap_or(text)),
    "split_once" "(Text, Text) Pair<Text, Text>?" => split_once,
    "words" "(Text) List<Text>" => words,
};

/// A shorter text is not expected to split into many pieces.
const FEW_PIECES: usize = 24;

/// Where a part of a text lies within it.
#[inline]
pub(super) fn span(text: &str, part: &str) -> Range<usize> {
    let start = part.as_ptr() as usize - text.as_ptr() as usize;
    start..start + part.len()
}

#[inline]
fn keep(text: Text, part: impl Fn(&str) -> &str) -> Text {
    let range = span(&text, part(&text));
    text.slice_bytes(range)
}

#[inline]
fn trim(text: Text) -> Text {
    let is_kept = |byte: Option<&u8>| byte.is_some_and(u8::is_ascii_graphic);
    if is_kept(text.as_bytes().first()) && is_kept(text.as_bytes().last()) {
        return text;
    }
    keep(text, str::trim)
}

fn starts_with(text: &str, prefix: &str) -> bool {
    text.as_bytes().get(..prefix.len()).is_some_and(|start| is_same(start, prefix.as_bytes()))
}

fn ends_with(text: &str, suffix: &str) -> bool {
    let start = text.len().saturating_sub(suffix.len());
    is_same(&text.as_bytes()[start..], suffix.as_bytes())
}

fn split(text: &Text, separator: &str) -> Result<List, Crash> {
    if separator.is_empty() {
        return characters(text);
    }
    let mut pieces = List::with_capacity(if text.len() < FEW_PIECES { 0 } else { 12 }, false);
    each_piece(text, separator, |piece| pieces.push(text.copy_of(piece)));
    Ok(pieces)
}

fn lines(text: &Text) -> List {
    text.lines().map(|line| text.copy_of(span(text, line))).collect()
}

fn characters(text: &Text) -> Result<List, Crash> {
    check_size(text.characters() * 8)?;
    if text.is_ascii() {
        return Ok(text.bytes().map(|byte| Text::from(char::from(byte & 0x7F))).collect());
    }
    let mut rest = text.chars();
    Ok((0..text.characters()).map(|_| Text::from(rest.next().unwrap_or_default())).collect())
}

/// The index of the character at an offset.
pub(super) fn index_at(text: &Text, offset: usize) -> usize {
    if text.is_ascii() { offset } else { text[..offset].chars().count() }
}

fn index_of(text: &Text, part: &str) -> Option<usize> {
    find(text, part).map(|offset| index_at(text, offset))
}

fn replace(text: Text, old: &str, new: &str) -> Result<Text, Crash> {
    if old.is_empty() || find(&text, old).is_none() {
        return Ok(text);
    }
    if let (&[old], &[new]) = (old.as_bytes(), new.as_bytes())
        && let Some(replaced) = text.ascii_replaced(old, new)
    {
        return Ok(replaced);
    }
    if check_size(text.len().saturating_mul(new.len().max(1))).is_err() {
        let times = memmem::find_iter(text.as_bytes(), old).count();
        check_size(text.len() - times * old.len() + times * new.len())?;
    }
    let mut draft = Draft::sized(text.len())?;
    each_piece(&text, old, |piece| {
        if piece.start > 0 {
            draft.put(new);
        }
        draft.put(&text[piece]);
    });
    Ok(draft.into())
}

/// The spaces that a text lacks.
#[inline(always)]
fn padding(text: &Text, width: i64) -> Result<Text, Crash> {
    const SPACES: &str = "                                ";
    let missing = (width.max(0) as usize).saturating_sub(text.characters());
    match SPACES.get(..missing) {
        Some(spaces) => Ok(Text::new(spaces)),
        None => repeat(" ", missing as i64).map(Text::from),
    }
}

fn pad_left(text: Text, width: i64) -> Result<Text, Crash> {
    if width <= text.characters() as i64 {
        return Ok(text);
    }
    let mut padded = padding(&text, width)?;
    padded.push_str(&text)?;
    Ok(padded)
}

fn pad_right(mut text: Text, width: i64) -> Result<Text, Crash> {
    text.push_str(&padding(&text, width)?)?;
    Ok(text)
}

fn repeat(text: &str, times: i64) -> Result<Draft, Crash> {
    let size = text.len().saturating_mul(times.max(0) as usize);
    let mut draft = Draft::sized(size)?;
    if let &[byte] = text.as_bytes() {
        // SAFETY: a text of one byte is ASCII.
        unsafe { draft.as_mut_vec().resize(size, byte) };
        return Ok(draft);
    }
    draft.put(if size == 0 { "" } else { text });
    while draft.len() < size {
        let more = draft.len().min(size - draft.len());
        draft.extend_from_within(..more);
    }
    Ok(draft)
}

fn take(text: Text, length: Saturated) -> Text {
    let stop = length.clamped(text.characters());
    text.slice(0..stop)
}

fn skip(text: Text, length: Saturated) -> Text {
    let stop = text.characters();
    text.slice(length.clamped(stop)..stop)
}

fn slice(text: Text, start: Saturated, stop: Saturated) -> Text {
    let range = bounds(start, stop, text.characters());
    text.slice(range)
}

fn last_index_of(text: &Text, part: &str) -> Option<usize> {
    let offset = memmem::rfind(text.as_bytes(), part.as_bytes())?;
    Some(text.characters() - text[offset..].chars().count())
}

fn split_once(text: Text, separator: &str) -> Option<Value> {
    let offset = find(&text, separator)?;
    let (before, after) = (text.copy_of(0..offset), offset + separator.len()..text.len());
    Some(Value::record([before.into(), text.slice_bytes(after).into()]))
}

fn words(text: &Text) -> List {
    text.split_whitespace().map(|word| text.copy_of(span(text, word))).collect()
}

fn reversed(text: &Text) -> Text {
    text.ascii_reversed().unwrap_or_else(|| {
        let mut draft = Draft::new();
        // SAFETY: each character is turned back after the whole has been turned.
        let bytes = unsafe { draft.as_mut_vec() };
        bytes.extend(text.bytes().rev());
        let mut start = 0;
        for index in 0..bytes.len() {
            // A character's first byte now comes last.
            if bytes[index] as i8 >= -0x40 {
                bytes.swap(start, index);
                if index - start == 3 {
                    bytes.swap(start + 1, index - 1);
                }
                start = index + 1;
            }
        }
        draft.into()
    })
}

/// The value, or else a failure whose one field is the text that it was not read from.
#[inline]
pub(super) fn parsed<T>(text: &Text, value: Option<T>) -> Answer<T> {
    value.ok_or_else(|| Fault::Failure(Value::record([text.clone().into()])))
}
