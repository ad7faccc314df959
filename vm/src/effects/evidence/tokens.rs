//! Valid JSON as a flat run of tokens. Recordings compare keys by their order and numbers by their
//! digits, at any depth, and a tree would keep neither.

use std::borrow::Cow;

/// Each string, number, word and mark, without the white space.
pub fn tokens(json: &str) -> impl Iterator<Item = &str> {
    let mut rest = json;
    std::iter::from_fn(move || {
        rest = rest.trim_ascii_start();
        let length = match rest.as_bytes().first()? {
            b'"' => string_length(rest.as_bytes()),
            b'{' | b'}' | b'[' | b']' | b':' | b',' => 1,
            _ => rest.find([',', '}', ']', ' ', '\n', '\r', '\t']).unwrap_or(rest.len()),
        };
        let token;
        (token, rest) = rest.split_at(length);
        Some(token)
    })
}

fn string_length(json: &[u8]) -> usize {
    let mut at = 1;
    while let Some(offset) = memchr::memchr2(b'"', b'\\', &json[at..]) {
        at += offset + 1;
        if json[at - 1] == b'"' {
            break;
        }
        at += 1;
    }
    at
}

/// How a token changes the depth.
pub fn nesting(token: &str) -> isize {
    match token {
        "{" | "[" => 1,
        "}" | "]" => -1,
        _ => 0,
    }
}

/// The tokens of the next value.
pub fn next_value<'a>(tokens: &mut impl Iterator<Item = &'a str>) -> Vec<&'a str> {
    let (mut value, mut depth) = (Vec::new(), 0);
    for token in tokens {
        value.push(token);
        depth += nesting(token);
        if depth <= 0 {
            break;
        }
    }
    value
}

/// The text of a string token.
pub fn unquoted(token: &str) -> Option<Cow<'_, str>> {
    let inside = token.strip_prefix('"')?.strip_suffix('"')?;
    if !inside.contains('\\') {
        return Some(inside.into());
    }
    serde_json::from_str(token).ok().map(Cow::Owned)
}

pub fn quoted(text: &str) -> String {
    serde_json::to_string(text).expect("any text is a JSON string")
}

/// One spelling for equal documents: no white space, and the usual escapes.
pub fn compact(json: &str) -> String {
    let mut result = String::with_capacity(json.len());
    for token in tokens(json) {
        match unquoted(token) {
            Some(Cow::Owned(text)) => result += &quoted(&text),
            _ => result += token,
        }
    }
    result
}

/// One member or item on each line, and a final line break.
pub fn indented(json: &str) -> String {
    let (mut result, mut depth, mut previous) = (String::new(), 0, "");
    for token in tokens(json) {
        let (closes, follows_opening) = (nesting(token) < 0, nesting(previous) > 0);
        depth -= usize::from(closes);
        if previous == "," || closes != follows_opening {
            result.push('\n');
            result.extend(std::iter::repeat_n("  ", depth));
        }
        result += if token == ":" { ": " } else { token };
        depth += usize::from(nesting(token) > 0);
        previous = token;
    }
    result + "\n"
}
