//! `remand serve` as a process.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::Command;
use std::sync::{Arc, Mutex};
use std::thread;

use remand_mock::{Mock, Reply};
use serde_json::json;

use crate::support::{Finish, Home, Running, eventually, mock};

const CLIENT_KEY: &str = "a-client-key-1";

/// Settings in which the client's key has these `limits`, and a reply of 100 tokens costs 0.1.
pub(crate) fn keyed(limits: &str) -> String {
    format!("providers.openai.prices.m = {{ input = 0, output = 1000 }}\n[keys.search]\nkey = '{CLIENT_KEY}'\n{limits}")
}

pub(crate) struct Gateway {
    process: Running,
    pub address: String,
    log: Arc<Mutex<String>>,
    home: Home,
}

impl Gateway {
    pub(crate) fn start(provider: &Mock, config: &str) -> Self {
        Self::start_with(provider, config, |command| command)
    }

    pub(crate) fn start_with(provider: &Mock, config: &str, change: impl FnOnce(&mut Command) -> &mut Command) -> Self {
        let home = Home::new();
        home.write("remand.toml", config);
        Self::start_in(home, provider, change)
    }

    pub(crate) fn start_in(home: Home, provider: &Mock, change: impl FnOnce(&mut Command) -> &mut Command) -> Self {
        let mut command = home.remand_on(provider, &["serve", "--listen", "127.0.0.1:0", "--config", "remand.toml"]);
        let mut process = Running::start(change(&mut command));
        let mut lines = BufReader::new(process.0.stderr.take().unwrap()).lines().map_while(Result::ok);
        let address = lines.find_map(|line| Some(line.split_once("http://")?.1.to_owned())).expect("the address");
        let log = Arc::new(Mutex::new(String::new()));
        let written = log.clone();
        thread::spawn(move || lines.for_each(|line| written.lock().unwrap().push_str(&line)));
        Self { process, address, log, home }
    }

    /// Ends it, and gives what it leaves behind.
    pub(crate) fn stop(mut self) -> Home {
        self.process.signal("TERM");
        assert_eq!(self.process.code(), Some(0));
        self.home
    }

    /// Waits until it has said these `words` about the new settings.
    fn reload(&self, config: &str, words: &str) {
        self.log.lock().unwrap().clear();
        self.home.write("remand.toml", config);
        self.process.signal("HUP");
        eventually(words, || self.has_said(words));
    }

    /// The whole reply, head and body.
    pub(crate) fn ask(&self, task: &str) -> String {
        let body = json!({"model": "openai/m", "messages": [{"role": "user", "content": task}]}).to_string();
        let (mut socket, mut reply) = (TcpStream::connect(&self.address).unwrap(), String::new());
        let head = format!(
            "POST /v1/chat/completions HTTP/1.1\r\nhost: localhost\r\nconnection: close\r\nx-api-key: {CLIENT_KEY}\r\n\
             content-length: {}",
            body.len()
        );
        write!(socket, "{head}\r\n\r\n{body}").unwrap();
        socket.read_to_string(&mut reply).unwrap();
        reply
    }

    pub(crate) fn has_said(&self, words: &str) -> bool {
        self.log.lock().unwrap().contains(words)
    }
}

#[test]
fn it_refuses_an_address_that_others_can_reach_unless_it_has_keys() {
    let ended = Home::new().remand(&["serve", "--listen", "0.0.0.0:0"]).finish().exits(2);
    assert!(ended.stderr.contains("REMAND_API_KEYS"));
}

#[test]
fn sigterm_lets_a_running_request_finish() {
    let provider = mock([Reply::text("Four.").delay(0.5)]);
    let mut gateway = Gateway::start(&provider, "");
    thread::scope(|scope| {
        let reply = scope.spawn(|| gateway.ask("Crew?"));
        eventually("the request runs", || provider.open() == 1);
        gateway.process.signal("TERM");
        assert!(reply.join().unwrap().contains("Four."));
    });
    assert_eq!(gateway.process.code(), Some(0));
}

#[test]
fn a_command_answers_for_a_named_agent_and_no_other() {
    let provider = mock([]);
    let gateway = Gateway::start(&provider, "[agents.'openai/m']\nexec = 'tr a-z A-Z'");
    assert!(gateway.ask("Crew?").contains("CREW?") && provider.count() == 0);
    let unnamed = ["serve", "--exec", "cat", "--listen", "no address"];
    Home::new().remand(&unnamed).finish().exits(2).says("[agents.NAME]");
}

#[test]
fn a_keys_cap_and_rate_hold_after_a_restart_and_the_report_groups_by_its_name() {
    for (limits, code) in [("max_cost = 0.205", "insufficient_quota"), ("rpm = 2", "rate_limit_exceeded")] {
        let provider = mock([Reply::text("Four.").usage(5, 100)]);
        let mut gateway = Gateway::start(&provider, &keyed(limits));
        for expected in ["Four.", "Four.", code] {
            assert!(gateway.ask("Crew?").contains(expected), "{limits}: {expected}");
            gateway = Gateway::start_in(gateway.stop(), &provider, |command| command);
        }
        let report = gateway.home.remand(&["report", "--key", "search", "--json"]).finish().exits(0).json();
        assert_eq!((&report["keys"][0]["key"], &report["keys"][0]["cost"]), (&json!("search"), &json!(0.2)));
    }
}

#[test]
fn sighup_takes_new_settings_and_drops_no_request() {
    let provider = mock([Reply::text("Slow.").when("Wait").delay(1.0), Reply::text("Four.").usage(5, 100)]);
    let gateway = Gateway::start(&provider, &keyed(""));
    thread::scope(|scope| {
        let running = scope.spawn(|| gateway.ask("Wait."));
        eventually("the request runs", || provider.open() == 1);
        gateway.reload(&format!("checks = {{ type = 'contains', value = 'Four' }}\n{}", keyed("")), "Reloaded");
        assert!(running.join().unwrap().contains("Slow."));
    });
    for (bad, why) in [("model = ", "line 1 is not valid TOML"), ("", "open to all"), ("modle = 'm'", "`model`")] {
        gateway.reload(bad, why);
        assert!(gateway.ask("Crew?").contains("Four."));
    }
    // What it spent before it had a cap counts.
    gateway.reload(&keyed("max_cost = 0.3"), "Reloaded");
    assert!(gateway.ask("Crew?").contains("insufficient_quota"));
    gateway.reload("[keys.other]\nkey = 'another'", "Reloaded");
    assert!(gateway.ask("Crew?").contains("invalid_api_key"));
}

#[test]
fn a_named_key_is_masked_in_what_a_command_writes() {
    let config = "[agents.'openai/m']\nexec = 'echo \"[$SEARCH_KEY]\"'\n[keys.search]\nkey_env = 'SEARCH_KEY'";
    let gateway = Gateway::start_with(&mock([]), config, |command| command.env("SEARCH_KEY", CLIENT_KEY));
    assert!(gateway.ask("Crew?").contains("[[redacted]]"));
}
