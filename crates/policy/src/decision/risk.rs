use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// How much a command could change, going by its text.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Risk {
    /// It only reads.
    Routine,
    /// It may write, asks for more access, or is not understood.
    Elevated,
    /// It destroys something that undo does not cover.
    Destructive,
}

impl fmt::Display for Risk {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(formatter)
    }
}
