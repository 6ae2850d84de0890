//! Azure: an Entra token, by the variables that Microsoft's `azure-identity` reads.

use remand_core::{Class, Failure};
use reqsign_azure_storage::{
    AzureCliCredentialProvider, ClientSecretCredentialProvider, Credential as Found, ImdsCredentialProvider,
    WorkloadIdentityCredentialProvider,
};
use reqsign_core::ProvideCredential;

use super::host::{Host, Variables};
use super::{Credential, Issued, unsent};

/// How to sign in, and to what.
pub(super) struct Method {
    kind: Kind,
    pub resource: &'static str,
}

#[derive(Clone, Copy)]
enum Kind {
    ClientSecret,
    WorkloadIdentity,
    ManagedIdentity,
    Cli,
}

impl Method {
    pub(super) fn choose(variables: &Variables, base_url: &str) -> Result<Self, String> {
        let has = |name| variables.get(name).is_some();
        let kind = match variables.get("AZURE_TOKEN_CREDENTIALS").map(str::to_lowercase).as_deref() {
            Some("environmentcredential") => Kind::ClientSecret,
            Some("workloadidentitycredential") => Kind::WorkloadIdentity,
            Some("managedidentitycredential") => Kind::ManagedIdentity,
            Some("dev" | "azureclicredential") => Kind::Cli,
            None | Some("prod") if has("AZURE_CLIENT_SECRET") => Kind::ClientSecret,
            None | Some("prod") if has("AZURE_FEDERATED_TOKEN_FILE") => Kind::WorkloadIdentity,
            None | Some("prod") if has("AZURE_CLIENT_CERTIFICATE_PATH") => {
                return Err("Remand cannot sign in to Entra with a certificate; set AZURE_CLIENT_SECRET, or use a \
                            federated or managed identity"
                    .into());
            }
            None | Some("prod") => Kind::ManagedIdentity,
            Some(_) => {
                return Err("AZURE_TOKEN_CREDENTIALS must be `prod`, `dev`, `EnvironmentCredential`, \
                            `WorkloadIdentityCredential`, `ManagedIdentityCredential` or `AzureCliCredential`"
                    .into());
            }
        };
        // Each national cloud has its own.
        let host = base_url.split('/').nth(2).unwrap_or_default();
        let resource = match host.rsplit_once(".azure.") {
            Some((_, "us")) => "https://cognitiveservices.azure.us",
            Some((_, "cn")) => "https://cognitiveservices.azure.cn",
            _ => "https://cognitiveservices.azure.com",
        };
        Ok(Self { kind, resource })
    }

    pub(super) async fn fetch(&self, host: &Host) -> Result<Issued, Failure> {
        let (context, scope) = (host.context(), format!("{}/.default", self.resource));
        let (found, fix) = match self.kind {
            Kind::ClientSecret => (
                ClientSecretCredentialProvider::new().with_scope(scope).provide_credential(&context).await,
                "check AZURE_TENANT_ID, AZURE_CLIENT_ID and AZURE_CLIENT_SECRET",
            ),
            Kind::WorkloadIdentity => (
                WorkloadIdentityCredentialProvider::new().with_scope(scope).provide_credential(&context).await,
                "check AZURE_TENANT_ID, AZURE_CLIENT_ID and the file in AZURE_FEDERATED_TOKEN_FILE",
            ),
            Kind::ManagedIdentity => {
                let mut source = ImdsCredentialProvider::new().with_resource(self.resource);
                let has_own =
                    ["IDENTITY_ENDPOINT", "MSI_ENDPOINT"].iter().any(|name| host.variables().get(name).is_some());
                if let Some(root) = host.variables().get("AZURE_POD_IDENTITY_AUTHORITY_HOST").filter(|_| !has_own) {
                    source =
                        source.with_endpoint(format!("{}/metadata/identity/oauth2/token", root.trim_end_matches('/')));
                }
                let fix = "give this machine a managed identity, or set AZURE_API_KEY or AZURE_CLIENT_SECRET";
                match source.provide_credential(&context).await {
                    Err(_) if host.is_unreachable() => return Err(host.none_found(fix)),
                    found => (found, fix),
                }
            }
            Kind::Cli => (
                AzureCliCredentialProvider::new().with_scope(scope).provide_credential(&context).await,
                "run `az login`",
            ),
        };
        match found.map_err(|error| host.explain(&error, fix))? {
            Some(Found::BearerToken { token, expires_in }) => Ok((Credential::Bearer(token.into()), expires_in)),
            _ => Err(unsent(Class::Auth, format!("a part of them is missing; {fix}"))),
        }
    }
}
