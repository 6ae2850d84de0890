//! Google Cloud: an OAuth token for the application default credentials.

use remand_core::{Class, Failure};
use reqsign_core::{Context, ProvideCredential};
use reqsign_google::{ServiceAccountTokenCredentialProvider, StaticCredentialProvider, VmMetadataCredentialProvider};
use serde_json::Value;

use super::host::Host;
use super::{Credential, Issued, unsent};
use crate::backend::cloud::google_file::GoogleFile;

const NONE_FOUND: &str = "set GOOGLE_APPLICATION_CREDENTIALS, or run `gcloud auth application-default login`, or \
                          attach a service account";

pub(super) async fn fetch(host: &Host, file: &GoogleFile) -> Result<Issued, Failure> {
    let context = host.context();
    let found = match file.read().map_err(|problem| unsent(Class::Auth, problem))? {
        Some(json) => {
            let fix = match json["type"].as_str() {
                Some("authorized_user") => "run `gcloud auth application-default login`",
                Some("service_account") => "check the service account's key, and this machine's clock",
                _ => "check the credentials file",
            };
            exchange(&context, &json).await.map_err(|error| host.explain(&error, fix))?
        }
        None if host.variables().get("NO_GCE_CHECK").is_some_and(|value| value.eq_ignore_ascii_case("true")) => None,
        None => VmMetadataCredentialProvider::new().provide_credential(&context).await.ok().flatten(),
    };
    let token = found.as_ref().and_then(|found| found.token()).ok_or_else(|| host.none_found(NONE_FOUND))?;
    Ok((Credential::Bearer(token.access_token().into()), token.expires_at()))
}

async fn exchange(context: &Context, json: &Value) -> reqsign_core::Result<Option<reqsign_google::Credential>> {
    let found = StaticCredentialProvider::new(json.to_string()).provide_credential(context).await?;
    // Every other kind of file has been exchanged for a token by now.
    let Some(account) = found.as_ref().and_then(|found| found.service_account()) else { return Ok(found) };
    let mut source = ServiceAccountTokenCredentialProvider::new(account.clone());
    if let Some(url) = account.token_uri() {
        source = source.with_token_uri(url)?;
    }
    source.provide_credential(context).await
}
