//! Where settings come from, what is refused, and how each provider is reached.

use remand_mock::Reply;
use serde_json::json;

use crate::support::{Finish, Home, KEY, mock};

const USER_FILE: &str = "config/remand/remand.toml";

#[test]
fn bad_usage_exits_2_before_any_request_and_names_the_cause() {
    let (home, mock) = (Home::new(), mock([]));
    home.write("cut.json", "{\"type\": ");
    home.write("wrong.json", r#"{"type": "thing"}"#);
    home.write("typo.toml", "max_atempts = 2");
    home.write("broken.toml", format!("retries = 2\napi_key = {KEY}"));
    home.write("empty.txt", "\n");
    home.write("binary.txt", [0xc3, 0x28, 0xff]);
    let cases: &[(&[&str], &str)] = &[
        (&["--model", "anthropic"], "set ANTHROPIC_API_KEY"),
        (&["--fallback", "mistral"], "set MISTRAL_API_KEY"),
        (&["--escalate-to", "groq"], "set GROQ_API_KEY"),
        (&["--judge-model", "gemini"], "set GEMINI_API_KEY"),
        (&["--model", "opnai/gpt-6.1-terra"], "`openai`"),
        (&["--model", "gpt-6.1-terra"], "provider/model"),
        (&["--model", "local/./no-such-folder"], "no-such-folder"),
        (&["--max-atempts", "2"], "--max-attempts"),
        (&["--max-attempts", "0"], "above 0"),
        (&["--timeout", "soon"], "number of seconds"),
        (&["--temperature", "9"], "0 to 2"),
        (&["--max-cost", "1"], "price"),
        (&["--check", "contains 4"], "a check looks like"),
        (&["--check", r#"{"type": "contain", "value": "4"}"#], "`contains`"),
        (&["--check", r#"{"type": "regex", "pattern": "("}"#], "unclosed"),
        (&["--schema", "cut.json"], "cut.json"),
        (&["--schema", "wrong.json"], "A `type` is object"),
        (&["--evidence-file", "empty.txt"], "is empty"),
        (&["there"], "in quotes"),
        (&["--schema", "absent.json"], "no such file"),
        (&["--evidence-file", "absent.txt"], "no such file"),
        (&["--evidence-file", "binary.txt"], "UTF-8"),
        (&["--evidence-file", "."], "cannot be read"),
        (&["--config", "absent.toml"], "no such file"),
        (&["--config", "typo.toml"], "`max_attempts`"),
        (&["--config", "broken.toml"], "line 2"),
        (&["--agent", "planner"], "[agents.NAME]"),
        (&["--mcp", " "], "command line or a URL"),
        (&["--mcp", "ws://127.0.0.1:1"], "https://host/mcp"),
        (&["--mcp", "http://127.0.0.1:1 token_env=UNSET"], "token_env"),
        (&["--mcp", "cat", "--exec", "cat"], "cannot call tools"),
    ];
    for (arguments, cause) in cases {
        let ended = home.remand_on(&mock, &["run", "Hello"]).args(*arguments).finish();
        let ended = ended.exits(2).says(cause);
        assert!(ended.stdout.is_empty() && !ended.stderr.contains(KEY), "{ended:#?}");
    }
    home.remand_on(&mock, &["run", "-"]).feed(" \n").exits(2).says("task is empty");
    let mut command = home.remand_on(&mock, &["run", "Hello"]);
    command.env("REMAND_RETRIES", "many").finish().exits(2).says("REMAND_RETRIES");
    home.remand(&["run", "Hello"]).finish().exits(2).says("`local`");
    assert_eq!(mock.count(), 0);
}

#[test]
fn a_flag_beats_the_environment_which_beats_the_file() {
    let (home, mock) = (Home::new(), mock([]));
    home.write(USER_FILE, "system = 'file'\nmodel = 'openai/file'\ntemperature = 0.5");
    let mut command = home.remand_on(&mock, &["run", "Hello"]);
    command.finish().exits(0);
    command.env("REMAND_SYSTEM", "variable").env("REMAND_MODEL", "openai/variable").finish();
    command.args(["--system", "flag", "--model", "openai/flag"]).finish();
    assert_eq!(mock.count(), 3);
    for (request, source) in mock.requests().iter().zip(["file", "variable", "flag"]) {
        assert_eq!([&request.body["messages"][0]["content"], &request.body["model"]], [source; 2]);
        assert_eq!(request.body["temperature"], 0.5);
    }
}

#[test]
fn a_file_in_the_working_folder_is_read_only_when_named() {
    let (home, mock) = (Home::new(), mock([]));
    home.write("remand.toml", "exec = 'echo from the file'");
    let mut command = home.remand_on(&mock, &["run", "Hello"]);
    assert_eq!(command.finish().stdout, "Hello\n");
    assert_eq!(command.args(["--config", "remand.toml"]).finish().stdout, "from the file\n");
}

#[test]
fn a_check_from_a_flag_adds_to_those_in_the_file() {
    let home = Home::new();
    home.write(USER_FILE, "checks = [{ type = 'not_contains', value = 'Hello' }]");
    let arguments = ["run", "--exec", "echo Hello", "--check-command", "true", "Greet."];
    home.remand(&arguments).finish().exits(1);
}

#[test]
fn each_provider_is_reached_as_its_own_sdk_reaches_it() {
    const BEARER: (&str, &str) = ("authorization", "Bearer ");
    const CHAT: &str = "/v1/chat/completions";
    // The provider, its variables, what its SDK wants after the host, the path, and the key's header.
    for (name, [key, url], base, path, (header, scheme)) in [
        ("openai", ["OPENAI_API_KEY", "OPENAI_BASE_URL"], "/v1", CHAT, BEARER),
        ("anthropic", ["ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL"], "", "/v1/messages", ("x-api-key", "")),
        ("anthropic", ["ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_BASE_URL"], "/", "/v1/messages", BEARER),
        ("mistral", ["MISTRAL_API_KEY", "MISTRAL_BASE_URL"], "", CHAT, BEARER),
        ("gemini", ["GOOGLE_API_KEY", "GEMINI_BASE_URL"], "", "/v1beta/openai/chat/completions", BEARER),
        (
            "azure",
            ["AZURE_OPENAI_API_KEY", "AZURE_OPENAI_ENDPOINT"],
            "/",
            "/openai/v1/chat/completions",
            ("api-key", ""),
        ),
        ("azure", ["AZURE_OPENAI_AD_TOKEN", "AZURE_BASE_URL"], "", "/openai/v1/chat/completions", BEARER),
        ("groq", ["GROQ_API_KEY", "GROQ_BASE_URL"], "", "/openai/v1/chat/completions", BEARER),
        ("openrouter", ["OPENROUTER_API_KEY", "OPENROUTER_BASE_URL"], "/api/v1", "/api/v1/chat/completions", BEARER),
        ("deepseek", ["DEEPSEEK_API_KEY", "DEEPSEEK_BASE_URL"], "", "/chat/completions", BEARER),
        ("ollama", ["OLLAMA_API_KEY", "OLLAMA_BASE_URL"], "", CHAT, BEARER),
        ("vllm", ["VLLM_API_KEY", "VLLM_BASE_URL"], "/v1", CHAT, BEARER),
        ("llamacpp", ["LLAMACPP_API_KEY", "LLAMACPP_BASE_URL"], "", CHAT, BEARER),
    ] {
        let (home, mock, model) = (Home::new(), mock([Reply::text("4")]), format!("{name}/own/model"));
        let mut command = home.remand(&["run", "--stream", "--max-tokens", "9", "--model", &model, "Hello"]);
        command.env(key, KEY).env(url, mock.url() + base).finish().exits(0);

        let request = mock.requests().remove(0);
        assert_eq!((&*request.path, request.header(header)), (path, Some(&*format!("{scheme}{KEY}"))));
        assert_eq!(request.header("anthropic-version").is_some(), name == "anthropic");
        let is_openai = matches!(name, "openai" | "azure");
        let limit = if is_openai { "max_completion_tokens" } else { "max_tokens" };
        assert_eq!([&request.body["model"], &request.body[limit]], [&json!("own/model"), &json!(9)]);
        let asks_usage = !matches!(name, "anthropic" | "mistral" | "groq");
        assert_eq!(request.body["stream_options"].is_object(), asks_usage, "{name}");
        assert!(request.body["temperature"].is_null());
    }
}

#[test]
fn a_key_goes_only_to_its_own_provider() {
    let (home, primary) = (Home::new(), mock([Reply::status(400)]));
    let (keyless, keyed) = (mock([Reply::status(400)]), mock([Reply::text("4")]));
    let (keyless_url, keyed_url) = (keyless.openai_url(), keyed.openai_url());
    home.write(
        USER_FILE,
        format!(
            "fallback = ['open/a', 'lab/b']
             providers.open = {{ base_url = '{keyless_url}', dialect = 'openai' }}
             providers.lab = {{ base_url = '{keyed_url}', api_key_env = 'LAB_KEY' }}"
        ),
    );
    let mut command = home.remand_on(&primary, &["run", "Hello"]);
    command.finish().exits(2).says("set LAB_KEY");
    command.env("LAB_KEY", "lab-key").finish().exits(0).says("bad_request");
    assert_eq!(keyless.requests()[0].header("authorization"), None);
    assert_eq!(keyed.requests()[0].header("authorization"), Some("Bearer lab-key"));
}

#[test]
fn checks_from_a_flag_a_variable_and_the_file_all_hold() {
    let home = Home::new();
    let file = home.write("own.toml", "checks = [{ type = 'contains', value = 'file' }]");
    for (more, missing) in [(&[][..], 3), (&["--no-inherit-checks"], 1)] {
        let mut command = home.remand(&["run", "--json", "--exec", "echo no", "--max-attempts", "1", "Say."]);
        command.arg("--config").arg(&file).args(["--check", r#"{"type":"contains","value":"flag"}"#]).args(more);
        let outcome =
            command.env("REMAND_CHECKS", r#"[{"type":"contains","value":"variable"}]"#).finish().exits(1).json();
        assert_eq!(outcome["verdict"]["reasons"].as_array().unwrap().len(), missing);
    }
}

#[test]
fn empty_evidence_supports_no_claim() {
    for (answer, code) in [("echo The crew size was 6.", 1), ("echo I do not know.", 0)] {
        let arguments = ["run", "--exec", answer, "--grounding", "lexical", "--evidence", "", "Crew?"];
        Home::new().remand(&arguments).finish().exits(code);
    }
}

#[test]
fn a_variable_whose_name_is_nearly_a_setting_s_is_refused() {
    let home = Home::new();
    let mut command = home.remand(&["run", "--exec", "echo 4", "Say."]);
    command.env("REMAND_CHECK", r#"{"type":"no_secrets"}"#).finish().exits(2).says("`REMAND_CHECKS`");
}
