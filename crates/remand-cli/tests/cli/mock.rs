//! `remand mock`.

use std::io::{BufRead, BufReader};

use crate::support::{Finish, Home};

#[test]
fn a_script_is_played_at_the_address_that_is_printed() {
    let home = Home::new();
    home.write("script.toml", "replies = [503, { status = 429, retry_after = 0.01 }, 'It was 4.']");
    let arguments = ["mock", "--listen", "127.0.0.1:0", "--script", "script.toml"];
    let mut mock = home.remand(&arguments).spawn().unwrap();
    let url = BufReader::new(mock.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    let mut run = home.remand(&["run", "--json", "--backoff", "0", "Crew size?"]);
    let ended = run.env("ANTHROPIC_BASE_URL", url).env("ANTHROPIC_API_KEY", "any").finish();
    mock.kill().and_then(|()| mock.wait()).unwrap();
    assert_eq!(ended.exits(0).json()["calls"], 3);
}

#[test]
fn a_bad_script_exits_2() {
    let home = Home::new();
    home.write("script.json", r#"{"replies": [{"stauts": 503}]}"#);
    let arguments = ["mock", "--listen", "127.0.0.1:0", "--script", "script.json"];
    home.remand(&arguments).finish().exits(2).says("stauts");
}
