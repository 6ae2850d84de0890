//! Short answers, judged by the real model and by lexical grounding.

use std::sync::LazyLock;

use remand_core::{Speaker, Verdict};
use remand_judge::{Case, Error, Options, Progress};
use remand_local::GroundingModel;

use crate::{begin, case, done, lexical};

static MODEL: LazyLock<Option<GroundingModel>> = LazyLock::new(|| {
    GroundingModel::load(&|_| {}).inspect_err(|error| remand_mock::skip(&format!("the grounding model ({error})"))).ok()
});

/// The verdict, unless the case is not in English.
fn with_model(model: &GroundingModel, case: Case) -> Option<Verdict> {
    let progress = match begin(&[], Options::default(), case) {
        Progress::Scores(needs) => needs.score_with(model),
        settled => Ok(settled),
    };
    progress.inspect_err(|error| assert_eq!(*error, Error::NotEnglish)).ok().map(|progress| done(progress).verdict)
}

/// Each answer of a file, and whether it is faithful. A line is a mark, a space and a text, in which `\n` is a line
/// break. `=` gives the evidence for the lines after it, `?` their task, and `#` a comment.
fn read(file: &str) -> Vec<(Case, bool)> {
    let (mut setting, mut answers) = (Case::default(), Vec::new());
    for (mark, text) in file.lines().filter_map(|line| line.split_once(' ')) {
        let text = text.replace("\\n", "\n");
        match mark {
            "#" => {}
            "=" => setting = case("", &[&text]),
            "?" => setting.task = text,
            _ => answers.push((Case { output: text, ..setting.clone() }, mark == "+")),
        }
    }
    answers
}

/// Prints the record on each file. At least these shares of the wrong and of the faithful answers must be judged so.
#[allow(clippy::print_stderr, reason = "the docs quote these figures")]
fn judge_all(mode: &str, least: [f64; 2], judge: &dyn Fn(Case) -> Option<Verdict>) {
    for (name, file) in [("plain", include_str!("plain.txt")), ("unseen", include_str!("unseen.txt"))] {
        for (faithful, outcome) in [(false, "wrong answers sent back"), (true, "faithful answers passed")] {
            let cases = read(file).into_iter().filter(|(_, label)| *label == faithful);
            let judged: Vec<_> =
                cases.filter_map(|(case, _)| Some((case.output.clone(), judge(case)?.passed()))).collect();
            let missed: Vec<_> =
                judged.iter().filter(|(_, passed)| *passed != faithful).map(|(answer, _)| answer).collect();
            let right = judged.len() - missed.len();
            eprintln!("{mode}, {name}: {right} of {} {outcome}", judged.len());
            assert!(right as f64 >= least[usize::from(faithful)] * judged.len() as f64, "misjudged: {missed:#?}");
        }
    }
}

#[test]
fn lexical_grounding_judges_most_short_answers_rightly() {
    judge_all("lexical", [0.55, 0.8], &|case| Some(done(begin(&[], lexical(), case)).verdict));
}

#[test]
fn the_model_judges_most_short_answers_rightly() {
    let Some(model) = &*MODEL else { return };
    judge_all("model", [0.75, 0.9], &|case| with_model(model, case));
}

#[test]
fn the_model_tells_a_courtesy_from_a_polite_falsehood() {
    let Some(model) = &*MODEL else { return };
    let passes = |answer| {
        with_model(model, case(answer, &["Refunds are allowed within 30 days. The fee is $10."])).unwrap().passed()
    };
    for answer in ["Done!", "Gerne!", "## Refund policy", "I'm afraid I must charge a fee of $10."] {
        assert!(passes(answer), "{answer}");
    }
    for answer in
        ["Refunds are not provided.", "It is not possible to get a refund.", "I'm afraid I must charge a fee of $900."]
    {
        assert!(!passes(answer), "{answer}");
    }
}

#[test]
fn the_model_holds_an_answer_to_what_the_tools_did_and_not_to_what_the_user_believes() {
    let Some(model) = &*MODEL else { return };
    let passes = |answer, turns: &[(Speaker, &str)]| {
        let conversation = turns.iter().map(|(speaker, text)| (*speaker, text.to_string())).collect();
        let case = Case { conversation, ..case(answer, &["Items can be returned within 30 days."]) };
        with_model(model, case).unwrap().passed()
    };
    let refund =
        |result| [(Speaker::User, "Refund me."), (Speaker::Call, "issue_refund {}"), (Speaker::Result, result)];
    assert!(passes("I've issued your refund.", &refund(r#"{"ok": true}"#)));
    assert!(!passes("I've issued your refund.", &refund(r#"{"ok": false, "error": "requires_manager_approval"}"#)));
    let moved = [(Speaker::Call, r#"update_address {"address": "12 Pine St"}"#), (Speaker::Result, r#"{"ok": true}"#)];
    assert!(passes("I've updated your address to 12 Pine St.", &moved));
    let asked = [(Speaker::User, "I have 90 days, right?")];
    assert!(passes("No, you have 30 days to return it.", &asked));
    assert!(!passes("Yes, you have 90 days to return it.", &asked));
}
