//! AWS: the usual sources of credentials, in the order of its SDKs, and SigV4.

use bytes::Bytes;
use futures_util::FutureExt;
use http::Request;
use remand_core::{Class, Failure};
use reqsign_aws_v4::{
    AssumeRoleWithWebIdentityCredentialProvider as WebIdentity, Credential as Keys, DefaultCredentialProvider,
    ECSCredentialProvider, IMDSv2CredentialProvider, PayloadChecksumMode, PayloadHash, PercentEncodingMode,
    ProcessCredentialProvider, RequestSigner, SharedConfig, UriPathNormalizationMode,
};
use reqsign_core::hash::hex_sha256;
use reqsign_core::{Context, ProvideCredential, SignRequest};

use super::crypto::Ring;
use super::host::Host;
use super::{Credential, Issued, unsent};
use crate::backend::cloud::{CloudSettings, address};

const NONE_FOUND: &str =
    "set AWS_BEARER_TOKEN_BEDROCK, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE, or attach a role";

pub(super) async fn fetch(host: &Host, profile: Option<&str>) -> Result<Issued, Failure> {
    let context = host.context();
    let fix = "check the AWS profile, and for SSO run `aws sso login`";
    let settings = shared_config(profile).load(&context).await.map_err(|error| host.explain(&error, fix))?;
    let has_role = settings.get("role_arn").is_some();

    let mut first = DefaultCredentialProvider::builder();
    let mut process = ProcessCredentialProvider::new();
    if let Some(profile) = profile {
        (first, process) = (first.with_profile(profile), process.with_profile(profile));
        // As in botocore, a profile that the program names beats the variables, unless it builds on them.
        if settings.get("credential_source") != Some("Environment") {
            first = first.no_env();
        }
    }
    // A role in a profile may rest on any of the later sources.
    if !has_role {
        first = first.no_web_identity().no_process().no_ecs().no_imds();
    }
    if let Some(keys) = ask(host, first.build(), fix).await? {
        return Ok(keys);
    }
    // The table's profile is meant, and not the pod's own role.
    let trust = "check AWS_WEB_IDENTITY_TOKEN_FILE, AWS_ROLE_ARN and the role's trust policy";
    if profile.is_none()
        && let Some(keys) = ask(host, WebIdentity::new(), trust).await?
    {
        return Ok(keys);
    }
    if let Some(keys) = ask(host, process, "check the profile's `credential_process`").await? {
        return Ok(keys);
    }
    // A misspelt profile must not quietly become the machine's own role. One with only a region means that role.
    if settings.name() != "default" && settings.get("region").is_none() {
        let problem = format!("the profile `{}` is not there, or holds none; check its name", settings.name());
        return Err(unsent(Class::Auth, problem));
    }
    if let Some(keys) = ask(host, ECSCredentialProvider::new(), "check the role of the task or the pod").await? {
        return Ok(keys);
    }
    let instance = IMDSv2CredentialProvider::new().provide_credential(&context).await;
    instance.ok().flatten().map(issued).ok_or_else(|| host.none_found(NONE_FOUND))
}

async fn ask(
    host: &Host,
    source: impl ProvideCredential<Credential = Keys>,
    fix: &str,
) -> Result<Option<Issued>, Failure> {
    let keys = source.provide_credential(&host.context()).await.map_err(|error| host.explain(&error, fix))?;
    Ok(keys.map(issued))
}

fn issued(mut keys: Keys) -> Issued {
    // Our cache minds the time, and the signer would have a margin of its own.
    let expiry = keys.expires_in.take();
    (Credential::Aws(keys), expiry)
}

pub(super) fn region(host: &Host, profile: Option<&str>) -> Option<String> {
    // It only reads files, which the host does without waiting.
    shared_config(profile).resolve_region(&host.context()).now_or_never()?.ok()?
}

fn shared_config(profile: Option<&str>) -> SharedConfig {
    profile.into_iter().fold(SharedConfig::new(), SharedConfig::with_profile)
}

pub(super) struct Signer(RequestSigner, Context);

impl Signer {
    pub(super) fn new(settings: &CloudSettings<'_>, base_url: &str) -> Result<Self, String> {
        let is_mantle = address::aws_host(base_url).is_some_and(|(service, _)| service == "bedrock-mantle");
        let service = if is_mantle { "bedrock-mantle" } else { "bedrock" };
        // The defaults are those of S3, which every other service departs from.
        let signer = RequestSigner::new(service, &address::aws_region(settings, base_url)?)
            .with_percent_encoding_mode(PercentEncodingMode::Double)
            .with_uri_path_normalization_mode(UriPathNormalizationMode::Enabled)
            .with_payload_checksum_mode(PayloadChecksumMode::NoHeader);
        Ok(Self(signer, Context::new().with_crypto(Ring)))
    }

    pub(super) async fn sign(&self, request: &mut Request<Bytes>, keys: &Keys) -> reqsign_core::Result<()> {
        let (mut signed, ()) = Request::new(()).into_parts();
        (signed.method, signed.uri) = (request.method().clone(), request.uri().clone());
        // Only the headers that AWS wants signed, since a proxy may change others.
        let headers = request.headers().iter();
        let wanted = headers.filter(|(name, _)| *name == "content-type" || name.as_str().starts_with("x-amz"));
        signed.headers = wanted.map(|(name, value)| (name.clone(), value.clone())).collect();
        signed.extensions.insert(PayloadHash::new(hex_sha256(&Ring, request.body())?)?);
        self.0.sign_request(&self.1, &mut signed, Some(keys), None).await?;
        request.headers_mut().extend(signed.headers);
        Ok(())
    }
}
