//! `std.regex`, and the cache of compiled patterns.

use foldhash::HashMap;
use regex::{Captures, Regex};

use super::text::span;
use super::{Answer, Call, Group};
use crate::machine::Outcome;
use crate::value::{Draft, List, Map, Text};

pub(super) static REGEX: Group = primitives! {
    "std.regex.";
    "Pattern.find_all" "(Text, Text) List<Text>" => find_all,
    "Pattern.captures" "(Text, Text) List<Text>?" => captures,
    "Pattern.replace_all" "(Text, Text, Text) Text" => replace_all,
    "Pattern.split" "(Text, Text) List<Text>" => split,
    "problem" "(Text) Text?" => problem,
    "Pattern.is_found_in" "(Text, Text) Boolean" => is_found_in,
    "Pattern.all_captures" "(Text, Text) List<List<Text>>" => all_captures,
    "Pattern.named_captures" "(Text, Text) Map<Text, Text>?" => named_captures,
    "escape" "(Text) Text" => regex::escape,
};

/// A program that builds ever new patterns starts afresh at this many.
const MAX_CACHED: usize = 512;

#[derive(Clone, Copy)]
enum Reach {
    Anywhere,
    WholeText,
}

/// The compiled patterns, for each `Reach`.
#[derive(Default)]
pub(super) struct Patterns([HashMap<Box<str>, Regex>; 2]);

fn compile(pattern: &str) -> Result<Regex, String> {
    Regex::new(pattern).map_err(|error| {
        // The lines before the last quote the pattern, which might be guarded.
        let message = error.to_string();
        message.lines().last().unwrap_or_default().trim_start_matches("error: ").to_owned()
    })
}

fn problem(pattern: &str) -> Option<String> {
    compile(pattern).err()
}

fn with_regex<T>(
    mut call: Call<'_>,
    pattern: &str,
    reach: Reach,
    work: impl FnOnce(&Regex) -> T,
) -> Outcome<T> {
    if let Some(regex) = call.machine.memo.patterns.0[reach as usize].get(pattern) {
        return Ok(work(regex));
    }
    let compiled = compile(pattern).and_then(|regex| match reach {
        Reach::Anywhere => Ok(regex),
        // The line break ends any comment that the pattern ends in, and `x` makes it mean nothing.
        Reach::WholeText => compile(&format!("\\A(?:{pattern}(?x)\n)\\z")),
    });
    let regex = compiled.map_err(|it| call.crash(format!("the pattern is not valid: {it}")))?;
    let cache = &mut call.machine.memo.patterns.0[reach as usize];
    if cache.len() == MAX_CACHED {
        cache.clear();
    }
    Ok(work(cache.entry(pattern.into()).or_insert(regex)))
}

pub(super) fn matches_whole(call: Call<'_>, text: &str, pattern: &str) -> Outcome<bool> {
    with_regex(call, pattern, Reach::WholeText, |regex| regex.is_match(text))
}

fn find_all(call: Call<'_>, pattern: &str, text: &Text) -> Outcome<List> {
    with_regex(call, pattern, Reach::Anywhere, |regex| {
        regex.find_iter(text).map(|found| text.copy_of(found.range())).collect()
    })
}

fn is_found_in(call: Call<'_>, pattern: &str, text: &str) -> Outcome<bool> {
    with_regex(call, pattern, Reach::Anywhere, |regex| regex.is_match(text))
}

fn numbered(text: &Text, groups: Captures<'_>) -> List {
    groups.iter().skip(1).map(|group| text.copy_of(group.map_or(0..0, |it| it.range()))).collect()
}

fn captures(call: Call<'_>, pattern: &str, text: &Text) -> Outcome<Option<List>> {
    with_regex(call, pattern, Reach::Anywhere, |regex| Some(numbered(text, regex.captures(text)?)))
}

fn all_captures(call: Call<'_>, pattern: &str, text: &Text) -> Outcome<List> {
    with_regex(call, pattern, Reach::Anywhere, |regex| {
        regex.captures_iter(text).map(|groups| numbered(text, groups)).collect()
    })
}

fn named_captures(call: Call<'_>, pattern: &str, text: &Text) -> Outcome<Option<Map>> {
    with_regex(call, pattern, Reach::Anywhere, |regex| {
        let groups = regex.captures(text)?;
        let named = regex.capture_names().zip(groups.iter());
        Some(
            named.filter_map(|(name, group)| Some((name?, text.copy_of(group?.range())))).collect(),
        )
    })
}

fn replace_all(call: Call<'_>, pattern: &str, text: &str, replacement: &str) -> Answer<Draft> {
    with_regex(call, pattern, Reach::Anywhere, |regex| {
        let (mut draft, mut copied) = (Draft::new(), 0);
        // Finding groups costs more than finding matches, so only a `$` asks for them.
        if replacement.contains('$') {
            for groups in regex.captures_iter(text) {
                draft.put(&text[copied..groups.get_match().start()]);
                groups.expand(replacement, &mut draft);
                draft.check_size()?;
                copied = groups.get_match().end();
            }
        } else {
            for found in regex.find_iter(text) {
                draft.put(&text[copied..found.start()]);
                draft.put(replacement);
                draft.check_size()?;
                copied = found.end();
            }
        }
        draft.put(&text[copied..]);
        Ok(draft)
    })?
}

fn split(call: Call<'_>, pattern: &str, text: &Text) -> Outcome<List> {
    with_regex(call, pattern, Reach::Anywhere, |regex| {
        regex.split(text).map(|piece| text.copy_of(span(text, piece))).collect()
    })
}
