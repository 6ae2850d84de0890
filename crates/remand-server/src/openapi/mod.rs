//! Routes that describe themselves. Each is added to the router and to the OpenAPI document in one
//! step, so the two cannot disagree on what there is.

pub(crate) mod operations;

use std::sync::Arc;

use axum::Router;
use axum::handler::Handler;
use axum::routing::{MethodFilter, get, on};
use bytes::Bytes;
use http::{Method, StatusCode};
use schemars::SchemaGenerator;
use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use serde_json::{Value, json};

use crate::{App, reply};

/// One method on one path, as OpenAPI describes it.
pub(crate) struct Operation {
    pub method: Method,
    /// With parameters in braces, as both the router and OpenAPI write them.
    pub path: &'static str,
    pub id: &'static str,
    pub summary: &'static str,
    /// The JSON Schema of the body, if it takes one.
    pub request: Option<Value>,
    /// The JSON Schema of a success.
    pub response: Value,
    /// Its own errors, beside those of access.
    pub errors: &'static [(u16, &'static str)],
}

const ACCESS_ERRORS: &[(u16, &str)] =
    &[(401, "The key is missing or wrong"), (403, "The request came from another site")];

pub(crate) struct Api {
    router: Router<Arc<App>>,
    paths: Value,
    /// Collects the schema of each Rust type that an operation refers to.
    components: SchemaGenerator,
}

impl Default for Api {
    fn default() -> Self {
        let mut settings = SchemaSettings::draft2020_12().for_serialize().with_transform(RecursiveTransform(unlink));
        settings.definitions_path = "/components/schemas".into();
        Self { router: Router::new(), paths: Value::Null, components: settings.into_generator() }
    }
}

/// Turns the rustdoc links in a description into plain code spans.
fn unlink(schema: &mut schemars::Schema) {
    if let Some(Value::String(description)) = schema.get_mut("description") {
        *description = description.replace("[`", "`").replace("`]", "`");
    }
}

impl Api {
    pub(crate) fn route<T: 'static>(
        mut self,
        describe: fn(&mut SchemaGenerator) -> Operation,
        handler: impl Handler<T, Arc<App>>,
    ) -> Self {
        let Operation { method, path, id, summary, request, response, errors } = describe(&mut self.components);
        let content = |schema: Value| json!({"application/json": {"schema": schema}});
        let names = path.split('/').filter_map(|segment| segment.strip_prefix('{')?.strip_suffix('}'));
        let parameters: Value = names
            .map(|name| json!({"name": name, "in": "path", "required": true, "schema": {"type": "string"}}))
            .collect();

        let described = &mut self.paths[path][method.as_str().to_lowercase()];
        *described = json!({"operationId": id, "summary": summary, "parameters": parameters});
        described["responses"]["200"] = json!({"description": "Success", "content": content(response)});
        for (status, description) in errors.iter().chain(ACCESS_ERRORS) {
            described["responses"][status.to_string()] =
                json!({"description": description, "content": content(json!({"$ref": "#/components/schemas/Error"}))});
        }
        if let Some(request) = request {
            described["requestBody"] = json!({"required": true, "content": content(request)});
        }
        self.router = self.router.route(path, on(MethodFilter::try_from(method).unwrap_or(MethodFilter::GET), handler));
        self
    }

    /// The routes, with `/openapi.json` among them.
    pub(crate) fn into_router(mut self) -> Router<Arc<App>> {
        let text = json!({"type": "string"});
        let error = json!({"type": "object", "required": ["message", "code"], "properties": {"message": text, "code": text, "type": text}});
        let mut schemas = Value::from(self.components.take_definitions(true));
        schemas["Error"] = json!({"type": "object", "required": ["error"], "properties": {"error": error}});
        let document = json!({
            "openapi": "3.1.0",
            "info": {"title": "Remand", "version": env!("CARGO_PKG_VERSION"), "description": "The gateway's routes follow OpenAI's and Anthropic's own specifications."},
            "paths": self.paths,
            "security": [{"bearer": []}, {"apiKey": []}],
            "components": {
                "securitySchemes": {"bearer": {"type": "http", "scheme": "bearer"}, "apiKey": {"type": "apiKey", "in": "header", "name": "x-api-key"}},
                "schemas": schemas,
            },
        });
        let document = Bytes::from(document.to_string());
        self.router.route("/openapi.json", get(async move || reply::with_body(StatusCode::OK, reply::JSON, document)))
    }
}
