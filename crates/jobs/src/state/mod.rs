//! The state folder.
//!
//! ```text
//! usage                                  bytes held by finished jobs
//! workspaces/HASH/trusted.json           the accepted stockade.toml
//! audit.jsonl  audit.1.jsonl
//! workspaces/HASH/approvals/HASH.json     a question for a person, and its answer
//! workspaces/HASH/rules.json             the rules that people saved
//! workspaces/HASH/sessions/NAME/
//!     session.json  counter  keeper.sock  keeper.pid  gate.N.sock  tmp/  caches/
//!     keys/HASH                          the job that a key ran
//!     contexts/HASH                      a named shell state
//!     jobs/ID/record.json  stdout.N  stderr.N  order  screen.json  returned  lock  control.sock
//! ```

mod admission;
mod approvals;
mod audit;
mod contexts;
mod dir;
mod gc;
mod job_folder;
mod ledger;
mod prune;
mod record;
mod session;
mod trust;

pub(crate) use admission::{Admitted, NewJob};
pub use approvals::{Answer, Approval, Desk, Question};
pub use audit::AuditEvent;
pub(crate) use dir::Dir;
pub use gc::Reclaimed;
pub(crate) use job_folder::JobFolder;
pub(crate) use record::masker;
pub use record::{Backend, Limit, Outcome, Record, SandboxInfo, Status};
pub(crate) use session::KEEPER_SOCKET;
pub use session::{Listing, Session, SessionName};

use std::io;

use stockade_policy::{ErrorCode, Refusal};

pub(crate) fn unusable(error: io::Error) -> Refusal {
    let fix = match error.kind() {
        io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => {
            "Its disk is full: free some space, run `stockade gc --all`,"
        }
        _ => "Repair that,",
    };
    let message = format!(
        "The state folder cannot be used: {error}. {fix} or set STOCKADE_STATE_DIR to another folder."
    );
    Refusal::new(ErrorCode::StateUnavailable, message)
}
