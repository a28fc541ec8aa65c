//! The sessions in which steps run in an image. Steps that name the same image share one, on the workspace's own files.

use std::collections::{BTreeMap, BTreeSet};

use stockade_api::v1::{NewSession, SessionTerms};
use stockade_api::{ErrorCode, Refusal};
use stockade_blobs::Hash;
use stockade_toolbox::{
    Freshness, Reference, Toolbox, change_list, create_session, describe_session, drop_sessions,
};

use crate::Flow;

/// Pulls what is missing. A resumed run finds its sessions again, with what was installed in them.
pub(super) fn open_all(
    toolbox: &Toolbox,
    flow: &Flow,
    run: &str,
) -> Result<BTreeMap<String, Toolbox>, Refusal> {
    let wanted: BTreeSet<&str> = flow.steps.iter().filter_map(|step| flow.image_of(step)).collect();
    let mut sessions = BTreeMap::new();
    for image in wanted {
        match image_session(toolbox, image, run) {
            Ok(session) => sessions.extend(session.map(|session| (image.to_owned(), session))),
            Err(refusal) => {
                close_all(toolbox, &sessions, true);
                return Err(refusal);
            }
        }
    }
    Ok(sessions)
}

/// `None` if the toolbox's own session has that image.
pub fn image_session(toolbox: &Toolbox, image: &str, run: &str) -> Result<Option<Toolbox>, Refusal> {
    let reference = image.parse::<Reference>()?.to_string();
    if describe_session(toolbox)?.image.as_ref() == Some(&reference) {
        return Ok(None);
    }
    if toolbox.is_fork() || !toolbox.has_host_workspace() {
        let message = format!(
            "Nothing ran: the session {} has files of its own, which no other image can be given. Remove `image` from \
             the flow, or run it in a session that is no fork.",
            toolbox.session_name()
        );
        return Err(Refusal::new(ErrorCode::Unsupported, message));
    }
    let name = format!("image-{:.12}", Hash::of(format!("{run} {reference}").as_bytes()).to_string());
    let terms = toolbox.terms().map(|terms| SessionTerms::from(&terms.narrowing)).unwrap_or_default();
    let new = NewSession { name: Some(name), image: Some(image.into()), reuse: true, terms };
    create_session(&toolbox.within(stockade_api::Mode::Workspace), new).map(Some)
}

/// Drops those that nothing depends on, and returns a note for each of the others.
pub(super) fn close_all(
    toolbox: &Toolbox,
    sessions: &BTreeMap<String, Toolbox>,
    is_final: bool,
) -> Vec<String> {
    let close = |(image, session): (&String, &Toolbox)| {
        let (name, command) = (session.session_name(), session.command());
        let purpose = match change_list(session, 0..=u64::MAX, 1, Freshness::Jobs)
            .map(|list| !list.changes.is_empty())
        {
            Ok(false) if is_final => match drop_sessions(toolbox, &[name.into()], false) {
                Ok(_) => return None,
                Err(refusal) => format!("since it could not be dropped. {refusal}"),
            },
            Ok(false) => "for a resume.".into(),
            _ => format!("so that `{command} undo` can take back their changes."),
        };
        let drop = toolbox.command();
        Some(format!(
            "The steps in {image} ran in the session {name}. It is kept {purpose} `{drop} drop {name}` frees it."
        ))
    };
    sessions.iter().filter_map(close).collect()
}
