//! Joins the runner's thread to the items, which are tasks of the caller's runtime.

use std::sync::mpsc;
use std::time::{Duration, Instant};

use futures_util::future::BoxFuture;
use remand_core::recovery::Need;
use remand_core::recovery::governor::Ticket;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::sync::oneshot;
use tokio::task::JoinSet;

use crate::batch::{Around, ItemResult};
use crate::engine::Journal;
use crate::{AttemptResult, Class, Error, Event, Stop, Usage};

/// What a run tells the runner.
pub(super) enum News {
    Sent(Instant),
    Landed {
        model: String,
        result: AttemptResult,
        usage: Usage,
        at: Instant,
    },
    Waiting {
        until: Instant,
        is_own: bool,
        waiter: Waiter,
    },
    /// Asks for the journal to be stored. The sender hears when it has been.
    Saving(Box<Journal>, oneshot::Sender<()>),
    /// A notice for the user: a topic, which is reported only once, and the message.
    Note(String, String),
    Ended(Box<Result<ItemResult, Error>>),
}

/// A waiting run. Dropping this cancels it.
pub(super) struct Waiter {
    pub need: Option<Need>,
    /// Takes the output tokens that the next request may have.
    pub wake: oneshot::Sender<u32>,
}

/// The runner's end.
pub(in crate::batch) struct RunnerChannel {
    pub(super) tasks: UnboundedSender<BoxFuture<'static, ()>>,
    pub(super) news: mpsc::Receiver<(Ticket, News)>,
    pub(super) tell: mpsc::Sender<(Ticket, News)>,
}

/// The end of the channel that spawns items on the runtime. Dropping it cancels them all, and the runner then stops.
pub(in crate::batch) struct Spawner(UnboundedReceiver<BoxFuture<'static, ()>>);

pub(in crate::batch) fn channel() -> (RunnerChannel, Spawner) {
    let ((tasks, to_spawn), (tell, news)) = (unbounded_channel(), mpsc::channel());
    (RunnerChannel { tasks, news, tell }, Spawner(to_spawn))
}

impl Spawner {
    pub(in crate::batch) async fn serve(mut self, around: Around) {
        let mut running = JoinSet::new();
        while let Some(task) = self.0.recv().await {
            running.spawn(around(task));
            while running.try_join_next().is_some() {}
        }
    }
}

/// One run's line to the runner.
#[derive(Clone)]
pub(in crate::batch) struct RunnerHandle {
    pub(super) ticket: Ticket,
    pub(super) tell: mpsc::Sender<(Ticket, News)>,
    /// Whether each request must be reserved against the cap.
    pub is_capped: bool,
    /// Whether the batch's state is on disk.
    pub is_durable: bool,
}

impl RunnerHandle {
    pub(super) fn tell(&self, news: News) {
        let _ = self.tell.send((self.ticket, news));
    }

    pub(in crate::batch) fn observe(&self, event: &Event) {
        match event {
            Event::Request { .. } => self.tell(News::Sent(Instant::now())),
            Event::Download { file, total, .. } => {
                self.tell(News::Note(file.clone(), format!("Downloading {file} ({} MB)", total.div_ceil(1_000_000))));
            }
            Event::Attempt { attempt, .. } => {
                // A fallback that answers would otherwise hide these.
                if let AttemptResult::Failed(class @ (Class::Auth | Class::Quota | Class::ModelUnavailable)) =
                    attempt.result
                {
                    let about = format!("{}: {class}", attempt.model);
                    let words = format!("{about}: {}", attempt.error.as_deref().unwrap_or_default());
                    self.tell(News::Note(about, words));
                }
                self.tell(News::Landed {
                    model: attempt.model.clone(),
                    result: attempt.result,
                    usage: attempt.usage,
                    at: Instant::now(),
                });
            }
            _ => {}
        }
    }

    pub(in crate::batch) async fn save(&self, journal: Journal) -> Result<(), Stop> {
        let (done, saved) = oneshot::channel();
        self.tell(News::Saving(journal.into(), done));
        saved.await.map_err(|_| Stop::Cancelled)
    }

    pub(in crate::batch) async fn wait(&self, wait: Duration, is_own: bool, need: Option<Need>) -> Result<u32, Stop> {
        let (wake, woken) = oneshot::channel();
        self.tell(News::Waiting { until: Instant::now() + wait, is_own, waiter: Waiter { need, wake } });
        woken.await.map_err(|_| Stop::Cancelled)
    }
}
