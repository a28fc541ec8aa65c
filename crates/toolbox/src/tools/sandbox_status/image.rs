//! What holds in an image session, and what its image lacks.

use stockade_journal::{Session, SessionImage};
use stockade_policy::Config;
use stockade_sandbox::Users;

use super::Findings;
use crate::host::RootFiles;

pub(super) fn describe(session: &Session, image: &SessionImage, config: &Config, findings: &mut Findings) {
    findings.yes("image: commands are root in it, and write to the session's own copy, which lasts until the session is dropped");
    findings.yes("image: commands see nothing of the host but the workspace and what permissions name, and inherit none of its variables");
    findings
        .no("image: the kernel is the host's, and a FIFO in a folder that is only readable can be written");
    if image.users.are_real() {
        findings.yes("users: owners and `su` are real. Files on the host go back to the user when a job ends. Setuid programs gain nothing");
    } else {
        let fix = Users::real().map_or_else(
            |why| format!("{why}. Then start a new session"),
            |_| "In a new session they would be".into(),
        );
        findings.no(format!(
            "users: they are not real. Every file is root's, and `chown` and `su` succeed and change nothing. {fix}"
        ));
    }
    match RootFiles::new(session, image).shell(config) {
        Ok(shell) if shell.ends_with(&config.shell) => {}
        Ok(shell) => findings.no(format!(
            "shell: the image has no bash, so scripts run in {}. There are no contexts, and a failure early in a pipeline goes unreported. Install bash in the session",
            shell.display()
        )),
        Err(_) => findings.no(format!(
            "shell: the image has no {}, so a program can be run only with its arguments, and no script",
            config.shell
        )),
    }
}
