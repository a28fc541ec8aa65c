//! What an undo with no id means. Where that is in doubt it refuses, and names the changes to choose from.

use stockade_api::{ErrorCode, Refusal, in_words, printable, shortened};
use stockade_changes::{Head, Header, Origin};
use stockade_journal::{ChangeLog, Session, Uncovered};

use crate::host::Toolbox;

const OFFERED: usize = 5;

/// The caller's own latest change. A caller that is no author takes all of the session's for its own.
pub(crate) fn own_latest_change(toolbox: &Toolbox, session: &Session) -> Result<u64, Refusal> {
    let is_own =
        |origin: &Origin| toolbox.author().is_none_or(|author| origin.author.as_ref() == Some(&author.id));
    let (mut headers, mut later) = (ChangeLog::of(session).headers()?, Vec::new());
    let own = loop {
        match headers.next().transpose()? {
            Some(header) if header.between_calls || !is_own(&header.origin) => later.push(header),
            own => break own,
        }
    };
    let earlier: Vec<Header> = headers.take(OFFERED).flatten().collect();
    let has_aliases = toolbox.author().is_some_and(|author| author.may_have_aliases);
    let uncovered = ChangeLog::of(session).uncovered()?.into_iter().rfind(|call| {
        (is_own(&call.origin) || has_aliases) && own.as_ref().is_none_or(|own| comes_after(call, own))
    });
    let newest = later.first().or(own.as_ref()).map_or(0, |header| header.change_id);

    let doubt = match (&own, uncovered) {
        (_, Some(call)) => {
            describe_uncovered(&call, Head::read(&session.overlays, toolbox.workspace(), &mut None).as_ref())
        }
        (None, _) if toolbox.author().is_some() => "none of the recorded changes is known to be yours".into(),
        (None, _) => "no call of this session has a recorded change".into(),
        _ if ChangeLog::of(session).oldest_unbroken_id()? > newest
            && newest < ChangeLog::of(session).latest_id()? =>
        {
            "the latest call's changes could not be stored, or have been pruned".into()
        }
        (Some(own), _) => match doubt_about(own, &later, &earlier, is_own, has_aliases) {
            Some(doubt) => doubt,
            None => return Ok(own.change_id),
        },
    };
    let code = if own.is_some() || later.iter().any(|header| !header.between_calls) {
        ErrorCode::Conflict
    } else {
        ErrorCode::NotFound
    };
    let offered =
        later.iter().take(OFFERED - usize::from(own.is_some())).chain(&own).chain(&earlier).take(OFFERED);
    let offered: String =
        offered.map(|header| format!("\n  {}: {}", header.change_id, describe(header))).collect();
    let advice = if offered.is_empty() { "" } else { "\nTo undo a change, name its id:" };
    Err(Refusal::new(code, format!("Nothing was undone: {doubt}.{advice}{offered}")))
}

/// What a job that was already running goes on to touch is not the latest call's doing.
fn comes_after(call: &Uncovered, change: &Header) -> bool {
    let is_of_older_job = call.between_calls
        && call.touched.is_some()
        && call.origin.began_unix_ms < change.origin.began_unix_ms;
    call.before_change > change.change_id && !is_of_older_job
}

fn doubt_about(
    own: &Header,
    later: &[Header],
    earlier: &[Header],
    is_own: impl Fn(&Origin) -> bool,
    has_aliases: bool,
) -> Option<String> {
    let id = own.change_id;
    let is_same_call = |other: &&Header| {
        let (one, other) = (&own.origin, &other.origin);
        one.job_id.is_some()
            && (one.job_id, one.began_unix_ms) == (other.job_id, other.began_unix_ms)
            && one.began_unix_ms > 0
    };
    let by_newer_job =
        |other: &&Header| is_own(&other.origin) && other.origin.began_unix_ms >= own.origin.began_unix_ms;
    if !own.shared_with.is_empty() {
        Some(format!(
            "{} was active during the latest call, so change {id} may hold its work too",
            own.shared_with.join(" and ")
        ))
    } else if let Some(other) = later.iter().find(by_newer_job) {
        Some(format!(
            "after the latest call, change {} was made while its job ran, by that or by someone else",
            other.change_id
        ))
    } else if let Some(other) = earlier.iter().find(is_same_call) {
        Some(format!("the latest call made both change {} and change {id}", other.change_id))
    } else {
        let other = later.iter().find(|other| has_aliases && !other.between_calls)?;
        Some(format!(
            "change {} came by another connection, which may or may not be this client's",
            other.change_id
        ))
    }
}

fn describe_uncovered(call: &Uncovered, now: Option<&Head>) -> String {
    let cause = shortened(&call.origin.cause, 80);
    let touched = match call.touched.as_deref() {
        None => Some(format!("What `{cause}` changed is unknown, since tracking failed")),
        Some([]) => None,
        Some(touched) => Some(format!("`{cause}` touched {}", touched.join(", "))),
    };
    let head = call.head_move.as_ref().map(|moved| {
        let explained = Head::explain_moves(std::slice::from_ref(moved), now);
        format!(
            "During `{cause}`: {}",
            explained.as_deref().unwrap_or("git's HEAD moved, and is back by now")
        )
    });
    printable(&format!(
        "a later call is not covered. {}",
        touched.into_iter().chain(head).collect::<Vec<_>>().join(". ")
    ))
}

fn describe(header: &Header) -> String {
    let between = if header.between_calls { "between calls, during " } else { "" };
    format!("{between}`{}` {:.160}", shortened(&header.origin.cause, 60), in_words(&header.changes))
}
