//! The queue that a pipeline's settings name, and the submitter's side of it.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use remand::batch::{Item, ItemResult};
use remand::{Error, Pipeline};
use serde::Serialize;
use temporalio_client::errors::{WorkflowGetResultError, WorkflowStartError};
use temporalio_client::grpc::WorkflowService;
use temporalio_client::request_extensions::RetryConfigForCall;
use temporalio_client::tonic::{Request, Status};
use temporalio_client::{
    Client, NamespacedClient, RetryOptions, WorkflowGetResultOptions, WorkflowIdConflictPolicy, WorkflowIdReusePolicy,
    WorkflowStartOptions,
};
use temporalio_common::protos::temporal::api::enums::v1::TaskQueueType;
use temporalio_common::protos::temporal::api::taskqueue::v1::TaskQueue;
use temporalio_common::protos::temporal::api::workflowservice::v1::DescribeTaskQueueRequest;

use crate::connection::{self, RECONNECT_TIMEOUT, explain, root_cause};
use crate::payload::oversize;
use crate::row::{self, RemandRow};

const POLL_INTERVAL: Duration = Duration::from_secs(3);
/// How long workers may take to reconnect to a server that has come back.
const WORKER_RECONNECT_GRACE: Duration = Duration::from_secs(15);

/// The task queue that a pipeline's batches submit to and its workers poll.
///
/// Its name is a hash of all the settings that can change an answer. So a worker takes an item only if its
/// settings match the submitter's, and no setting has to be sent.
#[derive(Clone)]
pub struct Queue(pub(crate) Arc<Inner>);

pub(crate) struct Inner {
    pub client: Client,
    pub pipeline: Pipeline,
    pub name: String,
    terms: BTreeMap<String, String>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Availability {
    Workers,
    NoWorker,
    NoServer,
}

impl Queue {
    /// Connects to `HOST:PORT`, or with TLS to `https://HOST:PORT`. It reads `TEMPORAL_NAMESPACE`,
    /// `TEMPORAL_API_KEY` and the `TEMPORAL_TLS` variables.
    ///
    /// # Errors
    /// If the server cannot be reached, refuses the key or lacks the namespace.
    pub async fn connect(address: &str, pipeline: &Pipeline) -> Result<Self, Error> {
        let client = connection::connect(address).await?;
        let terms = remand::internal::terms_of(pipeline);
        let name = format!("remand-{}", digest(&(row::FORMAT, &terms)));
        let queue = Self(Arc::new(Inner { client, pipeline: pipeline.clone(), name, terms }));
        queue
            .has_workers()
            .await
            .map_err(|status| Error::Settings(format!("cannot use Temporal at {address}: {}", explain(&status))))?;
        Ok(queue)
    }

    /// Has a worker run `item`, and waits for the result: this is a [`batch::Batch::executor`].
    ///
    /// An item that is running or has ended is not run again, but gives that run's result. So dropping
    /// the future leaves the item to go on.
    ///
    /// # Errors
    /// If the server stays away for ten minutes, or a worker can run no item at all.
    pub async fn run(self, item: Item) -> Result<ItemResult, Error> {
        if let Some(reason) = oversize("row", &item) {
            return Ok(ItemResult::failed(reason));
        }
        let Inner { client, name, .. } = &*self.0;
        // With the digest, a copied state file or changed settings cannot pick up another item's result.
        let id = format!("remand-{}-{}", item.id, digest(&(name, &item)));
        let options = WorkflowStartOptions::new(name.clone(), id.clone())
            .id_conflict_policy(WorkflowIdConflictPolicy::UseExisting)
            .id_reuse_policy(WorkflowIdReusePolicy::AllowDuplicateFailedOnly)
            .execution_timeout(row::LIFETIME)
            .build();
        let stopped =
            |cause: String| Error::Input(format!("{cause}. All results so far are kept; run the batch again to go on"));
        let workflow = match client.start_workflow(RemandRow::run, item, options).await {
            Ok(workflow) => workflow,
            Err(WorkflowStartError::AlreadyStarted { .. }) => client.get_workflow_handle(&id),
            Err(WorkflowStartError::Rpc(status)) => {
                return Err(stopped(format!("Temporal did not take a row: {}", explain(&status))));
            }
            Err(error) => return Err(stopped(error.to_string())),
        };
        workflow.get_result(WorkflowGetResultOptions::default()).await.map_err(|error| {
            stopped(match error {
                WorkflowGetResultError::Failed(failure) => {
                    format!("a worker cannot run rows: {}", root_cause(&*failure))
                }
                WorkflowGetResultError::Rpc(status) => {
                    format!("Temporal gave no result: {}", explain(&status))
                }
                error => format!("{error} ({id})"),
            })
        })
    }

    /// Calls `note` whenever items begin to wait because there is no worker or no server. It never ends.
    pub async fn watch(&self, note: impl Fn(&str)) -> Infallible {
        let mut last = Availability::Workers;
        loop {
            tokio::time::sleep(POLL_INTERVAL).await;
            let seen = self.has_workers().await;
            if last == Availability::NoServer && matches!(seen, Ok(false)) {
                last = Availability::Workers;
                tokio::time::sleep(WORKER_RECONNECT_GRACE).await;
                continue;
            }
            let (availability, words) = match seen {
                Ok(true) => (Availability::Workers, None),
                Ok(false) => (
                    Availability::NoWorker,
                    Some(format!(
                        "no worker takes rows from {self}, so they wait. Start `remand worker` with the \
                         same settings as this batch; it names its queue in the same way"
                    )),
                ),
                Err(status) => (
                    Availability::NoServer,
                    Some(format!(
                        "Temporal does not answer ({}); waiting up to {} minutes for it",
                        explain(&status),
                        RECONNECT_TIMEOUT.as_secs() / 60
                    )),
                ),
            };
            if let Some(words) = words.filter(|_| availability != last) {
                note(&words);
            }
            last = availability;
        }
    }

    async fn has_workers(&self) -> Result<bool, Status> {
        let mut client = self.0.client.clone();
        let mut request = Request::new(DescribeTaskQueueRequest {
            namespace: client.namespace(),
            task_queue: Some(TaskQueue { name: self.0.name.clone(), ..TaskQueue::default() }),
            // A worker with no free slot stops polling for activities, but still polls for workflow tasks.
            task_queue_type: TaskQueueType::Workflow.into(),
            ..DescribeTaskQueueRequest::default()
        });
        let briefly = RetryOptions::builder().max_retries(4).build();
        request.extensions_mut().insert(RetryConfigForCall(briefly));
        Ok(!client.describe_task_queue(request).await?.into_inner().pollers.is_empty())
    }
}

/// The name, and the start of each setting's hash, by which a person can see where two queues differ.
impl fmt::Display for Queue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let terms = self.0.terms.iter().map(|(name, hash)| format!("{name} {hash:.4}"));
        write!(f, "{} ({})", self.0.name, terms.collect::<Vec<_>>().join(", "))
    }
}

impl fmt::Debug for Queue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Queue").field(&self.0.name).finish()
    }
}

fn digest(value: &impl Serialize) -> String {
    let json = serde_json::to_vec(value).unwrap_or_default();
    format!("{:.16}", blake3::hash(&json).to_hex().as_str())
}
