//! What is rejected waits for a person.

use std::path::Path;

use remand::internal;
use remand::internal::gateway::ApiKey;
use remand::internal::ledger::of_tenant;
use remand::ledger::{Choice, Ledger, ReviewState};
use remand::{Agent, AgentBuilder, Brief, Check, Grounding, Status};
use remand_mock::Reply;

use crate::ledger::{is_on_disk, place};
use crate::support::{agent, mock, outcome};

/// An agent whose drafts say 5, then 6, against evidence that says 4.
fn wrong(ledger: &Path) -> AgentBuilder {
    Agent::builder()
        .function(async |brief: Brief| Ok(format!("The crew size was {}.", 4 + brief.draft)))
        .evidence("The crew size was 4.")
        .grounding(Grounding::Lexical)
        .max_attempts(2)
        .ledger(ledger)
        .review(true)
}

#[tokio::test]
async fn a_rejected_run_is_on_disk_when_it_says_so() {
    let (_folder, path) = place();
    let agent = wrong(&path).build().unwrap();
    let outcome = agent.run("State the crew size.").outcome().await.unwrap();
    assert_eq!((outcome.status, outcome.queued, &outcome.output), (Status::Review, true, &None));
    assert!(outcome.error.as_ref().unwrap().contains(&outcome.id));

    let review = Ledger::open(&path).unwrap().review(&outcome.id).unwrap().unwrap();
    assert_eq!((review.state, &review.output), (ReviewState::Pending, &None));
    assert_eq!(review.content.task, "State the crew size.");
    assert_eq!(review.content.drafts[1].text.as_deref(), Some("The crew size was 6."));
    assert_eq!(review.content.drafts[1].verdict.reasons, outcome.reasons());
}

#[tokio::test]
async fn with_a_fallback_answer_it_is_queued_too() {
    let (_folder, path) = place();
    let outcome = outcome(wrong(&path).fallback_answer("Ask us.")).await;
    assert_eq!((outcome.status, outcome.queued), (Status::Fallback, true));
    assert_eq!(Ledger::open(&path).unwrap().pending_count().unwrap(), 1);
}

#[tokio::test]
async fn an_outage_is_not_queued() {
    let (_folder, path) = place();
    let outcome = outcome(agent(&mock([Reply::status(500)])).ledger(path).review(true)).await;
    assert_eq!((outcome.status, outcome.queued), (Status::Failed, false));
}

#[tokio::test]
async fn a_run_that_could_not_be_stored_does_not_claim_to_be_queued() {
    let (folder, _) = place();
    let outcome = outcome(wrong(folder.path())).await;
    assert_eq!((outcome.status, outcome.queued), (Status::Rejected, false));
    assert!(outcome.error.unwrap().contains("could not be queued for review"));
}

#[test]
fn review_needs_a_ledger() {
    let error = wrong(Path::new("unused")).ledger(false).build().unwrap_err();
    assert!(error.to_string().contains("`review` needs a ledger"), "{error}");
}

#[tokio::test]
async fn decisions_give_answers_and_labels_and_are_final() {
    let (_folder, path) = place();
    let ledger = Ledger::open(&path).unwrap();
    let [five, six, four] = [5, 6, 4].map(|size| format!("The crew size was {size}."));
    for (choice, state, output, labels) in [
        (Choice::Approve(None), ReviewState::Approved, Some(&six), vec![(&six, true)]),
        (Choice::Approve(Some(1)), ReviewState::Approved, Some(&five), vec![(&five, true)]),
        (Choice::Edit(six.clone()), ReviewState::Approved, Some(&six), vec![(&six, true)]),
        (Choice::Edit(four.clone()), ReviewState::Edited, Some(&four), vec![(&six, false), (&four, true)]),
        (Choice::Reject, ReviewState::Rejected, None, vec![(&six, false)]),
    ] {
        let id = outcome(wrong(&path)).await.id;
        assert!(ledger.decide(&id, Choice::Approve(Some(9)), None).is_err());
        assert!(ledger.decide(&id, Choice::Edit(" ".into()), None).is_err());
        assert!(
            of_tenant(&ledger, Some(&ApiKey::unnamed("a stranger").tenant)).decide(&id, Choice::Reject, None).is_err()
        );

        let review = ledger.decide(&id, choice, Some("Checked.".into())).unwrap();
        assert_eq!((review.state, review.output.as_ref()), (state, output));
        let rows = review.labelled_rows();
        assert_eq!(Vec::from_iter(rows.iter().map(|row| (&row.agent_output, row.supported))), labels);
        assert!(ledger.decide(&id, Choice::Reject, None).unwrap_err().to_string().contains("already"));
        assert_eq!(ledger.review(&id).unwrap(), Some(review));
    }
    let first = ledger.decided(None, 3).unwrap();
    let second = ledger.decided(Some(&first[2].id), 3).unwrap();
    assert_eq!((first.len(), second.len(), ledger.pending(None, 9).unwrap().len()), (3, 2, 0));
}

#[tokio::test]
async fn a_draft_with_a_secret_is_not_stored_and_cannot_be_approved() {
    let secret = format!("sk-proj-{}", "aB3dE6gH9jK2mN5pQ8sT1vW4yZ7c".repeat(2));
    let (folder, path) = place();
    let mock = mock([Reply::text(format!("Use {secret}."))]);
    let outcome = outcome(agent(&mock).checks(Check::no_secrets()).ledger(&*path).review(true).retain(true)).await;

    let error = Ledger::open(&path).unwrap().decide(&outcome.id, Choice::Approve(None), None).unwrap_err();
    assert!(error.to_string().contains("held a secret"), "{error}");
    assert!(!is_on_disk(folder.path(), &secret));
}

#[tokio::test]
async fn a_deleted_review_is_gone_from_every_file() {
    let (folder, path) = place();
    let (ledger, id) = (Ledger::open(&path).unwrap(), outcome(wrong(&path)).await.id);
    ledger.decide(&id, Choice::Edit("A crew of four.".into()), None).unwrap();
    assert!(is_on_disk(folder.path(), "crew"));

    assert_eq!(ledger.delete_reviews(&[id]).unwrap(), 1);
    assert!(!is_on_disk(folder.path(), "crew"));
}

#[tokio::test]
async fn a_loop_that_a_framework_drives_is_recorded_and_reviewed_like_any_run() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("ledger.sqlite");
    let judge = Agent::builder().checks(Check::equals("4")).ledger(path.as_path()).review(true).build_judge().unwrap();
    let drive = async |texts: [&str; 2]| {
        let (mut drafts, mut ending) = (Vec::new(), None);
        for text in texts {
            assert_eq!(ending, None);
            let terms = serde_json::json!({"task": "State the crew size.", "agent_output": text});
            let terms: remand::JudgeRequest = serde_json::from_value(terms).unwrap();
            drafts.push((text.to_owned(), judge.verdict(terms.clone()).await.unwrap()));
            ending = internal::judge::ending(
                &judge,
                terms,
                &serde_json::from_value::<Vec<_>>(serde_json::json!(drafts)).unwrap(),
                Some(2),
            )
            .unwrap();
        }
        ending.unwrap()
    };
    let (accepted, queued) = (drive(["six", "4"]).await, drive(["six", "five"]).await);
    assert_eq!((accepted.status, queued.status), (Status::Accepted, Status::Review));
    drop(judge);

    let ledger = remand::ledger::Ledger::open(path).unwrap();
    let content = ledger.review(&queued.id).unwrap().unwrap().content;
    assert_eq!((content.task.as_str(), content.drafts.len()), ("State the crew size.", 2));
    let total = ledger.report(&remand::ledger::Period::default().into()).unwrap().total;
    let passes: Vec<_> = total.drafts.iter().map(|row| (row.passed.count, row.passed.of)).collect();
    assert_eq!((passes, total.reasons[0].drafts, total.saved.by_fallbacks), (vec![(0, 2), (1, 2)], 3, 0));
}
