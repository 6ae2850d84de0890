//! What Temporal runs: a workflow of one activity for each item, so that no history grows with a batch.

#![allow(unreachable_pub, reason = "the SDK's macros write public items")]

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use remand::Pipeline;
use remand::batch::{Item, ItemResult};
use temporalio_common::RetryPolicy;
use temporalio_macros::{activities, workflow, workflow_methods};
use temporalio_sdk::activities::{ActivityContext, ActivityError};
use temporalio_sdk::{ActivityOptions, ApplicationFailure, WorkflowContext, WorkflowResult};

use crate::heartbeat::{Details, Heartbeat};
use crate::payload::oversize;

/// Changes with the payloads or with the workflow's steps. It is part of every queue's name, so
/// incompatible releases never share a queue.
pub(crate) const FORMAT: u32 = 2;
/// A worker that is silent for this long counts as lost.
const HEARTBEAT_TIMEOUT: Duration = Duration::from_secs(15);
/// An item that takes its worker down, as by using all its memory, must not take down every worker for ever.
const MAX_DELIVERIES: u32 = 5;
/// An item that nobody takes is dropped after this long.
pub(crate) const LIFETIME: Duration = Duration::from_secs(7 * 24 * 3600);

#[workflow]
#[derive(Default)]
pub struct RemandRow;

#[workflow_methods]
impl RemandRow {
    #[run]
    pub async fn run(context: &mut WorkflowContext<Self>, item: Item) -> WorkflowResult<ItemResult> {
        let deliveries = RetryPolicy::builder().backoff_coefficient(1.0).maximum_attempts(MAX_DELIVERIES).build();
        let options = ActivityOptions::with_start_to_close_timeout(LIFETIME)
            .heartbeat_timeout(HEARTBEAT_TIMEOUT)
            .retry_policy(deliveries)
            .build();
        let result = context.execute_activity(Runner::run_item, item, options).await;
        let Some(timeout) = result.as_ref().err().and_then(|error| error.as_timeout()) else { return Ok(result?) };
        let reason = format!(
            "{MAX_DELIVERIES} workers in turn were lost while they ran this row. \
             See whether it makes them run out of memory."
        );
        let details = timeout.last_heartbeat_details::<Details>().ok().flatten().unwrap_or_default();
        Ok(ItemResult::failed(reason).or_checkpoint(details.checkpoint))
    }
}

/// Runs items with the worker's own pipeline. An item is only text, and cannot change any setting.
pub struct Runner(pub(crate) Pipeline);

#[activities]
impl Runner {
    #[activity]
    pub async fn run_item(self: Arc<Self>, context: ActivityContext, item: Item) -> Result<ItemResult, ActivityError> {
        let heartbeat = match Heartbeat::resume(context.clone()) {
            Ok(heartbeat) => Arc::new(heartbeat),
            Err(reason) => return Ok(ItemResult::failed(reason)),
        };
        let saver = heartbeat.clone();
        let run = item.run_from(heartbeat.checkpoint().await, &self.0, move |checkpoint| {
            let saver = saver.clone();
            async move { saver.save(checkpoint).await }
        });
        let ran = tokio::select! {
            ran = AssertUnwindSafe(run).catch_unwind() => ran,
            // The item has gone to another worker, or is no longer wanted.
            () = context.cancelled() => return Err(ActivityError::cancelled()),
            () = heartbeat.keep_beating() => return Err(ActivityError::cancelled()),
        };
        let result = match ran {
            Ok(Ok(result)) => oversize("result", &result).into_iter().fold(result, ItemResult::into_failure),
            Ok(Err(error)) => {
                return Err(ActivityError::application(ApplicationFailure::non_retryable(error.to_string())));
            }
            Err(_) => ItemResult::failed("The run panicked; see the worker's log.".to_owned()),
        };
        Ok(result.or_checkpoint(heartbeat.checkpoint().await))
    }
}
