//! One string that means the same in flags, configuration and denials.

mod agent;
mod breadth;
mod denials;
mod network;
mod network_policy;
mod syntax;

pub use agent::Agent;
pub use denials::Denials;
pub use network::{Host, NetRule};
pub use network_policy::{NetworkPolicy, Reach};
pub use syntax::{Permission, expand};
