//! `remand run`.

use remand_mock::Reply;

use crate::support::{Finish, Home, mock};

const HAS_FOUR: &str = r#"{"type":"contains","value":"4"}"#;

#[test]
fn stdout_gets_the_accepted_answer_and_nothing_else() {
    let mock = mock([Reply::status(503), Reply::text("Six."), Reply::text("It was 4.")]);
    let ended = Home::new().remand_on(&mock, &["run", "--check", HAS_FOUR, "Crew size?"]).finish();
    assert_eq!(ended.exits(0).stdout, "It was 4.\n");
    assert_eq!(mock.count(), 3);
}

#[test]
fn the_exit_code_tells_a_rejection_from_an_outage() {
    for (reply, status, code) in
        [(Reply::text("Six."), "rejected", 1), (Reply::status(503), "failed", 3)]
    {
        let arguments = ["run", "--json", "--check", HAS_FOUR, "Crew size?"];
        let outcome = Home::new().remand_on(&mock([reply]), &arguments).finish().exits(code).json();
        assert_eq!(outcome["status"], status);
        assert!(outcome["output"].is_null());
    }
}
