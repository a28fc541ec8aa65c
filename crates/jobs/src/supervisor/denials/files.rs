//! Checks the paths in a job's error messages against its layout.

use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use stockade_links::{Found, LastLink};
use stockade_policy::Permission;
use stockade_sandbox::{Access, CommandsRights, Layout};

use super::Evidence;

const MAX_ERRORS: usize = 200;
const MAX_LINE: usize = 1000;
/// Cargo and others put the cause some lines below the path.
const LOOK_BACK: usize = 3;
const SEALED: &str = "Stockade's own state is never open to a command.";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Error {
    /// Only a mount gives this.
    ReadOnly,
    Refused,
    Missing,
}

const ERRORS: &[(Error, &[&str])] = &[
    (Error::ReadOnly, &["read-only file system", "erofs", "device or resource busy", "ebusy"]),
    (Error::Refused, &["permission denied", "eacces", "connection refused", "econnrefused"]),
    (
        Error::Missing,
        &["no such file", "enoent", "directory nonexistent", "cannot connect to", "not a git repository"],
    ),
];

const WRITING: &[&str] = &["creat", "touch", "writ", "mkdir", "lock", "nonexistent"];
const MAKING_FOLDER: &[&str] = &["mkdir", "create directory", "create_dir", "makedirs"];
/// These change the folder that holds the file.
const UNLINKING: &[&str] = &["remove", "rename", "cannot move", "unlink", "delete", "could not lock"];

/// Also returns a hint, for a path that no permission opens.
pub(super) fn denied(evidence: &Evidence<'_>, output: &str) -> (Vec<Permission>, Option<&'static str>) {
    let lowered = output.to_ascii_lowercase();
    let (mut permissions, mut hint) = (Vec::new(), None);
    let mut errors: Vec<(usize, Error)> = Vec::new();
    for &(error, phrases) in ERRORS {
        errors.extend(
            phrases
                .iter()
                .flat_map(|phrase| lowered.match_indices(phrase).take(MAX_ERRORS))
                .map(|(at, _)| (at, error)),
        );
    }
    errors.sort_by_key(|&(at, _)| at);

    for (at, error) in errors {
        let window =
            output.floor_char_boundary(at.saturating_sub(MAX_LINE))..output.ceil_char_boundary(at + MAX_LINE);
        let mut before = output[window.start..at].rsplit('\n');
        let (start, rest) =
            (before.next().unwrap_or_default(), output[at..window.end].lines().next().unwrap_or_default());
        let mut lines = [(start, rest)].into_iter().chain(before.take(LOOK_BACK).map(|line| (line, "")));
        let Some((line, names)) = lines.find_map(|(start, rest)| {
            Some((format!("{start}{rest}").to_ascii_lowercase(), names_in(start, rest)))
                .filter(|(_, names)| !names.is_empty())
        }) else {
            continue;
        };
        let paths = names.iter().rev().filter(|name| error != Error::Missing || name.contains('/'));
        for path in paths.map(|name| resolve(&evidence.plan.workdir.join(name), evidence.layout)) {
            if let Some(permission) = judge(evidence.layout, &path, error, &line) {
                if evidence.layout.sealed.iter().any(|sealed| path.starts_with(sealed)) {
                    hint = Some(SEALED);
                } else {
                    permissions.push(permission);
                }
                break;
            }
        }
    }
    permissions.extend(refused_push(evidence, output));
    permissions.retain(|permission| is_worth_naming(evidence.layout, permission));
    (permissions, hint)
}

/// Git gives no cause when it cannot write the repository that it pushes to.
fn refused_push(evidence: &Evidence<'_>, output: &str) -> Option<Permission> {
    let signs = ["unable to create temporary object directory", "Read-only file system", "unpacker error"];
    let (_, rest) = output
        .split_once("failed to push some refs to '")
        .filter(|_| signs.iter().any(|sign| output.contains(sign)))?;
    let remote = rest.lines().next()?.strip_suffix('\'')?;
    let path = evidence.plan.workdir.join(remote.strip_prefix("file://").unwrap_or(remote));
    let candidates = [path.join(".git"), path.clone(), path.with_added_extension("git")];
    let repository = candidates
        .iter()
        .map(|path| resolve(path, evidence.layout))
        .find(|path| path.join("objects").is_dir())?;
    (*evidence.layout.access(&repository) == Access::Read).then_some(Permission::Write(repository))
}

/// Not if the file's owner and mode would refuse the command anyway, nor if it is as wide as the home.
fn is_worth_naming(layout: &Layout, permission: &Permission) -> bool {
    let Some(path) = permission.path() else { return true };
    let wanted = match permission {
        Permission::Read(_) => rustix::fs::Access::READ_OK,
        _ => rustix::fs::Access::WRITE_OK,
    };
    let nearest = path.ancestors().find(|ancestor| ancestor.exists()).unwrap_or(path);
    let is_open =
        || rustix::fs::accessat(rustix::fs::CWD, nearest, wanted, rustix::fs::AtFlags::EACCESS).is_ok();
    !layout.home.path.as_ref().is_some_and(|home| home.starts_with(path))
        && CommandsRights::of(layout).and_then(|rights| rights.during(is_open)).unwrap_or(true)
}

/// What may be paths in a line, given the parts before and from its error text.
fn names_in<'a>(start: &'a str, rest: &'a str) -> Vec<&'a str> {
    // What comes before the first colon of `sh: line 1: file: error` is the program.
    let message = start.trim_end_matches([':', ' ']);
    let message = message.split_once(": ").map_or(message, |(_, message)| message);
    let mut names = Vec::new();
    for part in [message, rest] {
        // BusyBox starts with "can't", which would pass for the start of a quoted name.
        let part = part
            .split_once("can't ")
            .filter(|(before, _)| !before.contains('/'))
            .map_or(part, |(_, after)| after);
        let quoted = part.split(['\'', '"', '`', '‘', '’']).skip(1).step_by(2);
        let words = part.split([' ', '\t', '\'', '"', '`', '‘', '’', '(', ')', ',']);
        let words = words.map(|word| word.trim_start_matches("unix://").trim_end_matches([':', '.', ';']));
        names.extend(words.filter(|word| word.starts_with('/')).chain(quoted));
    }
    if names.is_empty() && start.ends_with(": ") {
        names.extend(message.rsplit([' ']).next());
    }
    names.retain(|name| !name.is_empty() && !name.contains("://"));
    names
}

/// Follows links as far as the host has the path, and does not follow the host's into the job's `/proc`.
fn resolve(path: &Path, layout: &Layout) -> PathBuf {
    let look = |path: &Path| match layout.access(path) {
        Access::System | Access::Private(_) | Access::Scratch | Access::Image => Found::Other,
        _ => stockade_links::on_host(path),
    };
    stockade_links::follow(path, LastLink::Follow, look).map_or_else(|| path.into(), |followed| followed.path)
}

fn is_dot_folder(folder: &Path) -> bool {
    folder.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
}

fn judge(layout: &Layout, path: &Path, error: Error, line: &str) -> Option<Permission> {
    let says = |words: &[&str]| {
        words.iter().any(|word| line.replace(&path.to_string_lossy().to_lowercase(), "").contains(word))
    };
    let (rule, access) = layout.rule_for(path);
    let kind = path.metadata().ok().map(|metadata| metadata.file_type());
    let nearest = path.ancestors().find(|ancestor| ancestor.exists())?;
    let write = || {
        // Only what exists can be granted, and a missing folder is made when it is.
        let first_missing = path.ancestors().take_while(|ancestor| *ancestor != nearest).last();
        let is_own_rule = rule == path && *layout.around(path) == Access::Write;
        Some(Permission::Write(match first_missing {
            // A plain `mkdir` would fail on the folder that the grant makes, but a whole home is too much to name.
            Some(folder) if folder != path || says(MAKING_FOLDER) && is_dot_folder(folder) => {
                if folder.extension().is_some() { folder.join("") } else { folder.into() }
            }
            Some(file) if layout.home.path.as_deref() == Some(nearest) && file.extension().is_some() => {
                file.into()
            }
            None if says(UNLINKING) && !is_own_rule => path.parent()?.into(),
            _ => nearest.into(),
        }))
    };
    let is_in_own_tmp = |store: &Path| path.strip_prefix(rule).is_ok_and(|rest| store.join(rest).exists());

    match access {
        Access::Write
        | Access::Socket
        | Access::Device
        | Access::Sketch
        | Access::Scratch
        | Access::Image => None,
        Access::Hidden
            if layout.is_masked(path) && layout.sessions_copy(path).is_some_and(|own| own.exists()) =>
        {
            None
        }
        Access::Private(store) if is_in_own_tmp(store) => None,
        _ if kind.is_some_and(|kind| kind.is_socket()) => Some(Permission::Socket(path.into())),
        Access::System if layout.uses_namespaces && error != Error::Missing => None,
        Access::System => kind
            .filter(|kind| kind.is_char_device() || kind.is_block_device())
            .filter(|_| path != "/dev/tty")
            .map(|_| Permission::Device(path.into())),
        Access::Overlay { .. } => None,
        Access::Read | Access::Mirror | Access::Link(_) => match error {
            Error::ReadOnly => write(),
            // Landlock's refusal looks like any other, so it is blamed only where the user may write.
            Error::Refused if !layout.uses_namespaces && line.contains("denied") => {
                rustix::fs::access(nearest, rustix::fs::Access::WRITE_OK).ok().and_then(|()| write())
            }
            Error::Refused | Error::Missing => None,
        },
        Access::Hidden | Access::Private(_) => {
            let is_hosts_own = *access == Access::Hidden || nearest != rule && error == Error::Missing;
            if is_hosts_own
                && (error == Error::ReadOnly
                    || says(WRITING) && (kind.is_some() || path.parent() == Some(nearest)))
            {
                write()
            } else {
                (is_hosts_own && kind.is_some()).then(|| Permission::Read(path.into()))
            }
        }
    }
}
