//! The `sum` check, in exact decimals so that 0.1 and 0.2 make 0.3.

use rust_decimal::Decimal;
use serde_json::Value;

use super::Total;
use super::compiled::{missing, shown};
use super::path::Path;
use crate::fault::Fault;
use crate::limits;

#[derive(Debug)]
pub(super) struct Sum {
    parts: Vec<Path>,
    total: Target,
    tolerance: Decimal,
}

#[derive(Debug)]
enum Target {
    At(Path),
    Fixed(Decimal),
}

impl Sum {
    pub(super) fn new(parts: Vec<Path>, total: &Total, tolerance: f64) -> Result<Self, String> {
        let total = match total {
            Total::Fixed(total) => Target::Fixed(decimal(&(*total).into()).ok_or("`total` is out of range")?),
            Total::Path(path) => match Path::new(path)? {
                path if path.has_wildcard() => {
                    return Err("`total` must name one number, with no `*`".into());
                }
                path => Target::At(path),
            },
        };
        let tolerance = decimal(&tolerance.into()).filter(|tolerance| *tolerance >= Decimal::ZERO);
        Ok(Self { parts, total, tolerance: tolerance.ok_or("`tolerance` must be a number, 0 or more")? })
    }

    pub(super) fn faults(&self, root: &Value) -> Vec<Fault> {
        let mut faults = Vec::new();
        let sum = add(&self.parts, root, &mut faults);
        let (total, target) = match &self.total {
            Target::At(path) => (add(std::slice::from_ref(path), root, &mut faults), format!("`{path}` is")),
            Target::Fixed(total) => (*total, "they must come to".into()),
        };
        if faults.is_empty() && sum.checked_sub(total).is_none_or(|gap| gap.abs() > self.tolerance) {
            let parts = self.parts.iter().map(|path| format!("`{path}`")).collect::<Vec<_>>().join(" and ");
            let (sum, total) = (sum.normalize(), total.normalize());
            let fix = match &self.total {
                Target::At(path) => format!("Set `{path}` to {sum}, unless one of those values is wrong."),
                Target::Fixed(_) => "Correct the wrong one.".into(),
            };
            let reason = format!("The values at {parts} add up to {sum}, but {target} {total}. {fix}");
            faults.push(Fault::new("sum", "wrong_total", reason));
        }
        faults
    }
}

fn add(paths: &[Path], root: &Value, faults: &mut Vec<Fault>) -> Decimal {
    let mut sum = Decimal::ZERO;
    for (place, value) in paths.iter().flat_map(|path| path.places(root)) {
        match (value, value.and_then(decimal).and_then(|number| sum.checked_add(number))) {
            (_, Some(more)) => sum = more,
            _ if faults.len() == limits::REASONS => break,
            (None, _) => faults.push(missing("sum", &place)),
            (Some(value), _) => {
                let reason = format!("`{place}` is {}. Make it a plain number of at most 28 digits.", shown(value));
                faults.push(Fault::new("sum", "not_a_number", reason));
            }
        }
    }
    sum
}

/// A JSON number, or a string that holds only a number.
pub(super) fn decimal(value: &Value) -> Option<Decimal> {
    let parse = |text: &str| text.parse().or_else(|_| Decimal::from_scientific(text)).ok();
    match value {
        // The shortest text that reads back as this float is the text that was written.
        Value::Number(number) => parse(&number.to_string()),
        Value::String(text) => parse(text.trim()),
        _ => None,
    }
}
