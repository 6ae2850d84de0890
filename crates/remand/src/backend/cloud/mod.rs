//! Bedrock, Vertex and Azure: the address of a customer's region and project, and the credentials that stand in for a key.

mod address;
pub(super) mod claude;
#[cfg_attr(not(feature = "cloud"), path = "credentials/absent.rs")]
mod credentials;
mod google_file;

pub(super) use credentials::{Credentials, Lease};
use remand_core::Secret;
use remand_core::model_id::bare;
use remand_core::provider::{Cloud, Profile, ProviderApi};

use crate::support::env::variable_value;
use crate::{Provider, Shared};

/// The variables that hold a cloud's own secrets.
pub(super) const SECRET_VARIABLES: [&str; 5] = [
    "AWS_SECRET_ACCESS_KEY",
    "AWS_SESSION_TOKEN",
    "AWS_CONTAINER_AUTHORIZATION_TOKEN",
    "AZURE_CLIENT_SECRET",
    "IDENTITY_HEADER",
];

/// Any of these says that the user means `azure` to sign in with Entra.
const ENTRA_VARIABLES: [&str; 6] = [
    "AZURE_CLIENT_ID",
    "AZURE_CLIENT_SECRET",
    "AZURE_FEDERATED_TOKEN_FILE",
    "AZURE_TOKEN_CREDENTIALS",
    "IDENTITY_ENDPOINT",
    "MSI_ENDPOINT",
];

/// What one provider's table and the environment say of its cloud, if it is in one.
pub(super) struct CloudSettings<'a> {
    cloud: Option<Cloud>,
    table: &'a Provider,
    #[cfg_attr(not(feature = "cloud"), expect(dead_code))]
    shared: &'a Shared,
}

impl<'a> CloudSettings<'a> {
    /// Refuses a field that this provider would ignore.
    pub(super) fn new(profile: &Profile, table: &'a Provider, shared: &'a Shared) -> Result<Self, String> {
        let is = |cloud| profile.cloud == Some(cloud);
        for (field, is_set, applies, dialects) in [
            ("region", table.region.is_some(), is(Cloud::Aws) || is(Cloud::Google), "`bedrock` or `vertex`"),
            ("profile", table.profile.is_some(), is(Cloud::Aws), "`bedrock`"),
            ("project", table.project.is_some(), is(Cloud::Google), "`vertex`"),
            ("credentials_file", table.credentials_file.is_some(), is(Cloud::Google), "`vertex`"),
            ("cloud_credentials", table.cloud_credentials.is_some(), profile.cloud.is_some(), "a cloud's"),
        ] {
            if is_set && !applies {
                return Err(format!("`{field}` needs a `dialect` that is {dialects}; set that, or leave it out"));
            }
        }
        Ok(Self { cloud: profile.cloud, table, shared })
    }

    /// The base URL, from the one that the user gave, if any.
    pub(super) fn base_url(&self, given: Option<String>) -> Result<Option<String>, String> {
        match self.cloud {
            Some(Cloud::Aws) => address::bedrock(self, given.as_deref()).map(Some),
            Some(Cloud::Google) => address::vertex(self.table, given.as_deref()).map(Some),
            Some(Cloud::Azure) | None => Ok(given),
        }
    }

    /// The credentials for a provider that has no key. Nothing is fetched yet.
    pub(super) fn credentials(&self, base_url: &str, is_trusted: bool) -> Result<Option<Credentials>, String> {
        let Some(cloud) = self.cloud else { return Ok(None) };
        let is_named = self.table.profile.is_some() || self.table.credentials_file.is_some();
        let has_identity = cloud != Cloud::Azure || first_value(&ENTRA_VARIABLES).is_some();
        match self.table.cloud_credentials {
            Some(true) => Credentials::new(cloud, self, base_url).map(Some),
            // A build without credentials asks for a key instead.
            None if cfg!(feature = "cloud") && (is_named || (is_trusted && has_identity)) => {
                Credentials::new(cloud, self, base_url).map(Some)
            }
            Some(false) | None => Ok(None),
        }
    }

    /// What tells these credentials from others. It is alike on every machine of a fleet, which shares limits by it.
    pub(super) fn identity(&self) -> Secret {
        let variables: &[&str] = match self.cloud {
            Some(Cloud::Aws) if variable_value("AWS_SESSION_TOKEN").is_none() => {
                &["AWS_ACCESS_KEY_ID", "AWS_PROFILE", "AWS_ROLE_ARN"]
            }
            Some(Cloud::Aws) => &["AWS_PROFILE"],
            Some(Cloud::Google) => &google_file::VARIABLES,
            Some(Cloud::Azure) | None => &["AZURE_CLIENT_ID"],
        };
        format!("{:?}", (&self.table.profile, &self.table.credentials_file, first_value(variables))).into()
    }

    /// What else would do, for the error that asks for a key.
    pub(super) fn in_place_of_key(&self) -> &'static str {
        match self.cloud.filter(|_| self.table.api_key_env.is_none()) {
            Some(_) if cfg!(not(feature = "cloud")) => " or turn on the feature `cloud` of the `remand` crate",
            Some(Cloud::Azure) => " or, for Entra, AZURE_CLIENT_ID or AZURE_TOKEN_CREDENTIALS",
            Some(Cloud::Aws | Cloud::Google) | None => "",
        }
    }
}

/// The name that the provider takes for `model`.
pub(super) fn wire_name(profile: &Profile, model: &str) -> String {
    match profile.cloud {
        // LiteLLM chooses among Bedrock's APIs with these.
        Some(Cloud::Aws) => {
            ["converse/", "invoke/"].into_iter().find_map(|route| model.strip_prefix(route)).unwrap_or(model).into()
        }
        Some(Cloud::Google) if profile.api == ProviderApi::Messages => {
            model.strip_prefix("anthropic/").unwrap_or(model).into()
        }
        Some(Cloud::Google) if bare(model) == model => format!("google/{model}"),
        Some(Cloud::Google | Cloud::Azure) | None => model.into(),
    }
}

fn first_value(variables: &[&str]) -> Option<String> {
    variables.iter().find_map(|name| variable_value(name)).map(|value| value.trim().to_owned())
}
