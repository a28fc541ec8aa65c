use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::refusal::Refusal;
use crate::selection::Selection;

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ChangeQuery {
    /// List the changes that are older than this one. The result's `has_more` says whether there are any.
    pub before: Option<u64>,
}

/// By default, the net diff of the whole session.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct DiffQuery {
    /// Only this change.
    pub change_id: Option<u64>,
    /// Only the changes after this one.
    pub since: Option<u64>,
    /// Only this file or folder.
    pub path: Option<PathBuf>,
}

impl DiffQuery {
    pub fn selection(&self) -> Result<Selection, Refusal> {
        select(self.change_id, ("since", self.since), Selection::After(0))
    }
}

/// By default, takes back the session's latest change.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Undo {
    /// Take back this change.
    pub change_id: Option<u64>,
    /// Take back all changes after this one. 0 is the session's start.
    pub to: Option<u64>,
}

impl Undo {
    pub fn selection(&self) -> Result<Selection, Refusal> {
        select(self.change_id, ("to", self.to), Selection::Latest)
    }
}

fn select(
    one: Option<u64>,
    (name, after): (&str, Option<u64>),
    default: Selection,
) -> Result<Selection, Refusal> {
    match (one, after) {
        (None, None) => Ok(default),
        (Some(id), None) => Ok(Selection::One(id)),
        (None, Some(id)) => Ok(Selection::After(id)),
        (Some(_), Some(_)) => Err(Refusal::invalid(format!("Give `change_id` or `{name}`, and not both."))),
    }
}
