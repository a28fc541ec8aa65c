//! Loads the shell state that a call names.

use std::path::{Path, PathBuf};

use stockade_api::{ErrorCode, Mode, Refusal};
use stockade_journal::{Session, contexts};
use stockade_policy::Context;

use crate::host::Toolbox;

const MAX_NAME_BYTES: usize = 256;

/// A call that has a `workdir` starts there, and takes only the context's variables.
pub(crate) fn load_context(toolbox: &Toolbox, name: &str, has_workdir: bool) -> Result<Context, Refusal> {
    if name.len() > MAX_NAME_BYTES {
        return Err(Refusal::invalid(format!("`context` is a name, of up to {MAX_NAME_BYTES} bytes.")));
    }
    let (session, mode) = (toolbox.session()?, toolbox.config()?.mode);
    let mut context = contexts::load(&session, name, mode)?;
    context.folder.take_if(|_| has_workdir);
    match &context.folder {
        Some(folder) if is_gone(toolbox, folder, &session, mode)? => Err(Refusal::new(
            ErrorCode::InvalidWorkdir,
            format!(
                "The folder of the context {name:?} is gone: {} does not exist any more. Nothing ran. \
                 Give `workdir` to go on in this context from another folder.",
                folder.display()
            ),
        )),
        _ => Ok(context),
    }
}

/// Where this cannot tell, the command's own `chdir` does, and fails rather than start elsewhere.
fn is_gone(toolbox: &Toolbox, folder: &Path, session: &Session, mode: Mode) -> Result<bool, Refusal> {
    if session.image.is_some() && !folder.starts_with(toolbox.workspace()) {
        return Ok(false);
    }
    let is_the_hosts = mode == Mode::FullAccess
        || folder.starts_with(toolbox.workspace())
        || toolbox.home().is_some_and(|home| home.starts_with("/tmp") && folder.starts_with(home));
    let on_host: PathBuf = match folder.strip_prefix("/tmp") {
        Ok(rest) if !is_the_hosts && !folder.is_dir() => session.tmp()?.join(rest),
        _ if session.overlays.holding(folder).is_some() => {
            let found = session.overlays.metadata(folder);
            return Ok(!found.is_ok_and(|found| found.is_dir()) && session.overlays.resolve(folder) == folder);
        }
        _ => folder.into(),
    };
    // A link may lead into the session's /tmp, which is elsewhere on the host.
    Ok(!on_host.is_dir() && !on_host.ancestors().any(Path::is_symlink))
}
