//! The methods of Bytes.

use base64::Engine;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use sha2::{Digest, Sha256};

use super::list::bounds;
use super::{Answer, Fault, Group, Saturated};
use crate::value::{Bytes, Crash, List, Ref, Text, Value, check_size};

pub(super) static BYTES: Group = primitives! {
    "std.prelude.Bytes.";
    layout "InvalidEncoding" is "(Text)";
    "length" "(Bytes) Integer" => <[u8]>::len,
    "is_empty" "(Bytes) Boolean" => <[u8]>::is_empty,
    "to_text" "(Bytes) Text ! InvalidEncoding" => to_text,
    "to_base64" "(Bytes) Text" => to_base64,
    "sha256" "(Bytes) Text" => sha256,
    "at" "(Bytes, Integer) Integer?" =>
        |bytes: &[u8], index: Saturated| bytes.get(index.0 as usize).map(|&byte| i64::from(byte)),
    "slice" "(Bytes, Integer, Integer) Bytes" =>
        |bytes: Ref, start, stop| bytes.cast::<Bytes>().slice(bounds(start, stop, bytes.bytes().len())),
    "to_integers" "(Bytes) List<Integer>" => to_integers,
};

/// Writes padding, and reads with or without it.
const BASE64: GeneralPurpose = GeneralPurpose::new(
    &base64::alphabet::STANDARD,
    GeneralPurposeConfig::new()
        .with_decode_padding_mode(DecodePaddingMode::Indifferent)
        .with_decode_allow_trailing_bits(true),
);

pub(super) fn invalid_encoding(detail: impl ToString) -> Fault {
    Fault::Failure(Value::record([detail.to_string().into()]))
}

fn to_text(bytes: &[u8]) -> Answer<Text> {
    str::from_utf8(bytes).map(Text::new).map_err(invalid_encoding)
}

fn sha256(bytes: &[u8]) -> Text {
    let digest = Sha256::digest(bytes);
    let digits: [u8; 64] = std::array::from_fn(|index| {
        b"0123456789abcdef"[usize::from(digest[index / 2] >> (4 - index % 2 * 4) & 15)]
    });
    Text::new(str::from_utf8(&digits).expect("digits are ASCII"))
}

fn to_integers(bytes: &[u8]) -> Result<List, Crash> {
    check_size(bytes.len() * 8)?;
    Ok(bytes.iter().map(|&byte| i64::from(byte)).collect())
}

pub(super) fn to_base64(bytes: &[u8]) -> String {
    BASE64.encode(bytes)
}

/// Skips spaces and line breaks.
pub(super) fn from_base64(text: &str) -> Option<Vec<u8>> {
    let symbols: Vec<u8> = text.bytes().filter(|byte| !b" \r\n".contains(byte)).collect();
    BASE64.decode(symbols).ok()
}
