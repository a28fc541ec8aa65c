//! What a command may do, decided without touching the system.
//!
//! A [`Config`] is folded from its layers, and [`decide`] judges a [`Request`] under it. Only its
//! [`Verdict`] makes the [`Clearance`] that [`plan`] turns into the [`AuthorizedPlan`] that launching accepts.
//!
//! This crate is internal to `stockade` and has no stable API.

mod caller;
mod config;
mod decision;
mod environment;
mod identity;
mod permission;
mod plan;
mod request;
mod rule;

pub use caller::Caller;
pub use config::{
    Approvals, BackendChoice, Config, ConfigFile, Limits, Narrowing, OnOutputLimit, Pipefail, Reads,
    StoreConfig, image_named_in,
};
pub use decision::{Clearance, Grant, Risk, Surroundings, Verdict, decide};
pub use environment::{
    AUTHORITY_VARIABLES, CREDENTIAL_HEADERS, Credentials, GateSecret, ImageVariables,
    OVERRIDING_AUTHORITY_VARIABLES, Withheld, secrets, steady,
};
pub use identity::{Identity, first_release};
pub use permission::{
    Agent, Denials, Host, HttpRule, NetRule, NetworkPolicy, Permission, Reach, RequestPath, RequestPolicy,
    RequestRefusal, expand,
};
pub use plan::{AuthorizedPlan, ContextPlan, Plan, plan};
pub use request::{
    Context, Input, MAX_INPUT_BYTES, MAX_PERMISSIONS, MAX_TERMINAL_LINE, Program, Request, Terminal,
    longest_line,
};
pub use rule::{Decision, Rule};
pub use stockade_api::{ErrorCode, Mode, Refusal, check_json_size, keyword};
pub use stockade_shell::normalize;
