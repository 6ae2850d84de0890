//! Downloads from a small hub on a loopback socket.

use std::io::{BufRead, BufReader};
use std::net::{TcpListener, TcpStream};
use std::sync::Mutex;
use std::thread;

use serde_json::json;
use tempfile::TempDir;

use super::*;

const NAME: &str = "owner/model";
const FILES: [(&str, &str); 6] = [
    ("config.json", r#"{"model_type": "toy"}"#),
    ("tokenizer.json", "{}"),
    ("extra.json", "{}"),
    ("model.safetensors.index.json", r#"{"weight_map": {"a": "one.safetensors"}}"#),
    ("one.safetensors", "0123456789"),
    ("pytorch_model.bin", "never wanted"),
];

#[derive(Deserialize)]
struct Toy {}

impl Architecture for Toy {
    const MODEL_TYPES: &[&str] = &["toy"];
    const OPTIONAL_FILES: &[&str] = &["extra.json", "absent.json"];

    fn check(&self) -> Result<(), String> {
        Ok(())
    }
}

/// What the server does, once, in place of a normal answer.
enum Fault {
    Reply(&'static str, String),
    Redirect(String),
    CutAfter(usize),
    Silence,
}

#[derive(Default)]
struct Script {
    faults: Vec<(&'static str, Fault)>,
    /// The head of each request, in lower case.
    requests: Vec<String>,
}

struct Server {
    url: String,
    home: TempDir,
    script: Arc<Mutex<Script>>,
}

impl Server {
    fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let script = Arc::<Mutex<Script>>::default();
        let shared = Arc::clone(&script);
        thread::spawn(move || listener.incoming().flatten().for_each(|to| answer(to, &shared)));
        Self { url, home: TempDir::new().unwrap(), script }
    }

    fn failing(path_end: &'static str, fault: Fault) -> Self {
        let server = Self::start();
        server.script.lock().unwrap().faults.push((path_end, fault));
        server
    }

    fn hub(&self, more: &[(&str, &str)]) -> Hub {
        let usual = [("HF_ENDPOINT", &*self.url), ("HF_HOME", self.home.path().to_str().unwrap())];
        Hub::from_settings(|name| {
            more.iter().chain(&usual).find(|(key, _)| *key == name).map(|(_, value)| (*value).into())
        })
    }

    fn find(&self, settings: &[(&str, &str)]) -> Result<Folder, Error> {
        self.hub(settings).find::<Toy>(NAME, &|_| {})
    }

    fn requests_with(&self, text: &str) -> usize {
        self.script.lock().unwrap().requests.iter().filter(|head| head.contains(text)).count()
    }
}

fn answer(mut socket: TcpStream, script: &Mutex<Script>) {
    let lines = BufReader::new(&socket).lines().map_while(Result::ok);
    let head = lines.take_while(|line| !line.is_empty()).collect::<Vec<_>>().join("\n").to_lowercase();
    let path = head.split(' ').nth(1).unwrap_or_default();
    let fault = {
        let mut script = script.lock().unwrap();
        script.requests.push(head.clone());
        script.faults.pop_if(|(end, _)| path.ends_with(*end)).map(|(_, fault)| fault)
    };
    let siblings = FILES.map(|(file, _)| json!({"rfilename": file}));
    let listing = json!({"sha": "c0ffee", "siblings": siblings}).to_string();
    let content = FILES.iter().find(|(file, _)| path.ends_with(file)).map_or(&*listing, |file| file.1);
    let range = head.lines().find_map(|line| line.strip_prefix("range: bytes="));
    let offset = range.map(|range| range.trim_end_matches('-').parse::<usize>().unwrap());

    let (status, body, sent) = match (fault, offset) {
        (Some(Fault::Silence), _) => return drop(socket.read(&mut [0])),
        (Some(Fault::Reply(status, body)), _) => (status.into(), body, usize::MAX),
        (Some(Fault::Redirect(to)), _) => (format!("302 Found\r\nlocation: {to}"), String::new(), 0),
        (Some(Fault::CutAfter(bytes)), _) => ("200 OK".into(), content.into(), bytes),
        (None, Some(offset)) => ("206 Partial Content".into(), content[offset..].into(), usize::MAX),
        (None, None) => ("200 OK".into(), content.into(), usize::MAX),
    };
    let (length, body) = (body.len(), &body[..sent.min(body.len())]);
    let _ = write!(socket, "HTTP/1.1 {status}\r\nconnection: close\r\ncontent-length: {length}\r\n\r\n{body}");
}

fn shard(folder: &Folder) -> String {
    folder.text("one.safetensors").unwrap()
}

#[test]
fn a_model_is_downloaded_once_into_the_shared_cache_layout() {
    let server = Server::start();
    let seen = Mutex::new(Vec::new());
    let folder = server.hub(&[]).find::<Toy>(NAME, &|step| seen.lock().unwrap().push(step)).unwrap();

    let repo = server.home.path().join("hub/models--owner--model");
    assert_eq!(folder.path, repo.join("snapshots/c0ffee"));
    assert_eq!(fs::read_to_string(repo.join("refs/main")).unwrap(), "c0ffee");
    assert!(folder.has("extra.json") && !folder.has("pytorch_model.bin"));
    let last = Download { file: "one.safetensors".into(), done: 10, total: 10 };
    assert_eq!(seen.lock().unwrap().last(), Some(&last));

    let requests = server.requests_with("");
    assert_eq!(server.find(&[]).unwrap().path, folder.path);
    assert_eq!(server.find(&[("HF_HUB_OFFLINE", "1")]).unwrap().path, folder.path);
    assert_eq!(server.requests_with(""), requests);
}

#[test]
fn loads_at_the_same_time_share_one_download() {
    let server = Server::start();
    thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| assert_eq!(shard(&server.find(&[]).unwrap()), "0123456789"));
        }
    });
    assert_eq!(server.requests_with("one.safetensors"), 1);
}

#[test]
fn a_cut_download_is_an_error_and_is_resumed_next_time() {
    let server = Server::failing("one.safetensors", Fault::CutAfter(6));
    assert!(matches!(server.find(&[]), Err(Error::Unreachable { .. })));
    assert_eq!(shard(&server.find(&[]).unwrap()), "0123456789");
    assert_eq!(server.requests_with("range: bytes=5-"), 1);
}

#[test]
fn a_server_that_ignores_the_range_starts_the_file_again() {
    let server = Server::failing("one.safetensors", Fault::Reply("200 OK", "0123456789".into()));
    server.script.lock().unwrap().faults.push(("one.safetensors", Fault::CutAfter(6)));
    assert!(server.find(&[]).is_err());
    assert_eq!(shard(&server.find(&[]).unwrap()), "0123456789");
}

#[test]
fn each_refusal_names_its_cause_before_the_weights_are_fetched() {
    let ok = |body: &str| Fault::Reply("200 OK", body.into());
    let status = |status| Fault::Reply(status, String::new());
    let cases = [
        ("main", status("401 Unauthorized"), "check the spelling"),
        ("main", status("503 Service Unavailable"), "503"),
        ("main", ok("<html>Sign in to the Wi-Fi</html>"), "does not describe a model"),
        ("main", ok(r#"{"sha": "../..", "siblings": []}"#), "does not describe a model"),
        ("main", ok(r#"{"sha": "abc", "siblings": []}"#), "it has no config.json"),
        ("main", Fault::Silence, "timeout"),
        ("config.json", status("403 Forbidden"), "accept its terms"),
        ("config.json", ok(r#"{"model_type": "other"}"#), "its architecture is `other`"),
        ("index.json", ok(r#"{"weight_map": {"a": "../one.safetensors"}}"#), "outside"),
    ];
    for (path_end, fault, expected) in cases {
        let server = Server::failing(path_end, fault);
        let error = server.find(&[("HF_HUB_DOWNLOAD_TIMEOUT", "1")]).err().unwrap().to_string();
        assert!(error.contains(expected), "`{error}` lacks `{expected}`");
        assert_eq!(server.requests_with("one.safetensors"), 0);
    }
}

#[test]
fn offline_mode_and_malformed_names_make_no_request() {
    let server = Server::start();
    let error = server.find(&[("HF_HUB_OFFLINE", "True")]).err().unwrap();
    assert!(error.to_string().contains("HF_HUB_OFFLINE"));
    for name in ["", "./missing", "a/b/c", "a/../b", "a b", "a/b?c"] {
        let found = server.hub(&[]).find::<Toy>(name, &|_| {});
        assert!(matches!(found, Err(Error::NotFound { .. })), "{name}");
    }
    assert_eq!(server.requests_with(""), 0);
}

#[test]
fn the_saved_token_goes_to_the_hub_and_not_to_another_host_that_it_redirects_to() {
    let storage = Server::start();
    let elsewhere = storage.url.replace("127.0.0.1", "localhost") + "/one.safetensors";
    let server = Server::failing("one.safetensors", Fault::Redirect(elsewhere));
    fs::write(server.home.path().join("token"), "hf_secret\n").unwrap();
    assert_eq!(shard(&server.find(&[]).unwrap()), "0123456789");
    assert_eq!(server.requests_with("authorization: bearer hf_secret"), server.requests_with(""));
    assert_eq!((storage.requests_with(""), storage.requests_with("hf_secret")), (1, 0));
}

const PINNED: Pinned = Pinned {
    name: NAME,
    commit: "decade",
    files: &[("one.safetensors", "84d89877f0d4041efb6bf91a16f0248f2fd573e6af05c19f96bedb9f882f7882")],
};

#[test]
fn a_pinned_model_is_fetched_at_its_commit_and_only_once() {
    let server = Server::start();
    for settings in [&[][..], &[("HF_HUB_OFFLINE", "1")]] {
        let folder = server.hub(settings).pinned(&PINNED, &|_| {}).unwrap();
        assert!(PINNED.is_in(&folder));
    }
    assert_eq!((server.requests_with("get"), server.requests_with("/resolve/decade/one.safetensors")), (1, 1));
}

#[test]
fn a_pinned_file_with_the_wrong_checksum_is_not_kept() {
    let server = Server::failing("one.safetensors", Fault::Reply("200 OK", "9876543210".into()));
    let error = server.hub(&[]).pinned(&PINNED, &|_| {}).err().unwrap();
    assert!(error.to_string().contains("one.safetensors has the wrong checksum"), "{error}");
    assert_eq!(shard(&server.hub(&[]).pinned(&PINNED, &|_| {}).unwrap()), "0123456789");
}
