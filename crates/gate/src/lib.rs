//! The only way in or out of a session's network namespace.
//!
//! Each job has a block of loopback addresses, with a resolver on the first. Looking an allowed name
//! up gives it an address in that block, with a listener behind it that relays to the real host. So
//! every client works, with no proxy settings, and each refusal is known to belong to one job.
//!
//! For a host with a secret or with rules for its requests, the gate ends TLS and speaks HTTP itself: see `inspection`.
//!
//! This crate is internal to `stockade` and has no stable API.

mod block;
mod dns;
mod inspection;
mod job;
mod link;
mod lookup;
mod no_proxy;
pub mod parsers;
mod proxy;
mod relay;
mod resolver;
mod server;
mod session;
mod traffic;
mod trust;

pub use link::{Audit, Findings, Inspection, JobNetwork, Registration};
pub use proxy::Proxies;
pub use server::serve;
pub use traffic::{OnTraffic, Traffic};
pub use trust::{IMAGE_BUNDLES, TrustedFiles};

// For the fuzzer.
#[doc(hidden)]
pub use dns::{Answer, Query, Verdict};
#[doc(hidden)]
pub use inspection::EchoMask;
