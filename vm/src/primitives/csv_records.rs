//! Rows of CSV as records. The fields are those of the type's JSON [`Plan`], and each cell holds what
//! JSON would, without quotes.

use super::csv::{Reader, malformed};
use super::json::Naming;
use super::json::plan::{Member, Node, Plan};
use super::{Answer, Call, Fault, bytes, time};
use crate::bytecode::Shape;
use crate::machine::Machine;
use crate::operations::parse_float;
use crate::value::{Bytes, Crash, Decimal, Integer, Items, List, Text, Value};

/// A value, or what is wrong with its cell.
type Decoded = Answer<Result<Value, String>>;

pub(super) fn decode(call: Call<'_>, text: &Text, separator: u8) -> Answer<List> {
    let types = call.types();
    let Shape::List(id) = *types.shape(call.result()) else { unreachable!() };
    let plan = &*call.machine.memo.plan(types, id, Naming::Exact);
    let root = &plan.nodes[Plan::ROOT];
    let Node::Record(record) = plan.unrefined(root) else {
        return Err(Crash("rows of CSV decode only into records").into());
    };
    let mut reader = Reader::new(text, separator).skipping_blanks();
    let (line, header) = reader.header()?;
    let find = |member| column_of(member, header.items(), line);
    let columns: Vec<_> = record.members.iter().map(find).collect::<Answer<_>>()?;
    let (mut records, mut fields) = (List::new(), Vec::new());
    while let Some((line, cells)) = reader.row(header.len())? {
        fields.clear();
        for (member, column) in record.members.iter().zip(&columns) {
            let text = column.map_or_else(Text::default, |it| cells.items().at(it).text().clone());
            let fault = |problem| malformed(line, format!("the column {} {problem}", member.key));
            fields.push(cell(call.machine, plan, plan.node(member.part), &text)?.map_err(fault)?);
        }
        let checked = refine(call.machine, root, Value::taking(0, &mut fields))?;
        records.push(checked.map_err(|problem| malformed(line, format!("the row {problem}")))?);
    }
    Ok(records)
}

/// A name as people vary it: without case, spaces or punctuation.
fn folded(name: &str) -> String {
    name.chars().filter(|it| it.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

/// The position of a field's column, which only a maybe may lack. The exact name comes first.
fn column_of(member: &Member, header: Items<'_>, line: usize) -> Answer<Option<usize>> {
    let names: Vec<_> = header.iter().map(|name| name.text().trim().to_owned()).collect();
    let positions = |form: fn(&str) -> String| -> Vec<usize> {
        let key = form(&member.key);
        (0..names.len()).filter(|&it| !key.is_empty() && form(&names[it]) == key).collect()
    };
    let exact = positions(str::to_owned);
    let problem = match (if exact.is_empty() { positions(folded) } else { exact })[..] {
        [column] => return Ok(Some(column)),
        [] if member.is_optional => return Ok(None),
        [] => "there is no column",
        _ => "there is more than one column",
    };
    Err(malformed(line, format!("{problem} {}; the header has {}", member.key, names.join(", "))))
}

fn refine(machine: &mut Machine, node: &Node, value: Value) -> Decoded {
    Ok(match node.violation(machine, &value)? {
        Some(condition) => Err(format!("breaks the condition: {condition}")),
        None => Ok(value),
    })
}

fn cell(machine: &mut Machine, plan: &Plan, node: &Node, text: &Text) -> Decoded {
    machine.check_stack()?;
    let (base, trimmed) = (plan.unrefined(node), text.trim());
    let value = match base {
        Node::Maybe(item) if trimmed.is_empty() => Some(Value::absent(item.is_raw)),
        Node::Maybe(item) => match cell(machine, plan, plan.node(*item), text)? {
            Ok(value) => Some(value),
            problem => return Ok(problem),
        },
        Node::Text => Some(text.clone().into()),
        Node::Integer => Integer::parse(trimmed).map(Value::from),
        Node::Decimal => Decimal::parse(trimmed, true).map(Value::from),
        Node::Float => parse_float(trimmed).map(Value::from),
        // Spreadsheets write TRUE and FALSE.
        Node::Boolean => trimmed.to_ascii_lowercase().parse::<bool>().ok().map(Value::from),
        Node::Bytes => bytes::from_base64(trimmed).map(|bytes| Bytes::from(bytes).into()),
        Node::Date => time::parse_date(trimmed),
        Node::Instant => time::parse_instant(trimmed).map(Value::from),
        Node::Duration => trimmed.parse::<i64>().ok().map(Value::from),
        Node::Sum { variants, .. } => {
            let index = variants.iter().position(|it| it.members.is_empty() && it.name == trimmed);
            index.map(Value::bare)
        }
        _ => return Err(Fault::Crash(Crash("a cell of CSV cannot hold a record or a collection"))),
    };
    match value {
        Some(value) => refine(machine, node, value),
        None => Ok(Err(format!("does not hold {}: {trimmed:?}", base.expectation()))),
    }
}
