//! `std.encoding` and `std.unicode`.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

use super::bytes::{from_base64, invalid_encoding};
use super::{Answer, Group, Saturated};
use crate::value::{Bytes, Crash, Draft, Items, Text, check_size};

pub(super) static ENCODING: Group = primitives! {
    "std.encoding.";
    "escape_url" "(Text) Text" => escape_url,
    "unescape_url" "(Text) Text ! InvalidEncoding" => unescape_url,
    "to_hex" "(Bytes) Text" => to_hex,
    "from_hex" "(Text) Bytes ! InvalidEncoding" =>
        |text: &str| decoded(from_hex(text), "expected pairs of hexadecimal digits"),
    "from_base64" "(Text) Bytes ! InvalidEncoding" =>
        |text: &str| decoded(from_base64(text), "expected base64"),
    "bytes_of" "(List<Integer>) Bytes ! InvalidEncoding" => bytes_of,
    "joined" "(List<Bytes>) Bytes" => joined,
    "lossy_text" "(Bytes) Text" => |bytes: &[u8]| Text::new(&String::from_utf8_lossy(bytes)),
};

pub(super) static UNICODE: Group = primitives! {
    "std.unicode.";
    "code_point" "(Text) Integer?" => |text: &str| text.chars().next().map(|it| it as i64),
    "from_code_point" "(Integer) Text?" => from_code_point,
    "is_letter" "(Text) Boolean" => |text: &str| is_all(text, char::is_alphabetic),
    "is_digit" "(Text) Boolean" => |text: &str| is_all(text, |it| it.is_ascii_digit()),
    "is_letter_or_digit" "(Text) Boolean" =>
        |text: &str| is_all(text, |it| it.is_alphabetic() || it.is_ascii_digit()),
    "is_space" "(Text) Boolean" => |text: &str| is_all(text, char::is_whitespace),
    "is_upper" "(Text) Boolean" => |text: &str| is_all(text, char::is_uppercase),
    "is_lower" "(Text) Boolean" => |text: &str| is_all(text, char::is_lowercase),
};

/// All but the unreserved characters of RFC 3986.
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

fn escape_url(text: &str) -> Result<Draft, Crash> {
    let mut draft = Draft::new();
    draft.extend(utf8_percent_encode(text, RESERVED));
    draft.check_size().map(|()| draft)
}

fn unescape_url(text: &str) -> Answer<Text> {
    percent_decode_str(text).decode_utf8().map(|text| Text::new(&text)).map_err(invalid_encoding)
}

fn to_hex(bytes: &[u8]) -> Result<Draft, Crash> {
    let mut draft = Draft::sized(2 * bytes.len())?;
    let digits = bytes.iter().flat_map(|byte| [byte >> 4, byte & 15]);
    draft.extend(digits.filter_map(|digit| char::from_digit(digit.into(), 16)));
    Ok(draft)
}

fn from_hex(text: &str) -> Option<Vec<u8>> {
    let digit = |byte: u8| char::from(byte).to_digit(16);
    let (pairs, []) = text.as_bytes().as_chunks() else { return None };
    pairs.iter().map(|&[high, low]| Some((digit(high)? << 4 | digit(low)?) as u8)).collect()
}

fn decoded(bytes: Option<Vec<u8>>, detail: &str) -> Answer<Bytes> {
    bytes.map(Bytes::from).ok_or_else(|| invalid_encoding(detail))
}

fn bytes_of(numbers: Items<'_>) -> Answer<Bytes> {
    let bytes = numbers.iter().map(|number| number.integer().saturated().try_into().ok());
    decoded(bytes.collect(), "a byte is a number from 0 to 255")
}

fn joined(parts: Items<'_>) -> Result<Bytes, Crash> {
    let mut all = Vec::with_capacity(check_size(parts.iter().map(|it| it.bytes().len()).sum())?);
    parts.iter().for_each(|part| all.extend_from_slice(part.bytes()));
    Ok(all.into())
}

fn from_code_point(number: Saturated) -> Option<Text> {
    char::from_u32(number.0.try_into().ok()?).map(Text::from)
}

#[inline]
fn is_all(text: &str, is_member: impl Fn(char) -> bool) -> bool {
    !text.is_empty() && text.chars().all(is_member)
}
