//! Runs a flow on machines that share nothing but a bucket.
//!
//! All that a run is, its files included, is a `ledger`: a chain of entries, each named by its hash. So the hash of the
//! latest stands for the whole run, and whoever holds it decides which outcomes count. That is the workflow engine,
//! which this crate knows nothing of. It has three kinds of work done:
//!
//! - The `client` uploads the workspace, and later follows the ledger and brings the results back.
//! - The `plan` merges what tasks have done, and adds an entry that says which start next.
//! - A `worker` carries a task out in a fork, with the same code as on one machine.
//!
//! This crate is internal to `stockade` and has no stable API.

mod client;
mod exchange;
mod files;
mod ledger;
mod plan;
mod spending;
mod worker;

pub use client::{Draft, Follower, Onlooker};
pub use exchange::ObjectId;
pub use ledger::RunId;
pub use plan::{Fate, Finished, Planned, Ticket};
pub use worker::{Lease, Standing, Worker};
