//! Generates the fields of Python's record classes from the Rust types, and holds the checked-in file to them.
//!
//! It lives here because this crate already builds the types' schemas, for OpenAPI.

use std::{env, fs};

use remand::Outcome;
use schemars::generate::SchemaSettings;
use serde_json::Value;

const FILE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../python/remand/_records.py");
const COMMAND: &str = "UPDATE_RECORDS=1 cargo test -p remand-server --test server python_records";
/// Ends the generated part of a class, which begins at its `class` line.
const END: &str = "    # End of the generated part.\n";
const LINE_LENGTH: usize = 120;

#[test]
fn python_records_match_the_rust_types() {
    let current = fs::read_to_string(FILE).unwrap().replace("\r\n", "\n");
    let generated = regenerate(current.clone());
    if env::var_os("UPDATE_RECORDS").is_some() {
        return fs::write(FILE, generated).unwrap();
    }
    assert!(current == generated, "python/remand/_records.py differs from the Rust types. Run:\n\n    {COMMAND}\n");
}

/// Rewrites the `Status` alias, and the class of `Outcome` and of every struct within it.
fn regenerate(mut source: String) -> String {
    let mut generator = SchemaSettings::draft2020_12().for_serialize().into_generator();
    generator.subschema_for::<Outcome>();
    let types = Types(generator.take_definitions(true).into());

    let mut replace = |first: &str, last: &str, text: String| {
        let missing = || panic!("_records.py needs {first:?} and then {last:?}, above the first class that uses it");
        let start = source.find(first).unwrap_or_else(missing);
        let end = start + source[start..].find(last).unwrap_or_else(missing);
        assert!(!source[start..end].contains("\nclass "), "{first:?} lacks its {last:?}");
        source.replace_range(start + first.len()..end, &text);
    };
    replace("Status = ", "\n", types.annotation(&types.0["Status"]));
    for (name, schema) in types.0.as_object().unwrap() {
        if schema["type"] == "object" && name != "Stage" {
            replace(&format!("class {name}(Record):\n"), END, types.class_body(name, schema));
        }
    }
    source
}

/// JSON Schemas by the name of their Rust type.
struct Types(Value);

impl Types {
    fn class_body(&self, class: &str, schema: &Value) -> String {
        let mut body = docstring(schema) + "\n";
        let (mut nested, mut lists, mut flags, mut counts, mut maps) =
            (Vec::new(), Vec::new(), Vec::new(), Vec::new(), Vec::new());
        for (name, field) in schema["properties"].as_object().unwrap() {
            let annotation = self.annotation(field);
            body += &format!("    {name}: {annotation}\n{}", docstring(field));
            // A class cannot name itself in its own body.
            let inner = annotation.trim_start_matches("list[").trim_end_matches(" | None").trim_end_matches(']');
            if self.0[inner]["type"] == "object" && inner != class {
                nested.push(format!("\"{name}\": {inner}"));
            }
            if !schema["required"].as_array().unwrap().contains(&name.as_str().into()) {
                match field["type"].as_str() {
                    Some("array") => lists.push(format!("\"{name}\"")),
                    Some("boolean") => flags.push(format!("\"{name}\"")),
                    Some("object") => maps.push(format!("\"{name}\"")),
                    Some("integer") => counts.push(format!("\"{name}\"")),
                    _ => assert!(annotation.ends_with(" | None"), "`{class}.{name}` would read as None when absent"),
                }
            }
        }
        body + &assignment("_nested: ClassVar", '{', &nested, '}')
            + &assignment("_lists", '(', &lists, ')')
            + &assignment("_flags", '(', &flags, ')')
            + &assignment("_counts", '(', &counts, ')')
            + &assignment("_maps", '(', &maps, ')')
    }

    fn annotation(&self, schema: &Value) -> String {
        let mut members = self.members(schema);
        let is_literal = |member: &String| member.starts_with('"');
        // An enum that may gain names is any string.
        if members.iter().any(|member| member == "str") {
            members.retain(|member| !is_literal(member));
            members.dedup();
        }
        let (literals, mut others): (Vec<_>, Vec<_>) = members.into_iter().partition(is_literal);
        if !literals.is_empty() {
            others.insert(0, format!("Literal[{}]", literals.join(", ")));
        }
        others.join(" | ")
    }

    /// The types and the quoted strings that a value may be.
    fn members(&self, schema: &Value) -> Vec<String> {
        if let Some(name) = schema["$ref"].as_str().and_then(|path| path.rsplit('/').next()) {
            return match name {
                // Python shows a stage as an outcome that has a `name`.
                "Stage" => vec!["Outcome".into()],
                _ if name == "Status" || self.0[name]["type"] == "object" => vec![name.into()],
                _ => self.members(&self.0[name]),
            };
        }
        if let Some(choices) = schema["oneOf"].as_array().or(schema["anyOf"].as_array()) {
            return choices.iter().flat_map(|choice| self.members(choice)).collect();
        }
        if let Some(values) = schema.get("const").or(schema.get("enum")) {
            return one_or_many(values).iter().map(Value::to_string).collect();
        }
        let python_type = |kind: &Value| match kind.as_str() {
            Some("string") => "str".into(),
            Some("integer") => "int".into(),
            Some("number") => "float".into(),
            Some("boolean") => "bool".into(),
            Some("null") => "None".into(),
            Some("array") => format!("list[{}]", self.annotation(&schema["items"])),
            Some("object") => "dict[str, Any]".into(),
            Some(other) => panic!("no Python type is known for {other}: {schema}"),
            None => "Any".into(),
        };
        one_or_many(&schema["type"]).iter().map(python_type).collect()
    }
}

fn one_or_many(value: &Value) -> &[Value] {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice)
}

/// The first line of the doc comment.
fn docstring(schema: &Value) -> String {
    format!("    \"\"\"{}\"\"\"\n", schema["description"].as_str().unwrap().lines().next().unwrap())
}

/// A dict or a tuple, laid out as `ruff format` would, or nothing if it is empty.
fn assignment(target: &str, open: char, items: &[String], close: char) -> String {
    let comma = if open == '(' && items.len() == 1 { "," } else { "" };
    let line = format!("    {target} = {open}{}{comma}{close}", items.join(", "));
    match items {
        [] => String::new(),
        _ if line.len() <= LINE_LENGTH => line + "\n",
        _ => format!("    {target} = {open}\n        {},\n    {close}\n", items.join(",\n        ")),
    }
}
