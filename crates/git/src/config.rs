//! One configuration file, without its includes.

use std::collections::BTreeMap;
use std::fmt;

use gix_config::parse::{EventRef, Events};

const MAX_BAD_LINES: usize = 8;

/// Git ignores the case of all but the subsection, so the rest is in lower case.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Key {
    pub section: String,
    pub subsection: Option<String>,
    pub name: String,
}

impl fmt::Display for Key {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.subsection {
            Some(subsection) => write!(formatter, "{}.{subsection}.{}", self.section, self.name),
            None => write!(formatter, "{}.{}", self.section, self.name),
        }
    }
}

/// In the file's order. A key with no `=` has `None`, which means true.
pub type Values = Vec<Option<String>>;

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Settings(BTreeMap<Key, Values>);

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Change {
    pub key: Key,
    pub before: Values,
    pub after: Values,
}

impl Change {
    pub fn reversed(&self) -> Self {
        Self { key: self.key.clone(), before: self.after.clone(), after: self.before.clone() }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum BadConfig {
    #[error("line {0} is not one that git can read")]
    Line(usize),
    #[error("it cannot be edited without changing other settings")]
    Uneditable,
}

impl Settings {
    pub fn parse(text: &[u8]) -> Result<Self, BadConfig> {
        let events = Events::from_bytes(text, None).map_err(|error| BadConfig::Line(error.line_number()))?;
        let mut settings = Self::default();
        in_order(&events).into_iter().for_each(|(key, value)| settings.0.entry(key).or_default().push(value));
        Ok(settings)
    }

    pub fn values(&self, key: &Key) -> &[Option<String>] {
        self.0.get(key).map_or(&[], Vec::as_slice)
    }

    pub fn keys(&self) -> impl Iterator<Item = &Key> {
        self.0.keys()
    }

    pub fn changes_to(&self, later: &Self) -> Vec<Change> {
        let keys = self.keys().chain(later.keys().filter(|key| !self.0.contains_key(key)));
        let changed = keys.filter(|key| self.values(key) != later.values(key));
        let change = |key: &Key| Change {
            key: key.clone(),
            before: self.values(key).into(),
            after: later.values(key).into(),
        };
        changed.map(change).collect()
    }

    pub fn apply(&mut self, change: &Change) {
        match change.after.is_empty() {
            true => self.0.remove(&change.key),
            false => self.0.insert(change.key.clone(), change.after.clone()),
        };
    }
}

/// Git refuses a file with a bad line, and obeys the rest again once a person has mended that. So the rest counts.
pub fn read_past_errors(mut text: Vec<u8>) -> Vec<(Key, Option<String>)> {
    for attempt in 0..2 * MAX_BAD_LINES {
        let number = match Events::from_bytes(&text, None) {
            Ok(events) => return in_order(&events),
            Err(error) => error.line_number(),
        };
        let mut lines: Vec<&[u8]> = text.split_inclusive(|&byte| byte == b'\n').collect();
        let bad = number.min(lines.len()).saturating_sub(1);
        lines.drain(bad..if attempt < MAX_BAD_LINES { lines.len().min(bad + 1) } else { lines.len() });
        text = lines.concat();
    }
    Vec::new()
}

fn in_order(events: &Events) -> Vec<(Key, Option<String>)> {
    let mut key = Key { section: String::new(), subsection: None, name: String::new() };
    let (mut raw, mut has_value, mut found) = (Vec::new(), false, Vec::new());
    for event in events.iter() {
        match event {
            EventRef::SectionHeader { name, separator, subsection_name } => {
                key.section = name.to_string().to_ascii_lowercase();
                key.subsection = subsection_name.map(ToString::to_string);
                // In the old form, `[section.sub]`, case counts nowhere.
                if separator.is_some_and(|separator| separator == ".") {
                    key.subsection.iter_mut().for_each(|subsection| subsection.make_ascii_lowercase());
                }
            }
            EventRef::SectionValueName(name) => {
                (key.name, has_value) = (name.to_string().to_ascii_lowercase(), false)
            }
            EventRef::KeyValueSeparator => has_value = true,
            EventRef::ValueNotDone(part) => raw.extend_from_slice(part),
            EventRef::Value(part) | EventRef::ValueDone(part) => {
                raw.extend_from_slice(part);
                let value = gix_config::value::normalize(&std::mem::take(&mut raw)[..]).to_string();
                found.push((key.clone(), has_value.then_some(value)));
            }
            _ => {}
        }
    }
    found
}

/// Gives each key its values `after`, and leaves the rest of the text as it is.
pub fn edit(text: &[u8], changes: &[Change]) -> Result<Vec<u8>, BadConfig> {
    let mut expected = Settings::parse(text)?;
    changes.iter().for_each(|change| expected.apply(change));
    let edited = try_to_edit(text, changes).ok_or(BadConfig::Uneditable)?;
    // Whatever a value holds, it must come back as that value and not as another line.
    Settings::parse(&edited)
        .ok()
        .filter(|read| *read == expected)
        .map(|_| edited)
        .ok_or(BadConfig::Uneditable)
}

fn try_to_edit(text: &[u8], changes: &[Change]) -> Option<Vec<u8>> {
    // A new line would otherwise go on after the last one.
    let ended = [text, if text.is_empty() || text.ends_with(b"\n") { b"" } else { b"\n" }].concat();
    let events = Events::from_bytes(&ended, None).ok()?;
    let mut file =
        gix_config::File::from_parse_events_no_includes(events, gix_config::file::Metadata::default());
    for Change { key: Key { section, subsection, name }, after, .. } in changes {
        let subsection = subsection.as_deref();
        let all = file.sections_and_ids_by_name(section).into_iter().flatten();
        let own = all.filter(|(found, _)| {
            found.header().subsection_name().map(|name| &**name) == subsection.map(str::as_bytes)
        });
        let own: Vec<_> = own.map(|(_, id)| id).collect();
        for &id in &own {
            let mut section = file.section_mut_by_id(id)?;
            while section.remove(name).is_some() {}
        }
        for value in after {
            let mut section = file.section_mut_or_create_new(section, subsection.map(Into::into)).ok()?;
            if !section.section().to_bstring().ends_with(b"\n") {
                section.push_newline().ok()?;
            }
            section.push(name, value.as_deref().map(Into::into)).ok()?;
        }
        for id in own {
            let section = file.section_mut_by_id(id)?;
            let section = section.section();
            if section.body().num_values() == 0
                && !section.to_bstring().iter().any(|byte| b"#;".contains(byte))
            {
                file.remove_section_by_id(id);
            }
        }
    }
    Some(file.to_bstring().into())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn edited(text: &str, wanted: &str) -> String {
        let changes = Settings::parse(text.as_bytes())
            .unwrap()
            .changes_to(&Settings::parse(wanted.as_bytes()).unwrap());
        String::from_utf8(edit(text.as_bytes(), &changes).unwrap()).unwrap()
    }

    #[test]
    fn an_edit_keeps_comments_and_drops_a_section_that_it_empties() {
        let text =
            "# ours\n[core]\n\tbare = false ; so\n[branch \"Old\"]\n\tremote = origin\n[user]\n\tname = a\n";
        let result = edited(text, "[core]\nbare=false\n[user]\nname=b\n[branch \"New\"]\nremote=origin");
        assert_eq!(
            result,
            "# ours\n[core]\n\tbare = false ; so\n[user]\n\tname = b\n[branch \"New\"]\n\tremote = origin\n"
        );
    }

    #[test]
    fn a_file_is_edited_however_it_was_saved() {
        for text in
            ["\u{feff}[User]\r\n\tName = a\r\n", "[user] name = a", "[user]\nname = a\n[user]\nname = c # x"]
        {
            let result = edited(text, "[user]\nname = b\nemail = e");
            assert_eq!(
                Settings::parse(result.as_bytes()).unwrap(),
                Settings::parse(b"[user]\nname=b\nemail=e").unwrap()
            );
        }
    }

    #[test]
    fn a_value_stays_a_value() {
        let result = edited("", "[user]\nname = \" a\\n[core]\\n\\tpager = x # \\\\\"");
        let settings = Settings::parse(result.as_bytes()).unwrap();
        assert_eq!(settings.keys().map(Key::to_string).collect::<Vec<_>>(), ["user.name"]);
    }
}
