//! Sign-in. A browser cannot send a key by following a link, so it trades the key for a
//! cookie. The cookie is a random token, and only the dashboard takes it.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use axum::extract::{FromRequest, FromRequestParts, Request, State};
use axum::response::Response;
use http::request::Parts;
use http::{HeaderMap, HeaderValue, StatusCode, header};
use maud::html;
use remand::Error;
use remand::internal::KeyHash;
use remand::internal::gateway::{ApiKey, Problem};
use remand::ledger::Ledger;

use super::fields::Fields;
use super::layout::{self, Page};
use crate::access::check_origin;
use crate::{App, records};

const COOKIE: &str = "remand_session";
const LIFE: Duration = Duration::from_secs(12 * 3600);
/// The most sessions for one key. A further sign-in ends the oldest.
const MAX_SESSIONS: usize = 256;
/// The largest form that is read from someone who has not signed in.
const MAX_KEPT_BYTES: usize = 256 << 10;
/// Room for such a form, the key, and the page to go on to.
const MAX_SIGN_IN_BYTES: usize = MAX_KEPT_BYTES + (16 << 10);

#[derive(Debug, Default)]
pub(crate) struct Sessions(Mutex<VecDeque<Session>>);

#[derive(Debug)]
struct Session {
    /// Hashed like a key, so that the time of a comparison leaks nothing.
    token: KeyHash,
    /// It is looked up for each page, so that removing a key ends its sessions.
    key: KeyHash,
    ends: Instant,
}

impl Sessions {
    fn live(&self) -> MutexGuard<'_, VecDeque<Session>> {
        let (mut sessions, now) = (self.0.lock().unwrap_or_else(PoisonError::into_inner), Instant::now());
        sessions.retain(|session| session.ends > now);
        sessions
    }

    fn begin(&self, key: KeyHash) -> Result<String, getrandom::Error> {
        let token = format!("{:016x}{:016x}", getrandom::u64()?, getrandom::u64()?);
        let mut sessions = self.live();
        let is_own = |session: &Session| session.key == key;
        if sessions.iter().filter(|session| is_own(session)).count() >= MAX_SESSIONS
            && let Some(oldest) = sessions.iter().position(is_own)
        {
            sessions.remove(oldest);
        }
        sessions.push_back(Session { token: KeyHash::of(&token), key, ends: Instant::now() + LIFE });
        Ok(token)
    }

    fn holder(&self, headers: &HeaderMap) -> Option<KeyHash> {
        let token = token(headers)?;
        self.live().iter().find(|session| session.token == token).map(|session| session.key)
    }
}

fn token(headers: &HeaderMap) -> Option<KeyHash> {
    let lines =
        headers.get_all(header::COOKIE).into_iter().flat_map(|line| line.as_bytes().split(|byte| *byte == b';'));
    let mut cookies = lines.filter_map(|cookie| str::from_utf8(cookie).ok()?.trim().split_once('='));
    cookies.find(|(name, _)| *name == COOKIE).map(|(_, token)| KeyHash::of(token))
}

/// A person at the dashboard, once admitted.
pub(super) struct Viewer {
    pub app: Arc<App>,
    pub key: Option<Arc<ApiKey>>,
}

impl FromRequestParts<Arc<App>> for Viewer {
    type Rejection = Response;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> Result<Self, Response> {
        let viewer = Self::admit(app, &parts.headers).map_err(|problem| layout::refusal(&problem))?;
        viewer.ok_or_else(|| sign_in_page(path(parts), &Fields::default(), None))
    }
}

/// A form that a viewer has sent. If their session has ended, the sign-in page holds the form and sends it again.
pub(super) struct Submission(pub Viewer, pub Result<Fields, Problem>);

impl FromRequest<Arc<App>> for Submission {
    type Rejection = Response;

    async fn from_request(request: Request, app: &Arc<App>) -> Result<Self, Response> {
        let (head, body) = request.into_parts();
        let viewer = check_own_form(&head.headers).and_then(|()| Viewer::admit(app, &head.headers));
        if let Some(viewer) = viewer.map_err(|problem| layout::refusal(&problem))? {
            return Ok(Self(viewer, Fields::of_form(app, body, app.limits.judge_body_bytes).await));
        }
        let too_long = "Your session has ended, and what you wrote is too long to keep here. \
                        Sign in from another tab, and then reload this one to send it again.";
        Err(match Fields::of_form(app, body, MAX_KEPT_BYTES).await {
            Ok(form) => sign_in_page(path(&head), &form, None),
            Err(_) => sign_in_page(path(&head), &Fields::default(), Some(too_long)),
        })
    }
}

fn path(request: &Parts) -> &str {
    request.uri.path_and_query().map_or("/", |path| path.as_str())
}

impl Viewer {
    /// `None` for someone who has to sign in.
    fn admit(app: &Arc<App>, headers: &HeaderMap) -> Result<Option<Self>, Problem> {
        let key = match app.access.admit(headers) {
            Ok(key) => Some(key),
            Err(problem) if app.access.is_open() => return Err(problem),
            Err(_) => app.sessions.holder(headers).and_then(|key| app.access.find(key)).map(Some),
        };
        Ok(key.map(|key| Self { app: app.clone(), key }))
    }

    pub(super) async fn read<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Ledger) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Problem> {
        records::with_ledger(&self.app, self.key.as_deref(), work).await
    }

    /// Puts a page, or the error that prevented it, under the navigation.
    pub(super) async fn show(&self, section: &str, page: Result<Page, Problem>) -> Response {
        let waiting = self.read(Ledger::pending_count).await.unwrap_or(0);
        let navigation = layout::navigation(section, waiting, self.key.is_some());
        page.unwrap_or_else(|problem| Page::from(&problem)).respond(Some(navigation))
    }
}

/// Another port of the same host gets our cookie sent too, so `SameSite` alone is not enough.
fn check_own_form(headers: &HeaderMap) -> Result<(), Problem> {
    // A proxy may rewrite `Host`, but the browser knows where the form was.
    if headers.get("sec-fetch-site").is_some_and(|site| site == "same-origin") {
        return Ok(());
    }
    check_origin(headers)
}

pub(super) async fn sign_in(State(app): State<Arc<App>>, request: Request) -> Response {
    let (head, body) = request.into_parts();
    let signed_in = async {
        check_own_form(&head.headers)?;
        let form = Fields::of_form(&app, body, MAX_SIGN_IN_BYTES).await?;
        let next = Some(form.text("next")).filter(|path| is_local(path)).unwrap_or("/");
        let key = KeyHash::of(form.text("key").trim());
        let kept = form.with("key", None).with("next", None);
        if app.access.find(key).is_none() {
            return Ok(sign_in_page(next, &kept, Some("That is not one of this server's keys.")));
        }
        let token = app.sessions.begin(key).map_err(|error| Problem::new(503, "no_randomness", error.to_string()))?;
        let mut response = layout::redirect(next);
        if kept.iter().next().is_some() {
            // With this status the browser posts the same form there.
            *response.status_mut() = StatusCode::TEMPORARY_REDIRECT;
        }
        Ok(with_cookie(response, &head.headers, &token, LIFE))
    };
    signed_in.await.unwrap_or_else(|problem: Problem| layout::refusal(&problem))
}

/// It asks for no session, since a restart may have ended that already.
pub(super) async fn sign_out(State(app): State<Arc<App>>, headers: HeaderMap) -> Response {
    if let Err(problem) = check_own_form(&headers) {
        return layout::refusal(&problem);
    }
    let token = token(&headers);
    app.sessions.live().retain(|session| Some(session.token) != token);
    with_cookie(layout::redirect("/"), &headers, "", Duration::ZERO)
}

/// Browsers read `//host` and `/\host` as another site, and skip tabs and line ends in between.
fn is_local(path: &str) -> bool {
    path.starts_with('/')
        && !path.starts_with("//")
        && path.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'\\')
}

fn with_cookie(mut response: Response, request: &HeaderMap, token: &str, life: Duration) -> Response {
    let is_secure = request.get(header::ORIGIN).is_some_and(|origin| origin.as_bytes().starts_with(b"https:"));
    let secure = if is_secure { "; Secure" } else { "" };
    let cookie = format!("{COOKIE}={token}; Max-Age={}; Path=/; HttpOnly; SameSite=Strict{secure}", life.as_secs());
    response.headers_mut().extend(HeaderValue::try_from(cookie).ok().map(|cookie| (header::SET_COOKIE, cookie)));
    response
}

/// `kept` is a form that was meant for `next`.
fn sign_in_page(next: &str, kept: &Fields, error: Option<&str>) -> Response {
    let body = html! {
        form.card.narrow method="post" action="/sign-in" {
            img src="/assets/icon.svg" alt="" width="40" height="40";
            h1 { "Sign in to Remand" }
            p.muted { "Use one of this server's API keys. You will see the runs that came with it, or all runs with an admin key." }
            @if let Some(error) = error { p.notice.failed role="alert" { (error) } }
            @if kept.iter().next().is_some() {
                p.notice.review role="status" { "Your session had ended. What you wrote is kept, and is sent when you sign in." }
            }
            (layout::hidden(&kept.with("key", None).with("next", Some(next))))
            label { "API key" input type="password" name="key" required autofocus autocomplete="current-password"; }
            button.primary { "Sign in" }
        }
    };
    let mut response = Page { status: StatusCode::UNAUTHORIZED, ..Page::new("Sign in", body) }.respond(None);
    response.headers_mut().insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
    response
}
