//! `remand serve` as a process, alone and as a fleet on a real Redis.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use remand_mock::{Mock, Reply};
use serde_json::json;

use crate::support::{Finish, Home, KEY, mock};

/// A process that ends with its test.
struct Owned(Child);

impl Drop for Owned {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

pub(crate) struct Gateway {
    process: Owned,
    pub address: String,
    log: Arc<Mutex<String>>,
    _home: Home,
}

impl Gateway {
    pub(crate) fn start(provider: &Mock, config: &str) -> Self {
        let home = Home::new();
        home.write("remand.toml", config);
        let mut process = Owned(
            home.remand_on(provider, &["serve", "--listen", "127.0.0.1:0", "--config", "remand.toml"]).spawn().unwrap(),
        );
        let mut lines = BufReader::new(process.0.stderr.take().unwrap()).lines().map_while(Result::ok);
        let address = lines.find_map(|line| Some(line.split_once("http://")?.1.to_owned())).expect("the address");
        let log = Arc::new(Mutex::new(String::new()));
        let written = log.clone();
        thread::spawn(move || lines.for_each(|line| written.lock().unwrap().push_str(&line)));
        Self { process, address, log, _home: home }
    }

    /// The whole reply, head and body.
    fn ask(&self, task: &str) -> String {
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

    fn has_said(&self, words: &str) -> bool {
        self.log.lock().unwrap().contains(words)
    }
}

fn eventually(mut is_true: impl FnMut() -> bool) {
    let started = Instant::now();
    while !is_true() {
        assert!(started.elapsed() < Duration::from_secs(30), "it never became true");
        thread::sleep(Duration::from_millis(10));
    }
}

struct Redis {
    process: Option<Owned>,
    port: u16,
}

impl Redis {
    const PASSWORD: &str = "a-redis-password";

    fn start() -> Option<Self> {
        if Command::new("redis-server").arg("--version").output().is_err() {
            crate::support::skip("redis-server");
            return None;
        }
        let mut redis =
            Self { process: None, port: TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port() };
        redis.restart();
        Some(redis)
    }

    fn restart(&mut self) {
        let arguments =
            ["--bind", "127.0.0.1", "--port", &self.port.to_string(), "--save", "", "--requirepass", Self::PASSWORD];
        self.process = Some(Owned(Command::new("redis-server").args(arguments).stdout(Stdio::null()).spawn().unwrap()));
        eventually(|| TcpStream::connect(("127.0.0.1", self.port)).is_ok());
    }

    fn url(&self) -> String {
        format!("redis://:{}@127.0.0.1:{}", Self::PASSWORD, self.port)
    }

    fn two_gateways(&self, provider: &Mock, config: &str) -> [Gateway; 2] {
        [(); 2].map(|()| Gateway::start(provider, &format!("redis = '{}'\n{config}", self.url())))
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
        eventually(|| provider.open() == 1);
        assert!(
            Command::new("sh").args(["-c", &format!("kill {}", gateway.process.0.id())]).status().unwrap().success()
        );
        assert!(reply.join().unwrap().contains("Four."));
    });
    assert!(gateway.process.0.wait().unwrap().success());
}

#[test]
fn two_gateways_share_a_cache_hit_and_its_clearing() {
    let (Some(redis), provider) = (Redis::start(), mock([Reply::text("Four.")])) else { return };
    let [one, two] = redis.two_gateways(&provider, "cache = true");
    one.ask("Crew?");
    let reply = two.ask("Crew?");
    assert!(reply.contains("Four.") && reply.contains("x-remand-cached: true") && provider.count() == 1, "{reply}");

    Home::new().remand(&["cache", "clear", "--redis", &redis.url()]).finish().exits(0);
    one.ask("Crew?");
    assert_eq!(provider.count(), 2);
}

#[test]
fn two_gateways_together_stay_within_one_rpm() {
    let (Some(redis), provider) = (Redis::start(), mock([])) else { return };
    let gateways = redis.two_gateways(&provider, "[providers.openai]\nrpm = 600");
    let started = Instant::now();
    thread::scope(|scope| {
        for gateway in gateways.iter().cycle().take(40) {
            scope.spawn(|| assert!(gateway.ask("Crew?").starts_with("HTTP/1.1 200")));
        }
    });
    // Ten a second, after a first ten at once. Each gateway alone would be through in about a second.
    for (earlier, request) in provider.requests().iter().enumerate() {
        assert!((request.at - started).as_secs_f64() >= (earlier as f64 - 10.0) / 10.0, "request {earlier}");
    }
}

#[test]
fn one_gateways_hint_and_spent_quota_hold_back_the_other() {
    let (Some(redis), spare) = (Redis::start(), mock([Reply::text("Spare.")])) else { return };
    for fault in [Reply::quota(), Reply::status(429).retry_after(60.0)] {
        let provider = mock([fault]);
        let config = format!("fallback = 'spare/m'\n[providers.spare]\nbase_url = '{}'", spare.openai_url());
        let gateways = redis.two_gateways(&provider, &config);
        assert!(gateways.iter().all(|gateway| gateway.ask("Crew?").contains("Spare.")));
        assert_eq!(provider.count(), 1);
    }
}

#[test]
fn killing_redis_under_load_fails_no_request_and_the_gateways_rejoin() {
    let (Some(mut redis), provider) = (Redis::start(), mock([])) else { return };
    let gateways = redis.two_gateways(&provider, "cache = true\n[providers.openai]\nrpm = 30000\ntpm = 100000000");
    let is_over = AtomicBool::new(false);
    let all_said = |words| eventually(|| gateways.iter().all(|gateway| gateway.has_said(words)));
    thread::scope(|scope| {
        for (client, gateway) in gateways.iter().cycle().take(4).enumerate() {
            let (is_over, started) = (&is_over, Instant::now());
            scope.spawn(move || {
                for task in (0..).take_while(|_| !is_over.load(Ordering::Relaxed) && started.elapsed().as_secs() < 60) {
                    let reply = gateway.ask(&format!("Task {task} of client {client}"));
                    assert!(reply.starts_with("HTTP/1.1 200"), "{reply}");
                }
            });
        }
        eventually(|| provider.count() > 20);
        redis.process = None;
        all_said("is away");
        redis.restart();
        all_said("is back");
        is_over.store(true, Ordering::Relaxed);
    });
    gateways[0].ask("Crew?");
    assert!(gateways[1].ask("Crew?").contains("x-remand-cached: true"));
    assert!(!gateways[0].has_said(Redis::PASSWORD) && !gateways[0].has_said(KEY));
}
