//! The variables, files, requests and programs of one fetch of credentials, and what went wrong with them.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use http::{Request, Response, header};
use remand_core::dialect::Head;
use remand_core::{Class, Failure, Secret};
use reqsign_core::{CommandExecute, CommandOutput, Context, Env, Error, ErrorKind, FileRead, HttpSend};
use serde_json::{Map, Value};

use super::crypto::Ring;
use super::unsent;
use crate::support::env::read_small;
use crate::support::key::KeyWriter;
use crate::support::net::Client;
use crate::support::{lock, process};

const VARIABLE_STARTS: [&str; 9] =
    ["AWS_", "AZURE_", "IDENTITY_", "MSI_", "GOOGLE_", "GCE_", "NO_GCE_", "CLOUDSDK_", "VERTEXAI_"];
/// A metadata service is on the machine's own link. Outside its cloud, nothing answers.
const METADATA_CONNECT_TIMEOUT: Duration = Duration::from_secs(2);
const MAX_REPLY_BYTES: usize = 1 << 20;
/// No word of an error is this long and this random, and few keys are shorter.
const KEY_LENGTH: usize = 40;

/// The clouds' variables, as they were when the settings were read.
#[derive(Clone)]
pub(super) struct Variables {
    values: BTreeMap<String, String>,
    home: Option<PathBuf>,
}

impl Variables {
    pub(super) fn now() -> Self {
        let all = std::env::vars_os().filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
        let ours = all.filter(|(name, _)| VARIABLE_STARTS.iter().any(|start| name.starts_with(start)));
        let trimmed = ours.map(|(name, value)| (name, value.trim().to_owned()));
        Self { values: trimmed.filter(|(_, value)| !value.is_empty()).collect(), home: std::env::home_dir() }
    }

    pub(super) fn get(&self, name: &str) -> Option<&str> {
        self.values.get(name).map(String::as_str)
    }

    pub(super) fn identify<'w>(&self, writer: &'w mut KeyWriter) -> &'w mut KeyWriter {
        writer.json(&self.values).text(&self.home.clone().unwrap_or_default().to_string_lossy())
    }
}

#[derive(Clone)]
pub(super) struct Host(Arc<Parts>);

struct Parts {
    variables: Variables,
    client: Client,
    trace: Mutex<Trace>,
}

/// `reqsign` leaves an issuer's own words out of its errors, and those name the cause.
#[derive(Default)]
struct Trace {
    /// The last host or program that was asked.
    asked: Option<String>,
    /// How that failed.
    failure: Option<Failure>,
    /// The secrets that were sent, which an error may quote.
    sent: Vec<Secret>,
}

impl Host {
    pub(super) fn new(variables: Variables, client: Client) -> Self {
        Self(Arc::new(Parts { variables, client, trace: Mutex::default() }))
    }

    pub(super) fn variables(&self) -> &Variables {
        &self.0.variables
    }

    pub(super) fn context(&self) -> Context {
        let context = Context::new().with_crypto(Ring).with_env(self.clone()).with_file_read(self.clone());
        context.with_http_send(self.clone()).with_command_execute(self.clone())
    }

    pub(super) fn last_asked(&self) -> String {
        lock(&self.0.trace).asked.clone().unwrap_or_else(|| "their source".into())
    }

    /// The failure that `error` stands for, with the `fix` if another try cannot help.
    pub(super) fn explain(&self, error: &Error, fix: &str) -> Failure {
        let trace = lock(&self.0.trace);
        let class = if error.is_retryable() { Class::Transient } else { Class::Auth };
        let mut failure = trace.failure.clone().unwrap_or_else(|| unsent(class, String::new()));
        // Only its own message: the errors behind it come from parsers, which quote what they read.
        let mut message = match failure.message.as_str() {
            "" => error.to_string(),
            cause if error.to_string().contains(cause) => error.to_string(),
            cause => format!("{error}: {cause}"),
        };
        trace.sent.iter().for_each(|secret| _ = secret.scrub(&mut message));
        let words = Vec::from_iter(message.split_whitespace().take(80).map(masked)).join(" ");
        let words = words.trim_end_matches('.');
        // The status is the issuer's, and would be taken for the provider's.
        failure.status = None;
        failure.message = if failure.class == Class::Auth { format!("{words}; {fix}") } else { words.into() };
        failure
    }

    /// The failure when nothing is set up, and the metadata service, if it was asked, gave nothing either.
    pub(super) fn none_found(&self, fix: &str) -> Failure {
        // A service that is not there will not come. One that is there and busy may recover.
        if self.is_unreachable() {
            lock(&self.0.trace).failure.iter_mut().for_each(|failure| failure.class = Class::Auth);
        }
        self.explain(&Error::config_invalid("none were found"), fix)
    }

    /// Whether the last request got no reply.
    pub(super) fn is_unreachable(&self) -> bool {
        lock(&self.0.trace).failure.as_ref().is_some_and(|failure| failure.status.is_none())
    }

    fn ask(&self, whom: &str) {
        let mut trace = lock(&self.0.trace);
        (trace.asked, trace.failure) = (Some(whom.to_owned()), None);
    }

    fn fail(&self, failure: Failure) -> Error {
        let error = Error::new(ErrorKind::Unexpected, failure.message.clone());
        lock(&self.0.trace).failure = Some(failure);
        error
    }
}

impl Env for Host {
    fn var(&self, name: &str) -> Option<String> {
        self.variables().get(name).map(str::to_owned)
    }

    fn vars(&self) -> HashMap<String, String> {
        self.variables().values.clone().into_iter().collect()
    }

    fn home_dir(&self) -> Option<PathBuf> {
        self.variables().home.clone()
    }
}

impl FileRead for Host {
    async fn file_read(&self, path: &str) -> reqsign_core::Result<Vec<u8>> {
        read_small(path.as_ref()).map_err(|error| Error::config_invalid(format!("{path}: {error}")).with_source(error))
    }
}

impl HttpSend for Host {
    async fn http_send(&self, mut request: Request<Bytes>) -> reqsign_core::Result<Response<Bytes>> {
        let host = request.uri().host().unwrap_or_default().to_owned();
        self.ask(&host);
        lock(&self.0.trace).sent.extend(secrets_in(&request));
        request.headers_mut().insert(header::USER_AGENT, crate::backend::USER_AGENT);
        // Only a metadata service speaks plain HTTP. A proxy would ask its own, and could read the reply.
        let direct =
            (request.uri().scheme_str() == Some("http")).then(|| self.0.client.direct(METADATA_CONNECT_TIMEOUT));
        let response = direct.as_ref().unwrap_or(&self.0.client).fetch(request, MAX_REPLY_BYTES).await;
        let response = response.map_err(|cause| self.fail(unsent(Class::Transient, format!("{host}: {cause}"))))?;
        if !response.status().is_success() {
            self.fail(refusal(&host, &response));
        }
        Ok(response)
    }
}

impl CommandExecute for Host {
    async fn command_execute<'a>(
        &'a self,
        program: &'a str,
        args: &'a [&'a str],
    ) -> reqsign_core::Result<CommandOutput> {
        self.ask(&format!("`{program}`"));
        // On Windows it is a script, which is found only by its whole name.
        let file = if cfg!(windows) && program == "az" { "az.cmd" } else { program };
        let finished = process::finish(tokio::process::Command::new(file).args(args), "", None).await;
        let finished = finished.map_err(|error| self.fail(unsent(Class::Auth, format!("`{program}`: {error}"))))?;
        if finished.code != Some(0) {
            self.fail(unsent(Class::Auth, finished.stderr.tail().lines().last().unwrap_or_default().to_owned()));
        }
        let stdout = finished.stdout.whole().unwrap_or_default().into_bytes();
        Ok(CommandOutput { status: finished.code.unwrap_or(-1), stdout, stderr: Vec::new() })
    }
}

impl std::fmt::Debug for Host {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Host").finish_non_exhaustive()
    }
}

fn refusal(host: &str, response: &Response<Bytes>) -> Failure {
    let status = response.status().as_u16();
    let head = Head { status, headers: response.headers().clone(), received: SystemTime::now() };
    // `reqsign` itself reads the XML of AWS.
    let body = Some(&response.body()[..]).filter(|body| body.trim_ascii_start().starts_with(b"{"));
    let read = Failure::from_reply(&head, body.unwrap_or_default());
    let message = match body {
        Some(_) => format!("{host} answered HTTP {status}: {}", read.message),
        None => format!("{host} answered HTTP {status}"),
    };
    let class = match status {
        429 => Class::RateLimited,
        408 | 500.. => Class::Transient,
        _ => Class::Auth,
    };
    Failure { status: Some(status), hint: read.hint.filter(|_| class != Class::Auth), ..unsent(class, message) }
}

fn secrets_in(request: &Request<Bytes>) -> Vec<Secret> {
    let is_secret = |name: &str| {
        let name = name.to_lowercase();
        ["secret", "assertion", "token", "authorization", "identity-header"].iter().any(|end| name.ends_with(end))
    };
    let json: Map<String, Value> = serde_json::from_slice(request.body()).unwrap_or_default();
    let json = json.iter().filter_map(|(name, value)| Some((name.into(), value.as_str()?.into())));
    let headers = request.headers().iter();
    let headers = headers.filter_map(|(name, value)| Some((name.as_str().into(), value.to_str().ok()?.into())));
    let fields = form_urlencoded::parse(request.body()).chain(json).chain(headers);
    fields.filter(|(name, _)| is_secret(name)).map(|(_, value)| Secret::from(value)).collect()
}

/// A program may print a key that we have never seen.
fn masked(word: &str) -> &str {
    let is_key = |run: &str| {
        let has = |kind: fn(&u8) -> bool| run.as_bytes().iter().any(kind);
        run.len() >= KEY_LENGTH && has(u8::is_ascii_digit) && has(u8::is_ascii_uppercase) && has(u8::is_ascii_lowercase)
    };
    let mut runs = word.split(|c: char| !c.is_ascii_alphanumeric() && !"/+_".contains(c));
    // A long path looks much the same.
    if runs.any(is_key) && !word.trim_start_matches('`').starts_with('/') { "[redacted]" } else { word }
}
