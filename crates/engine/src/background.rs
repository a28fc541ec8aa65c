//! Where a program that was started as one of Stockade's background processes becomes it.

use std::os::unix::ffi::OsStrExt;

use stockade_jobs::{keeper, probe};
use stockade_journal::Diagnostics;

use crate::process;

/// If this process was started to be a keeper, an engine or a probe, serves as one and exits.
pub fn run_keeper_if_asked() {
    let mut arguments = std::env::args_os();
    let main = match arguments.next() {
        Some(name) if name.as_bytes() == keeper::NAME.to_bytes() => keeper::main,
        Some(name) if name.as_bytes() == process::NAME.to_bytes() => process::main,
        Some(name) if name.as_bytes() == probe::NAME.as_bytes() => probe::main(arguments.next()),
        _ => return,
    };
    let arguments: Vec<_> = arguments.collect();
    let has_served = Diagnostics::from_arguments(&arguments).is_some_and(|log| log.run(|| main(&arguments)));
    std::process::exit(i32::from(!has_served));
}
