//! Collects what a run does, and writes its manifest and its recording.

use serde::{Serialize, Serializer};
use sha2::{Digest, Sha256};

use super::redaction::{MASK, Masker, Secrets};
use super::{Answer, Entry, raw, tokens};
use crate::effects::request::{Dependency, Request};

#[derive(Default)]
pub struct Recorder {
    /// Whether there is to be a recording, and not only a manifest.
    pub keeps_calls: bool,
    redacted: Vec<String>,
    secrets: Secrets,
    /// The redacted variables, which a replay sees, and so prints, as masks.
    secret_variables: Secrets,
    variables: Vec<(String, Option<String>)>,
    begun: u64,
    calls: Vec<Entry>,
    unfinished: Vec<Entry>,
    output: Sha256,
    output_bytes: usize,
    /// Under `--redact`, the output is hashed only once all secrets are known.
    held_output: Vec<u8>,
}

/// How many calls have begun, and how many have ended.
#[derive(PartialEq)]
pub struct Progress {
    begun: u64,
    ended: usize,
}

/// What only the end of the run knows.
pub struct Summary {
    pub program: String,
    pub recorded_at: String,
    pub grant: Vec<String>,
    pub outcome: String,
}

impl Recorder {
    pub fn new(request: &Request) -> Recorder {
        let redacted = request.redact.clone();
        Recorder { keeps_calls: request.record, redacted, ..Recorder::default() }
    }

    fn progress(&self) -> Progress {
        Progress { begun: self.begun, ended: self.calls.len() + self.unfinished.len() }
    }

    /// Counts a call as it starts.
    pub fn begin(&mut self) -> Progress {
        self.begun += 1;
        self.progress()
    }

    /// Adds a call that has ended, and fills in its place among the others.
    pub fn add(&mut self, mut entry: Entry, start: Progress) {
        entry.sequence = self.calls.len() as u64 + 1;
        entry.begun = (start.begun != entry.sequence).then_some(start.begun);
        entry.overlapped = start != self.progress();
        if !self.redacted.is_empty() {
            entry.arguments = raw(self.secrets.take_from(entry.arguments.get(), &self.redacted));
        }
        let list = if entry.outcome.is_complete() { &mut self.calls } else { &mut self.unfinished };
        list.push(entry);
    }

    /// Notes that the program read a variable.
    pub fn note_variable(&mut self, name: &str, value: Option<&str>) {
        let is_redacted = self.redacted.iter().any(|redacted| redacted == name);
        if let Some(secret) = value.filter(|_| is_redacted) {
            self.secrets.learn(secret);
            self.secret_variables.learn(secret);
        }
        if !self.variables.iter().any(|(known, _)| known == name) {
            let shown = |value| match is_redacted || value == MASK {
                true => MASK.to_owned(),
                false => hash(Sha256::new_with_prefix(value)),
            };
            self.variables.push((name.to_owned(), value.map(shown)));
        }
    }

    pub fn note_output(&mut self, bytes: &[u8]) {
        if self.redacted.is_empty() {
            self.hash_output(bytes);
        } else {
            self.held_output.extend(bytes);
        }
    }

    fn hash_output(&mut self, bytes: &[u8]) {
        self.output.update(bytes);
        self.output_bytes += bytes.len();
    }

    /// The manifest and the recording, each if it was asked for.
    pub fn finish(mut self, request: &Request, mut summary: Summary) -> [Option<String>; 2] {
        let held = std::mem::take(&mut self.held_output);
        match self.secret_variables.masker() {
            Some(masker) => self.hash_output(&masker.bytes(&held)),
            None => self.hash_output(&held),
        }
        let mut arguments = request.arguments.clone();
        if let Some(masker) = self.secrets.masker() {
            self.calls.iter_mut().chain(&mut self.unfinished).for_each(|it| mask(it, &masker));
            let names = self.variables.iter_mut().map(|(name, _)| name);
            let texts = arguments.iter_mut().chain(names).chain([&mut summary.outcome]);
            texts.for_each(|text| *text = masker.text(text));
        }
        let mut document = Document {
            program: &summary.program,
            recorded_at: &summary.recorded_at,
            grant: &summary.grant,
            ..Document::default()
        };
        let manifest = request.provenance.as_ref().map(|provenance| {
            document.revision = provenance.revision.as_deref();
            document.toolchain = Some(&provenance.toolchain);
            document.source = Some(&provenance.source);
            document.code = provenance.code.as_deref();
            document.dependencies = provenance.dependencies.iter().map(locked).collect();
            document.dependencies.sort_by_key(|(name, _)| *name);
            document.arguments = arguments;
            document.environment = self.variables;
            document.outcome = Some(&summary.outcome);
            document.output = Some(Output { stdout: hash(self.output), bytes: self.output_bytes });
            document.text()
        });
        document.calls = Some(self.calls);
        document.unfinished = self.unfinished;
        [manifest, self.keeps_calls.then(|| document.text())]
    }
}

fn mask(entry: &mut Entry, masker: &Masker) {
    if let Some((path, scope)) = entry.capability.split_once('(') {
        entry.capability = format!("{path}({}", masker.text(scope));
    }
    entry.arguments = raw(masker.json(entry.arguments.get(), true));
    match &mut entry.outcome {
        // The clock holds no secret, and a short one could occur in it by chance.
        _ if entry.capability == "time" => {}
        Answer::Success(value) | Answer::Failure(value) | Answer::Refused(value) => {
            *value = raw(masker.json(value.get(), false))
        }
        Answer::Crashed(message) => *message = masker.text(message),
        Answer::Cancelled(_) => {}
    }
}

fn hash(digest: Sha256) -> String {
    format!("sha256:{:x}", digest.finalize())
}

fn locked(package: &Dependency) -> (&str, Locked<'_>) {
    (&package.name, Locked { version: &package.version, hash: &package.hash })
}

#[derive(Default, Serialize)]
struct Document<'a> {
    program: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    revision: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    toolchain: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    source: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    code: Option<&'a str>,
    #[serde(skip_serializing_if = "Vec::is_empty", serialize_with = "object")]
    dependencies: Vec<(&'a str, Locked<'a>)>,
    recorded_at: &'a str,
    grant: &'a [String],
    #[serde(skip_serializing_if = "Vec::is_empty")]
    arguments: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty", serialize_with = "object")]
    environment: Vec<(String, Option<String>)>,
    #[serde(skip_serializing_if = "Option::is_none")]
    outcome: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    output: Option<Output>,
    #[serde(skip_serializing_if = "Option::is_none")]
    calls: Option<Vec<Entry>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    unfinished: Vec<Entry>,
}

impl Document<'_> {
    fn text(&self) -> String {
        tokens::indented(&serde_json::to_string(self).expect("a document is plain data"))
    }
}

#[derive(Serialize)]
struct Locked<'a> {
    version: &'a str,
    hash: &'a str,
}

#[derive(Serialize)]
struct Output {
    stdout: String,
    bytes: usize,
}

fn object<S: Serializer>(
    members: &[(impl Serialize, impl Serialize)],
    serializer: S,
) -> Result<S::Ok, S::Error> {
    serializer.collect_map(members.iter().map(|(key, value)| (key, value)))
}
