//! The promises that `Recovery` alone can keep, over random faults and settings.

use std::time::Duration;

use proptest::prelude::*;
use proptest::sample::select;
use remand_core::Decision::{Fail, Pass, Retry};
use remand_core::recovery::Policy;
use remand_core::{Class, Failure, Status};

use crate::simulation::{Play, USAGE, World, fault, hinted, route};

fn play() -> impl Strategy<Value = Play> {
    let draft = (select(&["1", "2", "3"]), select(&[Pass, Retry, Retry, Retry, Fail]));
    prop_oneof![
        2 => select(Class::ALL).prop_map(fault),
        2 => Just(fault(Class::Transient)),
        2 => (0.01..200.0).prop_map(hinted),
        1 => Just(Play::ToolTurn),
        3 => draft.prop_map(|(text, decision)| Play::Draft(text, decision)),
    ]
}

prop_compose! {
    fn policy()(
        retries in 0..5u32, max_attempts in 1..5u32, max_calls in 1..20u32, max_wait in 0..150u64,
        deadline in 1..2000u64, max_total_tokens in prop::option::of(1..2000u64), is_patient: bool,
    ) -> Policy {
        let (max_wait, deadline) = (Duration::from_secs(max_wait), Duration::from_secs(deadline));
        Policy { retries, max_attempts, max_calls, max_wait, deadline, max_total_tokens, is_patient, ..Policy::default() }
    }
}

fn is_resent(play: &Play) -> bool {
    matches!(play, Play::Fault(Failure { class: Class::Transient | Class::RateLimited | Class::Timeout, .. }))
}

fn result(play: &Play) -> &'static str {
    if let Play::Fault(failure) = play { failure.class.as_str() } else { "ok" }
}

fn keeps_the_promises(policy: &Policy, script: Vec<Play>, models: usize, escalates: bool) {
    let mut world = World::new(&["a", "b", "c"][..models]);
    world.escalation.extend(escalates.then(|| route("E")));
    (world.policy, world.size) = (policy.clone(), (100, 30));
    let started = world.now;
    let outcome = world.run(script);
    let sent = &world.sent;

    // Nothing rejected passes as accepted.
    let passed = sent.last().and_then(|sent| if let Play::Draft(text, Pass) = sent.play { Some(text) } else { None });
    assert_eq!(outcome.output.as_deref(), passed);
    assert_eq!(outcome.status == Status::Accepted, passed.is_some());

    // Everything is bounded, once.
    assert!(sent.len() <= policy.max_calls as usize);
    assert!(sent.iter().all(|sent| sent.at < started + policy.deadline));
    assert!(world.waits.iter().all(|wait| *wait <= policy.max_wait));
    assert!(policy.max_total_tokens.is_none_or(|cap| outcome.usage.total() < cap + USAGE.total()));
    let drafts = sent.iter().filter(|sent| matches!(sent.play, Play::Draft(..)));
    assert!(drafts.clone().filter(|sent| sent.model != "E").count() <= policy.max_attempts as usize);
    assert!(drafts.filter(|sent| sent.model == "E").count() <= 1);
    for call in sent.split_inclusive(|sent| !matches!(sent.play, Play::Fault(_))) {
        for model in ["a", "b", "c", "E"] {
            assert!(
                call.iter().filter(|sent| sent.model == model && is_resent(&sent.play)).count()
                    <= policy.retries as usize + 1
            );
        }
    }

    // A resend waits as long as the provider asked.
    for (at, refused) in sent.iter().enumerate() {
        if let Play::Fault(Failure { hint: Some(hint), .. }) = refused.play {
            assert!(sent[at + 1..].iter().all(|later| later.model != refused.model || later.at >= refused.at + hint));
        }
    }

    // Every attempt is accounted for.
    assert_eq!(outcome.calls as usize, sent.len());
    let listed = outcome.attempts.iter().map(|attempt| (&attempt.model, attempt.result.as_str()));
    assert!(listed.eq(sent.iter().map(|sent| (&sent.model, result(&sent.play)))));
    assert_eq!(outcome.usage.total(), outcome.attempts.iter().map(|attempt| attempt.usage.total()).sum::<u64>());
    assert_eq!(outcome.error.is_some(), passed.is_none());
}

proptest! {
    #![proptest_config(crate::seeded(5000))]

    #[test]
    fn every_run_keeps_the_promises(
        policy in policy(), script in prop::collection::vec(play(), 1..25), models in 1..4usize, escalates: bool,
    ) {
        keeps_the_promises(&policy, script, models, escalates);
    }
}
