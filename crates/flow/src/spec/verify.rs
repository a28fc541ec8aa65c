//! The checks that decide whether a step is done.

use regex::{Regex, RegexBuilder};
use serde_json::Value;

use super::template::{as_text, bind_in_script, fill};

#[derive(Debug)]
pub(crate) enum Verify {
    Contains(String),
    NotContains(String),
    Matches(Regex),
    File(String),
    Run(Script),
    Judge(String),
}

/// A script of the flow's. The item reaches it only through variables.
#[derive(Debug)]
pub(crate) struct Script {
    pub text: String,
    pub env: Vec<String>,
}

impl Script {
    /// With no item, it only checks where the placeholders stand.
    pub fn parse(template: &str, item: Option<&Value>) -> Result<Self, String> {
        let (text, placeholders) = bind_in_script(template)?;
        let variable = |(index, name): (usize, &String)| {
            Ok(format!("STOCKADE_ITEM_{index}={}", fill(name, item, |text| text)?))
        };
        let mut env = placeholders.iter().enumerate().map(variable).collect::<Result<Vec<_>, String>>()?;
        env.extend(item.map(|item| format!("STOCKADE_ITEM={}", as_text(item))));
        Ok(Self { text, env })
    }
}

impl Verify {
    pub fn is_judge(text: &str) -> bool {
        text.split_once(':').is_some_and(|(kind, _)| kind.trim().eq_ignore_ascii_case("judge"))
    }

    pub fn check(text: &str) -> Result<(), String> {
        Self::read(text, None, &|template, escape| match super::template::mentions_item(template) {
            true => Ok(escape("item")),
            false => Ok(template.into()),
        })
        .map(drop)
    }

    pub fn parse(text: &str, item: Option<&Value>) -> Result<Self, String> {
        Self::read(text, item, &|template, escape| fill(template, item, |text| escape(&text)))
    }

    fn read(text: &str, item: Option<&Value>, fill: &Fill<'_>) -> Result<Self, String> {
        let (kind, operand) = text.split_once(':').map_or((text, ""), |(kind, rest)| (kind, rest.trim()));
        let plain = |template: &str| fill(template, str::to_owned);
        let verify = match &*kind.trim().to_lowercase() {
            "contains" => Self::Contains(plain(operand)?),
            "not-contains" => Self::NotContains(plain(operand)?),
            "matches" => Self::Matches(
                RegexBuilder::new(&fill(operand, regex::escape)?).case_insensitive(true).build().map_err(
                    |error| {
                        format!(
                            "`{text:.100}` is not a usable regex: {}",
                            error.to_string().lines().last().unwrap_or_default()
                        )
                    },
                )?,
            ),
            "file" => Self::File(plain(operand)?),
            "judge" => Self::Judge(plain(operand)?),
            "run" => Self::Run(Script::parse(operand, item)?),
            _ => {
                let kinds = "contains:, not-contains:, matches:, file:, run: or judge:";
                return Err(format!("unknown check `{text:.100}`. Start it with {kinds}"));
            }
        };
        if operand.is_empty() { Err(format!("`{text}` needs something after a colon")) } else { Ok(verify) }
    }
}

/// Takes a template, and how to escape what goes into it.
type Fill<'a> = dyn Fn(&str, fn(&str) -> String) -> Result<String, String> + 'a;
