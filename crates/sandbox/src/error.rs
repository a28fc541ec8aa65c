use std::fmt::Display;

use serde::{Deserialize, Serialize};

const DEFAULT_FIX: &str = "The sandbox needs Linux 5.12 or later with unprivileged user namespaces.";

/// A step of building the sandbox failed, so nothing ran.
#[derive(Debug, Clone, Serialize, Deserialize, thiserror::Error)]
#[error("The sandbox could not be set up, so nothing ran. Failed to {step}: {cause}. {fix}")]
pub struct SetupError {
    step: String,
    cause: String,
    fix: String,
}

impl SetupError {
    pub(crate) fn fix(self, fix: &str) -> Self {
        Self { fix: fix.into(), ..self }
    }
}

pub(crate) trait Step<T> {
    /// Names the step that this result belongs to, as the words after "Failed to".
    fn step(self, step: impl Display) -> Result<T, SetupError>;
}

impl<T, E: Display> Step<T> for Result<T, E> {
    fn step(self, step: impl Display) -> Result<T, SetupError> {
        self.map_err(|cause| SetupError {
            step: step.to_string(),
            cause: cause.to_string(),
            fix: DEFAULT_FIX.into(),
        })
    }
}
