//! Batches on many machines, through [Temporal](https://temporal.io).
//!
//! The submitter keeps the input, the state and the output, as any batch does, and hands each item to a
//! [`Queue`]. Workers take items from it and run them by [`Item::run_from`](remand::batch::Item::run_from).
//! Temporal delivers an item again only if its worker is lost: a rejection or a failure is a result.
//!
//! ```no_run
//! use std::num::NonZero;
//!
//! use remand::batch::Batch;
//! use remand::{Agent, Pipeline};
//! use remand_temporal::Queue;
//!
//! # async fn example(is_worker: bool) -> Result<(), Box<dyn std::error::Error>> {
//! let pipeline = Pipeline::from(Agent::builder().model("openai/gpt-6-luna").build()?);
//! let queue = Queue::connect("localhost:7233", &pipeline).await?;
//! if is_worker {
//!     queue.work(NonZero::try_from(16)?, std::future::pending()).await?;
//! } else {
//!     let batch = Batch::new(pipeline, "rows.csv").prompt("Translate {text}").out("out.csv");
//!     batch.executor(move |item| queue.clone().run(item)).run().await?;
//! }
//! # Ok(()) }
//! ```

mod connection;
mod heartbeat;
mod payload;
mod queue;
mod row;
mod worker;

pub use queue::Queue;
