//! What happens to a function between the loader and either engine. A function is prepared when
//! it is first called; `design/engines.md` explains the passes and their order.

pub mod borrow;
mod fixed_lists;
mod guards;
mod hoist;
mod holds;
mod inline;
mod motion;
mod ownership;
pub mod purity;
pub mod queries;
mod registers;
pub mod results;
mod sets;
mod simplify;
mod sink;
mod unbox;
mod vacate;

use std::collections::HashMap;
use std::sync::Arc;

use crate::bytecode::{FunctionId, Kind, Program, Table};
use crate::ir::{Body, Instr, Op};

/// How deep the search for code to inline goes.
const DEEPEST_CALLEE: usize = 24;

/// What a run asks of its code.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Style {
    pub tracks_origins: bool,
    /// Every call stays a call.
    pub keeps_calls: bool,
}

/// Prepares a program's functions, and remembers the small ones for inlining.
pub struct Preparer {
    style: Style,
    /// `None` for a function that is being optimised.
    inlinable: HashMap<FunctionId, Option<Arc<Body>>>,
    depth: usize,
}

/// A program with the bodies that the loader made.
#[derive(Clone, Copy)]
pub struct Source<'a> {
    pub program: &'a Program,
    pub bodies: &'a Table<Body>,
}

impl Preparer {
    pub fn new(style: Style) -> Preparer {
        Preparer { style, inlinable: HashMap::new(), depth: 0 }
    }

    pub fn prepare(&mut self, source: Source, function: FunctionId) -> Body {
        let is_small = source.bodies[function].size() <= 2 * inline::LARGE;
        let small = is_small.then(|| self.inlinable(source, function)).flatten();
        let mut body = match &small {
            Some(body) => Body::clone(body),
            None => self.optimised(source, function),
        };
        if body.instrs().any(|instr| instr.op == Op::Call(function)) && small.is_some() {
            // Only a call as the loader wrote it can be inlined, so start again from that.
            body = self.optimised(source, function);
        }
        let (program, entry) = (source.program, &source.program.functions[function]);
        sink::sink(&mut body, program, !self.style.tracks_origins && !self.style.keeps_calls);
        if vacate::vacate_places(&mut body, program) {
            registers::renew(&mut body);
        }
        if self.style == Style::default() && results::pass_fields(&mut body, program, entry) {
            registers::renew(&mut body);
            clean(&mut body);
            keep_in_registers(&mut body, program);
        }
        if hoist::hoist(&mut body, program) {
            clean(&mut body);
        }
        fixed_lists::share(&mut body, program);
        add_checks(&mut body, program);
        let consumed = &entry.consumes;
        ownership::count_references(&mut body, source.program, consumed);
        registers::coalesce(&mut body);
        body
    }

    fn inlinable(&mut self, source: Source, function: FunctionId) -> Option<Arc<Body>> {
        if let Some(known) = self.inlinable.get(&function) {
            return known.clone();
        }
        let is_code = matches!(source.program.functions[function].kind, Kind::Code);
        let is_inlining = self.style == Style::default() && self.depth < DEEPEST_CALLEE;
        if !is_code || !is_inlining {
            return None;
        }
        self.inlinable.insert(function, None);
        let body = Some(Arc::new(self.optimised(source, function)));
        self.inlinable.insert(function, body.clone());
        body
    }

    fn optimised(&mut self, source: Source, function: FunctionId) -> Body {
        let mut body = source.bodies[function].clone();
        if self.style.tracks_origins {
            guards::track_origins(&mut body, source.program);
        } else {
            guards::forget_origins(&mut body, source.program);
        }
        self.depth += 1;
        inline::inline(&mut body, source.program, function, |callee, allowed| {
            let is_near =
                |body: &Body| body.size() <= (3 * allowed).min(2 * allowed.max(inline::LARGE));
            is_near(&source.bodies[callee]).then_some(())?;
            self.inlinable(source, callee).filter(|body| body.size() <= allowed)
        });
        self.depth -= 1;
        body.instrs_mut().filter(|instr| instr.op == Op::Move).for_each(|it| it.args.truncate(1));
        clean(&mut body);
        if body.blocks.len() > 1 {
            clean(&mut body);
        }
        keep_in_registers(&mut body, source.program);
        body
    }
}

/// Each round opens one more level of nested records.
fn keep_in_registers(body: &mut Body, program: &Program) {
    for _ in 0..3 {
        if !unbox::unbox(body, &program.types) {
            return;
        }
        registers::renew(body);
        clean(body);
    }
}

fn clean(body: &mut Body) {
    simplify::simplify(body);
    registers::renew(body);
}

/// Marks where the stack is checked and where loops begin.
fn add_checks(body: &mut Body, program: &Program) {
    let calls_code = |instr: &Instr| match instr.op {
        Op::Call(callee) => program.functions[callee].kind.is_code(),
        _ => instr.op == Op::CallValue,
    };
    let has_calls = body.instrs().any(calls_code);
    for (index, is_head) in body.loop_heads().into_iter().enumerate() {
        if is_head || index == 0 && has_calls {
            let instrs = &mut body.blocks[index].instrs;
            let (op, site) = if is_head { (Op::Loop, instrs[0].site) } else { (Op::Enter, 0) };
            instrs.insert(0, Instr::new(op, None, Vec::new(), site));
        }
    }
}

/// Whether an instruction takes over a count of its argument at `position`.
fn consumes(program: &Program, op: &Op, position: usize) -> bool {
    match op {
        Op::Fast(fast, _) if fast.is_integer_arithmetic() => false,
        Op::Call(callee) | Op::Fast(_, callee) => program.functions[*callee].consumes[position],
        Op::CallValue | Op::Build(_) | Op::BuildList { .. } | Op::Update(..) => true,
        Op::Return | Op::WriteResult(_) | Op::Fail => true,
        _ => false,
    }
}
