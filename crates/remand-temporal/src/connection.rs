//! Reaches a server, with the namespace, key and certificates that Temporal's own variables name.

use std::error::Error as StdError;
use std::time::Duration;

use remand::Error;
use temporalio_client::envconfig::ClientConfigProfile;
use temporalio_client::tonic::{Code, Status};
use temporalio_client::{Client, ClientOptions, ConnectionOptions, RetryOptions};

const DEFAULT_PORT: u16 = 7233;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);
/// How long a call is retried while the server is unreachable.
pub(crate) const RECONNECT_TIMEOUT: Duration = Duration::from_secs(600);

pub(crate) async fn connect(address: &str) -> Result<Client, Error> {
    let (connection, client) = options(address).map_err(Error::Settings)?;
    let cause = match tokio::time::timeout(CONNECT_TIMEOUT, Client::connect(connection, client)).await {
        Ok(Ok(client)) => return Ok(client),
        Ok(Err(temporalio_client::errors::ClientConnectError::SystemInfoCallError(status))) => explain(&status),
        Ok(Err(error)) => format!(
            "{}; check the address and the TEMPORAL_TLS variables, or start a server with \
             `temporal server start-dev`",
            root_cause(&error)
        ),
        Err(_) => format!(
            "no answer in {} s; check the address, and whether the server wants TLS (https://)",
            CONNECT_TIMEOUT.as_secs()
        ),
    };
    Err(Error::Settings(format!("cannot reach Temporal at {address}: {cause}")))
}

/// Temporal's file of profiles is left unread: a key in it belongs to the address beside it.
fn options(address: &str) -> Result<(ConnectionOptions, ClientOptions), String> {
    let unusable = |error| format!("a TEMPORAL_ variable cannot be used: {error}");
    let mut profile = ClientConfigProfile::default();
    profile.load_from_env(None).map_err(unusable)?;
    profile.api_key = filled(profile.api_key);
    let namespace = filled(profile.namespace.take()).unwrap_or_else(|| "default".to_owned());

    let (is_https, authority) = split(address)?;
    if is_https {
        profile.tls.get_or_insert_default().disabled = None;
    }
    profile.address = Some(authority);
    let mut options = ConnectionOptions::try_from(profile).map_err(unusable)?;
    // Balancing connects lazily, which would hide why a server cannot be reached.
    options.dns_load_balancing = None;
    options.retry_options = RetryOptions::builder().max_retries(0).max_elapsed_time(Some(RECONNECT_TIMEOUT)).build();
    Ok((options, ClientOptions::new(namespace).build()))
}

fn filled(variable: Option<String>) -> Option<String> {
    variable.map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}

/// Whether the address asks for TLS, and its host and port. `http://` is dropped, so that it cannot
/// turn off the TLS that a key turns on.
fn split(address: &str) -> Result<(bool, String), String> {
    let address = address.trim().trim_end_matches('/');
    let (scheme, authority) = address.split_once("://").unwrap_or(("http", address));
    let is_plain = |c: char| c.is_alphanumeric() || ".-_:[]".contains(c);
    let (host, port) = match authority.rsplit_once(':') {
        Some((host, port)) if !authority.ends_with(']') => (host, port.parse().ok()),
        _ => (authority, Some(DEFAULT_PORT)),
    };
    match (scheme, port) {
        ("http" | "https", Some(port)) if !host.is_empty() && host.chars().all(is_plain) => {
            Ok((scheme == "https", format!("{host}:{port}")))
        }
        // Not quoted, as it may hold a password.
        _ => Err("Temporal's address is HOST:PORT or https://HOST:PORT, as in localhost:7233; \
                  a key goes in TEMPORAL_API_KEY"
            .to_owned()),
    }
}

/// What a server's refusal means, and what to do about it.
pub(crate) fn explain(status: &Status) -> String {
    let advice = match status.code() {
        Code::Unauthenticated | Code::PermissionDenied => "; check TEMPORAL_API_KEY and TEMPORAL_NAMESPACE",
        Code::NotFound => "; check TEMPORAL_NAMESPACE",
        _ => "",
    };
    let cause = status.source().map_or_else(|| status.message().to_owned(), root_cause);
    format!("{}{advice}", cause.trim_end_matches('.'))
}

pub(crate) fn root_cause(error: &(dyn StdError + 'static)) -> String {
    let causes = std::iter::successors(Some(error), |&error| error.source());
    causes.last().unwrap_or(error).to_string()
}
