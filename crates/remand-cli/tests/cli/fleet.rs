//! Gateways that share their state through a real Redis.

use std::net::TcpStream;
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Instant;

use remand_mock::{Mock, Reply};

use crate::network::certify_localhost;
use crate::serve::{Gateway, keyed};
use crate::support::{Finish, Home, KEY, Running, eventually, free_port, mock, skip};

struct Redis {
    process: Option<Running>,
    port: u16,
}

impl Redis {
    const PASSWORD: &str = "a-redis-password";

    fn start() -> Option<Self> {
        if Command::new("redis-server").arg("--version").output().is_err() {
            skip("redis-server");
            return None;
        }
        let mut redis = Self { process: None, port: free_port() };
        redis.restart();
        Some(redis)
    }

    fn restart(&mut self) {
        let arguments =
            ["--bind", "127.0.0.1", "--port", &self.port.to_string(), "--save", "", "--requirepass", Self::PASSWORD];
        self.process =
            Some(Running(Command::new("redis-server").args(arguments).stdout(Stdio::null()).spawn().unwrap()));
        eventually("Redis listens", || TcpStream::connect(("127.0.0.1", self.port)).is_ok());
    }

    fn url(&self) -> String {
        format!("redis://:{}@127.0.0.1:{}", Self::PASSWORD, self.port)
    }

    fn two_gateways(&self, provider: &Mock, config: &str) -> [Gateway; 2] {
        [(); 2].map(|()| Gateway::start(provider, &format!("redis = '{}'\n{config}", self.url())))
    }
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
fn two_gateways_together_hold_a_key_to_its_rate_and_its_cap() {
    for limits in ["rpm = 3", "max_cost = 0.305"] {
        let (Some(redis), provider) = (Redis::start(), mock([Reply::text("Four.").usage(5, 100)])) else { return };
        let gateways = redis.two_gateways(&provider, &format!("max_tokens = 100\nledger = false\n{}", keyed(limits)));
        thread::scope(|scope| gateways.iter().cycle().take(20).for_each(|one| drop(scope.spawn(|| one.ask("Crew?")))));
        // One that was refused for the others' reservations may leave some money over.
        eventually("all is used", || {
            gateways.iter().all(|one| one.ask("Crew?").contains(" 429 ")) && provider.count() >= 3
        });
        assert_eq!(provider.count(), 3, "{limits}");
    }
}

#[test]
fn a_redis_that_comes_back_empty_learns_what_was_spent_before_and_meanwhile() {
    let (Some(mut redis), provider) = (Redis::start(), mock([Reply::text("Four.").usage(5, 100)])) else { return };
    let config = format!("redis = '{}'\n{}", redis.url(), keyed("max_cost = 0.205"));
    let one = Gateway::start(&provider, &config);
    assert!(one.ask("Crew?").contains("Four."));
    redis.process = None;
    assert!(one.ask("Crew?").contains("Four."));
    let home = one.stop();
    redis.restart();
    // Twice, since a second start must not count the same spending again.
    let home = Gateway::start_in(home, &provider, |command| command).stop();
    Gateway::start_in(home, &provider, |command| command).stop();
    let refusal = Gateway::start(&provider, &config).ask("Crew?");
    assert!(refusal.contains("has spent 0.200 of"), "{refusal}");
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
    let all_said = |words| eventually(words, || gateways.iter().all(|gateway| gateway.has_said(words)));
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
        eventually("they are under way", || provider.count() > 20);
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

#[test]
fn rediss_shares_state_only_with_a_server_whose_certificate_is_trusted() {
    let (home, provider, port) = (Home::new(), mock([Reply::text("Four.")]), free_port());
    let (certificate, key) = certify_localhost(&home);
    let mut server = Command::new("redis-server");
    server.args(["--bind", "127.0.0.1", "--port", "0", "--tls-port", &port.to_string(), "--save", ""]);
    server.arg("--tls-cert-file").arg(home.write("cert.pem", certificate.pem()));
    server.arg("--tls-key-file").arg(home.write("key.pem", key.serialize_pem())).args(["--tls-auth-clients", "no"]);
    let Ok(_server) = server.stdout(Stdio::null()).spawn().map(Running) else { return skip("redis-server") };
    eventually("Redis listens", || TcpStream::connect(("127.0.0.1", port)).is_ok());

    let (url, authority) = (format!("rediss://localhost:{port}"), home.path("ca.pem"));
    let config = format!("redis = '{url}'\ncache = true");
    let [one, two] =
        [(); 2].map(|()| Gateway::start_with(&provider, &config, |it| it.env("SSL_CERT_FILE", &authority)));
    one.ask("Crew?");
    assert!(two.ask("Crew?").contains("x-remand-cached: true"));

    let wary = Gateway::start(&provider, &config);
    assert!(wary.ask("Crew?").contains("Four.") && provider.count() == 2);
    eventually("it names the cause", || wary.has_said("certificate"));

    home.remand(&["cache", "clear", "--redis", &url]).env("SSL_CERT_FILE", &authority).finish().exits(0);
    one.ask("Crew?");
    assert_eq!(provider.count(), 3);
}
