//! `std.csv`. The reader is our own because the library's rules are stricter than CSV crates':
//! a quote that never closes is an error, and lines are counted for every kind of break.

use super::csv_records::decode;
use super::{Answer, Fault, Group};
use crate::value::{Crash, Draft, Handle, Items, List, Map, Text, Value};

pub(super) static CSV: Group = primitives! {
    "std.csv.";
    layout "CsvRow" is "(Integer, Map<Text, Integer>, List<Text>)";
    layout "CsvError" is "Malformed(Integer, Text) | MissingHeader";
    "parse" "(Text) List<CsvRow> ! CsvError" => |text: &Text| parse(text, b','),
    "parse_without_header" "(Text) List<List<Text>> ! CsvError" => |text: &Text| records(text, b','),
    "render" "(List<Text>, List<List<Text>>) Text" => |header, rows| render(header, rows, b','),
    "parse_with" "(Text, Text) List<CsvRow> ! CsvError" =>
        |text: &Text, between: &str| parse(text, separator(between)?),
    "parse_without_header_with" "(Text, Text) List<List<Text>> ! CsvError" =>
        |text: &Text, between: &str| records(text, separator(between)?),
    "decode_with" "(Text, Text) List<A> ! CsvError" =>
        |call, text: &Text, between: &str| decode(call, text, separator(between)?),
    "render_with" "(List<Text>, List<List<Text>>, Text) Text" =>
        |header, rows, between: &str| render(header, rows, separator(between)?),
};

fn separator(text: &str) -> Result<u8, Crash> {
    match text.as_bytes() {
        &[byte] if !b"\"\r\n".contains(&byte) => Ok(byte),
        _ => Err(Crash("a separator is one ASCII character, and no quote or line break")),
    }
}

pub(super) fn malformed(line: usize, detail: String) -> Fault {
    Fault::Failure(Value::variant(0, [line.into(), detail.into()]))
}

pub(super) struct Reader<'a> {
    text: &'a Text,
    separator: u8,
    offset: usize,
    line: usize,
    /// How many cells the last record had.
    width: usize,
    skips_blanks: bool,
}

impl<'a> Reader<'a> {
    pub fn new(text: &'a Text, separator: u8) -> Self {
        let offset = text.len() - text.strip_prefix('\u{FEFF}').unwrap_or(text).len();
        Reader { text, separator, offset, line: 1, width: 0, skips_blanks: false }
    }

    /// Passes over records whose cells are all blank, which spreadsheets save for empty rows.
    pub fn skipping_blanks(self) -> Self {
        Reader { skips_blanks: true, ..self }
    }

    fn rest(&self) -> &'a [u8] {
        &self.text.as_bytes()[self.offset..]
    }

    pub fn header(&mut self) -> Answer<(usize, List)> {
        let (line, header) = self.kept_record()?.ok_or(Fault::Failure(Value::bare(1)))?;
        if header.len() == 1 {
            check_separator(line, &header.items().at(0).text(), self.separator)?;
        }
        Ok((line, header))
    }

    /// The next record, which must be as wide as the header.
    pub fn row(&mut self, width: usize) -> Answer<Option<(usize, List)>> {
        match self.kept_record()? {
            Some((line, cells)) if cells.len() != width => {
                let found = cells.len();
                Err(malformed(
                    line,
                    format!("the row has {found} cells, but the header has {width}"),
                ))
            }
            row => Ok(row),
        }
    }

    fn kept_record(&mut self) -> Answer<Option<(usize, List)>> {
        let is_blank =
            |cells: &List| cells.items().iter().all(|cell| cell.text().trim().is_empty());
        loop {
            match self.record()? {
                Some((_, cells)) if self.skips_blanks && is_blank(&cells) => {}
                record => return Ok(record),
            }
        }
    }

    /// The next record that is not an empty line, and the line where it starts.
    fn record(&mut self) -> Answer<Option<(usize, List)>> {
        loop {
            self.offset += match self.rest() {
                [] => return Ok(None),
                [b'\r', b'\n', ..] => 2,
                [b'\r' | b'\n', ..] => 1,
                _ => break,
            };
            self.line += 1;
        }
        let (line, mut cells) = (self.line, List::with_capacity(self.width, false));
        loop {
            let unclosed = || malformed(line, "a quoted cell is never closed".into());
            cells.push(self.cell().ok_or_else(unclosed)?);
            if self.rest().first() != Some(&self.separator) {
                self.width = cells.len();
                return Ok(Some((line, cells)));
            }
            self.offset += 1;
        }
    }

    #[inline]
    fn cell(&mut self) -> Option<Text> {
        if self.rest().first() == Some(&b'"') {
            return self.quoted();
        }
        Some(self.text.copy_of(self.unquoted()))
    }

    /// Moves to the end of the cell.
    #[inline]
    fn unquoted(&mut self) -> std::ops::Range<usize> {
        let is_end = |&byte: &u8| byte == self.separator || byte == b'\n' || byte == b'\r';
        let length = self.rest().iter().position(is_end).unwrap_or(self.rest().len());
        self.offset += length;
        self.offset - length..self.offset
    }

    fn quoted(&mut self) -> Option<Text> {
        let mut cell = Draft::new();
        loop {
            let start = self.offset + 1;
            let length = memchr::memchr(b'"', &self.text.as_bytes()[start..])?;
            let part = &self.text[start..start + length];
            let is_break = |&at: &usize| !part.as_bytes()[at..].starts_with(b"\r\n");
            self.line +=
                memchr::memchr2_iter(b'\n', b'\r', part.as_bytes()).filter(is_break).count();
            cell.put(part);
            self.offset = start + length + 1;
            if self.rest().first() != Some(&b'"') {
                cell.put(&self.text[self.unquoted()]);
                return Some(cell.into());
            }
            cell.push('"');
        }
    }
}

fn records(text: &Text, separator: u8) -> Answer<List> {
    let (mut reader, mut records) = (Reader::new(text, separator), List::new());
    while let Some((_, cells)) = reader.record()? {
        records.push(cells);
    }
    Ok(records)
}

fn parse(text: &Text, separator: u8) -> Answer<List> {
    let mut reader = Reader::new(text, separator);
    let (_, header) = reader.header()?;
    let mut columns = Map::new(false, false);
    for (index, name) in header.items().iter().enumerate() {
        columns.update(name, |first| first.unwrap_or(index.into()));
    }
    let mut rows = List::new();
    while let Some((line, cells)) = reader.row(header.len())? {
        rows.push(Value::record([line.into(), columns.view().owned(), cells.into()]));
    }
    Ok(rows)
}

/// Refuses a header of one cell that shows another separator than the one expected.
fn check_separator(line: usize, header: &str, expected: u8) -> Answer<()> {
    let others = [(b';', "semicolons (;)"), (b'\t', "tabs"), (b',', "commas")];
    let is_shown = |byte: u8| byte != expected && header.as_bytes().contains(&byte);
    match others.iter().find(|(byte, _)| is_shown(*byte)) {
        Some((_, name)) => Err(malformed(line, format!("the columns are separated by {name}"))),
        None => Ok(()),
    }
}

fn render(header: Items<'_>, rows: Items<'_>, separator: u8) -> Result<Draft, Crash> {
    let mut out = Draft::new();
    for record in std::iter::once(header).chain(rows.iter().map(|row| row.items())) {
        for (index, cell) in record.iter().enumerate() {
            if index > 0 {
                out.push(separator.into());
            }
            let text = cell.text();
            if text.bytes().any(|byte| byte == separator || matches!(byte, b'"' | b'\n' | b'\r')) {
                out.extend(["\"", &text.replace('"', "\"\""), "\""]);
            } else {
                out.put_text(cell);
            }
            out.check_size()?;
        }
        out.push('\n');
    }
    Ok(out)
}
