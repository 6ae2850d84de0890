//! `remand serve` as a process.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::Command;
use std::sync::{Arc, Mutex};
use std::thread;

use remand_mock::{Mock, Reply};
use serde_json::json;

use crate::support::{Finish, Home, Running, eventually, mock};

pub(crate) struct Gateway {
    process: Running,
    pub address: String,
    log: Arc<Mutex<String>>,
    _home: Home,
}

impl Gateway {
    pub(crate) fn start(provider: &Mock, config: &str) -> Self {
        Self::start_with(provider, config, |command| command)
    }

    pub(crate) fn start_with(provider: &Mock, config: &str, change: impl FnOnce(&mut Command) -> &mut Command) -> Self {
        let home = Home::new();
        home.write("remand.toml", config);
        let mut command = home.remand_on(provider, &["serve", "--listen", "127.0.0.1:0", "--config", "remand.toml"]);
        let mut process = Running::start(change(&mut command));
        let mut lines = BufReader::new(process.0.stderr.take().unwrap()).lines().map_while(Result::ok);
        let address = lines.find_map(|line| Some(line.split_once("http://")?.1.to_owned())).expect("the address");
        let log = Arc::new(Mutex::new(String::new()));
        let written = log.clone();
        thread::spawn(move || lines.for_each(|line| written.lock().unwrap().push_str(&line)));
        Self { process, address, log, _home: home }
    }

    /// The whole reply, head and body.
    pub(crate) fn ask(&self, task: &str) -> String {
        let body = json!({"model": "openai/m", "messages": [{"role": "user", "content": task}]}).to_string();
        let (mut socket, mut reply) = (TcpStream::connect(&self.address).unwrap(), String::new());
        let head = format!(
            "POST /v1/chat/completions HTTP/1.1\r\nhost: localhost\r\nconnection: close\r\ncontent-length: {}",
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
