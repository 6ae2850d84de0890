//! JSON Schema validation that never leaves the document.

use std::collections::HashSet;
use std::sync::Arc;

use jsonschema::error::ValidationErrorKind;
use jsonschema::{Draft, PatternOptions, ValidationError, Validator};
use serde_json::Value;

use crate::fault::excerpt;
use crate::references::{self, References};
use crate::{Error, formats, limits};

/// Keywords that drafts before 2019-09 would pass over in silence.
const NEWER_KEYWORDS: [&str; 7] = [
    "prefixItems",
    "unevaluatedItems",
    "unevaluatedProperties",
    "dependentRequired",
    "dependentSchemas",
    "minContains",
    "maxContains",
];

/// A compiled JSON Schema. Formats such as `email` and `date` are enforced.
#[derive(Clone, Debug)]
pub struct Schema {
    validator: Validator,
    /// Kept if it has references.
    source: Option<Arc<Value>>,
}

impl Schema {
    /// Compiles `schema`.
    ///
    /// # Errors
    /// If it is invalid, past the [limits](crate::limits), or has a `$ref` to a file or URL.
    pub fn new(schema: &Value) -> Result<Self, Error> {
        Self::within(schema, limits::pattern_share(patterns(schema).len()), false)
    }

    /// As [`Schema::new`], for one that was generated from a type, such as a tool's. It takes what such a type may take,
    /// as a `date-time` with no offset.
    ///
    /// # Errors
    /// As [`Schema::new`].
    pub fn of_type(schema: &Value) -> Result<Self, Error> {
        Self::within(schema, limits::pattern_share(patterns(schema).len()), true)
    }

    /// Whether `schema` is small and has no pattern, so that compiling and using it holds up no other work.
    pub fn is_light(schema: &Value) -> bool {
        const FEW_VALUES: usize = 2000;
        references::values(schema).nth(FEW_VALUES).is_none() && patterns(schema).is_empty()
    }

    /// Each of its patterns may take `pattern_bytes` once compiled.
    pub(crate) fn within(schema: &Value, pattern_bytes: usize, is_typed: bool) -> Result<Self, Error> {
        if !schema.is_object() && !schema.is_boolean() {
            return Err(Error::Schema(r#"it must be an object, such as {"type": "object"}"#.into()));
        }
        enforce_limits(schema)?;
        let source = references::are_in(schema).then(|| Arc::new(schema.clone()));
        if source.is_some() {
            References::of(schema).enforce_depth()?;
        }
        let patterns = PatternOptions::fancy_regex().size_limit(pattern_bytes);
        let options = jsonschema::options().offline().should_validate_formats(true).with_pattern_options(patterns);
        let own = formats::LENIENT.into_iter().filter(|_| is_typed).chain(formats::INTERNATIONAL);
        let options = own.fold(options, |options, (name, accepts)| options.with_format(name, accepts));
        // Many generators write an older draft and do not say so.
        let is_undeclared = schema.get("$schema").is_none();
        let older = |draft| options.clone().with_draft(draft).build(schema).ok();
        let (built, mut is_mixed) = (options.build(schema), false);
        let built = built.or_else(|error| {
            let validator = is_undeclared.then(|| [Draft::Draft7, Draft::Draft4].into_iter().find_map(older)).flatten();
            let is_newer = |value: &Value| NEWER_KEYWORDS.iter().any(|keyword| value.get(keyword).is_some());
            is_mixed = validator.is_some() && references::values(schema).any(is_newer);
            validator.filter(|_| !is_mixed).ok_or(error)
        });
        built.map(|validator| Self { validator, source }).map_err(|error| {
            Error::Schema(match error.kind() {
                _ if is_mixed => {
                    describe(&error) + ". It mixes two drafts of JSON Schema: keep to one, and name it in `$schema`"
                }
                ValidationErrorKind::Referencing(cause) => {
                    format!("{cause}. A `$ref` must point inside the schema: put its target under `$defs`")
                }
                ValidationErrorKind::Format { format } if format == "regex" => {
                    describe(&error)
                        + ", or is too large once compiled; correct it, or use fewer patterns or lower repeat counts"
                }
                // The validator's own words are only that no alternative matched.
                _ if error.instance_path().as_str().ends_with("/type") => {
                    describe(&error) + ". A `type` is object, array, string, number, integer, boolean or null"
                }
                _ => describe(&error),
            })
        })
    }

    /// What is wrong with `value`: a path and a fault each, and nothing if it is valid.
    pub fn faults(&self, value: &Value) -> Vec<String> {
        if self.validator.is_valid(value) {
            return Vec::new();
        }
        if self.source.as_ref().is_some_and(|source| !References::of(source).can_explain(value)) {
            return vec![
                "somewhere inside: it is nested too deeply for the place to be named; check each level".into(),
            ];
        }
        self.validator.iter_errors(value).take(limits::REASONS).map(|error| describe(&error)).collect()
    }
}

/// The different patterns that `schema` holds.
pub(crate) fn patterns(schema: &Value) -> HashSet<&str> {
    let patterns = references::values(schema).flat_map(|value| {
        let of_names = value["patternProperties"].as_object().into_iter().flat_map(|fields| fields.keys());
        of_names.map(String::as_str).chain(value["pattern"].as_str())
    });
    patterns.collect()
}

fn describe(error: &ValidationError<'_>) -> String {
    let shown = error.instance().to_string();
    let fault = error.masked_with(excerpt(&shown, 80)).to_string();
    let fault = excerpt(&fault, 400);
    match error.instance_path().as_str().strip_prefix('/') {
        Some(path) => format!("at `{}`: {fault}", path.replace('/', ".").replace("~1", "/").replace("~0", "~")),
        None => format!("at the top level: {fault}"),
    }
}

fn enforce_limits(schema: &Value) -> Result<(), Error> {
    let (mut pending, mut values) = (vec![(schema, 1)], 0);
    while let Some((value, depth)) = pending.pop() {
        values += 1;
        limits::enforce("levels of nesting in the JSON Schema", depth, limits::SCHEMA_DEPTH)?;
        match value {
            Value::Array(items) => pending.extend(items.iter().map(|item| (item, depth + 1))),
            Value::Object(fields) => pending.extend(fields.values().map(|field| (field, depth + 1))),
            _ => {}
        }
    }
    limits::enforce("values in the JSON Schema", values, limits::SCHEMA_VALUES)
}
