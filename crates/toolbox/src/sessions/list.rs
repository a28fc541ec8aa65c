use stockade_api::{ErrorCode, Refusal, SessionSummary};
use stockade_journal::list_jobs;

use crate::host::Toolbox;

/// In the order of their names.
pub fn list_sessions(toolbox: &Toolbox) -> Result<Vec<SessionSummary>, Refusal> {
    list_some_sessions(toolbox, |_| true)
}

pub fn list_some_sessions(
    toolbox: &Toolbox,
    is_wanted: impl Fn(&str) -> bool,
) -> Result<Vec<SessionSummary>, Refusal> {
    let (own, mut all) = (toolbox.session()?, Vec::new());
    for (name, _) in own.siblings()?.into_iter().filter(|(name, _)| is_wanted(name)) {
        let session = match own.sibling(&name) {
            Err(dropped) if dropped.code == ErrorCode::NotFound => continue,
            opened => opened?,
        };
        let mut summary = SessionSummary::default();
        let jobs = list_jobs(&session, 0)?.jobs;
        summary.live_jobs =
            jobs.iter().filter(|(_, record)| record.as_ref().is_ok_and(|record| record.is_live())).count()
                as u64;
        summary.bytes = stockade_disk::space_of(session.dir.path());
        (summary.name, summary.parent) = (name, session.parent().map(String::from));
        if let Some(image) = &session.image {
            summary.bytes += stockade_disk::space_of(&image.root.folder(session.state_path()));
            summary.image = Some(image.image.reference.clone());
        }
        all.push(summary);
    }
    Ok(all)
}
