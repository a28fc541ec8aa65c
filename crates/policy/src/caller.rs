use std::ffi::OsString;
use std::path::Path;

use crate::environment::{ImageVariables, Withheld};

/// What planning needs to know of the process that asks.
#[derive(Debug, Clone, Copy)]
pub struct Caller<'a> {
    pub workspace: &'a Path,
    pub home: Option<&'a Path>,
    pub environment: &'a [(OsString, OsString)],
    /// Values that no command is given, and that are masked all the same.
    pub masked: &'a [(String, OsString)],
    /// The variables that this command does not get.
    pub withheld: &'a [Withheld],
    /// The configured shell, found on the host's `PATH` or the image's. Only scripts use it.
    pub shell: &'a Path,
    pub is_root: bool,
    pub is_in_fork: bool,
    pub image: Option<&'a ImageVariables>,
    /// The session's temporary folder, as a confined command sees it.
    pub tmp: &'a Path,
    /// Where it finds the authorities to trust, the gate's among them: as most programs read them, and as Java does.
    pub authorities: [&'a str; 2],
}
