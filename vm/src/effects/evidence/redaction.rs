//! `--redact`: finding secrets by name, masking them wherever they occur, and matching a call
//! against an entry that has masks in it.

use std::collections::BTreeSet;

use aho_corasick::{AhoCorasick, MatchKind};
use base64::prelude::{BASE64_STANDARD, Engine};

use super::tokens::{nesting, next_value, quoted, tokens, unquoted};

pub const MASK: &str = "<redacted>";

#[derive(Default)]
pub struct Secrets(BTreeSet<String>);

impl Secrets {
    pub fn learn(&mut self, secret: &str) {
        let escaped = quoted(secret);
        let token = ["Bearer ", "Basic "].iter().find_map(|scheme| secret.strip_prefix(scheme));
        let forms = [secret, secret.trim(), &escaped[1..escaped.len() - 1], token.unwrap_or("")];
        self.0.extend(forms.into_iter().filter(|form| !form.is_empty()).map(str::to_owned));
    }

    /// The arguments with a mask for each parameter, key or field that has one of those names.
    pub fn take_from(&mut self, arguments: &str, names: &[String]) -> String {
        let mut result = String::new();
        let mut tokens = tokens(arguments).peekable();
        while let Some(token) = tokens.next() {
            result += token;
            let is_named = |key: &str| names.iter().any(|name| name.eq_ignore_ascii_case(key));
            if tokens.peek() == Some(&":") && unquoted(token).is_some_and(|key| is_named(&key)) {
                result.extend(tokens.next());
                result += &quoted(MASK);
                let value = next_value(&mut tokens);
                let leaves = (0..value.len()).filter(|at| value.get(at + 1) != Some(&":"));
                leaves.filter_map(|at| unquoted(value[at])).for_each(|text| self.learn(&text));
            }
        }
        result
    }

    /// `None` when there is nothing to mask.
    pub fn masker(&self) -> Option<Masker> {
        let mut builder = AhoCorasick::builder();
        let search = builder.match_kind(MatchKind::LeftmostLongest);
        (!self.0.is_empty()).then(|| Masker {
            search: search.build(&self.0).expect("secrets that fit in memory can be searched for"),
        })
    }
}

pub struct Masker {
    search: AhoCorasick,
}

impl Masker {
    pub fn bytes(&self, bytes: &[u8]) -> Vec<u8> {
        let mut result = Vec::new();
        self.search.replace_all_with_bytes(bytes, &mut result, |_, _, result| {
            result.extend(MASK.as_bytes());
            true
        });
        result
    }

    /// The text may be the base64 of `Bytes` that hold a secret.
    pub fn text(&self, text: &str) -> String {
        match BASE64_STANDARD.decode(text) {
            Ok(bytes) if self.search.is_match(&bytes) => BASE64_STANDARD.encode(self.bytes(&bytes)),
            _ => String::from_utf8_lossy(&self.bytes(text.as_bytes())).into_owned(),
        }
    }

    /// Masks the strings of a value, but not the names that a replay needs to decode it. A masked
    /// number matches but does not decode, so only arguments have their numbers masked.
    pub fn json(&self, json: &str, masks_numbers: bool) -> String {
        let (mut result, mut depth, mut key) = (String::new(), 0, "");
        let mut tokens = tokens(json).peekable();
        while let Some(token) = tokens.next() {
            depth += nesting(token);
            let is_key = tokens.peek() == Some(&":");
            let is_name = depth == 1 && (is_key || key == "\"kind\"");
            let is_secret = || self.search.find(token).is_some_and(|it| it.len() == token.len());
            match unquoted(token) {
                Some(text) if !is_name && text != MASK => result += &quoted(&self.text(&text)),
                None if masks_numbers && token.parse::<f64>().is_ok() && is_secret() => {
                    result += &quoted(MASK);
                }
                _ => result += token,
            }
            key = if is_key { token } else { key };
        }
        result
    }
}

/// Whether the arguments are the recorded ones. A mask stands for any value, or inside a string
/// for any part of it.
pub fn matches(recorded: &str, arguments: &str) -> bool {
    let mut given = tokens(arguments);
    let fits = tokens(recorded).all(|expected| match unquoted(expected) {
        Some(pattern) if pattern == MASK => !next_value(&mut given).is_empty(),
        Some(pattern) => given.next().and_then(unquoted).is_some_and(|it| fills(&pattern, &it)),
        None => given.next() == Some(expected),
    });
    fits && given.next().is_none()
}

fn fills(pattern: &str, text: &str) -> bool {
    let Some((start, after)) = pattern.split_once(MASK) else { return pattern == text };
    let (middle, end) = after.rsplit_once(MASK).unwrap_or(("", after));
    let inside = text.strip_prefix(start).and_then(|rest| rest.strip_suffix(end));
    let find_all = |inside| {
        middle.split(MASK).try_fold(inside, |rest: &str, part| Some(rest.split_once(part)?.1))
    };
    inside.and_then(find_all).is_some()
}
