//! Tools that a model may call.

mod arguments;
mod toolbox;

use std::fmt;
use std::sync::Arc;

pub(crate) use arguments::repair_arguments;
use futures_util::future::BoxFuture;
use futures_util::{FutureExt, TryFutureExt};
use remand_core::Image;
use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
pub(crate) use toolbox::{ReadyTool, Signature, Toolbox, is_complaint};

use crate::Fault;
use crate::settings::Seconds;

type Handler = Arc<dyn Fn(Value, ToolContext) -> BoxFuture<'static, Result<ToolOutput, Fault>> + Send + Sync>;
pub(crate) type Approver = Arc<dyn Fn(ToolRequest) -> BoxFuture<'static, Approval> + Send + Sync>;

/// A function that a model may call. Its arguments are checked against its schema first.
///
/// An error or a timeout goes back to the model as the call's result. Unless the tool is declared
/// [`idempotent`](Tool::idempotent), Remand never starts it twice for one call. A later draft or
/// another model that repeats the call is told its earlier result, and it runs only if the model then asks again.
///
/// ```
/// #[derive(serde::Deserialize, schemars::JsonSchema)]
/// struct Mission {
///     /// Such as "Apollo 11".
///     name: String,
/// }
///
/// let crew = remand::Tool::new("crew", "Lists a mission's crew.", async |mission: Mission| {
///     Ok(std::fs::read_to_string("crews.txt")?.lines().filter(|line| line.starts_with(&mission.name)).count())
/// })
/// .idempotent()
/// .timeout(10);
/// ```
#[derive(Clone)]
pub struct Tool {
    name: String,
    description: String,
    parameters: Value,
    defaults: Option<Value>,
    timeout: Option<Seconds>,
    is_idempotent: bool,
    handler: Handler,
}

impl Tool {
    /// A tool whose schema comes from the type of its arguments. A string that it returns is shown
    /// to the model as it is, and anything else as JSON.
    pub fn new<A, O, F>(
        name: impl Into<String>,
        description: impl Into<String>,
        run: impl Fn(A) -> F + Send + Sync + 'static,
    ) -> Self
    where
        A: DeserializeOwned + JsonSchema,
        O: Serialize,
        F: Future<Output = Result<O, Fault>> + Send + 'static,
    {
        Self::with_context(name, description, move |arguments, _| run(arguments))
    }

    /// As [`Tool::new`], for a tool that needs its call's [`ToolContext`].
    pub fn with_context<A, O, F>(
        name: impl Into<String>,
        description: impl Into<String>,
        run: impl Fn(A, ToolContext) -> F + Send + Sync + 'static,
    ) -> Self
    where
        A: DeserializeOwned + JsonSchema,
        O: Serialize,
        F: Future<Output = Result<O, Fault>> + Send + 'static,
    {
        Self::from_schema(name, description, schema_of::<A>(), move |arguments, context| {
            let running = serde_json::from_value(arguments).map(|arguments| run(arguments, context));
            async move {
                let output = running.map_err(|error| Fault::permanent(format!("invalid arguments: {error}")))?.await?;
                Ok(serde_json::to_value(output).map_err(Fault::unknown_outcome)?.into())
            }
        })
    }

    /// A tool whose schema is known only at run time.
    pub fn from_schema<F>(
        name: impl Into<String>,
        description: impl Into<String>,
        parameters: Value,
        run: impl Fn(Value, ToolContext) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<ToolOutput, Fault>> + Send + 'static,
    {
        let run = Arc::new(run);
        let handler: Handler = Arc::new(move |arguments, context| {
            let run = run.clone();
            // A tool's panic is that call's failure, not the end of the run and of its record.
            let running = std::panic::AssertUnwindSafe(async move { run(arguments, context).await }).catch_unwind();
            running.unwrap_or_else(|_| Err(Fault::unknown_outcome("the tool panicked"))).boxed()
        });
        Self {
            name: name.into(),
            description: description.into(),
            parameters,
            defaults: None,
            timeout: None,
            is_idempotent: false,
            handler,
        }
    }

    /// Declares that running a call twice does no harm, so a failed one is retried with backoff.
    #[must_use]
    pub fn idempotent(self) -> Self {
        Self { is_idempotent: true, ..self }
    }

    /// The time for one try, in place of `tool_timeout`. The tool's future is dropped when it ends.
    #[must_use]
    pub fn timeout(self, timeout: impl Into<Seconds>) -> Self {
        Self { timeout: Some(timeout.into()), ..self }
    }

    /// Its schema with `default`s that the model is not shown. Two calls that differ only by leaving those out are the same call.
    #[must_use]
    pub fn defaults(self, schema: Value) -> Self {
        Self { defaults: Some(schema), ..self }
    }

    /// Its name.
    pub fn name(&self) -> &str {
        &self.name
    }
}

impl fmt::Debug for Tool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Tool")
            .field("name", &self.name)
            .field("is_idempotent", &self.is_idempotent)
            .finish_non_exhaustive()
    }
}

/// A type's JSON Schema, without references where it can be, since some providers cannot follow them.
pub(crate) fn schema_of<T: JsonSchema>() -> Value {
    let settings = SchemaSettings::draft2020_12()
        .with(|settings| (settings.inline_subschemas, settings.meta_schema) = (true, None));
    settings.into_generator().into_root_schema_for::<T>().to_value()
}

/// What a tool may want to know about the call that it serves.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct ToolContext {
    /// The same for every try of this call, and different for every other call. Pass it to an API as its idempotency key.
    pub key: String,
    /// The number of this try, from 1.
    pub attempt: u32,
    /// What the run was given for its tools and checks.
    #[serde(skip)]
    pub deps: crate::Deps,
}

/// What a tool returned.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct ToolOutput {
    /// What the model reads.
    pub text: String,
    /// What it sees.
    pub images: Vec<Image>,
}

impl ToolOutput {
    /// An output of text alone.
    pub fn new(text: impl Into<String>) -> Self {
        Self { text: text.into(), images: Vec::new() }
    }

    /// Adds a picture.
    #[must_use]
    pub fn image(mut self, image: Image) -> Self {
        self.images.push(image);
        self
    }
}

impl From<Value> for ToolOutput {
    fn from(value: Value) -> Self {
        let text = match value {
            Value::Null => String::new(),
            Value::String(text) => text,
            other => other.to_string(),
        };
        Self::new(text)
    }
}

/// A call that is about to run, with arguments that match the tool's schema.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct ToolRequest {
    /// The tool's name.
    pub name: String,
    /// The arguments.
    pub arguments: Value,
}

/// Whether a call may run.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Approval {
    /// It may.
    Allow,
    /// It may not, and the model is told this reason.
    Refuse(String),
}
