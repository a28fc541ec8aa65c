//! The second wall: writes are refused by path even where a mount would let them through.

use std::error::Error;
use std::path::Path;

use landlock::{
    ABI, AccessFs, LandlockStatus, PathBeneath, PathFd, Ruleset, RulesetAttr, RulesetCreatedAttr,
    RulesetStatus,
};

use crate::Layout;

/// Returns the ABI in force, or `None` on a kernel without Landlock.
pub(super) fn restrict(layout: &Layout) -> Result<Option<u8>, Box<dyn Error>> {
    let everything = AccessFs::from_write(ABI::V9) | AccessFs::ResolveUnix | AccessFs::IoctlDev;
    let existing_files = AccessFs::WriteFile | AccessFs::Truncate | AccessFs::IoctlDev;
    let workspace = layout.workspace_writable.then_some((layout.workspace.as_path(), everything));
    let grants =
        [("/tmp", everything), ("/dev/shm", everything), ("/dev", existing_files), ("/proc", existing_files)]
            .map(|(path, access)| (Path::new(path), access));

    let mut ruleset = Ruleset::default().handle_access(everything)?.create()?;
    for (path, access) in grants.into_iter().chain(workspace) {
        ruleset = ruleset.add_rule(PathBeneath::new(PathFd::new(path)?, access))?;
    }
    let status = ruleset.restrict_self()?;
    Ok(match status.landlock {
        LandlockStatus::Available { effective_abi, kernel_abi }
            if status.ruleset != RulesetStatus::NotEnforced =>
        {
            Some(kernel_abi.map_or(effective_abi as u8, |abi| abi as u8))
        }
        _ => None,
    })
}
