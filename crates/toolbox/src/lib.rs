//! The tools, behind every door: the CLI, the MCP server and the Rust library all call them with a [`Toolbox`],
//! which holds the host's choices.
//!
//! This crate is internal to `stockade` and has no stable API, apart from what that re-exports.

mod approval;
mod approver;
mod author;
mod background;
mod budget;
mod context;
mod control;
mod dispatch;
mod files;
mod grants;
mod history;
mod host;
mod host_ports;
mod images;
mod launch;
mod masker;
mod observe;
mod report;
mod sessions;
mod subscription;
mod tokens;
pub mod tools;
pub mod v1;
mod wait;

pub use approval::{
    Answered, ApprovalWait, Authorization, answer_question, audit_lines, authorize, authorize_input,
    check_request, describe, fields_of, forget_rule, list_saved_rules, open_questions, overrule_answer,
    summarize_approval,
};
pub use approver::Approver;
pub use author::Author;
pub use background::run_keeper_if_asked;
pub use control::{CallControl, Handover, Progress};
pub use dispatch::can_widen;
pub use grants::{JobDenial, SavedGrant, denial_of, forget_grants, latest_denial, save_grants, saved_grants};
pub use history::{
    CallTracking, DiffSummary, JobEffects, UncoveredCall, change_list, diff_changes, find_changes,
    glance_at_diff, job_effects, uncovered_calls, written_paths,
};
pub use host::steering::trust_remotes;
pub use host::{Folders, Options, PullListener, Toolbox};
pub use images::{check_image_allowed, export_image, list_images, pull_image, remove_image, stored_images};
pub use launch::{Cleared, Launched, launch};
pub use masker::holds_secret;
pub use observe::{Watched, job_outcome, watch};
pub use report::summarize;
pub use sessions::{
    Arrival, Expired, check_merge, commit_image, create_session, describe_session, drop_expired,
    drop_sessions, forget_old_requests, fork_on_terms, fork_session, fork_with_new_name, hidden_paths,
    list_sessions, list_some_sessions, merge_fork, portable_denials, write_into_fork,
};
pub use stockade_engine::Freshness;
pub use stockade_image::{ImagePattern, Reference};
pub use stockade_jobs::{Delivery, Job, Passthrough, Wake};
pub use stockade_journal::keyed_requests::Claim;
pub use stockade_journal::tokens::StoredToken;
pub use stockade_journal::{
    Answer, Approval, DEFAULT_SESSION, GcExtent, GcReport, GrantScope, Lease, Question, Reclaimed, Record,
};
pub use stockade_output::Size;
pub use stockade_policy::{
    Approvals, Clearance, Config, Host, Identity, Input, NetRule, Permission, Program, Request, Risk,
    Terminal,
};
pub use stockade_store as store;
pub use subscription::{OutputEvent, Subscription, subscribe};
pub use tokens::{create_token, find_token, list_tokens, revoke_token};
pub use wait::DEFAULT_WAIT;
