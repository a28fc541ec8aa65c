//! Makes a session on request, with its image and its terms.

use std::io;

use stockade_api::v1::{NewSession, SessionInfo, SessionTerms};
use stockade_api::{ErrorCode, Refusal};
use stockade_journal::{Lease, SESSIONS, SessionName, Terms, unusable};
use stockade_policy::{MAX_PERMISSIONS, Narrowing};

use super::drop_sessions;
use crate::host::Toolbox;

/// Returns its tools, which are for this very session. The image is the caller's to vouch for.
pub fn create_session(toolbox: &Toolbox, new: NewSession) -> Result<Toolbox, Refusal> {
    let name = new.name.map_or_else(|| new_name("box"), Ok)?;
    let name: SessionName = name.parse().map_err(|refusal: Refusal| Refusal::invalid(refusal.message))?;
    let (name, config) = (name.as_str(), toolbox.without_narrowing().config()?);
    let (narrowing, ttl_ms) = read_terms(&new.terms)?;
    narrowing.check(&config)?;

    let sessions = toolbox.session()?.workspace_dir.open(SESSIONS).map_err(unusable)?;
    let is_new = match sessions.create(name) {
        Ok(dir) => {
            let terms = Terms::new(narrowing.clone(), ttl_ms).map_err(unusable)?;
            terms.clone().settle(&dir, false).inspect_err(|_| _ = std::fs::remove_dir(dir.path()))? == terms
        }
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => false,
        Err(error) => return Err(unusable(error)),
    };
    if !is_new && !new.reuse {
        let message = format!(
            "There is a session {name} already. Choose another name, or send `reuse` to take that one."
        );
        return Err(Refusal::new(ErrorCode::Conflict, message));
    }
    let start = || {
        // It has made only the folder so far.
        toolbox.in_session(name)?.session()?;
        let made = toolbox.existing_session(name)?;
        if narrowing != Narrowing::default() && made.terms().is_none_or(|terms| terms.narrowing != narrowing)
        {
            let message = format!(
                "The session {name} has other terms, which never change. Leave `mode`, `allow` and `deny` out, or choose another name."
            );
            return Err(Refusal::new(ErrorCode::Conflict, message));
        }
        let _pulling: Option<Lease> = made.lease()?;
        let made = made.with_image(new.image).started()?;
        if !made.has_host_workspace() && !made.had_image() {
            return Err(Refusal::invalid(
                "No session was made: this server has no workspace, so give an `image`.",
            ));
        }
        made.working_session().and_then(|_| toolbox.existing_session(name))
    };
    start().inspect_err(|_| {
        if is_new {
            // One that stays has nothing in it.
            let _ = drop_sessions(toolbox, &[name.into()], true);
        }
    })
}

pub fn describe_session(toolbox: &Toolbox) -> Result<SessionInfo, Refusal> {
    let session = toolbox.session()?;
    Ok(SessionInfo {
        name: session.name().into(),
        workdir: toolbox.workspace().to_string_lossy().into(),
        mode: toolbox.config()?.mode,
        own_files: session.fork.is_some(),
        parent: session.parent().map(String::from),
        image: session.image.as_ref().map(|image| image.image.reference.clone()),
        ttl_ms: toolbox.terms().and_then(|terms| terms.ttl_ms),
        notes: Vec::new(),
    })
}

pub(super) fn new_name(kind: &str) -> Result<String, Refusal> {
    let random = getrandom::u32()
        .map_err(|error| Refusal::new(ErrorCode::Internal, format!("No session was made: {error}.")))?;
    Ok(format!("{kind}-{random:08x}"))
}

pub(super) fn read_terms(terms: &SessionTerms) -> Result<(Narrowing, Option<u64>), Refusal> {
    let read = |texts: &Vec<String>| {
        if texts.len() > MAX_PERMISSIONS {
            return Err(Refusal::new(
                ErrorCode::TooLarge,
                "`allow` and `deny` take 100 entries each at most.",
            ));
        }
        texts
            .iter()
            .map(|text| text.parse().map_err(|refusal: Refusal| Refusal::invalid(refusal.message)))
            .collect()
    };
    if terms.ttl_ms == Some(0) {
        return Err(Refusal::invalid("`ttl_ms` must be above 0. Leave it out for a session that lasts."));
    }
    let narrowing = Narrowing {
        mode: terms.mode,
        allow: terms.allow.as_ref().map(read).transpose()?,
        deny: read(&terms.deny)?,
    };
    Ok((narrowing, terms.ttl_ms))
}
