//! A tool's parameters, read from the type of its arguments, and the check of a model's JSON against them. That
//! forgives the ways in which models spell values.

use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

use crate::json_size::check_json_size;
use crate::refusal::Refusal;

#[derive(Debug)]
enum Kind {
    Text,
    Count,
    /// A number for which 0 has a meaning.
    Position,
    Port,
    Amount,
    Flag,
    List,
    OneOf(Vec<String>),
}

impl Kind {
    fn of(schema: &Value) -> Self {
        // That of an `Option` is a list, with "null" in it.
        let is = |name: &str| schema["type"] == name || items(&schema["type"]).any(|each| each == name);
        match keywords(schema) {
            choices if !choices.is_empty() => Self::OneOf(choices),
            _ if schema["format"] == "uint16" => Self::Port,
            _ if schema["x-takes-zero"] == true => Self::Position,
            _ if is("integer") => Self::Count,
            _ if is("number") => Self::Amount,
            _ if is("boolean") => Self::Flag,
            _ if is("array") => Self::List,
            _ => Self::Text,
        }
    }
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

/// The words that an enum's schema allows, however deep in unions they lie.
fn keywords(schema: &Value) -> Vec<String> {
    let own = items(&schema["enum"]).chain([&schema["const"]]).filter_map(Value::as_str).map(String::from);
    own.chain(items(&schema["anyOf"]).chain(items(&schema["oneOf"])).flat_map(keywords)).collect()
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Presence {
    Required,
    Optional,
    /// Always accepted, and in the schema only where more access can be had.
    Widening,
}

/// Both the schema and the check are made from these, so they cannot disagree.
#[derive(Debug)]
pub(crate) struct Parameter {
    pub name: String,
    kind: Kind,
    pub presence: Presence,
    description: String,
}

/// In the order of the fields.
pub(crate) fn parameters_of<T: JsonSchema>() -> Vec<Parameter> {
    let mut generator =
        SchemaSettings::default().with(|settings| settings.inline_subschemas = true).into_generator();
    let schema = T::json_schema(&mut generator).to_value();
    let parameter = |(name, property): (&String, &Value)| Parameter {
        name: name.clone(),
        kind: Kind::of(property),
        presence: match items(&schema["required"]).any(|required| required == name) {
            true => Presence::Required,
            false if property["x-widening"] == true => Presence::Widening,
            false => Presence::Optional,
        },
        description: property["description"].as_str().unwrap_or_default().into(),
    };
    schema["properties"].as_object().into_iter().flatten().map(parameter).collect()
}

/// A JSON Schema with no unions and no references, which some model APIs reject.
pub(crate) fn schema_of(parameters: &[Parameter], can_widen: bool) -> Map<String, Value> {
    let listed = parameters.iter().filter(|parameter| can_widen || parameter.presence != Presence::Widening);
    let properties: Map<_, _> =
        listed.map(|parameter| (parameter.name.clone(), parameter.schema())).collect();
    let required = parameters.iter().filter(|parameter| parameter.presence == Presence::Required);
    let required: Vec<_> = required.map(|parameter| &*parameter.name).collect();

    let mut schema =
        Map::from_iter([("type".into(), "object".into()), ("properties".into(), properties.into())]);
    if !required.is_empty() {
        schema.insert("required".into(), required.into());
    }
    schema
}

/// For a tool that is not in the catalog, whose arguments are `T`.
pub fn flat_schema<T: JsonSchema>() -> Map<String, Value> {
    schema_of(&parameters_of::<T>(), false)
}

/// Takes the arguments of such a tool as a model wrote them.
pub fn read_arguments<T: JsonSchema + DeserializeOwned>(tool: &str, arguments: Value) -> Result<T, Refusal> {
    let checked = check_arguments(tool, &parameters_of::<T>(), arguments)?;
    serde_json::from_value(checked.into()).map_err(|error| Refusal::invalid(format!("{tool}: {error}.")))
}

impl Parameter {
    fn schema(&self) -> Value {
        let mut schema = match &self.kind {
            Kind::Text => json!({"type": "string"}),
            Kind::Count | Kind::Position | Kind::Port => json!({"type": "integer"}),
            Kind::Amount => json!({"type": "number"}),
            Kind::Flag => json!({"type": "boolean"}),
            Kind::List => json!({"type": "array", "items": {"type": "string"}}),
            Kind::OneOf(choices) => json!({"type": "string", "enum": choices}),
        };
        if !self.description.is_empty() {
            schema["description"] = self.description.as_str().into();
        }
        schema
    }

    /// `None` for a value that means "not given".
    fn normalize(&self, value: Value) -> Result<Option<Value>, Refusal> {
        let is_blank = |value: &Value| match value {
            Value::Null => true,
            _ if self.presence == Presence::Required => false,
            Value::String(text) => text.is_empty(),
            Value::Array(items) => items.is_empty(),
            _ => value.as_f64() == Some(0.0) && !matches!(self.kind, Kind::Position),
        };
        let value = match (&self.kind, value) {
            (Kind::Flag | Kind::OneOf(_), Value::String(keyword)) => keyword.to_ascii_lowercase().into(),
            (_, value) => value,
        };
        let value = match (&self.kind, value) {
            (
                Kind::Count | Kind::Position | Kind::Port | Kind::Amount | Kind::Flag | Kind::List,
                Value::String(text),
            ) => {
                check_json_size(text.as_bytes())?;
                serde_json::from_str(&text).unwrap_or(Value::String(text))
            }
            (_, value) => value,
        };
        if is_blank(&value) {
            return Ok(None);
        }
        let expected = match (&self.kind, &value) {
            (Kind::Text, Value::String(_)) | (Kind::Flag, Value::Bool(_)) => return Ok(Some(value)),
            (Kind::List, Value::Array(items)) if items.iter().all(Value::is_string) => {
                return Ok(Some(value));
            }
            (Kind::OneOf(choices), Value::String(text)) if choices.contains(text) => {
                return Ok(Some(value));
            }
            (Kind::Count | Kind::Position, _) => match whole_number(&value) {
                Some(number) => return Ok(Some(number.into())),
                None => "a whole number, zero or more".into(),
            },
            (Kind::Port, _) => match whole_number(&value).filter(|&number| number <= u16::MAX.into()) {
                Some(number) => return Ok(Some(number.into())),
                None => "a port, from 1 to 65535".into(),
            },
            (Kind::Amount, _) if value.as_f64() > Some(0.0) => return Ok(Some(value)),
            (Kind::Amount, _) => "a number above zero".into(),
            (Kind::Text, _) => "a string".into(),
            (Kind::Flag, _) => "true or false".into(),
            (Kind::List, _) => "a list of strings".into(),
            (Kind::OneOf(choices), _) => format!("one of {}", choices.join(", ")),
        };
        Err(Refusal::invalid(format!("`{}` must be {expected}, not {:.80}.", self.name, value.to_string())))
    }
}

fn whole_number(value: &Value) -> Option<u64> {
    value
        .as_u64()
        .or_else(|| value.as_f64().filter(|number| *number >= 0.0 && number.fract() == 0.0).map(|n| n as u64))
}

/// Returns those that were given, each spelled as its type reads it.
pub(crate) fn check_arguments(
    tool: &str,
    parameters: &[Parameter],
    arguments: Value,
) -> Result<Map<String, Value>, Refusal> {
    let given = match arguments {
        Value::Object(given) => given,
        Value::Null => Map::new(),
        _ => return Err(Refusal::invalid(format!("The arguments of {tool} must be a JSON object."))),
    };
    let mut checked = Map::new();
    for (name, value) in given {
        let Some(parameter) = parameters.iter().find(|parameter| parameter.name == name) else {
            let listed = parameters.iter().filter(|parameter| parameter.presence != Presence::Widening);
            let names = listed.map(|parameter| &*parameter.name).collect::<Vec<_>>().join(", ");
            let names = if names.is_empty() { "none" } else { &names };
            return Err(Refusal::invalid(format!("{tool} has no argument `{name:.80}`. It takes: {names}.")));
        };
        checked.extend(parameter.normalize(value)?.map(|value| (name, value)));
    }
    let mut required = parameters.iter().filter(|parameter| parameter.presence == Presence::Required);
    if let Some(missing) = required.find(|parameter| !checked.contains_key(&parameter.name)) {
        return Err(Refusal::invalid(format!("{tool} needs the argument `{}`.", missing.name)));
    }
    Ok(checked)
}
