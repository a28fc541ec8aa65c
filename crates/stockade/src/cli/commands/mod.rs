//! One file for each verb that is more than a call to the toolbox.

mod allow;
mod approvals;
mod attach;
mod call;
mod flow;
mod folder;
mod gc;
mod history;
mod image;
mod logs;
mod manuals;
mod mcp;
mod run;
mod serve;
mod sessions;
mod setup;
mod status;
mod stop;
mod store;
mod token;
mod trust;
mod wait;
mod wrap;

pub use allow::{ALLOW_EXAMPLES, Allow, allow};
pub use approvals::{Check, answer, approvals, audit, check, rules};
pub use attach::attach;
pub use call::call;
pub use flow::{
    AGENT_EXAMPLES, Agent, FLOW_EXAMPLES, FlowCommand, WORKER_EXAMPLES, Worker, agent, flow, worker,
};
pub use gc::gc;
pub use history::{DIFF_EXAMPLES, Diff, UNDO_EXAMPLES, Undo, changes, diff, undo};
pub use image::{IMAGE_EXAMPLES, ImageCommand, image};
pub use logs::logs;
pub use manuals::{completions, man};
pub use mcp::mcp;
pub use run::{Run, run};
pub use serve::{SERVE_EXAMPLES, Serve, serve};
pub use sessions::{FORK_EXAMPLES, drop, fork, merge, sessions};
pub use setup::{SETUP_EXAMPLES, Setup, setup};
pub use status::status;
pub use stop::stop;
pub use store::{STORE_EXAMPLES, StoreCommand, store};
pub use token::{TOKEN_EXAMPLES, TokenCommand, token};
pub use trust::{trust, trust_remotes};
pub use wait::wait;
pub use wrap::{WRAP_EXAMPLES, Wrap, wrap};
