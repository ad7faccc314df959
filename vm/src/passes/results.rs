//! Returns a small record as its fields. State goes into a function and comes back beside a result,
//! as in `Parsed(tree: tree, next: next)`, and the caller takes the two apart at once; so the callee
//! leaves them in the machine's slots, and neither side makes the cell.

use std::mem::take;

use crate::bytecode::{Function, Kind, Layout, Program, Shape};
use crate::ir::{Block, Body, Cell, Instr, Op, Reg, Register, Test};
use crate::runtime::slots::MOST_RESULTS;

/// Sets `returns_fields` for the functions whose result is always a record that was just built.
pub fn infer(program: &mut Program, bodies: &[Body]) {
    let mut callers = vec![Vec::new(); bodies.len()];
    let mut refused = Vec::new();
    for (id, body) in (0..).zip(bodies) {
        let function = &program.functions[id];
        // Rust calls the functions without parameters itself.
        let is_candidate = matches!(function.kind, Kind::Code)
            && !function.parameters.is_empty()
            && layout(program, function)
                .is_some_and(|it| (1..=MOST_RESULTS).contains(&it.fields.len()));
        match is_candidate.then(|| makers(body)).flatten() {
            Some(makers) => makers.into_iter().for_each(|it| callers[it as usize].push(id)),
            None => refused.push(id),
        }
        program.functions.get_mut(id).returns_fields = true;
    }
    while let Some(id) = refused.pop() {
        program.functions.get_mut(id).returns_fields = false;
        refused.append(&mut callers[id as usize]);
    }
}

fn layout<'a>(program: &'a Program, function: &Function) -> Option<&'a Layout> {
    match program.types.shape(function.result?) {
        Shape::Record(layout) => Some(layout),
        _ => None,
    }
}

/// The functions whose results a body returns, unless it may return a record that existed before.
fn makers(body: &Body) -> Option<Vec<u32>> {
    let mut writers = vec![Vec::new(); body.registers.len()];
    body.instrs()
        .for_each(|instr| instr.into.into_iter().for_each(|it| writers[it as usize].push(instr)));
    let returns = body.instrs().filter(|instr| instr.op == Op::Return);
    let mut pending: Vec<_> = returns.flat_map(Instr::reads).collect();
    let mut makers = Vec::new();
    while let Some(reg) = pending.pop() {
        if reg < body.parameters {
            return None;
        }
        for instr in take(&mut writers[reg as usize]) {
            match instr.op {
                Op::Build(_) => {}
                Op::Move | Op::Update(..) => pending.extend(instr.args[0].reg()),
                Op::Call(callee) => makers.push(callee),
                _ => return None,
            }
        }
    }
    Some(makers)
}

/// Rewrites a function's returns and calls to that convention. Returns whether there were any.
pub fn pass_fields(body: &mut Body, program: &Program, function: &Function) -> bool {
    let registers = body.registers.len();
    for index in 0..body.blocks.len() {
        let mut instrs = Vec::new();
        let mut rest = take(&mut body.blocks[index].instrs).into_iter().peekable();
        while let Some(mut instr) = rest.next() {
            match instr.op {
                Op::Return if function.returns_fields => {
                    instrs.extend(write_fields(body, program, function, &instr));
                    instr.args[0] = body.add_index(0);
                    instrs.push(instr);
                }
                Op::Call(callee) if program.functions[callee].returns_fields => {
                    let callee = &program.functions[callee];
                    let status = body.add_register(Register::PLAIN.optional());
                    let result = instr.into.replace(status).expect("a call has a result");
                    let mut reads = read_fields(body, program, callee, result, instr.site);
                    instrs.push(instr);
                    match rest.peek_mut().filter(|_| callee.can_fail) {
                        Some(test) => {
                            assert_eq!(
                                test.op,
                                Op::Branch(Test::Same),
                                "a test follows such a call"
                            );
                            test.args[0] = status.into();
                            reads.push(Instr::jump(test.site));
                            let targets = vec![body.blocks[index].targets[1]];
                            body.blocks[index].targets[1] =
                                body.add_block(Block { instrs: reads, targets });
                        }
                        None => instrs.extend(reads),
                    }
                }
                _ => instrs.push(instr),
            }
        }
        body.blocks[index].instrs = instrs;
    }
    body.tidy();
    body.registers.len() > registers
}

/// The cell of a function's result, and a new register for each of its slots.
fn field_registers(body: &mut Body, program: &Program, function: &Function) -> (Cell, Vec<Reg>) {
    let layout = layout(program, function).expect("it returns a record");
    let first = body.add_fields(&program.types, layout);
    (Cell::of(&program.types, layout, 0), (first..body.registers.len() as Reg).collect())
}

fn write_fields(
    body: &mut Body,
    program: &Program,
    function: &Function,
    end: &Instr,
) -> Vec<Instr> {
    let (cell, fields) = field_registers(body, program, function);
    let slots = || (0..).zip(&fields);
    let read =
        |(slot, &field)| Instr::new(Op::Field(cell, slot), Some(field), end.args.clone(), end.site);
    let write = |(slot, &field): (u8, &Reg)| {
        Instr::new(Op::WriteResult(slot), None, vec![field.into()], end.site)
    };
    slots().map(read).chain(slots().map(write)).collect()
}

fn read_fields(
    body: &mut Body,
    program: &Program,
    callee: &Function,
    into: Reg,
    site: u32,
) -> Vec<Instr> {
    let (cell, fields) = field_registers(body, program, callee);
    let record =
        body.add_register(Register::of(&program.types, callee.result.expect("it has one")));
    let read = |(slot, &field)| Instr::new(Op::ReadResult(slot), Some(field), Vec::new(), site);
    let build = Instr::new(
        Op::Build(cell),
        Some(record),
        fields.iter().map(|&it| it.into()).collect(),
        site,
    );
    (0..).zip(&fields).map(read).chain([build, Instr::copy(into, record.into(), site)]).collect()
}
