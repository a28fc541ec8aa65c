//! One string that means the same in flags, configuration and denials.

mod agent;
mod breadth;
mod denials;
mod http;
mod network;
mod network_policy;
mod request_path;
mod requests;
mod syntax;

pub use agent::Agent;
pub use denials::Denials;
pub use http::HttpRule;
pub use network::{Host, NetRule};
pub use network_policy::{NetworkPolicy, Reach};
pub use request_path::RequestPath;
pub use requests::{RequestPolicy, RequestRefusal};
pub use syntax::{Permission, expand};
