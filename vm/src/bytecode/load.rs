//! Reads a bytecode file and verifies all of it. Whatever it accepts runs safely.

use super::format::{self, BodyKind, FORMAT, File, Header};
use super::link::Linker;
use super::lower::{Checked, Lowering};
use super::{Function, FunctionId, Kind, Program, Shape, Signature, Table, Types, type_table};
use crate::ir::Body;
use crate::value::Value;
use crate::{effects, passes, primitives};

const MOST_PARAMETERS: usize = 255;

/// A verified program and its code.
pub struct Verified {
    pub program: Program,
    /// One for each function; empty for a function that is not code.
    pub bodies: Table<Body>,
    pub literals: Vec<Value>,
    /// The function of each constant, and whether its value is a Float's bits.
    pub constants: Vec<(FunctionId, bool)>,
    pub demands: passes::queries::Demands,
}

/// A refusal names the place and the way out.
pub fn verify(json: &[u8]) -> Result<Verified, String> {
    read(json).and_then(lower).map_err(|problem| format!("{problem}; compile the program again"))
}

fn read(json: &[u8]) -> Checked<File<'_>> {
    let other_format = |found: &dyn std::fmt::Display| {
        format!("the bytecode's format is {found}, and this toolchain reads \"{FORMAT}\"")
    };
    let text =
        std::str::from_utf8(json).map_err(|error| format!("this is not bytecode: {error}"))?;
    match serde_json::from_str::<File>(text) {
        Ok(file) if file.format == FORMAT => Ok(file),
        Ok(file) => Err(other_format(&format_args!("{:?}", file.format))),
        Err(error) => Err(match serde_json::from_str::<Header>(text) {
            Ok(header) if header.format != FORMAT => other_format(&header.format),
            _ => format!("the bytecode is damaged: {error}"),
        }),
    }
}

fn lower(file: File) -> Checked<Verified> {
    let File { name, files, main, tests, needers, types, functions, .. } = file;
    let types = type_table::build(types)?;
    let guarded = guarded(&types)?;
    let (mut declared, mut codes) = (Vec::new(), Vec::new());
    for (id, function) in functions.into_iter().enumerate() {
        let place = format!("function {id} `{}`", function.name);
        let (function, code) = declare(function, &types, files.len())
            .map_err(|problem| format!("{place}: {problem}"))?;
        declared.push(function);
        codes.push(code);
    }
    check_callbacks(&types, &declared)?;
    for entry in main.iter().chain(tests.iter().map(|test| &test.callee)) {
        if !declared.get(*entry as usize).is_some_and(|it| it.parameters.is_empty()) {
            return Err(format!("function {entry} cannot start a run"));
        }
    }

    let mut linker = Linker::new(declared, &types);
    let mut bodies = Vec::new();
    for (id, code) in codes.into_iter().enumerate() {
        let body = match linker.functions[id].kind {
            Kind::Code => Lowering::new(&mut linker, &types, id as FunctionId)
                .lower(&code.registers, &code.operations),
            _ => Ok(Body::default()),
        };
        let name = &linker.functions[id].name;
        bodies.push(body.map_err(|problem| format!("function {id} `{name}`: {problem}"))?);
    }
    let mut adapters: Vec<_> = linker.adapters.clone().into_iter().collect();
    adapters.sort_unstable();
    bodies.resize_with(linker.functions.len(), Body::default);
    for (function, adapter) in adapters {
        bodies[adapter as usize] = Lowering::new(&mut linker, &types, adapter).adapter(function)?;
    }
    bodies.resize_with(linker.functions.len(), Body::default);

    let functions = linker.functions.into_iter().collect();
    let needers = needers.into_iter().collect();
    let mut program = Program { name, files, main, tests, needers, guarded, types, functions };
    separate_scopes(&mut program, &mut bodies);
    passes::borrow::infer(&mut program, &bodies);
    passes::results::infer(&mut program, &bodies);
    let demands = passes::queries::settle(&mut program, &mut bodies);
    let mut constants = vec![(0, false); linker.constants.len()];
    for (function, index) in linker.constants {
        let result = program.functions[function].result;
        constants[index as usize] = (function, result.is_some_and(|ty| program.types[ty].is_raw));
    }
    let bodies = bodies.into_iter().collect();
    Ok(Verified { program, bodies, literals: linker.literals, constants, demands })
}

fn guarded(types: &Types) -> Checked<u32> {
    let id = types.named(type_table::GUARDED).expect("the table adds it");
    match &types[id].shape {
        Shape::Record(layout)
            if layout.fields.len() == 2
                && layout.fields.iter().all(|it| types.shape(it.holds).is_like(&Shape::Text)) =>
        {
            Ok(id)
        }
        _ => Err(format!("type {id} is not the library's Guarded")),
    }
}

fn declare<'a>(
    function: format::Function<'a>,
    types: &Types,
    files: usize,
) -> Checked<(Function, format::Body<'a>)> {
    let format::Function { name, file, line, parameters, result, can_fail, mut body, .. } =
        function;
    let failures = std::mem::take(&mut body.failures);
    let mut named = parameters.iter().chain(&result).chain(&failures);
    if let Some(missing) = named.find(|&&ty| ty >= types.len()) {
        return Err(format!("type {missing} does not exist"));
    }
    if file as usize >= files {
        return Err(format!("file {file} does not exist"));
    }
    if parameters.len() > MOST_PARAMETERS {
        return Err(format!("a function has at most {MOST_PARAMETERS} parameters"));
    }
    if ![0, parameters.len()].contains(&function.parameter_names.len()) {
        return Err("it does not have a name for each parameter".into());
    }
    if !matches!(body.kind, BodyKind::Code) && can_fail == failures.is_empty() {
        return Err("`can_fail` does not agree with its failures".into());
    }
    let mut declared = Function {
        consumes: vec![false; parameters.len()],
        kind: Kind::Code,
        is_pure: false,
        returns_fields: false,
        vacater: None,
        needs: function.capabilities,
        parameter_names: function.parameter_names,
        narration: function.narration,
        name,
        file,
        line,
        parameters,
        result,
        can_fail,
        failures,
    };
    bind(&mut declared, &body, types)?;
    Ok((declared, body))
}

fn bind(function: &mut Function, body: &format::Body, types: &Types) -> Checked {
    let format::Body { libraries, symbol, interpreter, root, package, .. } = body;
    let symbol = symbol.clone();
    function.kind = match body.kind {
        BodyKind::Code => Kind::Code,
        BodyKind::Primitive => {
            let Function { name, parameters, result, failures, .. } = &*function;
            let primitive = primitives::bind(types, name, parameters, *result, failures)?;
            function.consumes = (0..parameters.len()).map(|it| primitive.consumes(it)).collect();
            Kind::Primitive { number: primitive.number() }
        }
        BodyKind::Foreign => Kind::Foreign { libraries: libraries.clone(), symbol },
        BodyKind::Python => {
            let (interpreter, root, package) = (interpreter.clone(), root.clone(), package.clone());
            Kind::Python { interpreter, root, package, symbol }
        }
    };
    Ok(())
}

/// The functions that Rust calls as it walks a value must take that value.
fn check_callbacks(types: &Types, functions: &[Function]) -> Checked {
    let is_ordering = |ty| match types.shape(ty) {
        Shape::Sum(variants) => {
            variants.len() == 3 && variants.iter().all(|it| it.fields.is_empty())
        }
        _ => false,
    };
    let is_text = |ty| types.shape(ty).is_like(&Shape::Text);
    for (id, entry) in (0..).zip(types.iter()) {
        let fits = |callback: Option<FunctionId>, arity: usize, gives: &dyn Fn(u32) -> bool| {
            callback.is_none_or(|callback| {
                functions.get(callback as usize).is_some_and(|function| {
                    let result = function.result;
                    let call = Signature { parameters: vec![id; arity], result, can_fail: false };
                    types.calls_as(&function.signature(), &call) && result.is_some_and(gives)
                })
            })
        };
        if !fits(entry.to_text, 1, &is_text)
            || !fits(entry.compare, 2, &is_ordering)
            || !fits(entry.refinement, 1, &|ty| is_text(types.core(ty)))
        {
            return Err(format!("type {id} names a function that does not fit it"));
        }
    }
    Ok(())
}

/// Moves the code of each function that narrows the grant into a new one, and leaves in its place
/// a call through the gate. So the engines know nothing of grants.
fn separate_scopes(program: &mut Program, bodies: &mut Vec<Body>) {
    for id in 0..program.functions.len() {
        if matches!(program.functions[id].kind, Kind::Code) && effects::narrows(program, id) {
            let outer = program.functions.get_mut(id);
            outer.consumes.fill(true);
            let inner = Function { kind: Kind::Narrowed, ..outer.clone() };
            let inner = program.functions.push(inner);
            program.functions.get_mut(id).kind = Kind::Scoped { inner };
            let body = std::mem::take(&mut bodies[id as usize]);
            bodies.push(body);
        }
    }
}
