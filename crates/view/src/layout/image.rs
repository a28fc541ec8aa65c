//! What differs in an image session, which has nothing of the host but the workspace and what permissions name.

use std::path::Path;

use stockade_journal::Session;
use stockade_policy::Refusal;
use stockade_sandbox::Access;

use super::LayoutBuilder;
use crate::refusals::misconfigured;

/// Libraries count the cores by it.
const PROCESSORS: &str = "/sys/devices/system/cpu";

impl LayoutBuilder<'_> {
    pub(super) fn add_image(&mut self) {
        self.set(Path::new("/"), Access::Image);
        self.show(&self.host.trace(Path::new(PROCESSORS)));
    }

    /// Call it last. A denial of the host's `/` says nothing about the image's.
    pub(super) fn keep_image(&mut self) {
        if self.layout.image.is_some() {
            self.set(Path::new("/"), Access::Image);
        }
    }
}

/// Without a session, the path of a workspace in an image would be taken for the host's.
pub fn check_exists(session: &Session) -> Result<(), Refusal> {
    if session.overlays.are_in_image() && session.image.is_none() {
        let name = session.name();
        return Err(misconfigured(format!(
            "There is no session {name} without a workspace. --image starts one."
        )));
    }
    Ok(())
}
