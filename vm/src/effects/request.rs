//! What the toolchain asks of a run, and what it is told afterwards. Both cross as the derived
//! JSON of Renyi records, so a variant is an object with a `kind`.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use serde::{Deserialize, Serialize};

use crate::bytecode::Need;

/// One run of `main` or of a test. A missing key means `false`, `[]` or `nothing`.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Request {
    /// An index into the program's tests; `main` runs when there is none.
    pub test: Option<usize>,
    pub arguments: Vec<String>,
    /// The values of the options of the same names, as typed.
    pub deny: Vec<String>,
    pub allow_host: Vec<String>,
    pub allow_read: Vec<String>,
    pub allow_write: Vec<String>,
    pub at_most: Vec<String>,
    pub redact: Vec<String>,
    /// The parsed `needs` clause of a sandbox file.
    pub sandbox: Option<Vec<Need>>,
    /// Asks for `Report::recording`.
    pub record: bool,
    /// The text of a recording that answers every effect.
    pub replay: Option<String>,
    /// With `replay`: the recorded grant holds too, and console output is printed as well as matched.
    pub reproduce: bool,
    /// Console output is always printed, and is neither recorded nor matched.
    pub live_console: bool,
    /// Asks for `Report::manifest`. A recording made without it holds only the required keys.
    pub provenance: Option<Provenance>,
    pub explain: bool,
    /// Both outputs go into the report, and the standard input is empty.
    pub capture: bool,
    pub time_limit_ms: Option<u64>,
    pub interpret: bool,
    pub profile: bool,
    /// The process ends after this run, and so frees what the machine holds.
    pub is_last: bool,
    /// Once this is set, a server ends the run between requests and leaves its socket and its
    /// clients to the next run that serves the same address.
    #[serde(skip)]
    pub retire: Option<Arc<AtomicBool>>,
}

/// The part of the run manifest that only the toolchain knows.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Provenance {
    pub revision: Option<String>,
    pub toolchain: String,
    pub source: String,
    pub code: Option<String>,
    pub dependencies: Vec<Dependency>,
}

#[derive(Debug, Deserialize)]
pub struct Dependency {
    pub name: String,
    pub version: String,
    pub hash: String,
}

#[derive(Debug, Default, Serialize)]
pub struct Report {
    pub ending: Ending,
    /// The callers at a crash, innermost first; or where the failure began.
    pub trace: Vec<Caller>,
    /// How many callers beyond those are left out.
    pub omitted_callers: u64,
    /// The recorded calls that a replay never reached, as `#2 std.http.get(url: "...")`.
    pub unreached: Vec<String>,
    /// Both are finished JSON documents.
    pub manifest: Option<String>,
    pub recording: Option<String>,
    pub profile: Option<String>,
    /// The two outputs, under `Request::capture`.
    pub output: String,
    pub errors: String,
}

impl Report {
    pub(super) fn of(ending: Ending) -> Report {
        Report { ending, ..Report::default() }
    }
}

#[derive(Debug, Default, PartialEq, Serialize)]
#[serde(tag = "kind")]
pub enum Ending {
    #[default]
    Finished,
    /// A failure left the function; `error` is its text.
    Failed {
        error: String,
    },
    Crashed {
        message: String,
    },
    Exited {
        code: u8,
    },
    /// A `check` or an example did not hold.
    Rejected {
        reason: String,
    },
    /// Nothing ran: an option, the sandbox or the recording does not fit the program.
    Refused {
        reason: String,
    },
}

impl Ending {
    /// As the manifest words it.
    pub(super) fn outcome(&self) -> String {
        match self {
            Ending::Finished => "finished".to_owned(),
            Ending::Failed { error: reason }
            | Ending::Rejected { reason }
            | Ending::Refused { reason } => format!("failed with {reason}"),
            Ending::Crashed { message } => format!("crashed: {message}"),
            Ending::Exited { code } => format!("exited with {code}"),
        }
    }
}

#[derive(Debug, Serialize)]
pub struct Caller {
    pub name: String,
    pub file: String,
    pub line: u32,
}
