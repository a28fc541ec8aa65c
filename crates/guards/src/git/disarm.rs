//! Makes harmless what has appeared in a repository since the last survey. Nothing is deleted.

use std::collections::BTreeSet;
use std::io;
use std::path::Path;

use rustix::fs::OFlags;
use stockade_journal::Session;
use stockade_sandbox::Layout;

use super::survey::{Item, Repositories};
use super::vetting::{note_destinations, vet};
use crate::files;
use crate::findings::{Findings, shown};

const STEP_DISARMED: &[u8] = b"# disarmed: ";

/// Returns whether it has changed any file.
pub(crate) fn disarm(
    session: &Session,
    layout: &Layout,
    [before, after]: [&Repositories; 2],
    findings: &mut Findings,
) -> bool {
    let mut has_acted = false;
    for (path, item) in after.items.iter().filter(|(path, item)| before.items.get(*path) != Some(item)) {
        let earlier = match before.items.get(path) {
            Some(Item::Config(text, _) | Item::Todo(text)) => &text[..],
            _ => &[],
        };
        let done = match item {
            Item::Config(text, top) => config(session, layout, (path, top), [earlier, text], findings),
            Item::Todo(text) => todo(path, [earlier, text]),
            Item::Whole(_) | Item::Impostor => {
                path.parent()
                    .filter(|folder| folder.ends_with("hooks"))
                    .inspect(|hooks| findings.deny(hooks));
                files::rename_aside(path).map(|new| Some(format!("It is now {}", shown(layout, &new))))
            }
        };
        let name = shown(layout, path);
        match done {
            Ok(None) => continue,
            Ok(Some(how)) => findings.note(format!(
                "{name} was written or staged during this job, and git on the host would obey it, so it was disarmed. {how}. \
                 The user can review it, and put it back."
            )),
            Err(error) => findings.note(format!(
                "{name} was written or staged during this job, and could NOT be disarmed: {error}. Git on the host will obey \
                 it. Have the user review it before running git here."
            )),
        }
        has_acted = true;
    }
    has_acted
}

fn config(
    session: &Session,
    layout: &Layout,
    (path, top): (&Path, &Path),
    [before, after]: [&[u8]; 2],
    findings: &mut Findings,
) -> io::Result<Option<String>> {
    let vetted = vet(layout, path, top, [before, after]);
    vetted.iter().try_for_each(|vetted| note_destinations(session, layout, path, &vetted.harmless))?;
    let (safe, what) = match vetted {
        Ok(vetted) if vetted.others.is_empty() => return Ok(None),
        Ok(vetted) => (vetted.take_back(after).unwrap_or_else(|_| before.into()), vetted.other_keys()),
        Err(_) => (before.into(), "any of the changes".into()),
    };
    let kept = files::rename_aside(path)?;
    files::create(path, rustix::fs::lstat(&kept)?.st_mode & 0o666, &safe)?;
    findings.deny(path);
    Ok(Some(format!("It no longer has {what}; the whole file is kept as {}", shown(layout, &kept))))
}

/// The steps that were there before are the user's.
fn todo(path: &Path, [before, after]: [&[u8]; 2]) -> io::Result<Option<String>> {
    fn lines(text: &[u8]) -> impl Iterator<Item = &[u8]> {
        text.split_inclusive(|&byte| byte == b'\n')
    }
    let known: BTreeSet<&[u8]> = lines(before).map(<[u8]>::trim_ascii).collect();
    let is_new_exec = |line: &[u8]| {
        let verb = line.trim_ascii().split(u8::is_ascii_whitespace).next().unwrap_or_default();
        (verb == b"x" || verb.starts_with(b"exec")) && !known.contains(line.trim_ascii())
    };
    if !lines(after).any(is_new_exec) {
        return Ok(None);
    }
    let disarmed = lines(after).flat_map(|line| [if is_new_exec(line) { STEP_DISARMED } else { b"" }, line]);
    files::overwrite(&files::open(path, OFlags::WRONLY)?, &disarmed.collect::<Vec<_>>().concat())?;
    Ok(Some("Its new exec steps are now comments, and will not run".into()))
}
