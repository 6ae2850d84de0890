//! Numbers, dates, sentences and the layout of evidence. The input is the evidence, the draft and the task, with a
//! form feed between them.

use std::sync::LazyLock;

use remand_judge::{Case, Evidence, Grounding, Judge, Judged, Options, Progress};

static LEXICAL: LazyLock<Judge> = LazyLock::new(|| {
    Judge::new(&[], Options { grounding: Grounding::Lexical, ..Options::default() }).expect("valid options")
});

pub fn check(input: &[u8]) {
    let Ok(input) = str::from_utf8(input) else { return };
    let mut parts = input.split('\x0c');
    let [evidence, draft, task] = [(); 3].map(|()| parts.next().unwrap_or_default());
    let run = |judge: &Judge, evidence: &str, draft: &str| {
        let evidence = Evidence::new(vec![evidence.into()]).expect("small evidence");
        let case = Case { task: task.into(), output: draft.into(), evidence, ..Case::default() };
        judged(judge, case).map(|judged| judged.verdict)
    };
    let Some(verdict) = run(&LEXICAL, evidence, draft) else { return };
    run(&Judge::default(), evidence, draft);

    // A `[1]` in a draft is taken for a citation, and left out.
    if let Some(copied) = run(&LEXICAL, draft, draft).filter(|_| !draft.contains('[')) {
        let is_grounded = copied.findings.iter().all(|finding| finding.check != "grounding");
        assert!(is_grounded, "a copy of the evidence is not supported: {:?}", copied.reasons);
    }
    if !evidence.contains('\r') && evidence.contains('\n') {
        let from_windows = run(&LEXICAL, &evidence.replace('\n', "\r\n"), draft);
        assert_eq!(from_windows.map(|it| it.decision), Some(verdict.decision), "line ends changed the verdict");
    }
}

/// The verdict, once it is known to be sound. `None` past a limit.
pub fn judged(judge: &Judge, case: Case) -> Option<Judged> {
    let length = case.output.chars().count();
    let mut progress = judge.begin(case).ok()?;
    let judged = loop {
        progress = match progress {
            Progress::Done(judged) => break judged,
            Progress::Scores(needs) => needs.resume(&[0.1, 0.6]),
            other => panic!("nothing here needs {other:?}"),
        }
    };
    let verdict = &judged.verdict;
    assert!((0.0..=1.0).contains(&verdict.score), "a score of {}", verdict.score);
    assert_eq!(verdict.passed(), verdict.reasons.is_empty(), "reasons come with a rejection, and only then");
    assert_eq!(verdict.reasons.len(), verdict.findings.len());
    for finding in &verdict.findings {
        assert!(finding.start <= finding.end && finding.end <= Some(length), "{finding:?} is not in the draft");
    }
    Some(judged)
}
