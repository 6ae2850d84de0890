//! The manual leaves out no setting, and names nothing that does not exist. Its commands run in `examples`.

use std::path::{Path, PathBuf};
use std::process::Command;

use remand::{Config, Settings};
use remand_mock::Reply;

use crate::serve::Gateway;
use crate::support::{Finish, mock, skip};

pub(crate) const ANSWER: &str = "The crew size was 4.";

pub(crate) fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

pub(crate) fn pages() -> Vec<PathBuf> {
    let manual = std::fs::read_dir(root().join("docs")).unwrap().map(|entry| entry.unwrap().path());
    manual.filter(|path| path.extension().is_some_and(|end| end == "md")).chain([root().join("README.md")]).collect()
}

fn read(page: &Path) -> String {
    std::fs::read_to_string(root().join(page)).unwrap()
}

/// The language and the text of each fenced block.
pub(crate) fn blocks(page: &Path) -> Vec<(String, String)> {
    let split = |block: &str| block.split_once('\n').map(|(language, text)| (language.to_owned(), text.to_owned()));
    read(page).split("```").skip(1).step_by(2).filter_map(split).collect()
}

fn blocks_in(name: &str, wanted: &str) -> Vec<String> {
    let blocks = blocks(name.as_ref()).into_iter().filter(|(language, _)| language == wanted);
    let blocks: Vec<_> = blocks.map(|(_, text)| text).collect();
    assert!(!blocks.is_empty(), "{name} has no {wanted} example");
    blocks
}

/// All but the fenced blocks.
fn prose(page: &Path) -> String {
    read(page).split("```").step_by(2).collect()
}

#[test]
fn every_setting_is_described() {
    let page = read("docs/settings.md".as_ref());
    let missing: Vec<_> =
        Settings::FIELDS.iter().map(|field| field.name).filter(|name| !page.contains(&format!("`{name}`"))).collect();
    assert_eq!(missing, [""; 0]);
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let anchor = |heading: &str| {
        let words = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
        words.replace(|c: char| !c.is_alphanumeric() && !"-_".contains(c), "")
    };
    for page in pages() {
        let text = prose(&page);
        let links = text.split("](").skip(1).filter_map(|rest| rest.split(')').next());
        for link in links.filter(|link| !link.contains("://")) {
            let (file, heading) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            let has_heading = || prose(&target).lines().any(|line| line.starts_with('#') && anchor(line) == heading);
            assert!(target.exists() && (heading.is_empty() || has_heading()), "{} links to {link}", page.display());
        }
    }
}

#[test]
fn every_command_and_flag_that_is_named_in_passing_exists() {
    let mut remand = remand_cli::definition();
    remand.build();
    for page in pages() {
        let text = prose(&page);
        for mention in text.split('`').skip(1).step_by(2).filter_map(|code| code.strip_prefix("remand ")) {
            let is_name = |word: &&str| word.starts_with(char::is_lowercase);
            let names = mention.split_whitespace().take_while(is_name).take(1);
            let command = names.fold(&remand, |parent, name| parent.find_subcommand(name).expect(mention));
            for flag in mention.split_whitespace().filter_map(|word| word.strip_prefix("--")) {
                let commands = command.get_subcommands().chain([command]);
                let mut known = commands.flat_map(|command| command.get_arguments()).filter_map(|it| it.get_long());
                assert!(known.any(|known| known == flag), "{}: `remand {mention}`", page.display());
            }
        }
    }
}

#[test]
fn the_settings_files_are_valid() {
    for example in ["docs/settings.md", "docs/providers.md", "docs/clouds.md", "docs/deploy.md"]
        .iter()
        .flat_map(|name| blocks_in(name, "toml"))
    {
        example.parse::<Config>().unwrap();
    }
}

#[test]
fn the_servers_clients_work() {
    if !Command::new("python3").args(["-c", "import openai"]).output().is_ok_and(|probe| probe.status.success()) {
        return skip("the openai package for python3");
    }
    let provider = mock([Reply::text(ANSWER)]);
    let gateway = Gateway::start(&provider, "");
    for example in blocks_in("docs/server.md", "python") {
        let mut python = Command::new("python3");
        python.env("no_proxy", "127.0.0.1").stdin(std::process::Stdio::piped());
        python.feed(example.replace("127.0.0.1:8787", &gateway.address)).exits(0);
    }
}
