//! Paths into JSON, such as `items.*.amount`.

use std::fmt;

use serde_json::Value;

use crate::limits;

#[derive(Debug)]
pub(crate) struct Path(Vec<String>);

/// A place that a path names, with `*` filled in, and the value there if there is one.
pub(crate) type PathMatch<'v> = (String, Option<&'v Value>);

impl Path {
    pub(crate) fn new(text: &str) -> Result<Self, String> {
        if text.starts_with("$.") || text.contains("[") && text.contains("]") || text.split('.').any(str::is_empty) {
            return Err(format!("`{text}` is not a path; write it like `items.0.amount` or `items.*.amount`"));
        }
        if text.split('.').count() > limits::PATH_STEPS {
            return Err(format!("a path has more than {} steps; shorten it", limits::PATH_STEPS));
        }
        Ok(Self(text.split('.').map(str::to_owned).collect()))
    }

    pub(crate) fn has_wildcard(&self) -> bool {
        self.0.iter().any(|step| step == "*")
    }

    /// Every place that this names. A `*` over an empty list names none.
    pub(crate) fn places<'v>(&self, root: &'v Value) -> Vec<PathMatch<'v>> {
        let mut places = vec![(String::new(), Some(root))];
        for step in &self.0 {
            let mut next = Vec::with_capacity(places.len());
            for (above, value) in places {
                let below = |step: &str| {
                    if above.is_empty() { step.to_owned() } else { format!("{above}.{step}") }
                };
                match (step.as_str(), value) {
                    ("*", Some(Value::Array(items))) => {
                        next.extend(items.iter().enumerate().map(|(i, item)| (below(&i.to_string()), Some(item))));
                    }
                    ("*", Some(Value::Object(fields))) => {
                        next.extend(fields.iter().map(|(name, field)| (below(name), Some(field))));
                    }
                    (_, Some(Value::Array(items))) => {
                        next.push((below(step), step.parse().ok().and_then(|i: usize| items.get(i))));
                    }
                    _ => next.push((below(step), value.and_then(|value| value.get(step)))),
                }
            }
            places = next;
        }
        places
    }
}

impl fmt::Display for Path {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.join("."))
    }
}
