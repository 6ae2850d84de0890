//! `remand report` and `remand review`, over what other commands left in the ledger.

use remand_mock::Reply;
use serde_json::{Value, json};

use crate::support::{Ended, Finish, Home, KEY, mock};

const GROUNDED: [&str; 7] =
    ["run", "Count the zebras.", "--json", "--evidence", "The zebra count was 4.", "--grounding", "lexical"];

fn id(ended: &Ended) -> String {
    ended.json()["id"].as_str().unwrap().to_owned()
}

fn stored_bytes(home: &Home) -> String {
    let files = std::fs::read_dir(home.path("data")).unwrap();
    let bytes = files.flat_map(|file| std::fs::read(file.unwrap().path()).unwrap());
    String::from_utf8_lossy(&bytes.collect::<Vec<_>>()).into_owned()
}

#[test]
fn a_run_shows_in_the_report_and_leaves_no_text_behind() {
    let drafts = ["The zebra count was 6.", "The zebra count was 4."].map(Reply::text);
    let (home, mock) = (Home::new(), mock([Reply::status(503)].into_iter().chain(drafts)));
    let id = id(&home.remand_on(&mock, &GROUNDED).finish().exits(0));
    let request =
        json!({"task": "zebra", "agent_output": "A zebra.", "checks": [{"type": "contains", "value": "zebras"}]});
    home.remand(&["judge"]).feed(request.to_string()).exits(1);

    let report = home.remand(&["report"]).finish().exits(0).stdout;
    for part in [
        "1 run (1 accepted) and 1 judgement (1 rejected)",
        "Too few runs to say",
        "1 by new drafts, 1 by resends",
        "grounding/",
    ] {
        assert!(report.contains(part), "{part} in {report}");
    }
    let timeline = home.remand(&["report", &id]).finish().exits(0).stdout;
    for part in ["transient", "HTTP 503", "retry", "pass", "not kept"] {
        assert!(timeline.contains(part), "{part} in {timeline}");
    }
    let latest = home.remand(&["report", "--runs", "--status", "accepted", "--json"]).finish().json();
    assert_eq!((latest.as_array().unwrap().len(), &latest[0]["id"]), (1, &json!(id)));

    let stored = stored_bytes(&home);
    assert!(stored.contains(&id) && !stored.contains("zebra") && !stored.contains(KEY));
}

#[test]
fn retained_text_cannot_command_the_terminal() {
    let (home, mock) = (Home::new(), mock([Reply::text("Four.\u{1b}[2J")]));
    home.remand_on(&mock, &["run", "Count.", "--retain"]).finish().exits(0);
    let timeline = home.remand(&["report", "last"]).finish().exits(0).stdout;
    assert!(timeline.contains("Four.[2J"), "{timeline}");
}

#[test]
fn the_ledger_can_be_moved_or_turned_off() {
    let (home, mock) = (Home::new(), mock([Reply::text("Four.")]));
    for flag in ["--ledger=off", "--no-ledger", "--ledger=own.sqlite"] {
        home.remand_on(&mock, &["run", "Count.", flag]).finish().exits(0);
    }
    assert!(!home.path("data").exists());
    let report = home.remand(&["report", "--ledger", "own.sqlite", "--json"]).finish().json();
    assert_eq!(report["total"]["runs"], 1);
    assert!(home.remand(&["report", "--ledger", "typo.sqlite"]).finish().exits(2).stderr.contains("typo.sqlite"));
    assert!(home.remand(&["report"]).finish().exits(0).stdout.starts_with("No runs"));
}

#[test]
fn processes_share_a_new_ledger() {
    let (home, mock) = (Home::new(), mock([Reply::text("Four.")]));
    let children = Vec::from_iter((0..12).map(|_| home.remand_on(&mock, &["run", "Count."]).spawn().unwrap()));
    for child in children {
        assert_eq!(Ended::of(child).exits(0).stderr, "");
    }
    assert_eq!(home.remand(&["report", "--json"]).finish().json()["total"]["runs"], 12);
}

#[test]
fn a_broken_ledger_warns_and_the_answer_still_comes() {
    let (home, mock) = (Home::new(), mock([Reply::text("Four.")]));
    home.write("data", "a file where the folder should be");
    let ended = home.remand_on(&mock, &["run", "Count."]).finish().exits(0);
    assert_eq!((&*ended.stdout, ended.stderr.matches("missing from the ledger").count()), ("Four.\n", 1));
}

#[test]
fn a_person_decides_and_the_decisions_export_for_eval() {
    let (home, mock) = (Home::new(), mock([Reply::text("The zebra count was 6.")]));
    let [first, second, third] = [(); 3].map(|()| {
        let ended = home.remand_on(&mock, &GROUNDED).arg("--review").finish().exits(1);
        assert_eq!(ended.json()["status"], "review");
        id(&ended)
    });
    let review = |arguments: &[&str]| home.remand(&["review"]).args(arguments).finish();
    assert!(review(&[]).stdout.contains("3 reviews waiting"));
    assert!(review(&[&first]).stdout.contains("is not supported"));

    review(&["approve", &first, "--note", "A recount."]).exits(0);
    home.remand(&["review", "edit", &second, "-"]).feed("There were 4 zebras.\n").exits(0);
    review(&["reject", &third, "--json"]).exits(0);
    assert!(review(&["approve", &third]).exits(2).stderr.contains("rejected already"));
    let edited = review(&[&second, "--json"]).json();
    assert_eq!((&edited["state"], &edited["output"]), (&json!("edited"), &json!("There were 4 zebras.")));

    let rows = review(&["export"]).exits(0).stdout;
    let labels = rows.lines().map(|line| serde_json::from_str::<remand_judge::eval::Row>(line).unwrap().supported);
    assert_eq!(Vec::from_iter(labels), [false, false, true, true]);

    review(&["delete", "--decided"]).exits(0);
    assert_eq!(review(&["--decided", "--json"]).json(), Value::Array(Vec::new()));
    assert!(!stored_bytes(&home).contains("zebra"));
}
