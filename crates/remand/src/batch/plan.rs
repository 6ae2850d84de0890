//! How a row becomes an item. Every column in use is looked up once, before any request.

use std::io;
use std::path::{Path, PathBuf};

use remand_core::unknown_name;

use super::input::{Input, Request};
use super::item::Item;
use super::table::{Cell, Layout, Row, Table, TableWriter, distinct, folded};
use super::{Options, template};
use crate::Error;

/// How many malformed rows are reported one by one.
const NOTED_ROWS: usize = 5;
const LISTED_COLUMNS: usize = 50;

pub(super) struct Plan {
    prompt: Option<String>,
    in_prompt: Vec<Binding>,
    in_checks: Vec<Binding>,
    evidence: Vec<Binding>,
    unit: &'static str,
    /// The columns' names in the output, no two alike.
    pub columns: Vec<String>,
    /// The same as JSON keys, each with its colon.
    keys: Vec<String>,
    /// Where the copy of the input is.
    folder: PathBuf,
}

/// A name as the user wrote it, and the columns that it may mean, the likeliest first.
struct Binding {
    name: String,
    columns: Vec<usize>,
}

impl Binding {
    fn of(name: &str, layout: &Layout) -> Result<Option<Self>, Error> {
        let matching = |is_match: &dyn Fn(&str) -> bool| {
            (0..layout.columns.len()).filter(|at| is_match(&layout.columns[*at])).collect::<Vec<_>>()
        };
        let mut columns = matching(&|column| column == name);
        if columns.is_empty() || layout.is_keyed {
            columns.extend(matching(&|column| column != name && folded(column) == folded(name)));
        }
        if columns.len() > 1 && !layout.is_keyed {
            let (first, second) = (columns[0] + 1, columns[1] + 1);
            return Err(Error::Input(format!(
                "columns {first} and {second} are both called `{name}`; rename one of them"
            )));
        }
        Ok((!columns.is_empty()).then(|| Self { name: name.to_owned(), columns }))
    }

    fn value<'a>(&self, row: &'a Row) -> Result<&'a str, String> {
        let cell = self.columns.iter().map(|at| row.cell(*at)).find(|cell| *cell != Cell::Absent);
        value(cell.ok_or_else(|| format!("it has no `{}`", self.name))?, &self.name)
    }
}

fn value<'a>(cell: Cell<'a>, column: &str) -> Result<&'a str, String> {
    if cell == Cell::Uncalculated {
        return Err(format!(
            "`{column}` is a formula with no stored value; open the workbook in a spreadsheet program, and save it"
        ));
    }
    Ok(cell.text())
}

impl Plan {
    /// Copies `input` to `folder`, or to memory, and finds the columns that `options` use.
    pub(super) fn read(input: Input, options: &Options, folder: Option<&Path>) -> Result<(Self, Table), Error> {
        let in_prompt: Vec<_> =
            options.prompt.iter().flat_map(|prompt| template::names(prompt)).map(str::to_owned).collect();
        let mut in_checks = Vec::new();
        for agent in options.pipeline.stages() {
            for check in agent.settings().checks.as_deref().unwrap_or_default() {
                let _ = check.map_values(|value| {
                    in_checks.extend(template::names(value).map(str::to_owned));
                    String::new()
                });
            }
        }
        let wanted = [&in_prompt[..], &in_checks, &options.evidence_columns].concat();

        let path = input.path().map(Path::to_owned);
        let mut copy = TableWriter::new(folder, options.limit.unwrap_or(usize::MAX));
        let layout = input.read(&Request::new(&wanted, options)?, &mut copy)?;
        let folder = folder.unwrap_or(Path::new(".")).to_owned();
        let table = copy.finish(layout).map_err(|error| no_copy(&folder, &error))?;
        let layout = &table.layout;
        if let Some(path) = path.filter(|_| table.rows == 0) {
            return Err(Error::file(&path)("it has no rows; a table needs a header and a row under it"));
        }
        layout.notes.iter().for_each(|note| (options.on_note)(note));

        let bind = |names: &[String], is_template: bool| {
            let mut bindings = Vec::new();
            for name in names {
                match Binding::of(name, layout)? {
                    Some(binding) => bindings.push(binding),
                    None if is_template && !template::is_surely_a_column(name) => {}
                    // With no row that could be read, the rows' own faults say more.
                    None if layout.columns.is_empty() => {}
                    None => return Err(unknown_column(name, layout, is_template)),
                }
            }
            Ok(bindings)
        };
        let columns = distinct(layout.columns.iter().map(String::as_str));
        let plan = Self {
            prompt: options.prompt.clone(),
            in_prompt: bind(&in_prompt, true)?,
            in_checks: bind(&in_checks, true)?,
            evidence: bind(&options.evidence_columns, false)?,
            unit: layout.unit,
            keys: columns.iter().map(|name| format!("{}:", serde_json::Value::from(name.as_str()))).collect(),
            columns,
            folder,
        };
        plan.check_prompt(options)?;
        Ok((plan, table))
    }

    /// Refuses to pay for a batch whose rows would all ask the same.
    fn check_prompt(&self, options: &Options) -> Result<(), Error> {
        let Some(example) = self.columns.first() else { return Ok(()) };
        let first = options.pipeline.stages().next().and_then(|agent| agent.0.chain.drafters.first());
        let problem = match self.prompt {
            Some(_) if self.in_prompt.is_empty() && self.evidence.is_empty() => "the prompt names no column",
            None if self.columns.len() > 1 && first.is_some_and(|first| first.is_model()) => "there is no prompt",
            _ => return Ok(()),
        };
        Err(Error::Input(format!("{problem}; give one such as 'Translate {{{example}}}'. {}", listed(&self.columns))))
    }

    /// The item for `row`, or why there can be none.
    pub(super) fn item(&self, row: &Row) -> Result<Item, String> {
        self.try_item(row).map_err(|problem| format!("{} {}: {problem}", self.unit, row.line()))
    }

    fn try_item(&self, row: &Row) -> Result<Item, String> {
        if let Some(problem) = row.problem() {
            return Err(problem.to_owned());
        }
        let owned = |binding: &Binding| binding.value(row).map(str::to_owned);
        let evidence = self.evidence.iter().map(owned).collect::<Result<Vec<_>, _>>()?;
        let values = self.in_checks.iter().map(|binding| Ok((binding.name.clone(), owned(binding)?)));
        let values = values.collect::<Result<_, String>>()?;

        let mut has_content = evidence.iter().any(|text| !text.trim().is_empty());
        for binding in &self.in_prompt {
            has_content |= !binding.value(row)?.trim().is_empty();
        }
        let task = match &self.prompt {
            Some(_) if !has_content => {
                let first = self.in_prompt.iter().chain(&self.evidence).next();
                return Err(format!("`{}` is empty", first.map_or("", |binding| &binding.name)));
            }
            Some(prompt) => template::fill(prompt, |name| {
                self.in_prompt.iter().find(|binding| binding.name == name)?.value(row).ok()
            }),
            None if self.columns.len() == 1 => match value(row.cell(0), &self.columns[0])? {
                text if text.trim().is_empty() => return Err(format!("`{}` is empty", self.columns[0])),
                text => text.to_owned(),
            },
            None => {
                let mut cells = self.columns.iter().enumerate().take(row.width());
                cells.try_for_each(|(at, name)| value(row.cell(at), name).map(drop))?;
                self.as_json(row)
            }
        };
        Ok(Item { task, evidence, values, ..Item::default() })
    }

    pub(super) fn as_json(&self, row: &Row) -> String {
        let mut json = Vec::with_capacity(128);
        json.push(b'{');
        for (at, key) in self.keys.iter().enumerate().take(row.width()) {
            let cell = row.cell(at);
            if cell == Cell::Absent {
                continue;
            }
            json.extend((json.len() > 1).then_some(b','));
            json.extend(key.as_bytes());
            match cell {
                Cell::Json(value) => json.extend(value.as_bytes()),
                // Writing text to memory cannot fail.
                _ => drop(serde_json::to_writer(&mut json, cell.text())),
            }
        }
        json.push(b'}');
        String::from_utf8(json).unwrap_or_default()
    }

    /// Shows `visit` each row's place and item, and tells of those that have none.
    pub(super) fn survey(
        &self,
        table: &mut Table,
        options: &Options,
        mut visit: impl FnMut(u32, Result<Item, String>),
    ) -> Result<(), Error> {
        let (mut rows, mut place, mut malformed) = (table.read().map_err(self.no_copy())?, 0, 0);
        while let Some(row) = rows.next().map_err(self.no_copy())? {
            let item = self.item(row);
            if let Err(problem) = &item {
                malformed += 1;
                if malformed <= NOTED_ROWS {
                    (options.on_note)(problem);
                }
            }
            visit(place, item);
            place += 1;
        }
        if malformed > NOTED_ROWS {
            (options.on_note)(&format!("{} more rows cannot be run either", malformed - NOTED_ROWS));
        }
        Ok(())
    }

    /// For `map_err`, where the copy of the input is read.
    pub(super) fn no_copy(&self) -> impl Fn(io::Error) -> Error {
        |error| no_copy(&self.folder, &error)
    }
}

fn no_copy(folder: &Path, error: &io::Error) -> Error {
    Error::file(folder)(format!("cannot keep a copy of the input here: {error}; make room and run again"))
}

fn unknown_column(name: &str, layout: &Layout, is_template: bool) -> Error {
    let known: Vec<_> = layout.columns.iter().map(String::as_str).collect();
    let suggestion = unknown_name("column", name, &known);
    let mut message = match suggestion.split_once("; use one of") {
        Some((unknown, _)) => format!("{unknown}."),
        None => suggestion,
    };
    message += &format!(" {}", listed(&layout.columns));
    if let Some(line) = layout.guessed_header {
        message += &format!(" If {} {line} is not a header, add --header 0.", layout.unit);
    }
    if is_template {
        message += &format!(" For the braces themselves, write {{{{{name}}}}}.");
    }
    Error::Input(message)
}

fn listed(columns: &[String]) -> String {
    let shown = columns.iter().take(LISTED_COLUMNS).map(|name| format!("`{name:.60}`"));
    let more = if columns.len() > LISTED_COLUMNS { " and more" } else { "" };
    format!("The columns are {}{more}.", shown.collect::<Vec<_>>().join(", "))
}
