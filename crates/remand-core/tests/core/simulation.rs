//! Drives `Recovery` against a script, on a clock that jumps.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use remand_core::recovery::{Next, Policy, Recovery, Route, RouteKind, Size, Step, Terms};
use remand_core::{Class, Decision, Failure, Outcome, Role, Stop, Usage, Verdict};

pub(crate) const USAGE: Usage = Usage::new(100, 20);

/// What the next request meets.
#[derive(Clone, Debug)]
pub(crate) enum Play {
    Fault(Failure),
    /// A draft of this text, and the verdict on it.
    Draft(&'static str, Decision),
    ToolTurn,
}

pub(crate) const PASS: Play = Play::Draft("4", Decision::Pass);

pub(crate) fn fault(class: Class) -> Play {
    Play::Fault(Failure::new(class, "scripted"))
}

pub(crate) fn hinted(seconds: f64) -> Play {
    Play::Fault(Failure {
        hint: Some(Duration::from_secs_f64(seconds)),
        ..Failure::new(Class::RateLimited, "scripted")
    })
}

/// A request as the provider saw it.
#[derive(Clone, Debug)]
pub(crate) struct Sent {
    pub model: String,
    pub at: Instant,
    pub max_tokens: Option<u32>,
    pub tokens: u64,
    pub play: Play,
}

pub(crate) struct World {
    pub policy: Policy,
    pub routes: Vec<Route>,
    pub escalation: Vec<Route>,
    pub max_tokens: Option<u32>,
    /// The request's size, and the size below which nothing more can be dropped.
    pub size: (u64, u64),
    pub now: Instant,
    pub sent: Vec<Sent>,
    pub waits: Vec<Duration>,
    pub seed: u64,
    /// How long a request takes to fail, unless it times out.
    pub fails_after: Duration,
}

pub(crate) fn route(name: &str) -> Route {
    Route { highest_limit: 32_000, ..Route::new(name, RouteKind::Remote(Arc::default())) }
}

impl World {
    pub(crate) fn new(models: &[&str]) -> Self {
        Self {
            policy: Policy::default(),
            routes: models.iter().map(|name| route(name)).collect(),
            escalation: Vec::new(),
            max_tokens: None,
            size: (100, 100),
            now: Instant::now(),
            sent: Vec::new(),
            waits: Vec::new(),
            seed: 0,
            fails_after: Duration::ZERO,
        }
    }

    pub(crate) fn resends_unchanged(failure: &Failure) -> bool {
        let mut world = Self::new(&["a"]);
        world.run([Play::Fault(failure.clone()), PASS]);
        world.sent.get(1).is_some_and(|second| second.max_tokens.is_none())
    }

    /// The models that the last run asked, in order.
    pub(crate) fn asked(&self) -> String {
        self.sent.iter().map(|sent| &*sent.model).collect()
    }

    /// One run. The last play repeats.
    pub(crate) fn run(&mut self, script: impl IntoIterator<Item = Play>) -> Outcome {
        let mut script: VecDeque<_> = script.into_iter().collect();
        self.run_against(|_| if script.len() > 1 { script.pop_front().unwrap() } else { script[0].clone() })
    }

    pub(crate) fn run_against(&mut self, mut provider: impl FnMut(&str) -> Play) -> Outcome {
        let Self { policy, routes, escalation, max_tokens, size: (full, floor), now, sent, waits, seed, fails_after } =
            self;
        (*sent, *waits, *seed) = (Vec::new(), Vec::new(), *seed + 1);
        let terms = Terms { can_escalate: !escalation.is_empty(), ..Terms::default() };
        let mut recovery = Recovery::new("run".into(), policy, terms, *seed, *now);
        let size = |limit: Option<u64>| {
            let tokens = limit.map_or(*full, |limit| limit.clamp(*floor, *full));
            Size { tokens, can_shrink: tokens > *floor }
        };

        let end = loop {
            let routes = if recovery.role() == Role::Escalation { &*escalation } else { &*routes };
            let mut call = recovery.call(recovery.role(), routes, size(recovery.context_limit()), *max_tokens);
            let reply = loop {
                match recovery.next(&mut call, *now) {
                    Step::Stop(stop) => break Err(stop),
                    Step::Book { .. } | Step::Reserve(_) => unreachable!("no limits are shared"),
                    Step::Trim => call.resize(size(recovery.context_limit())),
                    Step::Wait(wait) => {
                        waits.push(wait);
                        *now += wait;
                    }
                    Step::Send(order) => {
                        let route = &routes[order.route];
                        let (model, play) = (route.name.clone(), provider(&route.name));
                        let tokens = size(recovery.context_limit()).tokens;
                        sent.push(Sent { model, at: *now, max_tokens: order.max_tokens, tokens, play: play.clone() });
                        let Play::Fault(failure) = &play else {
                            recovery.succeeded(&mut call, order, USAGE, *now);
                            break Ok((route, play));
                        };
                        *now += match failure.class {
                            Class::Timeout => policy.timeouts(route, false).first_output.unwrap(),
                            _ => *fails_after,
                        };
                        recovery.failed(&mut call, order, failure, *now);
                    }
                }
            };
            let (next, text) = match reply {
                Ok((route, Play::Draft(text, decision))) => {
                    (recovery.judged(&route.name, text, verdict(decision)), text)
                }
                Ok(_) => (recovery.step().map_or_else(|stop| recovery.stalled(stop), |()| Next::Redraft), ""),
                Err(stop) => (recovery.stalled(stop), ""),
            };
            match next {
                Next::Redraft => {}
                Next::Stop(Stop::Passed) => break Ok(text.to_owned()),
                Next::Stop(stop) => break Err(stop),
            }
        };
        recovery.finish(end, *now)
    }
}

fn verdict(decision: Decision) -> Verdict {
    let reasons = if decision == Decision::Pass { Vec::new() } else { vec!["Wrong.".to_owned()] };
    serde_json::from_value(serde_json::json!({"verdict": decision, "score": 0.5, "reasons": reasons})).unwrap()
}
