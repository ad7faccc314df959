//! `std.sqlite`.

mod database;
mod rows;
mod vfs;

use std::rc::Rc;
use std::time::{Duration, Instant};

use rusqlite::types::{ToSqlOutput, ValueRef};
use rusqlite::{Connection, ErrorCode, Statement};

use super::{Answer, Fault, Group};
use crate::bytecode::Shape;
use crate::effects::capability::Kinds;
use crate::effects::place::{LastLink, Place};
use crate::effects::{Gate, waits};
use crate::value::{Crash, Items, Ref, Value};
use database::{Database, MEMORY};

pub static GROUP: Group = primitives! {
    "std.sqlite.";
    layout "Parameter" is "IntegerValue(Integer) | DecimalValue(Decimal) | TextValue(Text) \
        | BooleanValue(Boolean) | NullValue";
    layout "DbError" is "CannotOpen(Text, Text) | Failed(Text, Text) | Mismatch(Text, Text, Text) \
        | PermissionDenied(Text) | OverBudget(Text)";
    "open" "(Text) std.sqlite.Connection ! DbError" needs "filesystem" => open,
    "Connection.query" "(std.sqlite.Connection, Text, List<Parameter>) List<R> ! DbError"
        needs "filesystem.read" => query,
    "Connection.execute" "(std.sqlite.Connection, Text, List<Parameter>) Integer ! DbError"
        needs "filesystem.write" => execute,
    "Connection.close" "(std.sqlite.Connection)" needs "filesystem" => close,
};

pub const CONNECTION: &str = "std.sqlite.Connection";
/// How long a statement waits for a database that another connection has locked.
const PATIENCE: Duration = Duration::from_secs(5);
const RETRY: Duration = Duration::from_millis(2);

/// Why a statement has no result.
enum Trouble {
    Sql(rusqlite::Error),
    Other(Fault),
}

impl From<rusqlite::Error> for Trouble {
    fn from(error: rusqlite::Error) -> Trouble {
        Trouble::Sql(error)
    }
}

impl Trouble {
    fn other(fault: impl Into<Fault>) -> Trouble {
        Trouble::Other(fault.into())
    }
}

/// The connection that a recording describes. The recording answers all its calls too.
pub fn replayed(description: &str) -> Option<Value> {
    let path = description.strip_prefix("<connection ")?.strip_suffix('>')?;
    Some(Value::resource(Rc::new(Database::closed(Place::unwalked(path)))))
}

fn open(mut gate: Gate, path: &str) -> Answer<Value> {
    let place = match path {
        MEMORY => Place::unwalked(path),
        _ if gate.machine.effects.replay.is_some() => Place::unwalked(path),
        // Later calls may run under a scope, so the place is found now whatever the grant is.
        _ => Place::walked(path, LastLink::Follow),
    };
    let database = Rc::new(Database::closed(place));
    gate.pass(&[database.touch(Kinds::FILESYSTEM)], |_| {
        database
            .open()
            .map_err(|detail| Fault::Failure(Value::variant(0, [path.into(), detail.into()])))?;
        Ok(Value::resource(database.clone()))
    })
    // Guards apply to what each statement reads, not to the connection.
    .inspect(|_| gate.machine.origins.result = gate.sent.arguments)
}

fn database(connection: Ref<'_>) -> &Database {
    connection.resource_of().expect("only `open` makes a connection")
}

fn close(mut gate: Gate, connection: Ref) -> Answer<Value> {
    let database = database(connection);
    gate.pass(&[database.touch(Kinds::FILESYSTEM)], |_| {
        database.close();
        Ok(Value::bare(0))
    })
}

fn query(mut gate: Gate, connection: Ref, sql: &str, parameters: Items) -> Answer<Value> {
    let Shape::List(row) = *gate.types().shape(gate.result()) else {
        unreachable!("the result is a list")
    };
    let database = database(connection);
    let mut may_write = false;
    gate.pass(&[database.touch(Kinds::READ)], |gate| {
        run(gate, database, sql, parameters, |gate, _, statement| {
            if !statement.readonly() && !may_write {
                if gate.machine.effects.tasks.current.grant.only_reads() {
                    return Err(Trouble::other(database.denied()));
                }
                gate.admit(database.touch(Kinds::WRITE), gate.sent.arguments)
                    .map_err(Trouble::other)?;
                may_write = true;
            }
            rows::decode(gate, row, statement)
        })
    })
}

fn execute(mut gate: Gate, connection: Ref, sql: &str, parameters: Items) -> Answer<Value> {
    let database = database(connection);
    gate.pass(&[database.touch(Kinds::WRITE)], |gate| {
        run(gate, database, sql, parameters, |_, connection, statement| {
            // SQLite keeps the count of the last change through statements of other kinds.
            let before = connection.total_changes();
            let changed = statement.raw_execute()?;
            Ok(if connection.total_changes() == before { 0 } else { changed })
        })
    })
}

/// Prepares the statement and lets `step` run it; again, while the database is locked.
fn run<T>(
    gate: &mut Gate,
    database: &Database,
    sql: &str,
    parameters: Items,
    mut step: impl FnMut(&mut Gate, &Connection, &mut Statement) -> Result<T, Trouble>,
) -> Answer<T> {
    let effects = &gate.machine.effects;
    let is_free =
        effects.tasks.current.grant.is_unlimited(Kinds::FILESYSTEM) && !effects.grant.names_files();
    database.confine(is_free)?;
    let mut first_locked = None;
    loop {
        let attempt = database.with(waits::deadline(gate.machine), |connection| {
            let mut statement = connection.prepare_cached(sql)?;
            bind(&mut statement, parameters)?;
            step(gate, connection, &mut statement)
        });
        let error = match attempt.ok_or(Crash("the database connection is closed"))? {
            Ok(result) => return Ok(result),
            Err(Trouble::Other(fault)) => return Err(fault),
            Err(Trouble::Sql(error)) => error,
        };
        waits::interrupted(gate.machine)?;
        let is_locked = error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy);
        if !is_locked || first_locked.get_or_insert_with(Instant::now).elapsed() > PATIENCE {
            return Err(Fault::Failure(Value::variant(1, [sql.into(), detail(error).into()])));
        }
        waits::wait_until(gate.machine, waits::after(RETRY))?;
    }
}

fn detail(error: rusqlite::Error) -> String {
    match error {
        rusqlite::Error::SqlInputError { msg, .. } => msg,
        rusqlite::Error::ExecuteReturnedResults => {
            "the statement yields rows; use `query`".to_owned()
        }
        rusqlite::Error::MultipleStatement => "there is more than one statement".to_owned(),
        _ if error.sqlite_error_code() == Some(ErrorCode::AuthorizationForStatementDenied) => {
            "the statement would reach another file, which needs `filesystem` without a scope"
                .to_owned()
        }
        _ => error.to_string(),
    }
}

fn bind(statement: &mut Statement, parameters: Items) -> rusqlite::Result<()> {
    if parameters.len() != statement.parameter_count() {
        return Err(rusqlite::Error::InvalidParameterCount(
            parameters.len(),
            statement.parameter_count(),
        ));
    }
    for (position, parameter) in (1..).zip(parameters.iter()) {
        let mut set = |value: ValueRef| {
            statement.raw_bind_parameter::<usize, _>(position, ToSqlOutput::Borrowed(value))
        };
        match parameter.variant() {
            0 => match parameter.field(0).integer().to_i64() {
                Ok(number) => set(ValueRef::Integer(number)),
                Err(_) => set(parameter.field(0).integer().big().to_string().as_str().into()),
            },
            1 => set(parameter.field(0).decimal().to_string().as_str().into()),
            2 => set((&**parameter.field(0).text()).into()),
            3 => set(ValueRef::Integer(parameter.field(0).boolean().into())),
            _ => set(ValueRef::Null),
        }?;
    }
    Ok(())
}
