//! Leaves no file on the host that belongs to another of an image's users.

use stockade_sandbox::GivenBack;

use super::running::Running;

const OWNERS: &str = "In the workspace, only root can keep a file.";

impl Running<'_, '_> {
    /// Before each record that is published.
    pub fn give_back_strays(&mut self) {
        let Some(strays) = self.strays else { return };
        let given = strays.give_back(self.lifecycle.is_empty());
        if let Ok(GivenBack { count, spared }) = given {
            let is_told = self.lasting_notes.iter().any(|note| note.starts_with(OWNERS));
            let note = match (count, spared) {
                (0, 0) => None,
                (0, _) => Some(format!(
                    "{OWNERS} Some there belong to a user who still has a process, and become root's when that user's job ends."
                )),
                _ => Some(format!(
                    "{OWNERS} Those that had another owner are root's again. Keep a server's data outside the workspace."
                )),
            };
            self.lasting_notes.extend(note.filter(|_| !is_told));
        }
        self.note_failure(
            "Some files on the host may still belong to another of the image's users",
            given.map(drop),
        );
    }
}
