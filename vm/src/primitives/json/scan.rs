//! The syntax of JSON, as RFC 8259 has it.

use std::borrow::Cow;

use crate::value::is_same;

/// Beyond this many arrays and objects inside one another, a text is malformed.
const MAX_DEPTH: usize = 10_000;

/// The text is not JSON; the scanner has stopped at the place.
pub(super) struct Malformed(pub &'static str);

type Scanned<T> = Result<T, Malformed>;

/// How many bytes a string may hold as they are, before a quote, a backslash or a control character.
#[inline]
pub(super) fn plain_length(bytes: &[u8]) -> usize {
    const ONES: u64 = u64::from_ne_bytes([1; 8]);
    // A top bit is set in the first byte below `limit`, and in none before it.
    let below = |bits: u64, limit: u64| bits.wrapping_sub(ONES * limit) & !bits & (ONES << 7);
    let (chunks, rest) = bytes.as_chunks();
    for (index, chunk) in chunks.iter().enumerate() {
        let bits = u64::from_le_bytes(*chunk);
        let is = |byte: u8| below(bits ^ (ONES * u64::from(byte)), 1);
        let hits = below(bits, 0x20) | is(b'"') | is(b'\\');
        if hits != 0 {
            return index * 8 + hits.trailing_zeros() as usize / 8;
        }
    }
    chunks.len() * 8
        + rest.iter().take_while(|&&it| it >= 0x20 && it != b'"' && it != b'\\').count()
}

pub(super) struct Scanner<'a> {
    text: &'a str,
    pub offset: usize,
    depth: usize,
}

impl<'a> Scanner<'a> {
    pub fn new(text: &'a str, offset: usize) -> Self {
        Scanner { text, offset, depth: 0 }
    }

    pub fn line(&self) -> usize {
        1 + memchr::memchr_iter(b'\n', &self.text.as_bytes()[..self.offset]).count()
    }

    #[inline]
    fn rest(&self) -> &'a [u8] {
        &self.text.as_bytes()[self.offset..]
    }

    /// The next byte after any white space, which is skipped; 0 at the end.
    #[inline]
    pub fn peek(&mut self) -> u8 {
        loop {
            match self.text.as_bytes().get(self.offset) {
                Some(&byte) if byte > b' ' => return byte,
                Some(b' ' | b'\n' | b'\r' | b'\t') => self.offset += 1,
                other => return other.copied().unwrap_or(0),
            }
        }
    }

    /// Moves past exactly these bytes, if they are next.
    #[inline]
    pub fn eat(&mut self, wanted: &[u8]) -> bool {
        let is_next = self.rest().get(..wanted.len()).is_some_and(|next| is_same(next, wanted));
        self.offset += if is_next { wanted.len() } else { 0 };
        is_next
    }

    #[cold]
    fn expected<T>(&self, detail: &'static str) -> Scanned<T> {
        let follows_comma = self.text[..self.offset].trim_end().ends_with(',');
        Err(Malformed(match self.rest() {
            [] if self.text.trim().is_empty() => "the text is empty",
            [] => "the text ends too early",
            [b']' | b'}', ..] if follows_comma => "JSON has no comma before a closing bracket",
            [b'/', b'/' | b'*', ..] | [b'#', b' ', ..] => "JSON has no comments",
            [b'`', b'`', ..] => "a Markdown fence is no part of JSON",
            [b'N', b'a', b'N', ..] | [b'I', b'n', b'f', ..] => "JSON has no NaN and no Infinity",
            _ => detail,
        }))
    }

    pub fn finish(&mut self) -> Scanned<()> {
        self.peek();
        if self.rest().is_empty() { Ok(()) } else { self.expected("more text follows the value") }
    }

    /// Moves past the bracket that is next.
    #[inline]
    pub fn open(&mut self) -> Scanned<()> {
        self.offset += 1;
        self.depth += 1;
        if self.depth > MAX_DEPTH {
            Err(Malformed("the nesting is over 10,000 levels deep"))
        } else {
            Ok(())
        }
    }

    /// Whether another item or member follows. Moves past its comma, or else past the bracket.
    #[inline]
    pub fn has_next(&mut self, closing: u8, is_first: bool) -> Scanned<bool> {
        match self.peek() {
            byte if byte == closing => self.depth -= 1,
            _ if is_first => return Ok(true),
            b',' => {
                self.offset += 1;
                return Ok(true);
            }
            _ if closing == b']' => return self.expected("expected `,` or `]`"),
            _ => return self.expected("expected `,` or `}`"),
        }
        self.offset += 1;
        Ok(false)
    }

    /// A member's key; moves past its colon.
    #[inline]
    pub fn key(&mut self) -> Scanned<Cow<'a, str>> {
        if self.peek() != b'"' {
            return self.expected("expected a key in double quotes");
        }
        let key = self.string()?;
        if self.peek() != b':' {
            return self.expected("expected `:` after the key");
        }
        self.offset += 1;
        Ok(key)
    }

    /// The string whose quote is next.
    #[inline]
    pub fn string(&mut self) -> Scanned<Cow<'a, str>> {
        self.offset += 1;
        let plain = self.plain();
        if self.text.as_bytes().get(self.offset) != Some(&b'"') {
            return self.escaped_string(plain).map(Cow::Owned);
        }
        self.offset += 1;
        Ok(Cow::Borrowed(plain))
    }

    #[inline]
    fn plain(&mut self) -> &'a str {
        let start = self.offset;
        self.offset += plain_length(self.rest());
        &self.text[start..self.offset]
    }

    #[inline(never)]
    fn escaped_string(&mut self, start: &str) -> Scanned<String> {
        let mut string = String::with_capacity(start.len() + 32) + start;
        while !self.eat(b"\"") {
            if !self.eat(b"\\") {
                return self.expected("a control character in a string must be escaped");
            }
            string.push(self.escape()?);
            string.push_str(self.plain());
        }
        Ok(string)
    }

    fn escape(&mut self) -> Scanned<char> {
        let character = match self.rest().first() {
            Some(&byte @ (b'"' | b'\\' | b'/')) => byte.into(),
            Some(b'n') => '\n',
            Some(b'r') => '\r',
            Some(b't') => '\t',
            Some(b'b') => '\u{8}',
            Some(b'f') => '\u{C}',
            Some(b'u') => return self.unicode_escape(),
            _ => return self.expected("a string has an unknown escape"),
        };
        self.offset += 1;
        Ok(character)
    }

    /// A pair of surrogates is one character, and a lone one is U+FFFD.
    fn unicode_escape(&mut self) -> Scanned<char> {
        let unit = |bytes: &[u8]| {
            let mut digits = bytes.get(..4)?.iter().map(|&byte| char::from(byte).to_digit(16));
            digits.try_fold(0, |unit, digit| Some(unit << 4 | digit? as u16))
        };
        let Some(first) = unit(&self.rest()[1..]) else {
            return self.expected("expected four hexadecimal digits after `\\u`");
        };
        self.offset += 5;
        let second = self.rest().strip_prefix(b"\\u").and_then(unit);
        let decoded = char::decode_utf16([first].into_iter().chain(second)).next();
        let character = decoded.and_then(Result::ok).unwrap_or(char::REPLACEMENT_CHARACTER);
        self.offset += 6 * (character.len_utf16() - 1);
        Ok(character)
    }

    /// The text of the number that is next.
    #[inline]
    pub fn number(&mut self) -> Scanned<&'a str> {
        let start = self.offset;
        self.eat_one(b"-");
        if !self.eat_one(b"0") {
            self.digits()?;
        }
        if self.eat_one(b".") {
            self.digits()?;
        }
        if self.eat_one(b"eE") {
            self.eat_one(b"+-");
            self.digits()?;
        }
        Ok(&self.text[start..self.offset])
    }

    #[inline]
    fn eat_one<const N: usize>(&mut self, choices: &[u8; N]) -> bool {
        let next = self.text.as_bytes().get(self.offset);
        let is_next = next.is_some_and(|next| choices.iter().any(|choice| choice == next));
        self.offset += usize::from(is_next);
        is_next
    }

    #[inline]
    fn digits(&mut self) -> Scanned<()> {
        let length = self.rest().iter().take_while(|byte| byte.is_ascii_digit()).count();
        self.offset += length;
        if length == 0 { self.expected("expected a digit") } else { Ok(()) }
    }

    /// Moves past `true`, `false` or `null`.
    #[inline]
    pub fn keyword(&mut self) -> Scanned<()> {
        if self.eat(b"null") || self.eat(b"true") || self.eat(b"false") {
            return Ok(());
        }
        self.expected("expected a value")
    }

    /// Moves past a value of any depth, and says what it was. `member` is told each object's
    /// offset, with each of its keys and the offset of that key's value.
    pub fn skip(&mut self, mut member: impl FnMut(usize, &str, usize)) -> Scanned<&'static str> {
        let found = match self.peek() {
            b'{' => "an object",
            b'[' => "an array",
            b'"' => "a string",
            b't' | b'f' => "a boolean",
            b'n' => "null",
            _ => "a number",
        };
        let mut opened = Vec::new();
        loop {
            let next = self.peek();
            let mut is_first = matches!(next, b'{' | b'[');
            match next {
                b'{' | b'[' => {
                    opened.push((self.offset, if next == b'{' { b'}' } else { b']' }));
                    self.open()?;
                }
                b'"' => drop(self.string()?),
                b'-' | b'0'..=b'9' => drop(self.number()?),
                _ => self.keyword()?,
            }
            loop {
                let Some(&(start, closing)) = opened.last() else { return Ok(found) };
                if self.has_next(closing, is_first)? {
                    if closing == b'}' {
                        let key = self.key()?;
                        member(start, &key, self.offset);
                    }
                    break;
                }
                opened.pop();
                is_first = false;
            }
        }
    }
}
