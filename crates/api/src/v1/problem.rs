use schemars::JsonSchema;
use serde::Serialize;

use crate::refusal::{ErrorCode, Refusal};
use crate::results::{PendingApproval, ToolResult};

/// The body of every response that is no success.
#[derive(Debug, Clone, Serialize, JsonSchema)]
pub struct ProblemBody {
    pub error: Problem,
}

/// Why a request was not carried out. Nothing ran and nothing changed, unless the code is `unconfirmed` or the
/// message says otherwise.
#[derive(Debug, Clone, Serialize, JsonSchema)]
pub struct Problem {
    #[serde(flatten)]
    pub refusal: Refusal,
    /// If the kernel refused an operation on a file or a port: Linux's number for the error, such as 2 for ENOENT.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub errno: Option<i32>,
    /// With the code `approval_required`. Repeat the request once a person has answered.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub approval_id: Option<String>,
}

impl Problem {
    pub fn new(code: ErrorCode, message: impl Into<String>) -> Self {
        Refusal::new(code, message).into()
    }
}

impl From<Refusal> for Problem {
    fn from(refusal: Refusal) -> Self {
        Self { refusal, errno: None, approval_id: None }
    }
}

impl From<PendingApproval> for Problem {
    fn from(pending: PendingApproval) -> Self {
        let ToolResult { text, approval_id, .. } = pending.into();
        Self { approval_id, ..Self::new(ErrorCode::ApprovalRequired, text) }
    }
}

impl ToolResult {
    /// The result, unless it says that nothing was done.
    #[doc(hidden)]
    pub fn or_problem(self) -> Result<Self, Problem> {
        match self.error {
            Some(refusal) => Err(refusal.into()),
            None if self.status == crate::Status::PendingApproval => Err(Problem {
                approval_id: self.approval_id,
                ..Problem::new(ErrorCode::ApprovalRequired, self.text)
            }),
            None => Ok(self),
        }
    }
}
