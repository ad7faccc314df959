//! Rows as records: each field takes the first column of its name.

use rusqlite::Statement;
use rusqlite::types::ValueRef;

use super::Trouble;
use crate::bytecode::{Field, Shape, TypeId};
use crate::primitives::{Answer, Call, Fault};
use crate::value::{Bytes, Crash, Decimal, Integer, List, Ref, Text, Value};

pub(super) fn decode(
    call: &mut Call,
    row_type: TypeId,
    statement: &mut Statement,
) -> Result<List, Trouble> {
    let Shape::Record(layout) = call.types().shape(row_type) else {
        return Err(Trouble::other(Crash("a query can only fill a record")));
    };
    let (mut records, mut fields) = (List::new(), Vec::with_capacity(layout.fields.len()));
    let mut columns = None;
    let mut rows = statement.raw_query();
    while let Some(row) = rows.next()? {
        // A statement is compiled again after a change of schema, so only now are its columns known.
        let columns = columns.get_or_insert_with(|| {
            let names = row.as_ref().column_names();
            let position = |field| names.iter().position(|name| *name == column(field));
            layout.fields.iter().map(position).collect::<Vec<_>>()
        });
        fields.clear();
        for (field, position) in layout.fields.iter().zip(columns.iter()) {
            let missing = || Trouble::other(mismatch(column(field), "a column", "no such column"));
            let cell = row.get_ref(position.ok_or_else(missing)?)?;
            fields.push(decode_field(call, field, cell).map_err(Trouble::other)?);
        }
        let record = Value::taking(0, &mut fields);
        if let Some((_, condition)) =
            violation(call, row_type, record.view()).map_err(Trouble::other)?
        {
            let expected = format!("a row where {}", &*condition);
            return Err(Trouble::other(mismatch(
                &layout.name,
                &expected,
                "a row outside the condition",
            )));
        }
        records.push(record);
    }
    Ok(records)
}

fn column(field: &Field) -> &str {
    field.key.as_deref().unwrap_or(&field.name)
}

fn mismatch(column: &str, expected: &str, found: &str) -> Fault {
    Fault::Failure(Value::variant(2, [column.into(), expected.into(), found.into()]))
}

fn decode_field(call: &mut Call, field: &Field, cell: ValueRef) -> Answer<Value> {
    let types = call.types();
    let holds = match *types.shape(field.holds) {
        Shape::Maybe(_) if cell == ValueRef::Null => {
            return Ok(Value::absent(types[field.holds].is_raw));
        }
        Shape::Maybe(item) => item,
        _ => field.holds,
    };
    let base = &types[types.core(holds)];
    let found = || cell.data_type().to_string().to_uppercase();
    let value = decode_cell(&base.shape, cell)
        .ok_or_else(|| mismatch(column(field), base.bare_name(), &found()))?;
    let Some((refined, condition)) = violation(call, holds, value.view())? else {
        return Ok(value);
    };
    let expected = format!("a {} ({})", types[refined].bare_name(), &*condition);
    Err(mismatch(column(field), &expected, "a value outside its condition"))
}

fn decode_cell(shape: &Shape, cell: ValueRef) -> Option<Value> {
    Some(match (shape, cell) {
        (Shape::Integer, ValueRef::Integer(number)) => number.into(),
        (Shape::Integer, ValueRef::Text(_)) => Integer::parse(cell.as_str().ok()?)?.into(),
        (Shape::Decimal, ValueRef::Integer(number)) => Decimal::new(number.into(), 0).ok()?.into(),
        (Shape::Decimal, ValueRef::Real(number)) if number.is_finite() => {
            Decimal::from_float(number).into()
        }
        (Shape::Decimal, ValueRef::Text(_)) => {
            Decimal::parse(cell.as_str().ok()?.trim(), false)?.into()
        }
        (Shape::Float, ValueRef::Integer(number)) => (number as f64).into(),
        (Shape::Float, ValueRef::Real(number)) if number.is_finite() => number.into(),
        (Shape::Text, ValueRef::Text(_)) => cell.as_str().ok()?.into(),
        (Shape::Boolean, ValueRef::Integer(number @ 0..=1)) => (number == 1).into(),
        (Shape::Bytes, ValueRef::Blob(bytes) | ValueRef::Text(bytes)) => {
            Bytes::from(bytes.to_vec()).into()
        }
        _ => return None,
    })
}

/// The first condition that the value fails, a base's before its subtype's, and whose it is.
fn violation(call: &mut Call, holds: TypeId, value: Ref) -> Answer<Option<(TypeId, Text)>> {
    let entry = &call.types()[holds];
    if let Shape::Subtype(base) = entry.shape
        && let Some(violated) = violation(call, base, value)?
    {
        return Ok(Some(violated));
    }
    let Some(refinement) = entry.refinement else { return Ok(None) };
    let condition = call.machine.call_back(refinement, [value])?;
    Ok((!condition.view().is_nothing()).then(|| (holds, condition.cast())))
}
