//! What git on the host would obey.

mod copy;
mod disarm;
mod lock;
mod survey;
mod vetting;

pub(crate) use copy::ConfigCopy;
pub(crate) use disarm::disarm;
pub(crate) use survey::{Indexes, Repositories, config_at, is_writable, may_matter};
pub(crate) use vetting::{note_destinations, vet};
