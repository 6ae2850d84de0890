//! The worker's side of a queue.

use std::num::NonZero;
use std::pin::pin;

use remand::Error;
use temporalio_common::worker::WorkerDeploymentOptions;
use temporalio_sdk::runtime::RuntimeOptions;
use temporalio_sdk::runtime::worker_tuner::{FixedSizeSlotSupplier, TunerHolder};
use temporalio_sdk::{Runtime, Worker, WorkerOptions};

use crate::Queue;
use crate::connection::root_cause;
use crate::heartbeat::THROTTLE;
use crate::row::{RemandRow, Runner};

/// A step of a workflow only passes an item or its result along.
const WORKFLOW_STEPS_AT_ONCE: usize = 16;

impl Queue {
    /// Runs up to `concurrency` items at once until `stop` ends, and then lets those that run finish.
    /// While the server is away, it waits.
    ///
    /// # Errors
    /// If the server refuses the worker.
    pub async fn work(&self, concurrency: NonZero<usize>, stop: impl Future<Output = ()>) -> Result<(), Error> {
        let slots = TunerHolder::builder()
            .activity_task_slot_supplier(FixedSizeSlotSupplier::new(concurrency.get()))
            .workflow_task_slot_supplier(FixedSizeSlotSupplier::new(WORKFLOW_STEPS_AT_ONCE))
            .local_activity_task_slot_supplier(FixedSizeSlotSupplier::new(1))
            .nexus_task_slot_supplier(FixedSizeSlotSupplier::new(1))
            .build();
        let options = WorkerOptions::new(self.0.name.clone())
            .register_workflow::<RemandRow>()
            .map_err(failed)?
            .register_activities(Runner(self.0.pipeline.clone()))
            .tuner(slots)
            // By default, the SDK reads the whole executable to make a build id.
            .deployment_options(WorkerDeploymentOptions::from_build_id(env!("CARGO_PKG_VERSION").to_owned()))
            // A cached workflow is tied to its worker, and would wait for one that is lost.
            .max_cached_workflows(0)
            .max_heartbeat_throttle_interval(THROTTLE)
            .build();
        let runtime = Runtime::from_current_tokio(RuntimeOptions::default()).map_err(failed)?;
        let mut worker = Worker::new(&runtime, self.0.client.clone(), options).map_err(failed)?;

        let shut_down = worker.shutdown_handle();
        let mut running = pin!(worker.run());
        tokio::select! {
            ended = &mut running => return ended.map_err(failed),
            () = stop => shut_down(),
        }
        running.await.map_err(failed)
    }
}

fn failed(error: impl std::error::Error + 'static) -> Error {
    Error::Settings(format!("the worker cannot go on: {}", root_cause(&error)))
}
