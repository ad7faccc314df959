//! `std.csv`, on the reader of the csv crate. The library's rules add to it that a quote which
//! never closes is an error, and that lines are counted for every kind of break.

use std::cell::Cell;
use std::mem::replace;

use csv_core::{ReadRecordResult, ReaderBuilder};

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
    rest: &'a [u8],
    line: usize,
    parser: Option<Box<Parser>>,
    separator: u8,
    skips_blanks: bool,
}

/// The crate's reader, and where it puts the cells of a record and the end of each.
struct Parser {
    separator: u8,
    reader: csv_core::Reader,
    content: Vec<u8>,
    ends: Vec<usize>,
}

thread_local! {
    /// The last parser, since making one takes as long as reading a hundred rows.
    static IDLE: Cell<Option<Box<Parser>>> = const { Cell::new(None) };
}

impl Parser {
    fn new(separator: u8) -> Box<Parser> {
        let reader = ReaderBuilder::new().delimiter(separator).build();
        Box::new(Parser { separator, reader, content: vec![0; 1024], ends: vec![0; 64] })
    }

    /// The cells of the record that starts the input, and its length in bytes; `None` when a quote
    /// in it never closes.
    fn read(&mut self, input: &[u8]) -> Option<(List, usize)> {
        let (mut length, mut filled, mut count) = (0, 0, 0);
        loop {
            // The last record needs no break, so it is given one.
            let is_past_end = length == input.len();
            let more = if is_past_end { b"\n" } else { &input[length..] };
            let (result, read, written, ended) =
                self.reader.read_record(more, &mut self.content[filled..], &mut self.ends[count..]);
            (length, filled, count) =
                (input.len().min(length + read), filled + written, count + ended);
            match result {
                ReadRecordResult::OutputFull => self.content.resize(2 * filled, 0),
                ReadRecordResult::OutputEndsFull => self.ends.resize(2 * count, 0),
                ReadRecordResult::InputEmpty if !is_past_end => {}
                ReadRecordResult::InputEmpty | ReadRecordResult::End => return None,
                ReadRecordResult::Record => break,
            }
        }
        let mut start = 0;
        let cells = self.ends[..count].iter().map(|&end| {
            // SAFETY: a cell is a part of a text, cut at ASCII characters and without some of them.
            Text::new(unsafe {
                str::from_utf8_unchecked(&self.content[replace(&mut start, end)..end])
            })
        });
        Some((cells.collect(), length))
    }
}

impl Drop for Reader<'_> {
    fn drop(&mut self) {
        IDLE.set(self.parser.take().filter(|it| it.content.len() + it.ends.len() <= 1 << 16));
    }
}

impl<'a> Reader<'a> {
    pub fn new(text: &'a str, separator: u8) -> Self {
        let idle = IDLE.take().filter(|parser| parser.separator == separator);
        let mut parser = idle.unwrap_or_else(|| Parser::new(separator));
        parser.reader.reset();
        // After an empty line the crate skips no byte-order mark, which is skipped here instead.
        parser.reader.read_record(b"\n", &mut parser.content, &mut parser.ends);
        let rest = text.strip_prefix('\u{FEFF}').unwrap_or(text).as_bytes();
        Reader { rest, line: 1, parser: Some(parser), separator, skips_blanks: false }
    }

    /// Passes over records whose cells are all blank, which spreadsheets save for empty rows.
    pub fn skipping_blanks(mut self) -> Self {
        self.skips_blanks = true;
        self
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
        self.pass(self.rest.iter().take_while(|byte| b"\r\n".contains(byte)).count());
        let (line, Some(parser), false) = (self.line, &mut self.parser, self.rest.is_empty())
        else {
            return Ok(None);
        };
        let unclosed = || malformed(line, "a quoted cell is never closed".into());
        let (cells, length) = parser.read(self.rest).ok_or_else(unclosed)?;
        self.pass(length);
        Ok(Some((line, cells)))
    }

    /// Moves on by that many bytes, and counts the line breaks that end among them.
    fn pass(&mut self, length: usize) {
        let breaks = memchr::memchr2_iter(b'\n', b'\r', &self.rest[..length]);
        self.line += breaks.filter(|&at| !self.rest[at..].starts_with(b"\r\n")).count();
        self.rest = &self.rest[length..];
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
