//! A short answer that conflicts in one value always goes back, and a faithful one does not.

mod format;

use remand_judge::{Case, ENTAILMENT_MODEL, Options, Progress};
use remand_local::Entailment;

use crate::{begin, done, lexical};

/// How many answers of `file` have one of `marks`, and those of them that were misjudged.
fn misjudged(file: &str, marks: &str, judge: &dyn Fn(Case) -> Progress) -> (usize, Vec<String>) {
    let answers: Vec<_> = format::read(file).into_iter().filter(|(mark, _)| marks.contains(mark)).collect();
    let wrong = answers.iter().filter_map(|(mark, row)| {
        let verdict = done(judge(row.case().expect("small evidence"))).verdict;
        (verdict.passed() != row.supported)
            .then(|| format!("{mark} {} ({:.2}) {:?}", row.agent_output, verdict.score, verdict.reasons))
    });
    (answers.len(), wrong.collect())
}

/// All sure answers with one of `marks` must be judged rightly, and most unseen ones. Prints the latter's record.
#[allow(clippy::print_stderr, reason = "the docs quote these figures")]
fn judge_all(mode: &str, marks: &str, judge: &dyn Fn(Case) -> Progress) {
    let (_, wrong) = misjudged(include_str!("sure.txt"), marks, judge);
    assert!(wrong.is_empty(), "misjudged:\n{}", wrong.join("\n"));
    for (mark, outcome) in [("-", "wrong answers sent back"), ("+", "faithful answers passed")] {
        let (all, wrong) = misjudged(include_str!("unseen.txt"), mark, judge);
        eprintln!("{mode}: {} of {all} unseen {outcome}", all - wrong.len());
        assert!(wrong.len() * 4 <= all, "misjudged:\n{}", wrong.join("\n"));
    }
}

#[test]
fn short_answers_are_judged_rightly_by_the_lexical_tests() {
    judge_all("lexical", "+-", &|case| begin(&[], lexical(), case));
}

#[test]
fn short_answers_are_judged_rightly_with_the_entailment_model() {
    let model = match Entailment::load(ENTAILMENT_MODEL, &|_| {}) {
        Ok(model) => model,
        Err(error) => return remand_mock::skip(&format!("the entailment model ({error})")),
    };
    judge_all("model", "+-±~", &|case| match begin(&[], Options::default(), case) {
        Progress::Entailment(needs) => {
            let scores = model.score(needs.pairs()).unwrap();
            needs.resume(scores)
        }
        settled => settled,
    });
}
