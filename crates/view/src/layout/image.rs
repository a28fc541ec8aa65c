//! What differs in an image session, which has nothing of the host but the workspace and what permissions name.

use std::path::Path;

use stockade_journal::Session;
use stockade_policy::{ErrorCode, Refusal};
use stockade_sandbox::Access;

use super::LayoutBuilder;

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

pub(super) fn check_mounts(session: &Session, uses_namespaces: bool) -> Result<(), Refusal> {
    if session.image.is_some() && !uses_namespaces {
        let message = r#"An image takes user namespaces, and backend = "landlock" turns them off. Remove that setting."#;
        return Err(Refusal::new(ErrorCode::SandboxUnavailable, message));
    }
    Ok(())
}
