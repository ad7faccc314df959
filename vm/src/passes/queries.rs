//! Keeps one form of each concurrent query: tasks, a loop that other cores may relieve, or the
//! plain loop.

use super::purity::{CONCURRENTLY, fixed_words, function_in, infer, primitive_of, word_in};
use crate::bytecode::{Function, FunctionId, Kind, Program};
use crate::ir::{Block, Body, Instr, Op, Register, Test};
use crate::value::Word;

const APPETITE: &str = "std.runtime.appetite";
const BEAT: &str = "std.runtime.beat";
const IS_PURE: &str = "std.runtime.is_pure";
const IS_SLIGHT: &str = "std.runtime.is_slight";
const STAMP: &str = "std.runtime.stamp";

/// So many instructions take less time than handing a row to another core.
const SLIGHT: usize = 120;

/// What a program's concurrent queries and blocks ask of its machines.
#[derive(Default)]
pub struct Demands {
    pub has_stamps: bool,
    /// Whether a task may have to be interrupted in a loop. One of slight rows soon ends by itself.
    pub polls: bool,
}

/// Settles how each concurrent query runs.
pub fn settle(program: &mut Program, bodies: &mut [Body]) -> Demands {
    let has_tasks = |it: &Function| [CONCURRENTLY, APPETITE, STAMP].contains(&&*it.name);
    if !program.functions.iter().any(has_tasks) {
        return Demands::default();
    }
    infer(program, bodies);
    let mut polls = false;
    for id in 0..bodies.len() {
        polls |= answer_questions(program, bodies, id);
    }
    let mut instrs = bodies.iter().flat_map(Body::instrs);
    polls |= instrs.any(|instr| primitive_of(program, instr) == Some(CONCURRENTLY));
    Demands { has_stamps: true, polls }
}

/// Whether the block starts the rare path of a pure query's loop.
pub fn asks_appetite(program: &Program, block: &Block) -> bool {
    block.instrs.iter().any(|instr| primitive_of(program, instr) == Some(APPETITE))
}

/// Replaces the calls that a pure query makes on its usual path, and drops the forms not chosen.
/// Says whether it met a task that is not slight.
fn answer_questions(program: &Program, bodies: &mut [Body], id: usize) -> bool {
    if !bodies[id].instrs().any(|instr| primitive_of(program, instr) == Some(BEAT)) {
        return false;
    }
    let mut body = bodies[id].clone();
    let fixed = fixed_words(&body);
    let truths = [false, true].map(|it| body.add_word(Word::boolean(it), Register::PLAIN));
    let answer = |truth: bool| (Op::Move, vec![truths[usize::from(truth)]]);
    let mut has_heavy_task = false;
    for instr in body.instrs_mut() {
        let task = || function_in(&fixed, instr.args[0]);
        (instr.op, instr.args) = match primitive_of(program, instr) {
            Some(BEAT) => (Op::Beat, Vec::new()),
            Some(STAMP) if let Some(task) = task() => (Op::Stamp(task), Vec::new()),
            Some(IS_PURE) if let Some(task) = task() => answer(program.functions[task].is_pure),
            Some(IS_SLIGHT)
                if let Some((task, sources)) = task().zip(word_in(&fixed, instr.args[1])) =>
            {
                let loops = sources.as_small() as usize;
                let is_slight = room_after(program, bodies, task, loops, SLIGHT).is_some();
                has_heavy_task |= !is_slight;
                // Big Integers can make any arithmetic heavy, so then the innermost loop is watched.
                if is_slight && loops == 1 {
                    (Op::IsNarrow, vec![truths[0]])
                } else {
                    answer(is_slight)
                }
            }
            _ => continue,
        };
    }
    drop_ways_not_taken(&mut body);
    bodies[id] = body;
    has_heavy_task
}

/// What is left of so many instructions after a function's and its callees', if none of them calls
/// the library and they have no loop but those of the query's sources.
fn room_after(
    program: &Program,
    bodies: &[Body],
    id: FunctionId,
    loops: usize,
    room: usize,
) -> Option<usize> {
    let body = Some(&bodies[id as usize]).filter(|_| program.functions[id].kind.is_code())?;
    let room = room.checked_sub(body.size())?;
    (body.loop_heads().iter().filter(|&&it| it).count() <= loops).then_some(())?;
    body.instrs().try_fold(room, |room, instr| match instr.op {
        Op::Call(callee) => {
            let is_adapter = matches!(program.functions[id].kind, Kind::Adapter);
            room_after(program, bodies, callee, if is_adapter { loops } else { 0 }, room)
        }
        Op::CallValue => None,
        _ => Some(room),
    })
}

/// `simplify` would do this too, but only after the guards have been added and the tasks counted.
fn drop_ways_not_taken(body: &mut Body) {
    let fixed = fixed_words(body);
    for index in 0..body.blocks.len() {
        let end = body.blocks[index].end();
        let word = |at: usize| body.word(end.args[at]).or_else(|| word_in(&fixed, end.args[at]));
        if end.op == Op::Branch(Test::Same)
            && let Some((left, right)) = word(0).zip(word(1))
        {
            let (jump, block) = (Instr::jump(end.site), &mut body.blocks[index]);
            block.targets = vec![block.targets[usize::from(left != right)]];
            block.instrs.pop();
            block.instrs.push(jump);
        }
    }
    body.sort_blocks();
}
