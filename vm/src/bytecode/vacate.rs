//! Lets an item of a list or a map be updated in place on its way back to where it came from:
//!
//! ```text
//! change grid to grid.with_at(index: row, item: line.with_at(index: column, item: 1))
//! ```
//!
//! `grid` still holds `line`, which would have to be copied. So before the inner update, a
//! `Routine::Vacate` empties the place that is about to be overwritten, if `grid` is held once.

use super::link::Linker;
use super::{Kind, Routine, Shape, TypeId, Types};
use crate::ir::{Body, Instr, Op, Operand, Register};

/// How many instructions before the outer update the inner one is looked for.
const REACH: usize = 32;

pub fn vacate_places(body: &mut Body, linker: &mut Linker, types: &Types) {
    for index in 0..body.blocks.len() {
        let mut position = 0;
        while let Some(instr) = body.blocks[index].instrs.get(position) {
            let earlier = &body.blocks[index].instrs[position.saturating_sub(REACH)..position];
            if let Some((parameters, item)) = overwritten(instr, linker, types)
                && let Some(distance) =
                    inner_update(body, linker, types, (earlier, &instr.args[..2]), item)
            {
                let (args, site) = (instr.args[..2].to_vec(), instr.site);
                let vacated = body.add_register(Register::of(types, parameters[0]));
                let callee =
                    linker.routine(Routine::Vacate, parameters.into(), Some(parameters[0]));
                let instrs = &mut body.blocks[index].instrs;
                instrs[position].args[0] = vacated.into();
                instrs.insert(
                    position - distance,
                    Instr::new(Op::Call(callee), Some(vacated), args, site),
                );
                position += 1;
            }
            position += 1;
        }
    }
}

/// The types of the collection and the key, and of the item, when it is a `with_at` or a `set`.
fn overwritten(instr: &Instr, linker: &Linker, types: &Types) -> Option<([TypeId; 2], TypeId)> {
    let callee = &linker.functions[instr.op.callee()? as usize];
    let is_update = matches!(callee.kind, Kind::Primitive { .. })
        && matches!(&*callee.name, "std.prelude.List.with_at" | "std.prelude.Map.set");
    let &[collection, key, item] = &callee.parameters[..] else { return None };
    let item = types.core(item);
    let is_collection =
        |ty| matches!(types.shape(types.core(ty)), Shape::List(_) | Shape::Set(_) | Shape::Map(..));
    let is_large = is_collection(item)
        || matches!(types.shape(item), Shape::Record(it) if it.fields.iter().any(|it| is_collection(it.holds)));
    (is_update && is_large).then_some(([collection, key], item))
}

/// How far back the first instruction is that may update such an item or a part of one, with the
/// collection and the key already as they will be.
fn inner_update(
    body: &Body,
    linker: &Linker,
    types: &Types,
    (earlier, place): (&[Instr], &[Operand]),
    item: TypeId,
) -> Option<usize> {
    let is_settled = |instr: &&Instr| instr.into.is_none_or(|into| !place.contains(&into.into()));
    let start = earlier.len() - earlier.iter().rev().take_while(is_settled).count();
    let mut parts = Vec::new();
    let offset = earlier[start..].iter().position(|instr| {
        let is_item = |arg: &Operand| {
            let ty = body.register(*arg).ty;
            parts.contains(arg) || ty != Register::UNTYPED && types.core(ty) == item
        };
        if let (Op::Field(..) | Op::Move, true) =
            (&instr.op, instr.args.first().is_some_and(is_item))
        {
            parts.extend(instr.into.map(Operand::from));
            return false;
        }
        match instr.op.callee().map(|callee| &linker.functions[callee as usize]) {
            Some(callee) if callee.kind.is_code() => instr.args.iter().any(is_item),
            Some(callee) => callee.consumes.first() == Some(&true) && is_item(&instr.args[0]),
            None => matches!(instr.op, Op::Update(..)) && is_item(&instr.args[0]),
        }
    })?;
    Some(earlier.len() - start - offset)
}
