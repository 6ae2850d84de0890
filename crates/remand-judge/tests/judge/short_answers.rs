//! A short answer that conflicts in one value always goes back, and a faithful one does not.

use remand_judge::{Case, ENTAILMENT_MODEL, Options, Progress};
use remand_local::Entailment;

use crate::{begin, case, done, lexical};

/// Judges each answer whose mark is among `marks`, and fails with all that were misjudged.
fn judge_all(marks: &str, judge: impl Fn(Case) -> Progress) {
    let (mut evidence, mut task, mut wrong) = (String::new(), "", Vec::new());
    for (mark, text) in include_str!("short_answers.txt").lines().filter_map(|line| line.split_once(' ')) {
        match mark {
            "=" => (evidence, task) = (text.replace("\\n", "\n"), ""),
            "?" => task = text,
            _ if marks.contains(mark) && !mark.is_empty() => {
                let verdict =
                    done(judge(Case { task: task.into(), ..case(&text.replace("\\n", "\n"), &[&evidence]) })).verdict;
                if verdict.passed() != "+±".contains(mark) {
                    wrong.push(format!("{mark} {text} ({:.2}) {:?}", verdict.score, verdict.reasons));
                }
            }
            _ => {}
        }
    }
    assert!(wrong.is_empty(), "misjudged:\n{}", wrong.join("\n"));
}

#[test]
fn short_answers_are_judged_rightly_by_the_lexical_tests() {
    judge_all("+-", |case| begin(&[], lexical(), case));
}

#[test]
fn short_answers_are_judged_rightly_with_the_entailment_model() {
    let model = match Entailment::load(ENTAILMENT_MODEL, &|_| {}) {
        Ok(model) => model,
        Err(error) => return remand_mock::skip(&format!("the entailment model ({error})")),
    };
    judge_all("+-±~", |case| match begin(&[], Options::default(), case) {
        Progress::Entailment(needs) => {
            let scores = model.score(needs.pairs()).unwrap();
            needs.resume(scores)
        }
        settled => settled,
    });
}
