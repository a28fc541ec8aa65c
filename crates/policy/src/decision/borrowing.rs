//! Whether anything in a request, besides the commands that a rule names, could use the rule's grant.

use std::path::Path;

use stockade_shell::{Command, Script};

use crate::permission::Permission;
use crate::request::Request;

/// None of these chooses code to run, or a place to read, write or connect to.
const HARMLESS_VARIABLES: &[&str] = &[
    "CARGO_INCREMENTAL",
    "CARGO_TERM_COLOR",
    "CGO_ENABLED",
    "CI",
    "CLICOLOR",
    "COLUMNS",
    "FORCE_COLOR",
    "GOARCH",
    "GOOS",
    "LANG",
    "LC_ALL",
    "LC_COLLATE",
    "LC_CTYPE",
    "LINES",
    "NODE_ENV",
    "NO_COLOR",
    "PYTHONDONTWRITEBYTECODE",
    "PYTHONHASHSEED",
    "PYTHONUNBUFFERED",
    "RUST_BACKTRACE",
    "RUST_LOG",
    "RUST_TEST_THREADS",
    "TERM",
    "TZ",
];

/// What only the file system can tell.
pub trait Surroundings {
    /// Whether all that is not the workspace's or a permission's is the session's own, as in an image.
    fn has_own_root(&self) -> bool;

    /// Whether this name leads to a program that no confined command could have put there.
    fn is_hosts_program(&self, name: &str) -> bool;

    /// Whether this path, its links followed, is in the workspace and neither hidden nor protected.
    fn is_ordinary(&self, path: &Path) -> bool;

    /// Whether a wider permission leaves this one out: a folder does its credentials and its protected files, and a
    /// wildcard the names with private addresses.
    fn must_be_named(&self, permission: &Permission) -> bool;

    /// What earlier commands have left that this one would obey, in words. Settings in the session's home count only
    /// if it `lends` them something.
    fn steering(&self, words: &[&str], folder: Option<&Path>, lends: bool) -> Vec<String>;
}

/// The commands that need a rule: all but the wrappers that change nothing, and `cd`.
pub(super) fn substantial(script: &Script) -> impl Iterator<Item = &Command> {
    let is_aside = |command: &Command| {
        command.is_transparent && !command.words[0].text.contains('/')
            || matches!(&command.words[..], [program, _] if program.text == "cd")
    };
    script.commands.iter().filter(move |command| !is_aside(command))
}

/// Names the first thing that could.
pub(super) fn borrower(request: &Request, script: &Script, host: &dyn Surroundings) -> Option<String> {
    if let Some(doubt) = script.doubt {
        return Some(format!("the script is not understood: {doubt}"));
    }
    if let Some(complication) = script.complication {
        return Some(format!("the script holds {complication}"));
    }
    let given = request.env.iter().map(|pair| pair.split('=').next().unwrap_or_default().into());
    let carried =
        request.context.iter().flat_map(|context| &context.variables).map(|(name, _)| name.to_string_lossy());
    let mut variables = script.variables.iter().map(|name| name.into()).chain(given).chain(carried);
    if let Some(name) = variables.find(|name| name != "OLDPWD" && !HARMLESS_VARIABLES.contains(&&**name)) {
        return Some(format!("the variable {name:.80} could change what runs"));
    }
    if request.starts_anywhere {
        return Some("its folder is not in the workspace".into());
    }
    if request.folder() != request.workdir && !host.is_ordinary(request.folder()) {
        return Some("its context's folder is not in the workspace".into());
    }
    let entered = script.commands.iter().filter(|command| command.program() == "cd");
    let entered = entered.flat_map(|cd| cd.words[1..].iter().map(|target| (target, &cd.folders)));
    let opened = script.redirections.iter().map(|redirection| (&redirection.target, &redirection.folders));
    for (target, folders) in opened.chain(entered).filter(|(target, _)| target.text != "/dev/null") {
        // After a link, `..` does not undo the name before it.
        let is_direct =
            target.is_fixed() && target.text != "-" && !target.text.split('/').any(|part| part == "..");
        if !is_direct
            || !folders.resolve(&target.text).all(|path| path.is_some_and(|path| host.is_ordinary(&path)))
        {
            return Some(format!("{:.200} is not an ordinary path in the workspace", target.text));
        }
    }
    let mut names = script.commands.iter().map(|command| &command.words[0].text);
    let planted = names.find(|name| !name.contains('/') && !host.is_hosts_program(name));
    planted.map(|name| format!("`{name:.80}` is found where a command could have put it"))
}
