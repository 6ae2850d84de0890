//! The five promises, over random faults and settings. A failure names its seed.

use std::collections::HashSet;
use std::time::Duration;

use fastrand::Rng;
use futures_util::{StreamExt, stream};
use remand::{Agent, AttemptResult, Check, Event, Outcome, Role, Status, Stop, Usage};
use remand_mock::{Mock, Received, Reply, Strict};
use serde_json::json;

use crate::support::{Starts, assert_has, assert_none_refused, strict};

const SEEDS: u64 = 400;
const AT_ONCE: usize = 8;
const TASK: &str = "Pay, and report.";
const MODELS: [&str; 3] = ["first/a", "second/b", "strong/c"];
/// The only text that may be accepted. Broken replies hold its words too, so that the check alone would pass them.
const GOOD: &str = "All is in order.";
const HINT: Duration = Duration::from_millis(20);

/// A model pays each amount at most once. One that repeats a call which it can see means it to run.
fn script(rng: &mut Rng) -> Vec<Reply> {
    let mut amounts = vec![1, 2, 3];
    rng.shuffle(&mut amounts);
    let mut reply = |place| match rng.u32(..28) {
        0 => Reply::status(500),
        1 => Reply::status(429),
        2 | 3 => Reply::status(429).retry_after(HINT.as_secs_f64()),
        4 => Reply::reset(),
        5 => Reply::cut("In order, but cut"),
        6 => Reply::error_after("In order, but broken"),
        7 => Reply::reset_after("In order, but reset"),
        8 => Reply::truncated("In order, but truncated").calling("pay", json!({"cut": true})),
        9 => Reply::empty(),
        10 => rng.choice([Reply::quota(), Reply::auth(), Reply::model_gone()]).unwrap(),
        11 => rng.choice([Reply::status(400), Reply::overflow(), Reply::filtered()]).unwrap(),
        12 => Reply::text(format!("Wrong and late {place}")).delay(0.03),
        13..=17 => Reply::text(format!("Wrong {place}")).thinking("Hm."),
        18..=22 if !amounts.is_empty() => Reply::tool_call("pay", json!({"amount": amounts.pop()})).thinking("Hm."),
        18..=25 => Reply::tool_call("look", json!({"at": place % 2})),
        _ => Reply::text(GOOD),
    };
    let mut replies: Vec<_> = (0..12).map(&mut reply).collect();
    replies.extend(rng.choice([Reply::text(GOOD), Reply::text("Wrong"), Reply::status(503)]));
    replies
}

struct Case {
    mocks: Vec<Mock>,
    agent: Agent,
    payments: Starts,
    is_streamed: bool,
}

impl Case {
    fn new(rng: &mut Rng) -> Self {
        let (payments, mut mocks) = (Starts::default(), Vec::new());
        // Payments fail, and time out, as well as succeed.
        let ends = [rng.u32(..4), rng.u32(..4), rng.u32(..4)];
        let counted = payments.clone();
        let pay = payments.tool("pay", move |_| {
            let end = ends[counted.count() % ends.len()];
            async move {
                match end {
                    0 => Err("declined".into()),
                    1 => std::future::pending().await,
                    _ => Ok("paid".into()),
                }
            }
        });
        let look = Starts::default().tool("look", async |context| match context.attempt {
            1 => Err("busy".into()),
            _ => Ok("seen".into()),
        });
        let mut builder = Agent::builder()
            .model(MODELS[0])
            .tool(pay.timeout(0.01))
            .tool(look.idempotent())
            .checks([Check::contains("order"), Check::not_contains("Wrong").message("Be right.")])
            .backoff(0.001)
            .cache(true)
            .retries(rng.u32(..4))
            .max_attempts(rng.u32(1..5))
            .max_steps(rng.u32(2..8))
            .max_calls(rng.u32(1..30));
        for model in MODELS {
            let (mock, table) = strict(rng.choice(Strict::ALL).unwrap(), script(rng));
            builder = builder.add_provider(model.split('/').next().unwrap(), table);
            mocks.push(mock);
        }
        let options: [fn(remand::AgentBuilder) -> _; 5] = [
            |builder| builder.fallback(MODELS[1]),
            |builder| builder.escalate_to(MODELS[2]),
            |builder| builder.fallback_answer("Ask later."),
            |builder| builder.max_messages(4),
            |builder| builder.hedge_after(0.015),
        ];
        let builder = options.iter().filter(|_| rng.bool()).fold(builder, |builder, option| option(builder));
        Self { mocks, agent: builder.build().unwrap(), payments, is_streamed: rng.bool() }
    }

    async fn check(self) -> Outcome {
        let mut chat = self.agent.chat();
        let outcome = if self.is_streamed {
            last_of(chat.run(TASK).stream().map(Result::unwrap).collect().await)
        } else {
            chat.run(TASK).outcome().await.unwrap()
        };
        let requests: Vec<_> = self.mocks.iter().map(Mock::requests).collect();
        self.mocks.iter().for_each(assert_none_refused);
        self.is_bounded(&outcome);
        self.repeats_no_work(&outcome);
        is_accounted_for(&outcome, &requests);
        is_informed(&outcome, &requests);
        self.passes_nothing_rejected(&outcome, &chat.save()).await;
        outcome
    }

    async fn passes_nothing_rejected(&self, outcome: &Outcome, saved: &str) {
        let expected = match outcome.status {
            Status::Accepted => Some(GOOD),
            Status::Fallback => Some("Ask later."),
            _ => None,
        };
        assert_eq!(outcome.output.as_deref(), expected);
        assert_eq!(saved.contains(GOOD), outcome.status == Status::Accepted);
        assert!(["Wrong", "In order", "Ask later"].iter().all(|bad| !saved.contains(bad)), "{saved}");

        self.mocks.iter().for_each(|mock| mock.replace([Reply::status(400)]));
        if let Ok(again) = self.agent.run(TASK).await {
            assert!(outcome.status == Status::Accepted && again.output == GOOD);
        }
    }

    fn is_bounded(&self, outcome: &Outcome) {
        let settings = self.agent.settings();
        let sent: usize = self.mocks.iter().map(Mock::count).sum();
        assert!(sent <= settings.max_calls.unwrap() as usize);
        let mut drafts = outcome.attempts.iter().filter(|attempt| attempt.role == Role::Draft);
        assert!(drafts.all(|attempt| attempt.draft <= settings.max_attempts.unwrap()));
        // A cut or an overflow changes the request, so what follows one is no resend.
        for turn in outcome.attempts.split(|attempt| attempt.result == AttemptResult::Ok) {
            for model in MODELS {
                let failures = turn.iter().filter(|attempt| {
                    attempt.model == model && matches!(attempt.result.as_str(), "transient" | "rate_limited")
                });
                assert!(failures.count() <= settings.retries.unwrap() as usize + 1);
            }
        }
    }

    fn repeats_no_work(&self, outcome: &Outcome) {
        let paid: Vec<_> = self.payments.all().into_iter().map(|(arguments, _)| arguments).collect();
        assert!(paid.iter().all(|arguments| arguments.get("cut").is_none()));
        assert_eq!(paid.iter().collect::<HashSet<_>>().len(), paid.len(), "{paid:?}");
        let listed = outcome.tools.iter().filter(|record| record.name == "pay" && record.tries > 0);
        assert!(listed.map(|record| &record.arguments).eq(&paid));
    }
}

/// The outcome of a stream, whose reader must be left with the answer and must have heard of every attempt.
fn last_of(mut events: Vec<Event>) -> Outcome {
    let Some(Event::Outcome(outcome)) = events.pop() else { panic!("no outcome") };
    let (mut draft, mut attempts) = (String::new(), 0);
    for event in events {
        match event {
            Event::Text { text, .. } => draft += &text,
            Event::Restart | Event::Tool { .. } => draft.clear(),
            Event::Attempt { .. } => attempts += 1,
            _ => {}
        }
    }
    assert!(outcome.status != Status::Accepted || draft == GOOD, "{draft}");
    assert_eq!(attempts, outcome.calls);
    *outcome
}

fn is_accounted_for(outcome: &Outcome, requests: &[Vec<Received>]) {
    assert_eq!(outcome.attempts.len(), outcome.calls as usize);
    for (model, requests) in MODELS.into_iter().zip(requests) {
        let listed = outcome.attempts.iter().filter(|attempt| attempt.model == model);
        // The loser of a hedge may be cancelled before it arrives.
        let finished = listed.clone().filter(|attempt| attempt.result != AttemptResult::Cancelled);
        assert!((finished.count()..=listed.count()).contains(&requests.len()));
    }
    let mut usage = Usage::default();
    outcome.attempts.iter().for_each(|attempt| usage += attempt.usage);
    assert_eq!(usage, outcome.usage);
    assert_eq!(outcome.stop == Stop::Passed, outcome.status == Status::Accepted);
    assert_eq!(outcome.error.is_none(), outcome.status == Status::Accepted);
    assert_ne!(outcome.stop, Stop::Cancelled);
}

fn is_informed(outcome: &Outcome, requests: &[Vec<Received>]) {
    for (model, requests) in MODELS.into_iter().zip(requests) {
        let attempts: Vec<_> = outcome.attempts.iter().filter(|attempt| attempt.model == model).collect();
        if attempts.len() != requests.len() {
            continue;
        }
        for (at, (attempt, request)) in attempts.iter().zip(requests).enumerate() {
            assert_has(request.text(), TASK);
            if let Some(previous) = outcome.returned.iter().rfind(|draft| draft.draft < attempt.draft) {
                assert_eq!(previous.verdict.reasons.len(), 2);
                // Every bad draft here has the same faults, so from the third on a model may start afresh.
                let is_shown = previous.draft == 1 || attempt.role == Role::Escalation;
                for part in previous.rejected_text.iter().filter(|_| is_shown).chain(&previous.verdict.reasons) {
                    assert_has(request.text(), part);
                }
            }
            if let Some(next) = requests.get(at + 1).filter(|_| attempt.hint_ms.is_some()) {
                assert!(next.at - request.at >= HINT);
            }
        }
    }
}

#[tokio::test]
async fn the_five_promises_hold() {
    let run = async |seed| {
        let checked = tokio::spawn(Case::new(&mut Rng::with_seed(seed)).check()).await;
        checked.unwrap_or_else(|_| panic!("seed {seed} breaks a promise"))
    };
    let outcomes: Vec<_> = stream::iter(0..SEEDS).map(run).buffer_unordered(AT_ONCE).collect().await;

    // The cases must reach what they are there to test.
    let stops: HashSet<_> = outcomes.iter().map(|outcome| outcome.stop).collect();
    assert!(stops.len() >= 10, "{stops:?}");
    assert!(outcomes.iter().flat_map(|outcome| &outcome.tools).any(|record| record.replayed));
    let mut attempts = outcomes.iter().flat_map(|outcome| &outcome.attempts);
    assert!(attempts.any(|attempt| attempt.result == AttemptResult::Cancelled));
}
