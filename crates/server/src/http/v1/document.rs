//! Makes the OpenAPI document from the routes and their types.

use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, SchemaGenerator};
use serde_json::{Map, Value, json};
use stockade_api::TOOLS;
use stockade_api::v1::ProblemBody;

use super::keys::{KEY_HEADER, MAX_KEY_BYTES};
use super::problem::STATUSES;
use super::route::{Keys, Route};
use super::shapes::JSON;

/// One route's part of the document, while it is filled in.
pub(super) struct Operation<'a> {
    /// For what is read, and for what is written.
    generators: &'a mut [SchemaGenerator; 2],
    parameters: Vec<Value>,
    fields: Value,
}

impl Operation<'_> {
    pub fn input_schema<T: JsonSchema>(&mut self) -> Value {
        self.generators[0].subschema_for::<T>().into()
    }

    pub fn output_schema<T: JsonSchema>(&mut self) -> Value {
        self.generators[1].subschema_for::<T>().into()
    }

    pub fn takes_query<T: JsonSchema>(&mut self) {
        let whole = T::json_schema(&mut self.generators[0]).to_value();
        for (name, schema) in whole["properties"].as_object().into_iter().flatten() {
            let mut schema = schema.as_object().cloned().unwrap_or_default();
            // A query has no null.
            schema.retain(|_, value| !value.is_null());
            if let Some(Value::Array(types)) = schema.get("type") {
                schema.insert("type".into(), types[0].clone());
            }
            let is_required =
                whole["required"].as_array().is_some_and(|all| all.iter().any(|each| each == name));
            self.parameters
                .push(json!({"name": name, "in": "query", "required": is_required, "schema": schema}));
        }
    }

    pub fn takes_body(&mut self, kind: &str, schema: Value) {
        self.fields["requestBody"] = json!({"content": {kind: {"schema": schema}}});
    }

    pub fn answers(&mut self, status: u16, meaning: &str, content: Option<(&str, Value)>) {
        self.fields["responses"][status.to_string()] = response(meaning, content);
    }
}

fn response(meaning: &str, content: Option<(&str, Value)>) -> Value {
    match content {
        Some((kind, schema)) => json!({"description": meaning, "content": {kind: {"schema": schema}}}),
        None => json!({"description": meaning}),
    }
}

pub(super) fn document(routes: &[Route]) -> Value {
    let settings = SchemaSettings::draft2020_12()
        .with(|settings| settings.definitions_path = "/components/schemas".into());
    let mut generators =
        [settings.clone().for_deserialize(), settings.for_serialize()].map(SchemaSettings::into_generator);
    let mut paths = json!({});
    for route in routes {
        paths[route.path()][route.method.as_str().to_ascii_lowercase()] = describe(route, &mut generators);
    }
    let problem = Value::from(generators[1].subschema_for::<ProblemBody>());
    let problems = STATUSES
        .map(|(status, meaning)| (status.to_string(), response(meaning, Some((JSON, problem.clone())))));
    let schemas: Map<_, _> =
        generators.iter_mut().flat_map(|generator| generator.take_definitions(true)).collect();
    let bearer = |description| json!({"type": "http", "scheme": "bearer", "description": description});
    json!({
        "openapi": "3.1.0",
        "info": {
            "title": "Stockade's sandbox API",
            "version": env!("CARGO_PKG_VERSION"),
            "description": "Sessions, jobs and files for programs. Later versions may add routes, fields and error codes.",
        },
        "paths": paths,
        "components": {
            "schemas": schemas,
            "responses": Map::from_iter(problems),
            "securitySchemes": {
                "token": bearer("The server's own token, or one from `stockade token create`."),
                "console": bearer("The console's token, which is a person's."),
            },
        },
    })
}

fn describe(route: &Route, generators: &mut [SchemaGenerator; 2]) -> Value {
    let token = if route.is_for_person { "console" } else { "token" };
    let fields = json!({"operationId": route.id, "summary": route.summary, "security": [{token: []}]});
    let path = route.path();
    let names = path.split('/').filter_map(|part| part.strip_prefix('{')?.strip_suffix('}'));
    let mut parameters: Vec<Value> = names
        .map(|name| json!({"name": name, "in": "path", "required": true, "schema": path_schema(name)}))
        .collect();
    parameters.extend((route.keys != Keys::Needless).then(|| json!({
        "name": KEY_HEADER,
        "in": "header",
        "description": "A repeat of the request with the same key does no work, and gets the first one's answer.",
        "schema": {"type": "string", "maxLength": MAX_KEY_BYTES},
    })));
    let mut operation = Operation { generators, parameters, fields };
    (route.describe)(&mut operation);
    let Operation { parameters, mut fields, .. } = operation;
    for (status, _) in STATUSES {
        fields["responses"][status.to_string()] = json!({"$ref": format!("#/components/responses/{status}")});
    }
    fields["parameters"] = parameters.into();
    fields
}

fn path_schema(name: &str) -> Value {
    match name {
        "job_id" => json!({"type": "integer", "minimum": 1}),
        "port" => json!({"type": "integer", "minimum": 1, "maximum": u16::MAX}),
        "tool" => json!({"type": "string", "enum": Vec::from_iter(TOOLS.iter().map(|tool| tool.name))}),
        _ => json!({"type": "string"}),
    }
}
