//! A judge model's review: what it is shown, and how its reply is read.

use remand_core::{Decision, Speaker};
use remand_judge::{Case, Check, Grounding, NeedsReview, Options, Progress};
use serde_json::json;

use crate::{begin, case, done};

const POLICY: &str = "Refunds are allowed within 30 days. The fee is $10.";

fn llm() -> Options {
    Options { grounding: Grounding::Llm, ..Options::default() }
}

fn review(progress: Progress) -> NeedsReview {
    let Progress::Review(needs) = progress else { panic!("expected a review, got {progress:?}") };
    needs
}

fn objecting(words: &str) -> String {
    json!({"unsupported": [{"words": words, "fault": "The fee is $10", "fix": "Say $10."}]}).to_string()
}

#[test]
fn no_local_rule_keeps_a_draft_from_the_model_or_overrules_it() {
    for draft in ["The fee is $900.", "Done!", "Refunds are allowed within 30 days.", "Die Gebühr beträgt 10 $."] {
        let needs = review(begin(&[], llm(), case(draft, &[POLICY])));
        let found = needs.parse(r#"{"unsupported": []}"#).unwrap();
        let verdict = done(needs.resume(found)).verdict;
        assert_eq!((verdict.decision, verdict.engine.as_str()), (Decision::Pass, "llm"), "{draft}");
    }
}

#[test]
fn only_a_copy_of_all_the_evidence_needs_no_review() {
    assert!(done(begin(&[], llm(), case(POLICY, &[POLICY]))).verdict.passed());
    review(begin(&[], llm(), case(POLICY, &["That was the old policy.", POLICY])));
    for evidence in
        ["Myth: The fee is $10.", "The next claim is false. The fee is $10.", "The fee is $10. Members pay none."]
    {
        review(begin(&[], llm(), case("The fee is $10.", &[evidence])));
    }
    let said = "The fee is $10.";
    review(begin(&[], llm(), Case { task: said.into(), ..case(said, &[said]) }));
}

#[test]
fn a_finding_has_the_answer_s_own_words_and_their_place() {
    let needs = review(begin(&[], llm(), case("Gerne! The **fee** is $900.", &[POLICY])));
    for reply in
        [&*objecting("The fee is $90,000"), "pass", "{}", r#"{"verdict": "pass"}"#, r#"So: {"unsupported": []}"#]
    {
        assert!(needs.parse(reply).is_err(), "{reply}");
    }
    let found = needs.parse(&objecting("the fee is $900")).unwrap();
    let verdict = done(needs.resume(found)).verdict;
    assert_eq!(verdict.reasons, ["\"The **fee** is $900\" is not supported: The fee is $10. Say $10."]);
    assert_eq!(
        (verdict.decision, verdict.findings[0].start, verdict.findings[0].end),
        (Decision::Retry, Some(7), Some(26))
    );
}

#[test]
fn criteria_are_asked_with_the_claims_and_each_needs_a_verdict() {
    let criteria = vec!["Is polite".into(), "Names the fee".into()];
    let needs = review(begin(&[], llm(), Case { criteria, ..case("The fee is $10.", &[POLICY]) }));
    assert!(needs.prompt().ends_with("\n1. Is polite\n2. Names the fee"));
    let (first, second) =
        (json!({"number": 1, "verdict": "retry", "reason": "Curt."}), json!({"number": 2, "verdict": "pass"}));
    assert!(needs.parse(&json!({"unsupported": [], "criteria": [second]}).to_string()).is_err());
    let found = needs.parse(&json!({"unsupported": [], "criteria": [second, first]}).to_string()).unwrap();
    let verdict = done(needs.resume(found)).verdict;
    assert_eq!(verdict.reasons, ["The criterion \"Is polite\" is not met: Curt."]);
    assert_eq!(verdict.checked, ["basics", "grounding", "criteria"]);
}

#[test]
fn an_objection_outlasts_a_misquotation_or_a_pass_beside_it() {
    let passage = |words| json!({"words": words, "fault": "The fee is $10"});
    let ruling = |verdict| json!({"number": 1, "verdict": verdict, "reason": "Curt."});
    for reply in [
        json!({"unsupported": [passage("zzz"), passage("$900")], "criteria": [ruling("pass")]}),
        json!({"unsupported": [], "criteria": [ruling("pass"), ruling("retry"), ruling("pass")]}),
    ] {
        let needs =
            review(begin(&[], llm(), Case { criteria: vec!["Is polite".into()], ..case("It is $900.", &[POLICY]) }));
        let found = needs.parse(&reply.to_string()).unwrap();
        assert_eq!(done(needs.resume(found)).verdict.decision, Decision::Retry);
    }
}

#[test]
fn the_evidence_comes_first_and_nothing_is_shown_twice() {
    let turns = [(Speaker::User, "Refund me."), (Speaker::Call, "refund {\"id\": 7}"), (Speaker::Result, "declined")];
    let conversation = turns.map(|(speaker, text)| (speaker, text.to_owned())).into();
    let case = Case { conversation, system: "Be kind.".into(), ..case("It is done.", &[POLICY, "declined"]) };
    let needs = review(begin(&[], llm(), case));
    let shown = Vec::from_iter(needs.prompt().lines().filter(|line| !line.is_empty() && !line.starts_with('<')));
    assert_eq!(shown[..6], [POLICY, "Be kind.", "Refund me.", "refund {\"id\": 7}", "declined", "It is done."]);
}

#[test]
fn an_opinion_in_json_is_not_held_to_the_evidence() {
    let options = Options { ungrounded_fields: ["items.*.mood".into()].into(), ..llm() };
    for (words, passes) in [("\"mood\": \"angry", true), ("\"fee\": 900", false), ("900", false)] {
        let draft = r#"Here: {"items": [{"mood": "angry at 900", "fee": 900}]}"#;
        let needs = review(begin(&[Check::json()], options.clone(), case(draft, &[POLICY])));
        assert!(needs.prompt().contains("items.*.mood"));
        let found = needs.parse(&objecting(words)).unwrap();
        assert_eq!(done(needs.resume(found)).verdict.passed(), passes);
    }
}

#[test]
fn long_evidence_fills_its_budget_with_the_nearest_passages_and_the_start() {
    let sheds = String::from_iter((0..20_000).map(|number| format!("Shed {number} is red. ")));
    let evidence = format!("Opening hours: 9 to 18. {sheds} Parking is free. {sheds}");
    let needs = review(begin(&[], llm(), case("We close at six. Parking costs nothing.", &[&evidence])));
    assert!(needs.prompt().contains("9 to 18") && needs.prompt().contains("Parking is free"));
    assert!((100_000..140_000).contains(&needs.prompt().len()), "{}", needs.prompt().len());
}
