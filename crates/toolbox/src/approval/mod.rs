//! Takes a request through the policy and if need be past a person, and takes that person's answer.

mod answers;
mod check;
mod commands;
mod display;
mod records;
mod seek;

pub use answers::{Answered, answer_question, open_questions, overrule_answer};
pub use check::check_request;
pub use commands::{Authorization, authorize, authorize_input};
pub use display::{describe, fields_of, summarize_approval};
pub use records::{audit_lines, forget_rule, list_saved_rules};
pub use seek::ApprovalWait;
pub(crate) use seek::seek_once;
