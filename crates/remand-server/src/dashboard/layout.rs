//! The frame around every page, and the small parts that pages share.

use std::time::SystemTime;

use axum::response::Response;
use http::{HeaderValue, StatusCode, header};
use maud::{DOCTYPE, Markup, html};
use remand::internal::gateway::Problem;
use remand::internal::ledger::show::{count, time};

use super::fields::Fields;
use crate::reply;

const HTML: &str = "text/html; charset=utf-8";
const SECTIONS: [(&str, &str); 4] =
    [("/", "Overview"), ("/runs", "Runs"), ("/review", "Review"), ("/judge", "Try the judge")];

pub(super) struct Page {
    pub status: StatusCode,
    pub title: String,
    pub body: Markup,
}

impl Page {
    pub(super) fn new(title: impl Into<String>, body: Markup) -> Self {
        Self { status: StatusCode::OK, title: title.into(), body }
    }

    /// The same page, with the status of `problem` if there is one.
    pub(super) fn despite(self, problem: Option<&Problem>) -> Self {
        let status = problem.and_then(|problem| StatusCode::from_u16(problem.status).ok());
        Self { status: status.unwrap_or(self.status), ..self }
    }

    pub(super) fn respond(self, navigation: Option<Markup>) -> Response {
        let document = html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    title { (self.title) " · Remand" }
                    link rel="stylesheet" href="/assets/style.css";
                    link rel="icon" href="/assets/icon.svg";
                }
                body {
                    @if let Some(navigation) = navigation { (navigation) }
                    main #main { (self.body) }
                }
            }
        };
        reply::with_body(self.status, HTML, document.into_string())
    }
}

impl From<&Problem> for Page {
    fn from(problem: &Problem) -> Self {
        let title = if problem.status == 404 { "Nothing here" } else { "That did not work" };
        let body = html! { section.card.empty { h1 { (title) } p { (sentence(&problem.message)) } } };
        Self::new(title, body).despite(Some(problem))
    }
}

pub(super) fn refusal(problem: &Problem) -> Response {
    Page::from(problem).respond(None)
}

pub(super) fn redirect(path: &str) -> Response {
    let mut response = reply::with_body(StatusCode::SEE_OTHER, HTML, "");
    let location = HeaderValue::try_from(path).unwrap_or(HeaderValue::from_static("/"));
    response.headers_mut().insert(header::LOCATION, location);
    response
}

pub(super) fn navigation(section: &str, waiting: u64, has_key: bool) -> Markup {
    html! {
        a.skip href="#main" { "Skip to the content" }
        header.top {
            div {
                a.brand href="/" { img src="/assets/icon.svg" alt="" width="24" height="24"; "Remand" }
                nav aria-label="Sections" {
                    @for (path, name) in SECTIONS {
                        a href=(path) aria-current=[(path == section).then_some("page")] {
                            (name)
                            @if path == "/review" && waiting > 0 { " " span.count { (count(waiting)) } }
                        }
                    }
                }
                @if has_key { form method="post" action="/sign-out" { button.quiet { "Sign out" } } }
            }
        }
    }
}

/// A row of links, one of which is the current choice.
pub(super) fn choices<'a>(label: &str, links: impl IntoIterator<Item = (&'a str, String, bool)>) -> Markup {
    html! {
        nav.choices aria-label=(label) {
            @for (name, link, is_current) in links {
                a href=(link) aria-current=[is_current.then_some("true")] { (name) }
            }
        }
    }
}

/// The filters of these `names` that a page is narrowed by, each as a link that removes it.
pub(super) fn narrowing(query: &Fields, names: &[&str], path: &str) -> Markup {
    html! {
        @for name in names {
            @if let Some(value) = query.get(name) {
                a.filter href=(query.with(name, None).link(path)) title="Remove this filter" {
                    span.muted { (name.replace('_', " ")) } " " (if value.is_empty() { "(unnamed)" } else { value }) " ×"
                }
            }
        }
    }
}

/// A status, a verdict or a review's state. The word carries the meaning, and the colour only helps.
pub(super) fn badge(name: &'static str) -> Markup {
    html! { span.badge.(name) { (name) } }
}

/// A message in which `names` are code.
pub(super) fn with_code(text: &str) -> Markup {
    html! {
        @for (place, part) in text.split('`').enumerate() {
            @if place % 2 == 1 { code { (part) } } @else { (part) }
        }
    }
}

/// An error's message, which begins in lower case and has no full stop, as a sentence.
pub(super) fn sentence(message: &str) -> Markup {
    let mut letters = message.trim_end_matches('.').chars();
    let first: String = letters.next().into_iter().flat_map(char::to_uppercase).collect();
    with_code(&format!("{first}{}.", letters.as_str()))
}

/// How long ago a time in seconds since 1970 was, with the time itself on hover.
pub(super) fn ago(seconds: i64) -> Markup {
    let now = SystemTime::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_secs() as i64);
    let text = match now - seconds {
        ..60 => "just now".to_owned(),
        age @ 60..3600 => format!("{} min ago", age / 60),
        age @ 3600..172_800 => format!("{} h ago", age / 3600),
        age => format!("{} days ago", age / 86400),
    };
    html! { time datetime=(time(seconds, "%FT%TZ")) title=(time(seconds, "%F %T UTC")) { (text) } }
}

pub(super) fn textarea(label: &str, hint: &str, name: &str, rows: u32, text: &str) -> Markup {
    html! {
        label {
            span { (label) @if !hint.is_empty() { " " small { (hint) } } }
            // A parser drops the first line end in a textarea.
            textarea name=(name) rows=(rows) { "\n" (text) }
        }
    }
}

/// Carries a form's fields through a page that asks something else first.
pub(super) fn hidden(form: &Fields) -> Markup {
    html! { @for (name, value) in form.iter() { input type="hidden" name=(name) value=(value); } }
}

pub(super) fn table(headers: &[&str], rows: Markup) -> Markup {
    html! {
        div.scroll {
            table {
                thead { tr {
                    // One that begins with `>` heads a column of numbers.
                    @for header in headers { th.number[header.starts_with('>')] scope="col" { (header.trim_start_matches('>')) } }
                } }
                tbody { (rows) }
            }
        }
    }
}
