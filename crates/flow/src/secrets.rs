//! The values that only Stockade's own requests may carry: the API key, and what remote servers are sent.

use serde_json::Value;
use stockade_toolbox::Toolbox;

/// A shorter value is a placeholder for a local server, and would match ordinary words.
const SHORTEST: usize = 8;

/// Each is a variable's name and its value.
#[derive(Clone, Default)]
pub struct Secrets(Vec<(String, String)>);

impl Secrets {
    /// Returns the variable's value, which is empty if it is not set.
    pub fn read(&mut self, toolbox: &Toolbox, name: &str) -> String {
        let value = toolbox.variable(name).unwrap_or_default().to_string_lossy().trim().to_owned();
        self.0.push((name.into(), value.clone()));
        // Masking a value first would leave the rest of a longer one that holds it.
        self.0.sort_by_key(|(_, value)| std::cmp::Reverse(value.len()));
        value
    }

    /// Keeps them from commands, and has output and files masked as they are for any secret.
    pub fn hidden_from(&self, toolbox: &Toolbox) -> Toolbox {
        let toolbox = toolbox.withholding(|name, value| {
            self.0.iter().any(|(own, _)| own == name) || self.telling().any(|(_, own)| value.contains(own))
        });
        self.telling().fold(toolbox, |toolbox, (name, value)| toolbox.masking(name, value))
    }

    pub fn mask(&self, text: &str) -> String {
        self.telling()
            .fold(text.into(), |text, (name, value)| text.replace(value, &format!("[secret:{name}]")))
    }

    /// Masks each string in it, and the names of its fields.
    pub fn mask_within(&self, value: &mut Value) {
        match value {
            Value::String(text) => *text = self.mask(text),
            Value::Array(elements) => elements.iter_mut().for_each(|value| self.mask_within(value)),
            Value::Object(fields) => {
                fields.values_mut().for_each(|field| self.mask_within(field));
                *fields = std::mem::take(fields)
                    .into_iter()
                    .map(|(name, field)| (self.mask(&name), field))
                    .collect();
            }
            _ => {}
        }
    }

    fn telling(&self) -> impl Iterator<Item = &(String, String)> {
        self.0.iter().filter(|(_, value)| value.len() >= SHORTEST)
    }
}
