//! What each client needs in order to run whole inside the sandbox: where its model is, and its key.
//!
//! Only the user's own variables, settings and arguments are read. A project's file could send the key anywhere.

pub(crate) mod claude;
pub(crate) mod codex;
pub(crate) mod gemini;
pub(crate) mod opencode;

use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::document::{Document, Json};
use crate::{Error, Terminal, files};

#[derive(Default)]
pub struct Wrapping {
    pub routes: Vec<Route>,
    /// Why its login cannot be added at the gate, and what to do about that.
    pub obstacle: Option<String>,
    pub variables: Vec<(&'static str, String)>,
    /// They come before the user's.
    pub arguments: Vec<String>,
    /// A script that fits the session's copy of its settings to a person at a terminal.
    pub first_start: Option<&'static str>,
    /// The arguments with which it continues its latest conversation.
    pub resume: &'static str,
    /// Those of its files that it cannot do without.
    pub settings: Vec<PathBuf>,
}

/// A model's API.
pub struct Route {
    pub url: String,
    /// A model on this machine may need none.
    pub key: Option<Key>,
}

pub struct Key {
    /// Where the client looks for it.
    pub variable: String,
    pub value: String,
}

pub(crate) type Wrap = fn(&Terminal, &[String]) -> Result<Wrapping, Error>;

impl Wrapping {
    /// Returns the file's content, or null if there is none.
    fn read_settings(&mut self, file: PathBuf) -> Result<Value, Error> {
        let settings = read(&file);
        self.settings.push(file);
        settings
    }

    fn add_route(&mut self, url: impl Into<String>, keys: impl IntoIterator<Item = Key>) {
        let url = url.into();
        self.routes.extend(keys.into_iter().map(|key| Route { url: url.clone(), key: Some(key) }));
    }

    /// The first one stands.
    fn obstruct(&mut self, obstacle: impl Into<String>) {
        self.obstacle.get_or_insert_with(|| obstacle.into());
    }
}

impl Key {
    fn new(variable: &str, value: Option<impl Into<String>>) -> Option<Self> {
        let value = value.map(Into::into).filter(|value: &String| !value.trim().is_empty())?;
        Some(Self { variable: variable.into(), value })
    }

    fn of(terminal: &Terminal, variable: &str) -> Option<Self> {
        Self::new(variable, terminal.variable(variable))
    }
}

fn read(file: &Path) -> Result<Value, Error> {
    let Some(text) = files::read(file)? else { return Ok(Value::Null) };
    Ok(Document::parse(file, &text, Json::LENIENT)?.get(&[""; 0]).cloned().unwrap_or_default())
}

/// What is given for an option, as `-m x` or `--model=x`, in order.
fn values_of<'a>(arguments: &'a [String], names: [&'a str; 2]) -> impl Iterator<Item = &'a str> {
    let options = arguments.iter().take_while(|word| *word != "--").enumerate();
    options.filter_map(move |(at, word)| match word.split_once('=') {
        Some((name, value)) => names.contains(&name).then_some(value),
        None => arguments.get(at + 1).filter(|_| names.contains(&&**word)).map(String::as_str),
    })
}

/// Tables are joined, and otherwise `upper` wins.
fn lay_over(lower: &mut Value, upper: Value) {
    match (lower, upper) {
        (Value::Object(lower), Value::Object(upper)) => upper
            .into_iter()
            .for_each(|(name, value)| lay_over(lower.entry(name).or_insert(Value::Null), value)),
        (_, Value::Null) => {}
        (lower, upper) => *lower = upper,
    }
}

fn in_plain_text(place: &str, variable: &str) -> String {
    format!(
        "Its key stands in {place}, where the agent could read it. Take it out, and set the variable {variable} instead."
    )
}

/// A login that the client renews by itself sends its secret in a request's body, and gets a new one in the answer.
fn renewed_login(account: &str, variable: &str) -> String {
    format!(
        "It is logged in with {account}, whose tokens it has to hold in order to renew them. Set the variable {variable}."
    )
}

fn no_key(variable: &str) -> String {
    format!("No key was found. Set the variable {variable}.")
}
