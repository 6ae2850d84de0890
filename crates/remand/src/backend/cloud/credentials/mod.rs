//! A cloud's short-lived credentials, put on each request.
//!
//! Apache's `reqsign` knows the protocols and the files. It has no I/O and no retries of its own, so it runs on our
//! client, and a failure comes back as one attempt's. Its chains are not used: they hide a source's error and go on to
//! the next, which may be another identity.

mod aws;
mod azure;
mod cache;
mod crypto;
mod google;
mod host;

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use cache::{Cache, Held};
use futures_util::FutureExt;
use host::{Host, Variables};
use http::{HeaderValue, Request, header};
use quick_cache::sync::Cache as Lru;
use remand_core::provider::Cloud;
use remand_core::{Class, Failure, Secret};

use super::CloudSettings;
use super::google_file::GoogleFile;
use crate::support::key::{Key, KeyWriter};
use crate::support::net::Client;

/// For all the requests and programs that one credential takes.
const FETCH_TIMEOUT: Duration = Duration::from_secs(15);
const MAX_SOURCES: usize = 256;

/// The credentials of one provider.
pub(in crate::backend) struct Credentials {
    source: Arc<Source>,
    signer: Option<aws::Signer>,
}

/// One identity. All the models and agents that use it share its tokens.
struct Source {
    identity: Identity,
    variables: Variables,
    client: Client,
    cache: Arc<Cache<Credential>>,
}

enum Identity {
    Aws { profile: Option<String> },
    Google(GoogleFile),
    Azure(azure::Method),
}

enum Credential {
    Aws(reqsign_aws_v4::Credential),
    Bearer(Secret),
}

/// A credential, and when it expires.
type Issued = (Credential, Option<reqsign_core::time::Timestamp>);

struct Sources(Lru<Key, Arc<Source>>);

impl Default for Sources {
    fn default() -> Self {
        Self(Lru::new(MAX_SOURCES))
    }
}

impl Credentials {
    pub(super) fn new(cloud: Cloud, settings: &CloudSettings<'_>, base_url: &str) -> Result<Self, String> {
        let (table, variables) = (settings.table, Variables::now());
        let (identity, signer) = match cloud {
            Cloud::Aws => {
                (Identity::Aws { profile: table.profile.clone() }, Some(aws::Signer::new(settings, base_url)?))
            }
            Cloud::Google => (Identity::Google(GoogleFile::find(table)), None),
            Cloud::Azure => (Identity::Azure(azure::Method::choose(&variables, base_url)?), None),
        };
        let scope = if let Identity::Azure(method) = &identity { method.resource } else { "" };
        let mut writer = KeyWriter::default();
        let key = variables
            .identify(writer.text(&format!("{:?}", (cloud, scope, &table.profile, &table.credentials_file))))
            .key();
        let client = settings.shared.client().clone();
        let new = || Ok::<_, String>(Arc::new(Source { identity, variables, client, cache: Arc::default() }));
        Ok(Self { source: settings.shared.extension::<Sources>().0.get_or_insert_with(&key, new)?, signer })
    }

    /// Signs `request`, or gives it a token. Dropping the future ends a fetch that no other request waits for.
    pub(in crate::backend) async fn authorize(&self, request: &mut Request<Bytes>) -> Result<Lease, Failure> {
        let held = self.source.cache.get(|| self.source.clone().fetch().boxed()).await?;
        let added = match (&held.value, &self.signer) {
            (Credential::Aws(credential), Some(signer)) => signer.sign(request, credential).await.ok(),
            (Credential::Aws(_), None) => None,
            (Credential::Bearer(token), _) => {
                HeaderValue::try_from(format!("Bearer {}", token.expose())).ok().map(|mut value| {
                    value.set_sensitive(true);
                    request.headers_mut().insert(header::AUTHORIZATION, value);
                })
            }
        };
        let problem = "the credentials are empty, or hold a line break or control character; copy them again";
        added.ok_or_else(|| unsent(Class::Auth, problem.into()))?;
        Ok(Lease { held, cache: self.source.cache.clone() })
    }
}

impl Source {
    async fn fetch(self: Arc<Self>) -> Result<(Credential, Option<SystemTime>), Failure> {
        let host = Host::new(self.variables.clone(), self.client.clone());
        let (name, fetch) = match &self.identity {
            Identity::Aws { profile } => ("AWS", aws::fetch(&host, profile.as_deref()).boxed()),
            Identity::Google(file) => ("Google", google::fetch(&host, file).boxed()),
            Identity::Azure(method) => ("Entra", method.fetch(&host).boxed()),
        };
        let fetched = tokio::time::timeout(FETCH_TIMEOUT, fetch).await.unwrap_or_else(|_| {
            let problem = format!("{} gave none within {} s; check it", host.last_asked(), FETCH_TIMEOUT.as_secs());
            // A resend would keep a fallback waiting as long again.
            Err(Failure { is_final: true, ..unsent(Class::Transient, problem) })
        });
        let since_epoch =
            |time: reqsign_core::time::Timestamp| Duration::from_secs(time.as_second().try_into().unwrap_or(0));
        match fetched {
            Ok((credential, expiry)) => Ok((credential, expiry.map(|time| SystemTime::UNIX_EPOCH + since_epoch(time)))),
            Err(failure) => Err(Failure { message: format!("no {name} credentials: {}", failure.message), ..failure }),
        }
    }
}

/// The credential that one request carried.
pub(in crate::backend) struct Lease {
    held: Arc<Held<Credential>>,
    cache: Arc<Cache<Credential>>,
}

impl Lease {
    /// Masks the credential in the request's failure. One that was revoked, or that ran out early, is dropped, and
    /// then a resend may pass.
    pub(in crate::backend) fn review(self, failure: &mut Failure) {
        match &self.held.value {
            // AWS quotes the request that it expected, with its session token.
            Credential::Aws(credential) => {
                let secrets = credential.session_token.iter().chain([&credential.secret_access_key]);
                secrets.for_each(|secret| _ = Secret::from(secret).scrub(&mut failure.message));
            }
            Credential::Bearer(token) => _ = token.scrub(&mut failure.message),
        }
        let is_refused = failure.status == Some(401) || failure.message.contains("security token");
        if failure.class == Class::Auth && is_refused && self.cache.discard(&self.held) {
            (failure.class, failure.is_isolated, failure.is_final) = (Class::Transient, true, false);
        }
    }
}

/// The region in the AWS profile's own settings.
pub(super) fn region_of_profile(settings: &CloudSettings<'_>) -> Option<String> {
    let host = Host::new(Variables::now(), settings.shared.client().clone());
    aws::region(&host, settings.table.profile.as_deref())
}

fn unsent(class: Class, message: String) -> Failure {
    Failure { is_unsent: true, ..Failure::new(class, message) }
}
