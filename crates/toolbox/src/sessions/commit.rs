//! Saves an image session's root as an image.

use stockade_api::{ErrorCode, ImageSummary, Refusal};
use stockade_disk::Stack;
use stockade_forks::LayerStore;
use stockade_image::{Commit, Fingerprint};
use stockade_journal::{Session, lent_secrets, list_jobs, unusable};
use stockade_policy::{Config, secrets};

use crate::host::Toolbox;

/// A shorter value is in any image by chance.
const MIN_SECRET_BYTES: usize = 6;

/// `harmless` names variables that a `secret:` has passed on, and that the image may hold. It also returns what a
/// person should know.
pub fn commit_image(
    toolbox: &Toolbox,
    name: &str,
    harmless: &[String],
) -> Result<(ImageSummary, Vec<String>), Refusal> {
    let name = name.parse()?;
    // A drop would take the files away while they are read.
    let _layers = LayerStore::lock(&toolbox.session()?.workspace_dir).map_err(unusable)?;
    let session = toolbox.session()?;
    let image = session.image.as_ref().ok_or_else(|| {
        let message = format!(
            "Nothing was committed: the session {} has no image. Name one that has with --session.",
            session.name()
        );
        Refusal::new(ErrorCode::NotFound, message)
    })?;
    toolbox.recover_writes(&session)?;
    let copy = image.workspace_copy.map(|layer| layer.path(session.workspace_dir.path()));
    let changed = |stack: &Stack| {
        Stack(stack.0.iter().filter(|layer| Some(*layer) != copy.as_ref()).cloned().collect())
    };
    let workspace =
        session.overlays.stacks.get(&session.workspace).filter(|_| session.overlays.are_in_image());
    let mut secrets = lent_secrets::load::<Fingerprint>(&session).map_err(unusable)?;
    secrets.retain(|secret| harmless.iter().all(|name| name != secret.name()));
    let commit = Commit {
        session: image,
        workspace: workspace.map(|stack| (session.workspace.clone(), changed(stack))),
        secrets: &secrets,
    };
    let is_busy = !list_jobs(&session, 0)?.jobs.is_empty();
    let note = is_busy
        .then(|| "A job runs in the session, so the image may have files that are half written.".into());
    let of_owners = (!image.users.are_real())
        .then(|| "The session's users are not real, so all that it has added belongs to root.".into());
    Ok((toolbox.images(&session)?.commit(&name, commit)?, note.into_iter().chain(of_owners).collect()))
}

/// Call it before a job starts. A commit may come from a shell that has none of these.
pub(crate) fn note_secrets(toolbox: &Toolbox, session: &Session, config: &Config) -> Result<(), Refusal> {
    for (name, value) in session.image.iter().flat_map(|_| secrets(config, toolbox.environment())) {
        let (known, value) =
            (lent_secrets::load::<Fingerprint>(session).map_err(unusable)?, value.as_encoded_bytes());
        if value.len() >= MIN_SECRET_BYTES && !known.iter().any(|known| known.matches(value)) {
            lent_secrets::add(session, &Fingerprint::of(&name, value)).map_err(unusable)?;
        }
    }
    Ok(())
}
