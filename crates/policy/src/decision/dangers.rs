//! The built-in rules: what destroys something that undo cannot bring back.

use std::path::{Path, PathBuf};

use stockade_shell::{Command, Folders, Script, Word, normalize};

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Danger {
    /// What the command does, as the end of a sentence.
    pub effect: &'static str,
    pub reach: Reach,
}

/// What a command must be able to touch for a danger to be real.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum Reach {
    Workspace,
    Remote,
    Outside(PathBuf),
    Host,
}

#[derive(Clone, Copy)]
pub(super) struct Places<'a> {
    pub workspace: &'a Path,
    pub home: Option<&'a Path>,
}

const DISKS: &[&str] = &[
    "blkdiscard",
    "cfdisk",
    "cryptsetup",
    "fdisk",
    "lvremove",
    "mke2fs",
    "mkfs",
    "mkswap",
    "parted",
    "sfdisk",
    "sgdisk",
    "wipefs",
];
const POWER: &[&str] = &["halt", "hibernate", "kexec", "poweroff", "reboot", "shutdown", "suspend"];
pub(super) const DISK: Danger = Danger { effect: "can overwrite a disk", reach: Reach::Host };

pub(super) fn of(command: &Command, places: Places<'_>) -> Option<Danger> {
    let has = |wanted: &[&str]| command.arguments().any(|argument| wanted.contains(&argument));
    let on_host = |effect| Some(Danger { effect, reach: Reach::Host });
    match command.program() {
        "git" => git(command),
        "shred" | "tee" if command.arguments().any(is_disk) => Some(DISK),
        "cp" if command.arguments().last().is_some_and(is_disk) => Some(DISK),
        "rm" | "unlink" | "shred" => {
            let operands = command.words[1..].iter().filter(|word| !word.text.starts_with('-'));
            let is_recursive = has_option(command, "rR", &["--recursive"]);
            operands.into_iter().find_map(|operand| removal(operand, is_recursive, &command.folders, places))
        }
        "find" if has(&["-delete", "rm", "/bin/rm", "/usr/bin/rm"]) => find(command, places),
        "sudo" | "doas" | "su" | "pkexec" | "run0" => on_host("runs as another user"),
        "pkill" | "killall" | "killall5" => on_host("ends processes by name"),
        "kill"
            if command
                .arguments()
                .any(|word| ["pgrep", "pidof", "ps "].iter().any(|lister| word.contains(lister))) =>
        {
            on_host("ends processes by name")
        }
        "kill" if command.arguments().skip(1).any(|word| word == "-1") => on_host("ends every process"),
        "dd" if command.arguments().any(|word| word.strip_prefix("of=").is_some_and(is_disk)) => Some(DISK),
        name if DISKS.contains(&name) || name.starts_with("mkfs.") => Some(DISK),
        "systemctl" | "loginctl" if has(POWER) => on_host("stops the machine"),
        "init" | "telinit" if has(&["0", "6"]) => on_host("stops the machine"),
        name if POWER.contains(&name) => on_host("stops the machine"),
        "stockade" if has(&["approve", "trust"]) => on_host("decides in a person's place"),
        _ => None,
    }
}

/// For an `xargs`, whose operands come from another command of the script.
pub(super) fn of_fed(command: &Command, script: &Script, places: Places<'_>) -> Option<Danger> {
    let runs = |name: &str| {
        command.program() == "xargs" && command.words.iter().any(|word| word.file_name() == name)
    };
    if !runs("rm") && !runs("kill") {
        return None;
    }
    script.commands.iter().find_map(|source| match source.program() {
        "find" if runs("rm") => find(source, places),
        "ls" if runs("rm")
            && has_option(source, "aA", &[])
            && source.arguments().all(|word| word.starts_with('-')) =>
        {
            removal(&Word::literal(".".into()), has_option(command, "rR", &[]), &source.folders, places)
        }
        "pgrep" | "pidof" | "ps" if runs("kill") => {
            Some(Danger { effect: "ends processes by name", reach: Reach::Host })
        }
        _ => None,
    })
}

pub(super) fn is_disk(path: &str) -> bool {
    let kinds = ["disk/", "dm-", "hd", "loop", "mapper/", "md", "mmcblk", "nvme", "sd", "vd", "xvd"];
    path.strip_prefix("/dev/").is_some_and(|name| kinds.iter().any(|kind| name.starts_with(kind)))
}

/// Whether any of these letters is among its short options, or it has a long one, which may be abbreviated.
fn has_option(command: &Command, letters: &str, long: &[&str]) -> bool {
    command.arguments().take_while(|word| *word != "--").any(|word| match word.strip_prefix('-') {
        Some(name) if name.starts_with('-') => {
            long.iter().any(|long| word.starts_with(long) || word.len() > 3 && long.starts_with(word))
        }
        // What follows `-e` or `-o` is a value, in `git clean` and `git push`.
        Some(short) => {
            short.chars().take_while(|letter| !"eo".contains(*letter)).any(|letter| letters.contains(letter))
        }
        None => false,
    })
}

fn git(command: &Command) -> Option<Danger> {
    let has = |letters, long: &[&str]| has_option(command, letters, long);
    let mut arguments = command.arguments();
    let (effect, reach) = match (arguments.next()?, arguments.clone().next()) {
        ("clean" | "push", _) if has("n", &["--dry-run"]) => return None,
        ("submodule", _) => {
            let script = arguments
                .skip_while(|word| *word != "foreach")
                .skip(1)
                .skip_while(|word| word.starts_with('-'));
            let script = Script::parse(&script.collect::<Vec<_>>().join(" "), Path::new("/"));
            let mut inner = script
                .commands
                .iter()
                .filter(|inner| inner.program() == "git" && inner.arguments().next() != Some("submodule"));
            return inner.find_map(git);
        }
        ("clean", _) if has("xX", &[]) => ("removes ignored files", Reach::Workspace),
        ("reset", _) if has("", &["--hard"]) => ("discards uncommitted work", Reach::Workspace),
        ("stash", Some("drop" | "clear")) => ("drops stashed work", Reach::Workspace),
        ("branch", _) if has("D", &[]) || has("d", &["--delete"]) && has("f", &["--force"]) => {
            ("deletes a branch even if it is unmerged", Reach::Workspace)
        }
        ("push", _)
            if has("fd", &["--force", "--mirror", "--delete", "--prune"])
                || arguments.any(|word| word.len() > 1 && word.starts_with(['+', ':'])) =>
        {
            ("overwrites or deletes history on a remote", Reach::Remote)
        }
        _ => return None,
    };
    Some(Danger { effect, reach })
}

const HISTORY: Danger = Danger { effect: "removes a repository's history", reach: Reach::Workspace };
const EVERYTHING: Danger = Danger { effect: "removes the whole workspace", reach: Reach::Workspace };

fn removal(operand: &Word, is_recursive: bool, folders: &Folders, places: Places<'_>) -> Option<Danger> {
    alternatives(operand)
        .iter()
        .flat_map(|name| locate(name, folders, places).map(move |path| (name, path)).collect::<Vec<_>>())
        .find_map(|(name, path)| {
            let elsewhere = path.clone().filter(|path| !path.starts_with(places.workspace));
            let shown = path
                .as_deref()
                .map_or(Path::new(name), |path| path.strip_prefix(places.workspace).unwrap_or(path));
            let is_git = |part: &std::ffi::OsStr| {
                part == ".git" || operand.is_pattern && part.to_str().is_some_and(may_match_git)
            };
            let target = path.as_deref().map(|path| match path.parent() {
                Some(folder) if operand.is_pattern && path.ends_with("*") => folder,
                _ => path,
            });
            if is_recursive && target.is_some_and(|target| places.workspace.starts_with(target)) {
                Some(EVERYTHING)
            } else if let Some(home) = places
                .home
                .filter(|home| is_recursive && target.is_some_and(|target| home.starts_with(target)))
            {
                Some(Danger { effect: "removes the home folder", reach: Reach::Outside(home.into()) })
            } else if shown.iter().any(is_git) && !name.ends_with(".lock") {
                Some(Danger { reach: elsewhere.map_or(Reach::Workspace, Reach::Outside), ..HISTORY })
            } else {
                None
            }
        })
}

/// Expands one pair of braces.
fn alternatives(word: &Word) -> Vec<String> {
    let list = word.text.split_once('{').and_then(|(before, rest)| Some((before, rest.split_once('}')?)));
    match list.filter(|_| word.is_pattern) {
        Some((before, (list, after))) => {
            list.split(',').take(64).map(|each| format!("{before}{each}{after}")).collect()
        }
        None => vec![word.text.clone()],
    }
}

/// Knows the usual spellings of the home and the current folder. `None` is a path that cannot be told.
fn locate(
    name: &str,
    folders: &Folders,
    places: Places<'_>,
) -> impl Iterator<Item = Option<PathBuf>> + use<> {
    let after = |starts: &[&str]| {
        starts.iter().find_map(|start| {
            name.strip_prefix(start).filter(|rest| rest.is_empty() || rest.starts_with('/'))
        })
    };
    let known = if let Some(rest) = after(&["~", "$HOME", "${HOME}"]) {
        vec![places.home.map(|home| normalize(&home.join(format!(".{rest}"))))]
    } else if let Some(rest) = after(&["$PWD", "${PWD}", "$(pwd)", "`pwd`"]) {
        folders.resolve(&format!(".{rest}")).collect()
    } else if name.is_empty() || name.starts_with(['$', '`']) {
        vec![None]
    } else {
        folders.resolve(name).collect()
    };
    known.into_iter()
}

/// A wildcard matches no leading dot, so the pattern must spell one.
fn may_match_git(pattern: &str) -> bool {
    let literal: Vec<&str> = pattern.split(['*', '?', '[', ']']).collect();
    matches!(literal[..], [start, .., end] if !start.is_empty() && ".git".starts_with(start) && ".git".ends_with(end))
}

fn find(command: &Command, places: Places<'_>) -> Option<Danger> {
    let arguments: Vec<&str> = command.arguments().collect();
    let is_negation = |word: &&str| matches!(*word, "-not" | "!");
    let is_negated = |at: usize| at.checked_sub(1).is_some_and(|before| is_negation(&arguments[before]));
    let mut names = (1..arguments.len()).filter(|&at| matches!(arguments[at - 1], "-name" | "-iname"));
    // `-prune -o` sets it aside, and a bare `-prune` only keeps `find` from entering it.
    let is_set_aside = arguments.windows(2).any(|pair| pair == ["-prune", "-o"]);
    if !is_set_aside && names.clone().any(|at| arguments[at] == ".git" && !is_negated(at - 1)) {
        return Some(HISTORY);
    }
    if names.clone().any(|at| arguments[at].ends_with(".lock") && !is_negated(at - 1)) {
        return None;
    }
    // Sparing some names takes all else, the repository included.
    let only_spares = names.all(|at| is_negated(at - 1) && !arguments[at].contains(".git"));
    let selects_little = ["-mindepth", "-maxdepth", "-type", "-depth", "-print", "-print0", "-delete"];
    let mut tests =
        arguments.iter().take_while(|word| !word.starts_with("-exec")).filter(|word| word.starts_with('-'));
    let starts = command.words[1..].iter().take_while(|word| !word.text.starts_with(['-', '!'])).cloned();
    let here =
        arguments.first().is_some_and(|first| first.starts_with('-')).then(|| Word::literal(".".into()));
    let takes_all = tests.all(|test| {
        selects_little.contains(test) || only_spares && matches!(*test, "-name" | "-iname" | "-not")
    });
    starts.chain(here).find_map(|start| removal(&start, takes_all, &command.folders, places))
}
