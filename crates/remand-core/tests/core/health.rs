//! What runs learn from each other: hints, the breaker, the retry budget and rate limits.

use std::sync::Arc;
use std::time::Duration;

use remand_core::Class::{Quota, Timeout, Transient};
use remand_core::recovery::Throttle;
use remand_core::{Status, Stop};

use crate::simulation::{PASS, World, fault, hinted};

const SECOND: Duration = Duration::from_secs(1);

#[test]
fn a_hint_holds_back_other_runs() {
    let mut world = World::new(&["a"]);
    world.policy.retries = 0;
    world.run([hinted(8.0)]);
    let refused = world.sent[0].at;
    world.run([PASS]);
    assert!(world.sent[0].at >= refused + 8 * SECOND);
}

#[test]
fn a_hint_of_a_day_holds_back_other_runs_for_a_quarter_of_an_hour() {
    let mut world = World::new(&["a", "b"]);
    world.run([hinted(86_400.0), PASS]);
    world.now += 14 * 60 * SECOND;
    assert_eq!(world.run([PASS]).model.unwrap(), "b");
    world.now += 61 * SECOND;
    assert_eq!(world.run([PASS]).model.unwrap(), "a");
}

#[test]
fn a_dead_model_is_passed_over_probed_and_back_within_fifteen_seconds() {
    let mut world = World::new(&["a", "b"]);
    world.policy.backoff = Duration::ZERO;
    let mut wasted = 0;
    for _ in 0..300 {
        let outcome = world.run_against(|model| if model == "a" { fault(Transient) } else { PASS });
        assert_eq!(outcome.status, Status::Accepted);
        wasted += world.asked().matches('a').count();
        world.now += SECOND;
    }
    assert!(wasted <= 10 + 300 / 10 + 2, "{wasted}");

    let recovered = world.now;
    while world.run([PASS]).model.unwrap() != "a" {
        world.now += SECOND;
    }
    assert!(world.now - recovered < 15 * SECOND);
    assert_eq!(world.run([PASS]).model.unwrap(), "a");
}

#[test]
fn a_spent_quota_rests_the_model_and_later_runs_say_so() {
    let mut world = World::new(&["a", "b"]);
    world.run([fault(Quota), PASS]);
    let outcome = world.run([PASS]);
    assert_eq!(world.asked(), "b");
    assert!(outcome.notes[0].contains("resting after `quota`"));
}

#[test]
fn with_every_model_resting_one_is_probed() {
    let mut world = World::new(&["a", "b"]);
    world.run([fault(Quota)]);
    assert_eq!(world.run([PASS]).status, Status::Accepted);
}

#[test]
fn one_callers_short_timeout_benches_nothing_for_others() {
    let mut world = World::new(&["a", "b"]);
    world.policy.timeout = Some(Duration::from_millis(1));
    for _ in 0..50 {
        world.run_against(|model| if model == "a" { fault(Timeout) } else { PASS });
    }
    assert_eq!(world.asked(), "b");
    world.policy.timeout = None;
    assert_eq!(world.run([PASS]).model.unwrap(), "a");
}

#[test]
fn a_provider_that_fails_three_times_in_ten_trips_nothing() {
    let (mut world, mut rng) = (World::new(&["a", "b"]), fastrand::Rng::with_seed(1));
    world.policy.backoff = Duration::ZERO;
    for _ in 0..50_000 {
        let outcome = world.run_against(|model| if model == "a" && rng.f64() < 0.3 { fault(Transient) } else { PASS });
        assert!(
            outcome.notes.is_empty() && matches!(&*world.asked(), "a" | "aa" | "aaa" | "aaab"),
            "{}",
            world.asked()
        );
    }
}

#[test]
fn an_outage_gets_about_one_resend_for_each_request() {
    let mut world = World::new(&["a"]);
    (world.policy.backoff, world.policy.retries) = (Duration::ZERO, 10);
    let outcomes: Vec<_> = (0..1000).map(|_| world.run([fault(Transient)])).collect();
    assert!(outcomes.iter().map(|outcome| outcome.calls).sum::<u32>() <= 2100);
    assert_eq!(outcomes[999].stop, Stop::RetryBudget);

    world.policy.is_patient = true;
    assert_eq!(world.run([fault(Transient), fault(Transient), fault(Transient), PASS]).status, Status::Accepted);
}

#[test]
fn no_minute_holds_more_than_the_rate_limits() {
    for (rpm, tpm, most) in [(Some(600), None, 600), (Some(7), None, 7), (None, Some(12_000), 100)] {
        let mut world = World::new(&["a"]);
        world.routes[0].throttle = Some(Arc::new(Throttle::new(rpm, tpm)));
        let times: Vec<_> = (0..3 * most).map(|_| (world.run([PASS]), world.sent[0].at).1).collect();
        assert!(times.windows(most + 1).all(|window| window[most] - window[0] >= 60 * SECOND), "{rpm:?} {tpm:?}");
        assert!(times[3 * most - 1] - times[0] < 190 * SECOND);
    }
}

#[test]
fn a_queue_longer_than_max_wait_is_refused() {
    let mut world = World::new(&["a"]);
    (world.routes[0].throttle, world.policy.max_wait) = (Some(Arc::new(Throttle::new(Some(1), None))), 10 * SECOND);
    world.run([PASS]);
    assert_eq!((world.run([PASS]).stop, world.sent.len()), (Stop::QueueFull, 0));
}
