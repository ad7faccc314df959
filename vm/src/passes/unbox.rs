//! Keeps a record's fields in registers when that saves more cells than it has to rebuild.

use std::mem::take;

use super::sets::Sets;
use crate::bytecode::{Shape, Types};
use crate::ir::{Body, Cell, Class, Instr, Op, Operand, Reg, Register};

const MOST_FIELDS: usize = 8;

/// The costs of making a cell, and of reading or updating one.
const BUILD: i64 = 4;
const TOUCH: i64 = 1;

struct Unboxed {
    cell: Cell,
    /// The register of slot 0; the other slots follow.
    first: Reg,
}

/// Returns whether anything changed.
pub fn unbox(body: &mut Body, types: &Types) -> bool {
    let is_record = |register: &Register| {
        register.class == Class::Pointer
            && register.ty != Register::UNTYPED
            && matches!(types.shape(register.ty), Shape::Record(it) if it.fields.len() <= MOST_FIELDS)
    };
    let candidates: Vec<_> = body.registers.iter().map(is_record).collect();
    let chosen = choose(body, &candidates);
    if !chosen.contains(&true) {
        return false;
    }
    let mut records = Vec::new();
    for (reg, is_chosen) in chosen.into_iter().enumerate() {
        records.push(is_chosen.then(|| {
            let layout = &types.shape(body.registers[reg].ty).layouts()[0];
            Unboxed { cell: Cell::of(types, layout, 0), first: body.add_fields(types, layout) }
        }));
    }
    for index in 0..body.blocks.len() {
        let mut rewriter = Rewriter { body, records: &records, out: Vec::new() };
        if index == 0 {
            (0..rewriter.body.parameters).for_each(|parameter| rewriter.open(parameter, 0));
        }
        for instr in take(&mut rewriter.body.blocks[index].instrs) {
            rewriter.rewrite(instr);
        }
        body.blocks[index].instrs = rewriter.out;
    }
    true
}

/// Registers that values move between are unboxed together or not at all.
fn choose(body: &Body, candidates: &[bool]) -> Vec<bool> {
    let candidate = |reg: Option<Reg>| reg.filter(|&reg| candidates[reg as usize]);
    let passes_on = |instr: &Instr| match instr.op {
        Op::Move | Op::Update(..) => candidate(instr.into).zip(candidate(instr.args[0].reg())),
        _ => None,
    };
    let mut groups = Sets::new(candidates.len());
    body.instrs().filter_map(passes_on).for_each(|(into, source)| groups.join(into, source));
    let mut gains = vec![0; candidates.len()];
    let mut add = |reg: Option<Reg>, gain: i64| {
        if let Some(reg) = candidate(reg) {
            gains[groups.find(reg) as usize] += gain;
        }
    };
    (0..body.parameters).for_each(|parameter| add(Some(parameter), -TOUCH));
    for (block, depth) in body.blocks.iter().zip(body.loop_depths()) {
        let weight = 1 << (3 * depth.min(6));
        for instr in &block.instrs {
            let stays = passes_on(instr).is_some();
            match instr.op {
                Op::Build(_) => add(instr.into, BUILD * weight),
                Op::Update(..) if stays => add(instr.into, TOUCH * weight),
                _ if !stays => add(instr.into, -TOUCH * weight),
                _ => {}
            }
            let kept = usize::from(stays || matches!(instr.op, Op::Field(..)));
            instr.args[kept..].iter().for_each(|arg| add(arg.reg(), -BUILD * weight));
        }
    }
    (0..candidates.len() as u32).map(|reg| gains[groups.find(reg) as usize] > 0).collect()
}

struct Rewriter<'a> {
    body: &'a mut Body,
    records: &'a [Option<Unboxed>],
    out: Vec<Instr>,
}

impl<'a> Rewriter<'a> {
    fn record(&self, reg: Option<Reg>) -> Option<&'a Unboxed> {
        self.records[reg? as usize].as_ref()
    }

    fn rewrite(&mut self, mut instr: Instr) {
        let site = instr.site;
        let source = self.record(instr.args.first().and_then(|arg| arg.reg()));
        match (&instr.op, self.record(instr.into), source) {
            (&Op::Field(_, slot), _, Some(source)) => {
                (instr.op, instr.args) = (Op::Move, vec![(source.first + Reg::from(slot)).into()]);
            }
            (Op::Move, Some(target), Some(source)) => {
                return self.assign(target, source.fields(), site);
            }
            (&Op::Update(_, slot), Some(target), Some(source)) => {
                let mut fields = source.fields();
                fields[usize::from(slot)] = self.boxed(instr.args[1], site);
                return self.assign(target, fields, site);
            }
            (Op::Build(_), Some(target), _) => {
                let fields = instr.args.iter().map(|&arg| self.boxed(arg, site)).collect();
                return self.assign(target, fields, site);
            }
            _ => instr.args.iter_mut().for_each(|arg| *arg = self.boxed(*arg, site)),
        }
        let into = instr.into;
        self.out.push(instr);
        into.into_iter().for_each(|into| self.open(into, site));
    }

    fn assign(&mut self, target: &Unboxed, fields: Vec<Operand>, site: u32) {
        let moves = fields.into_iter().zip(target.first..);
        self.out.extend(moves.map(|(value, field)| Instr::copy(field, value, site)));
    }

    /// Reads the fields of a cell that has just been written to an unboxed register.
    fn open(&mut self, reg: Reg, site: u32) {
        let Some(&Unboxed { cell, first }) = self.record(Some(reg)) else { return };
        for slot in 0..cell.size {
            let into = Some(first + Reg::from(slot));
            self.out.push(Instr::new(Op::Field(cell, slot), into, vec![reg.into()], site));
        }
    }

    /// The operand as a cell.
    fn boxed(&mut self, operand: Operand, site: u32) -> Operand {
        let Some(record) = self.record(operand.reg()) else { return operand };
        let into = self.body.add_register(self.body.register(operand));
        self.out.push(Instr::new(Op::Build(record.cell), Some(into), record.fields(), site));
        into.into()
    }
}

impl Unboxed {
    fn fields(&self) -> Vec<Operand> {
        (self.first..self.first + Reg::from(self.cell.size)).map(Operand::from).collect()
    }
}
