//! What reads outside input, for the fuzzer.

use rustix::process::Pid;

use crate::inspect::Process;
use crate::users::account::Account;
pub use crate::users::strays::{entries as strays_entries, listed as strays_listed};
pub use crate::users::subordinate::{first_id, name_of};

/// From its `stat` in `/proc`.
pub fn process(stat: &[u8]) -> Option<Process> {
    Process::from_stat(Pid::INIT, stat)
}

/// The id of an image's user, and those of its groups.
pub fn account_ids(user: &str, passwd: &str, group: &str) -> Option<(u32, Vec<u32>)> {
    Account::in_files(user, passwd, group).map(|account| (account.uid, account.groups))
}
