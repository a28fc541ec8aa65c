//! Reads a flow file, and gives each fault its line.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use serde::Serialize;
use serde_json::Value;
use stockade_api::{ErrorCode, Mode, Refusal};
use stockade_policy::image_named_in;
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::{Flow, Placement};

const MAX_BYTES: u64 = 4 << 20;

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Fault {
    pub line: Option<usize>,
    pub message: String,
}

impl Flow {
    /// Reads and checks a flow file. A refusal names each fault with its line.
    pub fn load(file: impl AsRef<Path>) -> Result<Self, Refusal> {
        read_flow(file.as_ref(), Mode::FullAccess, Placement::Here).map_err(|faults| {
            let lines: Vec<String> = faults.iter().map(|fault| fault.in_file(file.as_ref())).collect();
            Refusal::new(ErrorCode::InvalidConfig, lines.join("\n"))
        })
    }
}

impl Fault {
    pub fn in_file(&self, file: &Path) -> String {
        let line = self.line.map(|line| format!(", line {line}")).unwrap_or_default();
        format!("{}{line}: {}", file.display(), self.message)
    }
}

/// `mode` is the host's.
pub fn read_flow(file: &Path, mode: Mode, placement: Placement) -> Result<Flow, Vec<Fault>> {
    let text = read_text(file)
        .map_err(|error| vec![Fault { line: None, message: format!("it cannot be read: {error}") }])?;
    let line_of = |offset: usize| text.bytes().take(offset).filter(|&byte| byte == b'\n').count() + 1;
    let malformed = |error: toml::de::Error| {
        vec![Fault {
            line: error.span().map(|span| line_of(span.start)),
            message: format!("{:.500}", error.message()),
        }]
    };
    let mut flow: Flow = toml::from_str(&text).map_err(malformed)?;
    flow.file = file.canonicalize().ok();

    let mut faults = Vec::new();
    for (index, step) in flow.steps.iter_mut().enumerate() {
        if let Some(Value::String(path)) = &step.schema {
            let schema = read_schema(&file.with_file_name(path));
            let schema = schema.map_err(|message| faults.push((format!("steps/{index}/schema"), message)));
            step.schema = Some(schema.unwrap_or(true.into()));
        }
    }
    let whole_path = flow.file.clone().unwrap_or_else(|| file.into());
    for image in flow.steps.iter_mut().map(|step| &mut step.image).chain([&mut flow.image]).flatten() {
        *image = image_named_in(&whole_path, image.trim());
    }
    let document = Spanned::new(0..0, DeValue::Table(DeTable::parse(&text).map_err(malformed)?.into_inner()));
    if flow.uses_model() && document.get_ref().get("budget_usd").is_none() {
        faults.push((String::new(), "missing field `budget_usd`: a flow with a model needs a budget".into()));
    }
    faults.extend(super::faults(&flow, mode, placement));
    if faults.is_empty() {
        return Ok(flow);
    }
    let locate = |(place, message): (String, String)| {
        let nearest = place.split('/').fold(&document, |value, key| {
            value
                .get_ref()
                .get(key)
                .or_else(|| value.get_ref().get(key.parse::<usize>().ok()?))
                .unwrap_or(value)
        });
        Fault { line: Some(line_of(nearest.span().start)), message }
    };
    let mut faults: Vec<Fault> = faults.into_iter().take(100).map(locate).collect();
    faults.sort_by_key(|fault| fault.line);
    Err(faults)
}

pub fn read_schema(file: &Path) -> Result<Value, String> {
    let parse = |text: String| Ok(serde_json::from_str(text.trim_start_matches('\u{feff}'))?);
    read_text(file)
        .and_then(parse)
        .map_err(|error| format!("the schema {} cannot be read: {error}", file.display()))
}

fn read_text(file: &Path) -> io::Result<String> {
    let text = io::read_to_string(File::open(file)?.take(MAX_BYTES + 1))?;
    if text.len() as u64 > MAX_BYTES {
        Err(io::Error::other("it is over 4 MiB"))
    } else {
        Ok(text.replace("\r\n", "\n"))
    }
}
