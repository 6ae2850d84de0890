//! Any program as the agent.

use remand_core::Class;

use super::{Backend, Brief, Complaint, Request, Response, Stream};
use crate::Fault;
use crate::support::process::{self, MAX_OUTPUT_BYTES};

/// `EX_TEMPFAIL`, by which a program asks to be run again later.
const TRY_AGAIN: i32 = 75;

/// A shell command.
pub(super) struct Command(pub String);

impl Backend for Command {
    async fn send(&self, request: Request<'_>, _: Stream<'_>) -> Result<Response, Fault> {
        let finished = process::run(&self.0, &Brief::of(request).prompt, request.context.stderr).await;
        let finished = finished
            .map_err(|error| Fault::new(Class::ModelUnavailable, format!("the command could not start: {error}")))?;
        let ending = || {
            let how =
                finished.code.map_or("was killed by a signal".into(), |code| format!("exited with status {code}"));
            let stderr = finished.stderr.tail();
            if stderr.is_empty() { format!("The command {how}.") } else { format!("The command {how}: {stderr}") }
        };
        let (text, complaint) = match (finished.code, finished.stdout.whole()) {
            (Some(TRY_AGAIN), _) => return Err(Fault::new(Class::Transient, ending())),
            (_, None) => {
                (String::new(), Some(format!("The output was larger than {} MiB. Write less.", MAX_OUTPUT_BYTES >> 20)))
            }
            (code, Some(stdout)) => (stdout.trim_end_matches(['\r', '\n']).to_owned(), (code != Some(0)).then(ending)),
        };
        let complaint = complaint.map(|reason| Complaint { check: "exec", reason });
        Ok(Response { complaint, ..Response::text(text) })
    }
}
