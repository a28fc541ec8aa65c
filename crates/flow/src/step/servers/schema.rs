//! Turns a tool's schema into one that every model API takes.
//!
//! One schema that an API refuses fails the whole request, and a gateway may lead to any of them. The result
//! can allow more than the original, which the server still checks the arguments against.

use std::collections::{BTreeMap, HashMap};

use serde_json::{Map, Value, json};

type Schema = Map<String, Value>;

/// Of a tool or an argument.
const MAX_NAME: usize = 64;
/// Bounds the work on a schema whose references loop or fan out.
const MAX_PARTS: usize = 256;
const REFUSED_AT_TOP: [&str; 8] = ["allOf", "anyOf", "oneOf", "not", "enum", "const", "$ref", "$schema"];

pub(crate) struct Adapted {
    pub schema: Schema,
    /// For the description: what the schema no longer says.
    pub advice: Vec<String>,
    pub renamed: Renamed,
}

/// The server's names for arguments, by those that the model was given.
#[derive(Default)]
pub(crate) struct Renamed(BTreeMap<String, String>);

impl Renamed {
    pub fn restore(&self, arguments: Schema) -> Schema {
        arguments
            .into_iter()
            .map(|(name, value)| (self.0.get(&name).cloned().unwrap_or(name), value))
            .collect()
    }

    fn offered<'a>(&'a self, own: &'a str) -> &'a str {
        self.0.iter().find(|(_, name)| *name == own).map_or(own, |(offered, _)| offered)
    }
}

pub(crate) fn adapt(original: &Schema) -> Adapted {
    let root = Value::from(original.clone());
    let mut flattener = Flattener { root: &root, parts_left: MAX_PARTS, choices: Vec::new() };
    let flat = flattener.flatten(&root);
    let renamed = rename(&flat.names());

    let mut schema = original.clone();
    schema.retain(|keyword, _| !REFUSED_AT_TOP.contains(&keyword.as_str()) && keyword != "required");
    schema.insert("type".into(), "object".into());
    let properties = flat.properties.iter().map(|(name, forms)| {
        let form = match &forms[..] {
            _ if !forms.iter().all(|form| form.is_object()) => json!({}),
            [only] => (*only).clone(),
            _ => json!({"anyOf": forms}),
        };
        (renamed.offered(name), form)
    });
    schema.insert("properties".into(), properties.collect());
    if !flat.required.is_empty() {
        schema.insert("required".into(), flat.required.iter().map(|name| renamed.offered(name)).collect());
    }
    let mut schema = Value::from(schema);
    mend_references(&mut schema, &root);
    visit(&mut schema, &mut |part| {
        // Anthropic takes only draft 2020-12, in which some keywords of older drafts have another form.
        part.retain(|keyword, value| jsonschema::draft202012::meta::is_valid(&json!({keyword: value})));
        // OpenAI refuses an array that does not say what it holds.
        let is_array = |kind: &Value| {
            kind == "array" || kind.as_array().is_some_and(|kinds| kinds.contains(&"array".into()))
        };
        if part.get("type").is_some_and(is_array) {
            part.entry("items").or_insert(json!({}));
        }
        // Gemini refuses a required name that the same schema does not list.
        let required = part.get("required").and_then(Value::as_array).cloned().unwrap_or_default();
        for name in required.iter().filter_map(Value::as_str) {
            if let Value::Object(listed) = part.entry("properties").or_insert(json!({})) {
                listed.entry(name).or_insert(json!({}));
            }
        }
    });
    let advice = flattener.choices.iter().filter_map(|choice| describe_choice(choice, &renamed)).collect();
    Adapted { schema: serde_json::from_value(schema).unwrap_or_default(), advice, renamed }
}

/// `name` itself, unless it is too long or taken. Then it is cut, and ends in a number from `number` on.
pub(super) fn unique(name: String, mut number: usize, is_taken: impl Fn(&str) -> bool) -> String {
    let mut unique = name.clone();
    while !(1..=MAX_NAME).contains(&unique.len()) || is_taken(&unique) {
        let room = (MAX_NAME - 1 - number.to_string().len()).min(56);
        (unique, number) = (format!("{name:.room$}_{number}"), number + 1);
    }
    unique
}

/// The arguments of a schema and of all its parts.
#[derive(Clone, Default)]
struct Flat<'a> {
    /// Each with the forms that the parts give it.
    properties: Vec<(&'a str, Vec<&'a Value>)>,
    required: Vec<&'a str>,
}

impl<'a> Flat<'a> {
    /// The required ones first.
    fn names(&self) -> Vec<&'a str> {
        let mut names = self.required.clone();
        add_new(&mut names, self.properties.iter().map(|(name, _)| *name).collect());
        names
    }

    fn add(&mut self, other: Self) {
        for (name, forms) in other.properties {
            match self.properties.iter_mut().find(|(own, _)| *own == name) {
                Some((_, known)) => add_new(known, forms),
                None => self.properties.push((name, forms)),
            }
        }
        add_new(&mut self.required, other.required);
    }
}

fn add_new<T: PartialEq>(known: &mut Vec<T>, more: Vec<T>) {
    for each in more {
        if !known.contains(&each) {
            known.push(each);
        }
    }
}

struct Flattener<'a> {
    root: &'a Value,
    parts_left: usize,
    /// The alternatives of each `anyOf` and `oneOf`.
    choices: Vec<Vec<Flat<'a>>>,
}

impl<'a> Flattener<'a> {
    fn flatten(&mut self, schema: &'a Value) -> Flat<'a> {
        let Some(left) = self.parts_left.checked_sub(1) else { return Flat::default() };
        self.parts_left = left;
        let list = |keyword: &str| schema[keyword].as_array().into_iter().flatten();
        let properties = schema["properties"].as_object().into_iter().flatten();
        let mut flat = Flat {
            properties: properties.map(|(name, form)| (name.as_str(), vec![form])).collect(),
            required: list("required").filter_map(Value::as_str).collect(),
        };
        let target = schema["$ref"].as_str().and_then(|reference| resolve(self.root, reference));
        for part in list("allOf").chain(target) {
            flat.add(self.flatten(part));
        }
        for keyword in ["anyOf", "oneOf"] {
            let alternatives: Vec<Flat<'a>> = list(keyword).map(|part| self.flatten(part)).collect();
            for mut alternative in alternatives.clone() {
                alternative
                    .required
                    .retain(|name| alternatives.iter().all(|other| other.required.contains(name)));
                flat.add(alternative);
            }
            self.choices.extend((alternatives.len() > 1).then_some(alternatives));
        }
        flat
    }
}

/// As in `The arguments take one of these forms: {kind="file", path} or {kind="url", url, depth?}.`
fn describe_choice(alternatives: &[Flat<'_>], renamed: &Renamed) -> Option<String> {
    let describe = |flat: &Flat<'_>| {
        let argument = |name: &&str| {
            let form =
                flat.properties.iter().find(|(own, _)| own == name).and_then(|(_, forms)| forms.first());
            let fixed = form.and_then(|form| {
                form.get("const").or(form["enum"].get(0).filter(|_| form["enum"].get(1).is_none()))
            });
            let optional = if flat.required.contains(name) { "" } else { "?" };
            format!(
                "{}{optional}{}",
                renamed.offered(name),
                fixed.map(|value| format!("={value}")).unwrap_or_default()
            )
        };
        format!("{{{}}}", flat.names().iter().map(argument).collect::<Vec<_>>().join(", "))
    };
    let mut forms = Vec::new();
    add_new(&mut forms, alternatives.iter().map(describe).collect());
    (forms.len() > 1).then(|| format!("The arguments take one of these forms: {}.", forms.join(" or ")))
}

/// Anthropic takes only plain names for arguments.
fn rename(names: &[&str]) -> Renamed {
    let mut renamed = Renamed::default();
    for name in names {
        let plain =
            name.replace(|letter: char| !letter.is_ascii_alphanumeric() && !"_.-".contains(letter), "_");
        if plain != *name || !(1..=MAX_NAME).contains(&name.len()) {
            let is_taken = |new: &str| renamed.0.contains_key(new) || names.contains(&new);
            renamed.0.insert(unique(plain, 1, is_taken), (*name).into());
        }
    }
    renamed
}

fn resolve<'a>(root: &'a Value, reference: &str) -> Option<&'a Value> {
    root.pointer(reference.strip_prefix('#')?)
}

/// A reference into a part that is gone gets a copy of its target, under `$defs`.
fn mend_references(schema: &mut Value, original: &Value) {
    let (before, mut names, mut waiting) = (schema.clone(), HashMap::<String, String>::new(), Vec::new());
    let mut mend = |part: &mut Value, waiting: &mut Vec<(String, Value)>| {
        visit(part, &mut |part| {
            let Some(Value::String(reference)) = part.get_mut("$ref") else { return };
            let Some(target) = resolve(original, reference).filter(|_| resolve(&before, reference).is_none())
            else {
                return;
            };
            let number = names.len();
            if number >= MAX_PARTS && !names.contains_key(reference) {
                return drop(part.remove("$ref"));
            }
            let name = names.entry(reference.clone()).or_insert_with(|| {
                let name = unique(format!("moved{number}"), 1, |name| before["$defs"].get(name).is_some());
                waiting.push((name.clone(), target.clone()));
                name
            });
            *reference = format!("#/$defs/{name}");
        })
    };
    mend(schema, &mut waiting);
    let mut definitions = schema["$defs"].as_object().cloned().unwrap_or_default();
    while let Some((name, mut copy)) = waiting.pop() {
        mend(&mut copy, &mut waiting);
        definitions.insert(name, copy);
    }
    if !definitions.is_empty() {
        schema["$defs"] = definitions.into();
    }
}

/// Calls `change` for each schema inside this one and then for itself, and not for data such as a `default`.
fn visit(schema: &mut Value, change: &mut impl FnMut(&mut Schema)) {
    match schema {
        Value::Array(parts) => parts.iter_mut().for_each(|part| visit(part, change)),
        Value::Object(keywords) => {
            for (keyword, value) in keywords.iter_mut() {
                match (keyword.as_str(), value) {
                    ("default" | "examples" | "const" | "enum", _) => {}
                    (
                        "properties" | "patternProperties" | "dependentSchemas" | "$defs" | "definitions",
                        Value::Object(named),
                    ) => named.values_mut().for_each(|part| visit(part, change)),
                    (_, value) => visit(value, change),
                }
            }
            change(keywords);
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn adapted(schema: &Value) -> (Value, Adapted) {
        let adapted = adapt(schema.as_object().unwrap());
        (adapted.schema.clone().into(), adapted)
    }

    #[test]
    fn a_plain_schema_stays_as_it_is() {
        let list = json!({"type": "array", "items": {"$ref": "#/$defs/a"}, "default": {"type": "array"}});
        let schema = json!({
            "type": "object", "properties": {"anyOf": list}, "required": ["anyOf"],
            "additionalProperties": false, "$defs": {"a": {"anyOf": [{"type": "string"}, {"type": "null"}]}},
        });
        assert_eq!(adapted(&schema).0, schema);
    }

    #[test]
    fn what_fitted_the_original_fits_the_result_and_types_are_still_checked() {
        let original = json!({
            "allOf": [{"$ref": "#/$defs/common"}],
            "oneOf": [
                {"properties": {"kind": {"const": "file"}, "path": {"type": "string"}}, "required": ["kind", "path"]},
                {"properties": {"kind": {"enum": ["url"]}, "url": {"$ref": "#/oneOf/0/properties/path"}}, "required": ["kind"]},
            ],
            "$defs": {"common": {"properties": {"id": {"type": "integer"}}, "required": ["id"]}},
        });
        let (schema, adapted) = adapted(&original);
        let fits = |schema: &Value, value: &Value| jsonschema::validator_for(schema).unwrap().is_valid(value);
        for good in
            [json!({"id": 1, "kind": "file", "path": "p"}), json!({"id": 1, "kind": "url", "url": "u"})]
        {
            assert!(fits(&original, &good) && fits(&schema, &good), "{schema}");
        }
        for bad in
            [json!({"kind": "url"}), json!({"id": 1, "kind": "x"}), json!({"id": 1, "kind": "url", "url": 2})]
        {
            assert!(!fits(&schema, &bad), "{schema}");
        }
        assert_eq!(
            adapted.advice,
            [r#"The arguments take one of these forms: {kind="file", path} or {kind="url", url?}."#]
        );
    }

    #[test]
    fn only_the_keywords_that_todays_draft_refuses_are_dropped() {
        let old = json!({"$schema": "http://json-schema.org/draft-04/schema#", "properties": {
            "size": {"type": "number", "minimum": 0, "exclusiveMinimum": true, "required": true},
            "pair": {"type": "array", "items": [{"type": "string"}, {"type": "any"}]},
            "bare": "string",
        }});
        let properties = json!({"size": {"type": "number", "minimum": 0}, "pair": {"type": "array", "items": {}}, "bare": {}});
        assert_eq!(adapted(&old).0, json!({"type": "object", "properties": properties}));
    }

    #[test]
    fn a_required_name_is_listed_at_any_depth() {
        let original = json!({"required": ["a b"], "properties": {"edit": {"required": ["path"]}}});
        let properties = json!({"edit": {"required": ["path"], "properties": {"path": {}}}, "a_b": {}});
        assert_eq!(
            adapted(&original).0,
            json!({"type": "object", "required": ["a_b"], "properties": properties})
        );
    }

    #[test]
    fn odd_names_are_replaced_and_restored() {
        let long = "x".repeat(70);
        let (schema, adapted) = adapted(
            &json!({"properties": {"$top": {}, "_top": {}, "": {}, &long: {}}, "required": ["$top"]}),
        );
        assert_eq!(schema["required"], json!(["_top_1"]));
        let offered = schema["properties"].as_object().unwrap();
        assert!(offered.keys().all(|name| (1..=MAX_NAME).contains(&name.len())));
        assert!(adapted.renamed.restore(offered.clone()).keys().eq(["$top", "_top", "", &long]));
    }

    #[test]
    fn loops_and_nonsense_still_give_an_object() {
        for schema in [
            json!({"allOf": [{"$ref": "#"}, {"$ref": "#"}], "anyOf": [{"$ref": "#"}, {"$ref": "#/gone"}]}),
            json!({"type": 1, "properties": [], "required": {}, "oneOf": [true, 2], "$ref": 3}),
        ] {
            assert_eq!(adapted(&schema).0, json!({"type": "object", "properties": {}}));
        }
    }
}
