//! Each recovery rule, by example.

use std::time::Duration;

use remand_core::Class::*;
use remand_core::Decision::{Fail, Retry};
use remand_core::recovery::Price;
use remand_core::{Failure, Status, Stop, Usage};

use crate::simulation::{PASS, Play, World, fault, hinted, route};

#[test]
fn each_class_takes_its_own_way_through_the_models() {
    for (class, asked, stop) in [
        (Transient, "aaabbb", Stop::Transient),
        (RateLimited, "aaabbb", Stop::RateLimited),
        (Timeout, "abb", Stop::Timeout),
        (Quota, "ab", Stop::Quota),
        (Auth, "ab", Stop::Auth),
        (ModelUnavailable, "ab", Stop::ModelUnavailable),
        (ContextOverflow, "ab", Stop::ContextOverflow),
        (BadRequest, "ab", Stop::BadRequest),
        (ContentFilter, "a", Stop::ContentFilter),
        (Truncated, "aa", Stop::Truncated),
    ] {
        let mut world = World::new(&["a", "b"]);
        world.policy.deadline = Duration::from_secs(9999);
        let outcome = world.run([fault(class)]);
        assert_eq!((&*world.asked(), outcome.stop, outcome.status), (asked, stop, Status::Failed), "{class}");
    }
}

#[test]
fn the_error_reports_every_model() {
    let error = World::new(&["a", "b"]).run([fault(Quota), fault(BadRequest)]).error.unwrap();
    assert!(error.contains("a: quota: scripted") && error.contains("b: bad_request: scripted"), "{error}");
}

#[test]
fn waits_double_within_a_quarter_and_stop_at_max_wait() {
    let mut world = World::new(&["a"]);
    (world.policy.retries, world.policy.max_wait) = (5, Duration::from_secs(5));
    world.run([fault(Transient)]);
    let waits: Vec<_> = world.waits.iter().map(Duration::as_secs_f64).collect();
    assert!(
        [1.0, 2.0, 4.0].iter().zip(&waits).all(|(base, wait)| (0.75 * base..=1.25 * base).contains(wait)),
        "{waits:?}"
    );
    assert_eq!(waits[3..], [5.0, 5.0]);
}

#[test]
fn a_short_timeout_of_the_users_is_resent_like_any_fault() {
    let mut world = World::new(&["a"]);
    world.policy.timeout = Some(Duration::from_secs(5));
    world.run([fault(Timeout)]);
    assert_eq!(world.asked(), "aaa");
}

#[test]
fn the_provider_can_forbid_a_resend() {
    let mut world = World::new(&["a", "b"]);
    world.run([Play::Fault(Failure { is_final: true, ..Failure::new(Transient, "") }), PASS]);
    assert_eq!(world.asked(), "ab");
}

#[test]
fn a_hint_is_waited_for_unless_moving_on_is_better() {
    for (models, hint, asked, waited) in [
        (&["a", "b"][..], 2.0, "aa", true),
        (&["a", "b"], 17.0, "ab", false),
        (&["a"], 17.0, "aa", true),
        (&["a"], 120.0, "aa", true),
        (&["a"], 121.0, "a", false),
    ] {
        let mut world = World::new(models);
        world.run([hinted(hint), PASS]);
        let wait = world.waits.iter().sum::<Duration>().as_secs_f64();
        assert_eq!(world.asked(), asked, "{hint}");
        assert!(if waited { (hint..=(hint * 1.1).min(120.0)).contains(&wait) } else { wait == 0.0 }, "{hint}: {wait}");
    }
}

#[test]
fn a_long_hint_is_waited_for_after_all_if_the_fallback_fails() {
    let mut world = World::new(&["a", "b"]);
    assert_eq!(world.run([hinted(30.0), fault(Quota), PASS]).status, Status::Accepted);
    assert_eq!(world.asked(), "aba");
    assert!(world.sent[2].at - world.sent[0].at >= Duration::from_secs(30));
}

#[test]
fn a_hint_past_the_deadline_ends_the_run_at_once() {
    let mut world = World::new(&["a"]);
    world.policy.deadline = Duration::from_secs(5);
    assert_eq!(world.run([hinted(6.0)]).stop, Stop::RateLimited);
    assert!(world.waits.is_empty());
}

#[test]
fn overflow_lowers_our_limit_then_falls_back_then_trims() {
    let mut world = World::new(&["a", "b"]);
    (world.routes[0].default_limit, world.size) = (Some(8192), (900, 100));
    let overflow = || fault(ContextOverflow);
    assert_eq!(world.run([overflow(), overflow(), overflow(), PASS]).status, Status::Accepted);
    let sent: Vec<_> = world.sent.iter().map(|sent| (&*sent.model, sent.max_tokens, sent.tokens)).collect();
    assert_eq!(sent, [("a", Some(8192), 900), ("a", Some(1024), 900), ("b", None, 900), ("a", Some(1024), 600)]);
}

#[test]
fn a_cut_reply_gets_one_higher_limit_unless_the_user_chose_it() {
    let mut world = World::new(&["a"]);
    world.routes[0].default_limit = Some(8192);
    world.run([fault(Truncated), PASS]);
    assert_eq!(world.sent[1].max_tokens, Some(32_000));
    assert_eq!(world.run([fault(Truncated), fault(BadRequest)]).stop, Stop::Truncated);

    world.max_tokens = Some(50);
    assert_eq!((world.run([fault(Truncated), PASS]).stop, world.sent.len()), (Stop::Truncated, 1));
}

#[test]
fn drafting_ends_by_the_verdicts() {
    let [one, two, three] = ["1", "2", "3"].map(|text| Play::Draft(text, Retry));
    for (script, escalates, asked, stop) in [
        (vec![one.clone(), PASS], false, "aa", Stop::Passed),
        (vec![one.clone(), two.clone(), three.clone()], false, "aaa", Stop::MaxAttempts),
        (vec![one.clone()], false, "aaa", Stop::Repeated),
        (vec![one.clone(), one.clone(), PASS], true, "aaa", Stop::Passed),
        (vec![one.clone(), one.clone(), one.clone(), PASS], true, "aaaE", Stop::Passed),
        (vec![one.clone(), two, three], true, "aaaE", Stop::MaxAttempts),
        (vec![one, Play::Draft("2", Fail)], true, "aa", Stop::VerdictFail),
        (vec![fault(Auth)], true, "a", Stop::Auth),
    ] {
        let mut world = World::new(&["a"]);
        world.escalation.extend(escalates.then(|| route("E")));
        assert_eq!((world.run(script).stop, &*world.asked()), (stop, asked));
    }
}

#[test]
fn a_run_stays_with_the_model_that_answered() {
    let mut world = World::new(&["a", "b"]);
    world.run([fault(BadRequest), Play::ToolTurn, Play::Draft("1", Retry), PASS]);
    assert_eq!(world.asked(), "abbb");
}

#[test]
fn each_budget_stops_a_run_by_name() {
    let limited = |limit: fn(&mut World)| {
        let mut world = World::new(&["a"]);
        world.routes[0].price = Some(Price::new(1000.0, 0.0));
        limit(&mut world);
        (world.run([Play::ToolTurn]).stop, world.sent.len())
    };
    assert_eq!(limited(|_| {}), (Stop::MaxSteps, 25));
    assert_eq!(limited(|world| world.policy.max_calls = 4), (Stop::MaxCalls, 4));
    assert_eq!(limited(|world| world.policy.max_total_tokens = Some(400)), (Stop::MaxTotalTokens, 3));
    assert_eq!(limited(|world| world.policy.max_cost = Some(0.25)), (Stop::MaxCost, 2));
}

#[test]
fn a_provider_that_hangs_before_it_fails_is_resent_to_only_if_there_is_no_other() {
    let busy = Play::Fault(Failure { usage: Usage::new(100, 900), ..Failure::new(Transient, "cut") });
    for (models, seconds, play, asked) in [
        (&["a", "b"][..], 30, fault(Transient), "ab"),
        (&["a", "b"], 5, fault(Transient), "aa"),
        (&["a", "b"], 30, busy, "aa"),
        (&["a"], 30, fault(Transient), "aa"),
    ] {
        let mut world = World { fails_after: Duration::from_secs(seconds), ..World::new(models) };
        assert_eq!((world.run([play, PASS]).status, &*world.asked()), (Status::Accepted, asked));
    }
}
