//! What counts as a claim, what a scorer is shown, and what exact comparison decides. No model runs here.

use remand_core::{Speaker, Verdict};
use remand_judge::{Case, NeedsScores, Options, Progress, Scorer, ScorerError, Window, inspect};

use crate::{begin, case, done, grounded, lexical};

/// Doubts the claims that have these words, and no others.
struct Doubts(&'static str);

impl Scorer for Doubts {
    fn score(&self, window: &Window) -> Result<Vec<f32>, ScorerError> {
        Ok(window.claims.iter().map(|claim| if claim.text.contains(self.0) { 0.999 } else { 0.001 }).collect())
    }
}

fn needs(options: Options, case: Case) -> NeedsScores {
    let Progress::Scores(needs) = begin(&[], options, case) else { panic!("a scorer is needed") };
    needs
}

fn scored(scorer: &dyn Scorer, case: Case) -> Verdict {
    done(needs(Options::default(), case).score_with(scorer).expect("scores")).verdict
}

/// Each claim as the scorer gets it, with a bar after its lead.
fn claims(options: Options, output: &str, evidence: &str) -> Vec<String> {
    let needs = needs(options, case(output, &[evidence]));
    let claims = needs.windows().iter().flat_map(|window| &window.claims);
    claims.map(|claim| format!("{}|{}", claim.lead, claim.text)).collect()
}

#[test]
fn every_sentence_reaches_the_scorer_with_what_it_leans_on() {
    let answer = "Hi! I'm afraid I must charge $900. It is due now. Any questions?\n\n## Pro\n- Storage: lots [1]\n\n\
        | Plan | Seats |\n|---|---|\n| Team | many |\n\n```python\nprint(1)\n```\nThe scores are [3, 5].\n[1] terms.pdf";
    let expected = [
        "|Hi!",
        "|I'm afraid I must charge $900.",
        "I'm afraid I must charge $900.|It is due now.",
        "|Any questions?",
        "|Pro",
        "Pro|Storage: lots",
        "Pro Storage: lots|Plan: Team; Seats: many",
        "|The scores are [3, 5].",
    ];
    assert_eq!(claims(Options::default(), answer, "Nothing."), expected);
}

#[test]
fn each_json_value_is_a_claim_unless_its_path_is_exempt() {
    let answer = r#"{"paid": true, "note": null, "mood": {"tone": "calm"}, "items": [{"name": "Mug", "tag": "gift"}]}"#;
    let all = ["|paid: yes", "|mood tone: calm", "|items name: Mug", "|Mug - items tag: gift"];
    assert_eq!(claims(Options::default(), answer, "Nothing."), all);
    let options = Options { ungrounded_fields: ["mood".into(), "items.*.tag".into()].into(), ..Options::default() };
    assert_eq!(claims(options, answer, "Nothing."), [all[0], all[2]]);
}

#[test]
fn the_scorer_is_told_how_a_value_follows_from_the_evidence() {
    for (evidence, answer, note) in [
        ("Issued 28-Nov-26.", "It is dated 2026-11-28.", "28-Nov-26 = 2026-11-28."),
        ("Issued 28 Nov 2026. Terms: Net 45.", "Due January 12.", "28 Nov 2026 + 45 = January 12."),
        ("Tel. (415) 555-0134", "Call +14155550134.", "415) 555-0134 = 14155550134."),
        ("A tent is $289 and socks are $24.50.", "Together they cost $313.50.", "289 + 24.50 = 313.50."),
        ("region,units\nNorth,120\nSouth,80\nWest,45", "245 units were sold.", "the sum of 120, 80, 45 = 245."),
        ("It lasted 48 hours.", "That took 2 days.", "48 hours = 2 days."),
        ("It took 24 hours, then 11 hours.", "That was 35 minutes.", ""),
    ] {
        assert_eq!(claims(Options::default(), answer, evidence), [format!("{note}|{answer}")]);
    }
}

#[test]
fn a_value_is_known_in_another_spelling_and_told_from_its_neighbour() {
    for (evidence, same, other) in [
        ("The season was 2007–08.", "The season was 2008.", "The season was 2009."),
        ("The fair is October 20–21.", "The fair is October 21.", "The fair is October 23."),
        ("Write to help@acme.com.Replies take a day.", "Write to help@acme.com.", "Write to help@acme.org."),
        ("Pay was $196,365 then\nRent was $12,400 then", "Rent was $12,400.", "Rent was $12,500."),
        ("The ratio is 0,188.", "The ratio is 0.188.", "The ratio is 188."),
        ("The total is 1 410,50 €.", "The total is €1,410.50.", "The total is €410.50."),
        ("退货期限是三十天。", "退货期限是30天。", "退货期限是40天。"),
        ("The fee is $10 a month.", "The fee is 10 dollars per month.", "The fee is €10 a month."),
    ] {
        let has_conflict = |answer| inspect(&case(answer, &[evidence])).unwrap()["claims"][0]["conflict"].is_string();
        assert_eq!((has_conflict(same), has_conflict(other)), (false, true), "{evidence}");
    }
}

#[test]
fn a_conflict_is_quoted_and_located_whatever_the_scorer_says() {
    let verdict = scored(&Doubts("nothing"), case("The crew size was 6.", &["The crew size was 4."]));
    let reason = "\"The crew size was 6.\" is not supported: the evidence says \"The crew size was 4.\" Correct it or remove it.";
    assert_eq!(verdict.reasons, [reason]);
    let finding = &verdict.findings[0];
    assert_eq!((&*finding.rule, finding.start, finding.end), ("number", Some(0), Some(20)));
    assert_eq!(verdict.checked, ["basics", "grounding"]);
}

#[test]
fn only_the_doubted_claims_are_blamed() {
    let answer = "Done! A voucher is on its way. Returns take a week. The voucher never expires.";
    let verdict = scored(&Doubts("voucher"), case(answer, &["We handle returns in a week."]));
    let places: Vec<_> = verdict.findings.iter().map(|finding| finding.start).collect();
    assert_eq!(places, [Some(6), Some(52)]);
}

#[test]
fn a_citation_must_name_the_source_that_says_it() {
    let evidence = ["[doc1] Sheds need no permit.", "[doc2] A fence over 6 feet needs written consent."];
    let cited =
        |mark: &str| scored(&Doubts("nothing"), case(&format!("Tall fences need written consent{mark}."), &evidence));
    for mark in [" [doc2]", " [1, 2]", "【4:0†source】"] {
        assert!(cited(mark).passed(), "{mark}");
    }
    assert!(cited(" [doc1]").reasons[0].ends_with("cites source 1, but it comes from source 2. Correct the citation."));
}

#[test]
fn sources_without_numbers_are_cited_by_their_place() {
    let evidence = ["Sheds need no permit.", "A fence over 6 feet needs written consent."];
    let passes = |answer| scored(&Doubts("nothing"), case(answer, &evidence)).passed();
    assert!(passes("Tall fences need written consent [2]."));
    assert!(!passes("Tall fences need written consent [1]."));
    assert!(passes("Tall fences need written consent [1].\n\n[1] fences.pdf"));
    assert!(passes("Sheds need no permit. [1] Tall fences need written consent. [2]"));
    assert!(!passes("Sheds need no permit. [2] Tall fences need written consent. [2]"));
    assert!(!passes("Tall fences need written consent. [1]"));
    assert!(passes("[1] Sheds need no permit. [2] Tall fences need written consent."));
}

#[test]
fn colour_codes_hold_no_values() {
    let log = "Tests: \x1b[32m42 passed\x1b[0m, \x1b[1;31m3 failed\x1b[0m";
    for evidence in [log.to_owned(), serde_json::json!({"stdout": log}).to_string()] {
        assert!(grounded("42 tests passed and 3 failed.", &[&evidence]).passed());
        assert!(!grounded("32 tests passed and 3 failed.", &[&evidence]).passed());
    }
}

#[test]
fn a_field_with_another_value_than_its_line_goes_back_whatever_the_scorer_says() {
    let invoice = ["INVOICE INV-2291\nDate: 03-Mar-26\nTotal: €1,240.50"];
    let verdict =
        |total| scored(&Doubts("nothing"), case(&format!(r#"{{"id": "INV-2291", "total": {total}}}"#), &invoice));
    assert!(verdict(1240.5).passed());
    let [reason] = &verdict(1420.5).reasons[..] else { panic!("one field is wrong") };
    assert!(reason.contains("`total`") && reason.contains("Total: €1,240.50"), "{reason}");
}

#[test]
fn the_scorer_reads_who_said_what_and_reads_it_once() {
    let result = r#"{"ok": false, "error": "locked"}"#;
    let turns = [(Speaker::User, "Move me"), (Speaker::Call, r#"move {"to": "Pine St"}"#), (Speaker::Result, result)];
    let conversation = turns.map(|(speaker, text)| (speaker, text.to_owned())).into();
    let case =
        Case { system: "Be brief.".into(), conversation, ..case("Done!", &["Moves are free.", "Move me", result]) };
    let expected = "Instructions: Be brief. Source: Moves are free. User says: Move me. \
        Tool call: move. to: Pine St. Tool result: ok: no; error: locked.";
    assert_eq!(needs(Options::default(), case).windows()[0].context, expected);
}

#[test]
fn only_a_whole_sentence_of_the_evidence_needs_no_scorer() {
    let evidence = ["It launched in May. The crew was ill."];
    assert!(done(begin(&[], Options::default(), case("The crew was ill.", &evidence))).verdict.passed());
    let record = r#"[{"part": "seal", "on_hand": 0, "on_order": 6}]"#;
    assert!(done(begin(&[], Options::default(), case(record, &[record]))).verdict.passed());
    for hedged in ["It is a myth that the crew was ill.", "The crew was ill?", "Myths:\n- The crew was ill."] {
        needs(Options::default(), case("The crew was ill.", &[hedged]));
    }
    needs(Options::default(), Case { task: "The crew was ill.".into(), ..case("The crew was ill.", &["It flew."]) });
}

#[test]
fn a_claim_without_a_score_is_unsupported() {
    for scores in [vec![], vec![f32::NAN]] {
        let needs = needs(Options::default(), case("The voyage went well.", &["The crew had no trouble."]));
        assert!(!done(needs.resume(&scores)).verdict.passed());
    }
}

#[test]
fn what_the_scorer_cannot_read_gets_no_verdict() {
    let german = "Die Rückgabe ist kostenlos und wir holen das Paket bei Ihnen ab.";
    for (answer, evidence) in [(german, "Returns cost $10."), ("Returns are free.", german), ("退货是免费的。", "No.")]
    {
        let error = needs(Options::default(), case(answer, &[evidence])).score_with(&Doubts("nothing")).unwrap_err();
        assert!(error.to_string().contains("`judge_model`") && error.to_string().contains("`lexical`"), "{error}");
    }
    assert!(!done(begin(&[], lexical(), case(german, &["Returns cost $10."]))).verdict.passed());
}

#[test]
fn the_last_sentence_of_a_megabyte_is_found() {
    let filler: String = (0..22_000).map(|n| format!("The crew of ship {n} logged a calm and quiet day. ")).collect();
    let evidence = [&*format!("{filler}The reactor output was 731 megawatts.")];
    let needs = needs(Options::default(), case("The reactor gave 731 megawatts.", &evidence));
    let [Window { context, .. }] = needs.windows() else { panic!("one claim has one window") };
    assert!(context.contains("731 megawatts") && context.len() < 2_000, "{context}");
    let verdict = grounded("The reactor output was 640 megawatts.", &evidence);
    assert!(verdict.reasons[0].contains("731 megawatts"), "{verdict:?}");
}
