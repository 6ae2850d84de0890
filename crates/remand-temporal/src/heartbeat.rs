//! A row's heartbeats, which say that its worker is alive and carry its checkpoint.
//!
//! Temporal hands the last heartbeat's details to the row's next delivery. The SDK sends heartbeats in the background
//! and never says whether one arrived, so a checkpoint counts as saved only once the server shows it. Sending it by a
//! call of our own would not do: an older heartbeat of the SDK's could arrive after it, and replace it.

use std::time::Duration;

use remand::batch::Checkpoint;
use serde::{Deserialize, Serialize};
use temporalio_client::grpc::WorkflowService;
use temporalio_client::tonic::Request;
use temporalio_common::protos::temporal::api::common::v1::WorkflowExecution;
use temporalio_common::protos::temporal::api::workflowservice::v1::DescribeWorkflowExecutionRequest;
use temporalio_sdk::activities::ActivityContext;
use tokio::sync::Mutex;

use crate::connection::explain;
use crate::payload::MAX_PAYLOAD_BYTES;

const INTERVAL: Duration = Duration::from_secs(3);
/// The least time between two heartbeats of a row. It is short because saving a checkpoint waits this long.
pub(crate) const THROTTLE: Duration = Duration::from_millis(10);
/// Leaves room for the rest of a failed result, which carries the checkpoint too.
const MAX_CHECKPOINT_BYTES: usize = MAX_PAYLOAD_BYTES - 10_000;

/// What every heartbeat carries, since each replaces the one before.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Details {
    /// Counts the checkpoints of all the row's deliveries.
    version: u32,
    pub checkpoint: Option<Checkpoint>,
}

pub(crate) struct Heartbeat {
    context: ActivityContext,
    /// Locked while they are recorded, so that they reach the SDK in order.
    details: Mutex<Details>,
}

impl Heartbeat {
    /// Goes on from the last heartbeat of the row's earlier deliveries.
    pub(crate) fn resume(context: ActivityContext) -> Result<Self, String> {
        let details = context.heartbeat_details().deserialize::<Details>();
        let details = details.map_err(|error| format!("The record of this row's tools cannot be read: {error}"))?;
        Ok(Self { context, details: details.unwrap_or_default().into() })
    }

    pub(crate) async fn checkpoint(&self) -> Option<Checkpoint> {
        self.details.lock().await.checkpoint.clone()
    }

    /// Ends only if a heartbeat cannot be encoded.
    pub(crate) async fn keep_beating(&self) {
        loop {
            tokio::time::sleep(INTERVAL).await;
            let details = self.details.lock().await;
            if self.context.record_heartbeat(details.clone()).await.is_err() {
                return;
            }
        }
    }

    /// Waits until the server holds `checkpoint`, and the row is still this worker's.
    pub(crate) async fn save(&self, checkpoint: Checkpoint) -> Result<(), String> {
        let unsaved = |cause| format!("The record of this row's tools could not be saved: {cause}.");
        let checkpoint = checkpoint.within(MAX_CHECKPOINT_BYTES).ok_or_else(|| {
            unsaved(format!(
                "their arguments are over {MAX_CHECKPOINT_BYTES} bytes. Run the batch again with --retry-failed and \
                 without --temporal to do this row here"
            ))
        })?;
        let version = {
            let mut details = self.details.lock().await;
            *details = Details { version: details.version + 1, checkpoint: Some(checkpoint) };
            self.context.record_heartbeat(details.clone()).await.map_err(|error| unsaved(error.to_string()))?;
            details.version
        };
        let mut wait = THROTTLE;
        loop {
            tokio::time::sleep(wait).await;
            if self.stored_version().await.map_err(unsaved)? >= version {
                return Ok(());
            }
            wait = INTERVAL.min(wait * 2);
        }
    }

    async fn stored_version(&self) -> Result<u32, String> {
        let info = self.context.info();
        let request = Request::new(DescribeWorkflowExecutionRequest {
            namespace: info.namespace.clone(),
            execution: Some(WorkflowExecution {
                workflow_id: info.workflow_id.clone().unwrap_or_default(),
                run_id: info.workflow_run_id.clone().unwrap_or_default(),
            }),
        });
        let workflow = self.context.client().describe_workflow_execution(request).await;
        let mut activities = workflow.map_err(|status| explain(&status))?.into_inner().pending_activities;
        let delivery = activities.pop().filter(|activity| u32::try_from(activity.attempt) == Ok(info.attempt));
        let payload = delivery.ok_or("the row has gone to another worker")?.heartbeat_details;
        let Some(payload) = payload.and_then(|mut details| details.payloads.pop()) else { return Ok(0) };
        serde_json::from_slice(&payload.data).map(|Details { version, .. }| version).map_err(|error| error.to_string())
    }
}
