//! Drops the sessions whose time to live has run out.

use std::time::Duration;

use stockade_api::{ErrorCode, Refusal};
use stockade_journal::{Expiry, SESSIONS, keyed_requests, unusable};

use super::drop_sessions;
use crate::host::Toolbox;

#[derive(Debug, Default)]
pub struct Expired {
    pub sessions: u64,
    pub bytes: u64,
    /// No other of those that there are now expires sooner.
    pub next_in: Option<Duration>,
}

/// One that cannot be dropped now is logged, and tried again the next time.
pub fn drop_expired(toolbox: &Toolbox) -> Result<Expired, Refusal> {
    let (own, mut expired) = (toolbox.session()?, Expired::default());
    for dir in own.workspace_dir.folders_in(SESSIONS).map_err(unusable)? {
        let dir = dir.map_err(unusable)?;
        match Expiry::of(&dir).map_err(unusable)? {
            None => {}
            Some(Expiry::NotBefore(left)) => {
                expired.next_in = Some(expired.next_in.map_or(left, |next| next.min(left)))
            }
            Some(Expiry::Expired(_no_lease)) => {
                let name = dir.path().file_name().unwrap_or_default().to_string_lossy().into_owned();
                match drop_sessions(toolbox, &[name], true) {
                    Ok(dropped) => {
                        (expired.sessions, expired.bytes) =
                            (expired.sessions + 1, expired.bytes + dropped.bytes)
                    }
                    Err(gone) if gone.code == ErrorCode::NotFound => {}
                    Err(refusal) => {
                        own.log(format_args!("cannot drop a session that has expired: {refusal}"))
                    }
                }
            }
        }
    }
    Ok(expired)
}

/// Those of the API's keys that are a day old.
pub fn forget_old_requests(toolbox: &Toolbox) -> Result<(), Refusal> {
    keyed_requests::forget_old(&toolbox.session()?.workspace_dir).map_err(unusable)
}
