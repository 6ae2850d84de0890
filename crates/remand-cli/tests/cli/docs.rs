//! The manual's examples run, and it leaves out no setting and links to no missing page.

use std::path::{Path, PathBuf};
use std::process::Command;

use remand::{Config, Settings};
use remand_mock::Reply;

use crate::serve::Gateway;
use crate::support::{Finish, Home, mock, skip};

const ANSWER: &str = "The crew size was 4.";

fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

fn page(name: &str) -> String {
    std::fs::read_to_string(root().join(name)).unwrap()
}

fn blocks(name: &str, language: &str) -> Vec<String> {
    let text = page(name);
    let blocks =
        text.split("```").skip(1).step_by(2).filter_map(|block| block.strip_prefix(language)?.strip_prefix('\n'));
    let blocks: Vec<_> = blocks.map(str::to_owned).collect();
    assert!(!blocks.is_empty(), "{name} has no {language} example");
    blocks
}

#[test]
fn every_setting_is_described() {
    let page = page("docs/settings.md");
    let missing: Vec<_> =
        Settings::FIELDS.iter().map(|field| field.name).filter(|name| !page.contains(&format!("`{name}`"))).collect();
    assert_eq!(missing, [""; 0]);
}

#[test]
fn every_link_leads_to_a_file() {
    let pages = std::fs::read_dir(root().join("docs")).unwrap().map(|entry| entry.unwrap().path());
    for path in pages
        .chain([root().join("README.md")])
        .filter(|path| path.extension().is_some_and(|extension| extension == "md"))
    {
        let text = std::fs::read_to_string(&path).unwrap();
        let targets = text
            .split("```")
            .step_by(2)
            .flat_map(|prose| prose.split("](").skip(1))
            .filter_map(|rest| rest.split([')', '#']).next());
        for target in targets.filter(|target| !target.is_empty() && !target.contains("://")) {
            assert!(path.with_file_name(target).exists(), "{} links to {target}", path.display());
        }
    }
}

#[test]
fn the_settings_files_are_valid() {
    for example in
        ["docs/settings.md", "docs/providers.md", "docs/deploy.md"].iter().flat_map(|name| blocks(name, "toml"))
    {
        example.parse::<Config>().unwrap();
    }
}

#[test]
fn the_commands_print_what_is_shown() {
    let (home, provider) = (Home::new(), mock([Reply::text(ANSWER)]));
    let remand = home.remand_on(&provider, &[]);
    for example in ["docs/cli.md", "docs/checks.md", "docs/judge.md"].iter().flat_map(|name| blocks(name, "console")) {
        let (line, shown) = example.strip_prefix("$ ").unwrap().trim_end().rsplit_once('\n').unwrap();
        let mut shell = Command::new("sh");
        shell.env_clear().envs(remand.get_envs().filter_map(|(name, value)| Some((name, value?))));
        shell.args(["-c", &format!("remand() {{ \"$0\" \"$@\"; }}; {line}")]).arg(remand.get_program());
        let printed = String::from_utf8(shell.output().unwrap().stdout).unwrap();
        assert!(printed.starts_with(shown.trim_end_matches('…')), "{line}\n{printed}");
    }
}

#[test]
fn the_servers_clients_work() {
    if !Command::new("python3").args(["-c", "import openai"]).output().is_ok_and(|probe| probe.status.success()) {
        return skip("the openai package for python3");
    }
    let provider = mock([Reply::text(ANSWER)]);
    let gateway = Gateway::start(&provider, "");
    for example in blocks("docs/server.md", "python") {
        let mut python = Command::new("python3");
        python.env("no_proxy", "127.0.0.1").stdin(std::process::Stdio::piped());
        python.feed(example.replace("127.0.0.1:8787", &gateway.address)).exits(0);
    }
}
