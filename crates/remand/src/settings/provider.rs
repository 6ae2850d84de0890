//! A `[providers.NAME]` table.

use std::collections::BTreeMap;
use std::path::PathBuf;

use remand_core::recovery::Price;
use remand_core::{Secret, unknown_name};
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::Error;

const FIELDS: &[&str] = &[
    "base_url",
    "dialect",
    "api_key_env",
    "api_key",
    "headers",
    "headers_env",
    "region",
    "project",
    "profile",
    "credentials_file",
    "cloud_credentials",
    "default_model",
    "rpm",
    "tpm",
    "prices",
    "extra_body",
];

/// A provider of your own, or changes to a built-in one of the same name.
///
/// ```
/// use remand::{Agent, Price, Provider};
///
/// let lab = Provider::at("http://127.0.0.1:8000/v1").rpm(600).price("qwen", Price::new(0.15, 0.6));
/// let agent = Agent::builder().add_provider("lab", lab).model("lab/qwen").max_cost(0.01).build()?;
/// # Ok::<(), remand::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Provider {
    /// Where it listens, such as `http://127.0.0.1:8000/v1`. `<NAME>_BASE_URL` overrides this.
    pub base_url: Option<String>,
    /// The built-in provider whose ways it follows. Default: its own name if that is one, else the
    /// part of OpenAI's dialect that compatible servers share.
    pub dialect: Option<String>,
    /// The variable that holds its key. Default: `<NAME>_API_KEY`.
    pub api_key_env: Option<String>,
    /// The key itself, for programs that keep keys elsewhere than in the environment.
    pub api_key: Option<Secret>,
    /// Headers to add to every request.
    pub headers: BTreeMap<String, Secret>,
    /// More headers, each with the variable that holds its value.
    pub headers_env: BTreeMap<String, String>,
    /// Bedrock's region, or Vertex's location. Default: the cloud's usual variables.
    pub region: Option<String>,
    /// Vertex's project. Default: the usual variables, else the one that the credentials name.
    pub project: Option<String>,
    /// The AWS profile for Bedrock. It beats keys in the environment. Default: `AWS_PROFILE`.
    pub profile: Option<String>,
    /// Google's credentials for Vertex. Default: `GOOGLE_APPLICATION_CREDENTIALS`, else those of `gcloud`.
    pub credentials_file: Option<PathBuf>,
    /// Whether, without a key, it gets the credentials of its dialect's cloud. Default: on, unless it has a name and
    /// an address of your own. For Azure, only if the environment names an identity.
    pub cloud_credentials: Option<bool>,
    /// The model meant by the provider's name alone.
    pub default_model: Option<String>,
    /// Requests a minute, over all its models.
    pub rpm: Option<u64>,
    /// Tokens a minute, over all its models.
    pub tpm: Option<u64>,
    /// Whether it stands for an application's own client, whose address and key no variable may change.
    #[serde(skip)]
    pub(crate) is_client: bool,
    /// The price of a million tokens, by model. `*` stands for any other.
    pub prices: BTreeMap<String, Price>,
    /// Fields to add to every request, such as `reasoning_effort`.
    pub extra_body: Map<String, Value>,
}

impl Provider {
    /// A provider at `base_url` that speaks OpenAI's dialect.
    pub fn at(base_url: impl Into<String>) -> Self {
        Self { base_url: Some(base_url.into()), ..Self::default() }
    }

    /// Follows the ways of this built-in provider, such as `anthropic` or `mistral`.
    #[must_use]
    pub fn dialect(self, dialect: impl Into<String>) -> Self {
        Self { dialect: Some(dialect.into()), ..self }
    }

    /// Sends this key.
    #[must_use]
    pub fn api_key(self, key: impl Into<Secret>) -> Self {
        Self { api_key: Some(key.into()), ..self }
    }

    /// Adds a header to every request.
    #[must_use]
    pub fn header(mut self, name: impl Into<String>, value: impl Into<Secret>) -> Self {
        self.headers.insert(name.into(), value.into());
        self
    }

    /// Calls Bedrock in this region, or Vertex in this location.
    #[must_use]
    pub fn region(self, region: impl Into<String>) -> Self {
        Self { region: Some(region.into()), ..self }
    }

    /// Calls Vertex in this project.
    #[must_use]
    pub fn project(self, project: impl Into<String>) -> Self {
        Self { project: Some(project.into()), ..self }
    }

    /// Keeps within this many requests a minute.
    #[must_use]
    pub fn rpm(self, rpm: u64) -> Self {
        Self { rpm: Some(rpm), ..self }
    }

    /// Keeps within this many tokens a minute.
    #[must_use]
    pub fn tpm(self, tpm: u64) -> Self {
        Self { tpm: Some(tpm), ..self }
    }

    /// Gives the price of `model` or, for `*`, of any other.
    #[must_use]
    pub fn price(mut self, model: impl Into<String>, price: Price) -> Self {
        self.prices.insert(model.into(), price);
        self
    }

    /// Adds a field to every request, such as `reasoning_effort`.
    #[must_use]
    pub fn extra_field(mut self, name: impl Into<String>, value: impl Into<Value>) -> Self {
        self.extra_body.insert(name.into(), value.into());
        self
    }

    pub(super) fn from_value(table: Value) -> Result<Self, Error> {
        let Value::Object(fields) = table else {
            return Err(Error::Settings("a provider is a table, with fields such as `base_url`".into()));
        };
        for (name, value) in &fields {
            if !FIELDS.contains(&name.as_str()) {
                return Err(Error::Settings(unknown_name("field", name, FIELDS)));
            }
            if name == "api_key" && !value.is_string() && !value.is_null() {
                return Err(Error::Settings("`api_key` must be a string".into()));
            }
            // The parser's own error would quote a value.
            let is_strings = value.as_object().is_some_and(|headers| headers.values().all(Value::is_string));
            if name == "headers" && !is_strings {
                return Err(Error::Settings(
                    r#"`headers` must be a table of strings, as in { "x-team" = "search" }"#.into(),
                ));
            }
            let alone = Value::Object(Map::from_iter([(name.clone(), value.clone())]));
            Self::deserialize(alone).map_err(|error| Error::Settings(format!("`{name}`: {error}")))?;
        }
        Self::deserialize(Value::Object(fields)).map_err(|error| Error::Settings(error.to_string()))
    }
}
