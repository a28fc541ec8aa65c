//! A settings file as text, edited in place so that comments and layout stay.

mod format;
mod json;
mod list;
mod toml;

use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::Error;
pub use format::Edit;
use format::Format;
pub(crate) use json::Json;

const BOM: &str = "\u{feff}";

pub(crate) struct Document {
    file: PathBuf,
    format: Box<dyn Format>,
    /// With no BOM, and with `\n` in place of `line_end`.
    text: String,
    bom: &'static str,
    line_end: &'static str,
    value: Value,
}

impl Document {
    pub fn parse(file: &Path, whole: &str, json: Json) -> Result<Self, Error> {
        let (bom, text) = whole.strip_prefix(BOM).map_or(("", whole), |rest| (BOM, rest));
        let is_crlf = text.contains('\n') && text.matches('\n').count() == text.matches("\r\n").count();
        let line_end = if is_crlf { "\r\n" } else { "\n" };
        let format: Box<dyn Format> =
            if file.extension() == Some("toml".as_ref()) { Box::new(toml::Toml) } else { Box::new(json) };
        let mut document =
            Self { file: file.into(), format, text: String::new(), bom, line_end, value: Value::Null };
        document.load(text.replace(line_end, "\n"))?;
        Ok(document)
    }

    fn load(&mut self, text: String) -> Result<(), Error> {
        self.value = self.format.parse(&text).map_err(|(offset, problem)| Error::Syntax {
            file: self.file.clone(),
            line: 1 + text.bytes().take(offset).filter(|&byte| byte == b'\n').count(),
            problem,
        })?;
        self.text = text;
        Ok(())
    }

    pub fn text(&self) -> String {
        format!("{}{}", self.bom, self.text.replace('\n', self.line_end))
    }

    /// It has no settings and no comments.
    pub fn is_blank(&self) -> bool {
        matches!(self.text.trim(), "" | "{}")
    }

    pub fn get(&self, key: &[impl AsRef<str>]) -> Option<&Value> {
        key.iter().try_fold(&self.value, |value, name| value.get(name.as_ref()))
    }

    pub fn source(&self, key: &[String]) -> Option<String> {
        self.format.source(&self.text, key)
    }

    /// Puts other text in place of all of it.
    pub fn replace(&mut self, whole: &str) -> Result<(), Error> {
        *self = Self::parse(&self.file, whole, Json::LENIENT)?;
        Ok(())
    }

    pub fn edit(&mut self, key: &[String], edit: Edit<'_>) -> Result<(), Error> {
        let edited = self.format.edit(&self.text, key, edit);
        self.load(edited.ok_or_else(|| self.misshapen(key, "a plain value"))?)
    }

    pub fn misshapen(&self, key: &[String], expected: &'static str) -> Error {
        Error::Shape { file: self.file.clone(), key: key.join("."), expected }
    }
}

#[cfg(test)]
mod tests;
