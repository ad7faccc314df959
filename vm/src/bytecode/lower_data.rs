//! Verifies and lowers the operations that make values and take them apart.

use super::format::{Code, Operation};
use super::lower::{Checked, Lowering, present};
use super::{Layout, Routine, Shape, TypeId};
use crate::ir::{Cell, Class, Constant, Fast, Op, Operand, Order, Register, Test};
use crate::machine::Frame;
use crate::operations::arithmetic::Operator;
use crate::value::Word;

impl<'a> Lowering<'a> {
    /// The type of `into` under its maybe, if it has one.
    fn made_type(&self, into: Option<u32>) -> Checked<TypeId> {
        let declared = self.type_of(into)?;
        Ok(if let Shape::Maybe(_) = self.types.shape(declared) {
            self.types.core(declared)
        } else {
            declared
        })
    }

    pub fn constant(&mut self, it: &Operation) -> Checked {
        let ty = self.made_type(it.into)?;
        let register = Register::of(self.types, ty);
        let operand = match it.kind {
            Code::Absent => {
                self.shaped(it.into, "maybe", &Shape::Maybe(ty))?;
                self.body.add_word(Word::NOTHING, register.optional())
            }
            Code::Reference => {
                let callee = self.linker.callee(it.index)?;
                let found = self.linker.functions[callee as usize].signature();
                if !matches!(self.types.shape(ty), Shape::Function(to) if self.types.calls_as(&found, to))
                {
                    return Err(format!("function {callee} does not have the register's type"));
                }
                self.body.add_index(self.linker.adapter(callee))
            }
            _ => self
                .body
                .add_constant(self.linker.literal(self.types.shape(ty), &it.text)?, register),
        };
        self.fix(it.into, |this| {
            (it.kind != Code::Reference).then(|| this.value_of_constant(operand))?
        });
        self.write(it.into, Op::Move, vec![operand])
    }

    pub fn comparison(&mut self, it: &Operation) -> Checked<(Test, Vec<Operand>)> {
        let (left, right) = (self.type_of(it.source)?, self.type_of(it.right)?);
        let args = vec![present(it.source)?.into(), present(it.right)?.into()];
        if matches!(it.kind, Code::JumpEqual | Code::JumpUnequal | Code::TestEqual) {
            let wider = if self.types.widens(left, right) { right } else { left };
            self.expect(right, wider)?;
            return Ok((self.equality(wider), args));
        }
        self.expect(right, left)?;
        let is_strict = matches!(it.kind, Code::JumpLess | Code::TestLess);
        let test = |order| if is_strict { Test::Less(order) } else { Test::AtMost(order) };
        let is_declared = self.types.lineage(left).any(|entry| entry.compare.is_some());
        if let Some(order) = order(self.types.shape(left)).filter(|_| !is_declared) {
            return Ok((test(order), args));
        }
        let compare = self.linker.routine(Routine::Compare, vec![left, left], None);
        let ordering = self.compute(Register::PLAIN, Op::Call(compare), args);
        Ok((test(Order::Integer), vec![ordering, self.body.add_index(1)]))
    }

    fn equality(&self, ty: TypeId) -> Test {
        let core = self.types.shape(self.types.core(ty));
        match (order(self.types.shape(ty)), core) {
            (Some(order), _) => Test::Equal(order),
            (_, Shape::Float) => Test::Equal(Order::MaybeFloat),
            (_, Shape::Decimal) => Test::Equal(Order::Decimal),
            _ if Register::of(self.types, ty).class == Class::Plain => Test::Same,
            _ => Test::Equal(Order::Structure),
        }
    }

    pub fn arithmetic(&mut self, it: &Operation) -> Checked {
        let ty = self.types[self.type_of(it.source)?].base;
        let shape = self.types.shape(ty);
        let right = match (it.kind, shape) {
            (Code::Power, Shape::Decimal) => self.shaped(it.right, "Integer", &Shape::Integer)?,
            (_, Shape::Integer | Shape::Decimal | Shape::Float) => self.fitting(it.right, ty)?,
            _ => return Err("its operands are not numbers".into()),
        };
        let two = if matches!(shape, Shape::Float) { Word::float(2.0) } else { Word::small(2) };
        if it.kind == Code::Power
            && !matches!(shape, Shape::Decimal)
            && self.fixed_word(right) == Some(two)
        {
            let op = self.operator(Code::Multiply, ty, ty);
            return self.write_as(ty, it.into, op, vec![present(it.source)?.into(); 2]);
        }
        let op = self.operator(it.kind, ty, self.type_of(it.right)?);
        self.write_as(ty, it.into, op, vec![present(it.source)?.into(), right])
    }

    pub fn operator(&mut self, kind: Code, ty: TypeId, right: TypeId) -> Op {
        let (operator, on_integers, on_floats) = match kind {
            Code::Add => (Operator::Add, Some(Fast::Add), Some(Fast::FloatAdd)),
            Code::Subtract => (Operator::Subtract, Some(Fast::Subtract), Some(Fast::FloatSubtract)),
            Code::Multiply => (Operator::Multiply, Some(Fast::Multiply), Some(Fast::FloatMultiply)),
            Code::Divide => (Operator::Divide, Some(Fast::Quotient), Some(Fast::FloatDivide)),
            Code::Remainder => (Operator::Remainder, Some(Fast::Remainder), None),
            _ => (Operator::Power, None, None),
        };
        let callee = self.linker.routine(Routine::Arithmetic(operator), vec![ty, right], Some(ty));
        let fast = match self.types.shape(ty) {
            Shape::Integer => on_integers,
            Shape::Float => on_floats,
            Shape::Decimal if kind == Code::Add => Some(Fast::DecimalAdd),
            Shape::Decimal if kind == Code::Subtract => Some(Fast::DecimalSubtract),
            Shape::Decimal if kind == Code::Multiply => Some(Fast::DecimalMultiply),
            _ => None,
        };
        fast.map_or(Op::Call(callee), |fast| Op::Fast(fast, callee))
    }

    pub fn join(&mut self, it: &Operation) -> Checked {
        let text = self.made_type(it.into)?;
        if !self.types.shape(text).is_like(&Shape::Text) {
            return Err("its result is not a Text".into());
        }
        let parts = it.parts.iter().map(|&part| self.type_of(Some(part)));
        let types = parts.collect::<Checked<Vec<_>>>()?;
        let args = it.parts.iter().map(|&part| part.into()).collect();
        let starts_with_text = types.first().is_some_and(|&first| {
            self.types.shape(first).is_like(&Shape::Text)
                && self.types.lineage(first).all(|entry| entry.to_text.is_none())
        });
        if starts_with_text && types.len() == 1 {
            return self.write(it.into, Op::Move, args);
        }
        let routine = if starts_with_text { Routine::Extend } else { Routine::Join };
        let callee = self.linker.routine(routine, types, Some(text));
        self.write_as(text, it.into, Op::Call(callee), args)
    }

    fn variant(&self, ty: TypeId, index: u32) -> Checked<(&'a Layout, Cell)> {
        let layout = self.types.shape(ty).layouts().get(index as usize);
        let layout = layout.ok_or_else(|| format!("type {ty} has no variant {index}"))?;
        Ok((layout, Cell::of(self.types, layout, index as u16)))
    }

    fn record_field(&self, ty: TypeId, index: Option<u32>) -> Checked<(Cell, u8, TypeId)> {
        match self.types.shape(ty) {
            Shape::Record(layout) if present(index)? < layout.fields.len() as u32 => {
                let field = &layout.fields[present(index)? as usize];
                Ok((Cell::of(self.types, layout, 0), field.slot, field.holds))
            }
            _ => Err(format!("type {ty} is not a record with field {}", present(index)?)),
        }
    }

    pub fn build(&mut self, it: &Operation) -> Checked {
        let ty = self.made_type(it.into)?;
        let (layout, _) = self.variant(ty, present(it.index)?)?;
        let wanted: Vec<_> = layout.fields.iter().map(|field| field.holds).collect();
        self.build_from(ty, present(it.index)?, self.all_fitting(&it.parts, &wanted)?, it.into)
    }

    fn build_from(
        &mut self,
        ty: TypeId,
        index: u32,
        parts: Vec<Operand>,
        into: Option<u32>,
    ) -> Checked {
        let (layout, cell) = self.variant(ty, index)?;
        if parts.is_empty() {
            let bare =
                self.body.add_word(Word(u64::from(index) << 1), Register::of(self.types, ty));
            self.fix(into, |this| this.value_of_constant(bare));
            return self.write(into, Op::Move, vec![bare]);
        }
        let mut slots = parts.clone();
        layout.fields.iter().zip(parts).for_each(|(field, part)| slots[field.slot as usize] = part);
        self.fix(into, |this| this.fixed_cell(cell, &slots));
        self.write_as(ty, into, Op::Build(cell), slots)
    }

    pub fn collection(&mut self, it: &Operation) -> Checked {
        let ty = self.made_type(it.into)?;
        let (op, parts, fixed) = match (it.kind, self.types.shape(ty)) {
            (Code::BuildList, &Shape::List(item)) => {
                let parts = self.all_fitting(&it.parts, &vec![item; it.parts.len()])?;
                let is_raw = self.types[item].is_raw;
                let fixed = self.fixed_list(&parts, is_raw);
                let literal = fixed.clone().map(|list| self.linker.list(list));
                (Op::BuildList { is_raw, literal }, parts, fixed)
            }
            (Code::BuildMap, &Shape::Map(key, value)) => {
                let wanted = [key, value].repeat(it.parts.len() / 2);
                let parts = self.all_fitting(&it.parts, &wanted)?;
                let fixed =
                    self.fixed_map(&parts, self.types[key].is_raw, self.types[value].is_raw);
                // A map of fewer entries is likely to be the start of a larger one.
                match fixed.clone().filter(|_| parts.len() > 2) {
                    Some(map) => {
                        let literal = Constant::Literal(self.linker.add_literal(map));
                        (
                            Op::Move,
                            vec![self.body.add_constant(literal, Register::of(self.types, ty))],
                            fixed,
                        )
                    }
                    None => (
                        Op::Call(self.linker.routine(Routine::BuildMap, wanted, Some(ty))),
                        parts,
                        fixed,
                    ),
                }
            }
            _ => return Err("its result is another kind of value".into()),
        };
        self.fix(it.into, |_| fixed);
        self.write_as(ty, it.into, op, parts)
    }

    pub fn field(&mut self, it: &Operation) -> Checked {
        let (cell, slot, holds) = self.record_field(self.type_of(it.source)?, it.index)?;
        self.write_as(holds, it.into, Op::Field(cell, slot), vec![present(it.source)?.into()])
    }

    pub fn update(&mut self, it: &Operation) -> Checked {
        let ty = self.made_type(it.into)?;
        let mut record = self.fitting(it.source, ty)?;
        if it.fields.len() != it.parts.len() {
            return Err("it does not have a part for each field".into());
        }
        for (&index, &part) in it.fields.iter().zip(&it.parts) {
            let (cell, slot, holds) = self.record_field(ty, index)?;
            let args = vec![record, self.fitting(Some(part), holds)?];
            record = self.compute(Register::of(self.types, ty), Op::Update(cell, slot), args);
        }
        self.write(it.into, Op::Move, vec![record])
    }

    pub fn unwrap(&mut self, it: &Operation) -> Checked {
        let &Shape::Maybe(_) = self.shape_of(it.source)? else {
            return Err("its source is not a maybe".into());
        };
        let source = present(it.source)?.into();
        let args = self.and_nothing(source);
        self.jump_when(true, Test::Same, args, it.label)?;
        let item = self.types.core(self.type_of(it.source)?);
        self.write_as(item, it.into, Op::Move, vec![source])
    }

    pub fn case(&mut self, it: &Operation) -> Checked {
        let ty = self.type_of(it.source)?;
        let (layout, cell) = self.variant(ty, present(it.index)?)?;
        if it.fields.len() > layout.fields.len() {
            return Err("the variant has fewer fields".into());
        }
        let layouts = self.types.shape(ty).layouts();
        let bare = layouts.iter().filter(|layout| layout.fields.is_empty()).count() as u16;
        let (variants, cells) = (vec![(cell.tag, cell.size > 0)], layouts.len() as u16 - bare);
        let source = present(it.source)?.into();
        let targets = vec![self.new_block(), self.label(it.label)?];
        let switch = Op::Switch { variants, cells, bare };
        self.end_then(switch, vec![source], targets.clone(), targets[0]);
        // A copy, in case one of the fields goes to the source's own register.
        let source = self.compute(self.body.register(source), Op::Move, vec![source]);
        for (field, &into) in layout.fields.iter().zip(&it.fields).filter(|it| it.1.is_some()) {
            self.write_as(field.holds, into, Op::Field(cell, field.slot), vec![source])?;
        }
        Ok(())
    }

    pub fn next(&mut self, it: &Operation) -> Checked {
        let (ty, integer) = (self.type_of(it.source)?, self.type_of(it.right)?);
        let cursor = self.shaped(it.right, "Integer", &Shape::Integer)?;
        let args = vec![present(it.source)?.into(), cursor];
        if let &Shape::List(item) = self.types.shape(ty) {
            self.jump_when(false, Test::InRange, args.clone(), it.label)?;
            let found = self.compute(Register::of(self.types, item), Op::Item, args);
            self.write(it.right, Op::Step(1), vec![cursor])?;
            return self.write_as(item, it.into, Op::Move, vec![found]);
        }
        let call = |this: &mut Self, routine, register| {
            let callee = this.linker.routine(routine, vec![ty, integer], None);
            let op = match (this.types.shape(ty), routine) {
                (Shape::Text, Routine::Advance) => Op::Fast(Fast::PastCharacter, callee),
                (Shape::Text, _) => Op::Fast(Fast::Character, callee),
                _ => Op::Call(callee),
            };
            this.compute(register, op, args.clone())
        };
        let advanced = call(self, Routine::Advance, Register::INTEGER.optional());
        let test = self.and_nothing(advanced);
        self.jump_when(true, Test::Same, test, it.label)?;
        let (item, value) = match *self.types.shape(ty) {
            Shape::Text => (ty, None),
            Shape::Set(item) => (item, None),
            Shape::Map(key, value) => (key, Some(value)),
            _ => return Err("its source cannot be walked".into()),
        };
        let found = call(self, Routine::Key, Register::of(self.types, item));
        let paired = value.map(|value| call(self, Routine::Value, Register::of(self.types, value)));
        self.write(it.right, Op::Move, vec![advanced])?;
        let (Some(value), Some(paired)) = (value, paired) else {
            return self.write_as(item, it.into, Op::Move, vec![found]);
        };
        let pair = self.made_type(it.into)?;
        let [left, right] = &self.variant(pair, 0)?.0.fields[..] else {
            return Err("its result is not a pair".into());
        };
        self.expect(item, left.holds).and(self.expect(value, right.holds))?;
        self.build_from(pair, 0, vec![found, paired], it.into)
    }

    /// Where a failure begins, as the word that its cell holds.
    pub fn here(&mut self) -> Operand {
        let line = self.body.sites[self.site() as usize].line;
        self.body.add_word(Frame { function: self.function, line }.word(), Register::PLAIN)
    }

    pub fn raise(&mut self, it: &Operation) -> Checked {
        self.failure(it.into)?;
        let ty = self.type_of(it.source)?;
        let parts = vec![self.here(), self.body.add_index(ty), present(it.source)?.into()];
        self.write(it.into, Op::Build(Cell::failure(self.types[ty].is_raw)), parts)
    }

    pub fn narrow(&mut self, it: &Operation) -> Checked {
        let (failure, ty) = (self.failure(it.source)?, self.type_of(it.into)?);
        let parameters = vec![self.type_of(it.source)?];
        let callee = self.linker.routine(Routine::IsMember(ty), parameters, None);
        let is_member = self.compute(Register::PLAIN, Op::Call(callee), vec![failure]);
        let args = vec![is_member, self.body.add_index(0)];
        self.jump_when(true, Test::Same, args, it.label)?;
        self.write(it.into, Op::Field(Cell::failure(self.types[ty].is_raw), 2), vec![failure])
    }
}

fn order(shape: &Shape) -> Option<Order> {
    match shape {
        Shape::Integer => Some(Order::Integer),
        Shape::Float => Some(Order::Float),
        Shape::Decimal => Some(Order::Decimal),
        Shape::Text => Some(Order::Text),
        _ => None,
    }
}
