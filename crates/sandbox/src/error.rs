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
    lacks_namespaces: bool,
    lacks_overlay: bool,
}

impl SetupError {
    pub fn new(step: &str, cause: &dyn Display) -> Self {
        Self {
            step: step.into(),
            cause: cause.to_string(),
            fix: "Retry once that is put right.".into(),
            lacks_namespaces: false,
            lacks_overlay: false,
        }
    }

    /// Whether the machine forbids what the namespaces backend needs. No command can bring this about.
    pub fn lacks_namespaces(&self) -> bool {
        self.lacks_namespaces
    }

    /// Whether the kernel refuses an overlay that the layout cannot do without.
    pub fn lacks_overlay(&self) -> bool {
        self.lacks_overlay
    }

    pub(crate) fn for_want_of_an_overlay(self) -> Self {
        Self { lacks_overlay: true, ..self }
    }

    /// The cause and the fix alone.
    pub fn explanation(&self) -> String {
        format!("failed to {}: {}. {}", self.step, self.cause, self.fix)
    }

    pub(crate) fn for_want_of_namespaces(self) -> Self {
        // Running out of something is a state that a job could cause, to get the weaker backend.
        let is_forbidden = [libc::EPERM, libc::EACCES, libc::ENOSYS, libc::EINVAL]
            .iter()
            .any(|code| self.cause.ends_with(&format!("(os error {code})")));
        Self { lacks_namespaces: is_forbidden, ..self }
    }

    pub(crate) fn for_want_of_user_namespaces(self) -> Self {
        Self { lacks_namespaces: true, ..self }
    }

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
            lacks_namespaces: false,
            lacks_overlay: false,
        })
    }
}
