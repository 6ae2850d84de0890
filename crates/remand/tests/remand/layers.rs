//! Holds the order of this crate's layers, and keeps the modules of every crate free of circles.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use regex::Regex;

const LAYERS: [&str; 9] =
    ["support", "settings", "backend", "engine", "agent", "ledger", "batch", "gateway", "internal"];

/// The code of a module's file or folder, without comments.
fn code(path: &Path) -> String {
    match fs::read_dir(path) {
        Ok(entries) => entries.map(|entry| code(&entry.unwrap().path())).collect(),
        Err(_) if path.extension().is_some_and(|extension| extension == "rs") => {
            Regex::new(r"(?m)^\s*//.*").unwrap().replace_all(&fs::read_to_string(path).unwrap(), "").into()
        }
        Err(_) => String::new(),
    }
}

/// The top-level modules that each one uses, by their own names or by what `lib.rs` re-exports.
fn uses(source: &Path) -> BTreeMap<String, BTreeSet<String>> {
    let paths = fs::read_dir(source).unwrap().map(|entry| entry.unwrap().path());
    let mut modules = BTreeMap::from_iter(paths.map(|path| (path.file_stem().unwrap().display().to_string(), path)));
    modules.retain(|name, _| name != "lib" && name != "main");

    let word = Regex::new(r"(?:^|[{,\s])(\w+)").unwrap();
    let mut owners = BTreeMap::from_iter(modules.keys().map(|name| (name.clone(), name.clone())));
    for export in Regex::new(r"use (\w+)::(?:\w+::)*([^;]+);").unwrap().captures_iter(&code(&source.join("lib.rs"))) {
        for name in word.captures_iter(&export[2]).filter(|_| modules.contains_key(&export[1])) {
            owners.entry(name[1].to_owned()).or_insert(export[1].to_owned());
        }
    }
    let path = Regex::new(r"\bcrate::(\{[^;]*\}|\w+)").unwrap();
    let used_by = |name: &String| {
        let code = code(&modules[name]);
        let names = path.captures_iter(&code).flat_map(|found| word.captures_iter(found.get(1).unwrap().as_str()));
        names.filter_map(|found| owners.get(&found[1])).filter(|owner| *owner != name).cloned().collect()
    };
    modules.keys().map(|name| (name.clone(), used_by(name))).collect()
}

#[test]
fn each_layer_uses_only_those_before_it() {
    let uses = uses(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src"));
    assert!(uses["engine"].contains("backend") && uses["ledger"].contains("agent"), "{uses:?}");
    let rank = |name: &String| LAYERS.iter().position(|layer| layer == name).expect("every module is a layer");
    for (module, used) in &uses {
        let later = Vec::from_iter(used.iter().filter(|used| rank(used) > rank(module)));
        assert!(later.is_empty(), "`{module}` uses {later:?}");
    }
}

#[test]
fn no_crate_has_a_circle_of_modules() {
    for folder in fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("..")).unwrap() {
        let source = folder.unwrap().path().join("src");
        let mut left = uses(&source);
        while let Some(leaf) = left.keys().find(|name| left[*name].iter().all(|used| !left.contains_key(used))).cloned()
        {
            left.remove(&leaf);
        }
        assert!(left.is_empty(), "{}: there is a circle among {left:?}", source.display());
    }
}
