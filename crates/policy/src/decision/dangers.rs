//! The built-in rules: what destroys something that undo cannot bring back.

use stockade_shell::{Command, Script, Word};

use super::danger::{DISK, Danger, Reach};
use super::paths::PathResolver;
use super::removal::{find, removal};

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
const KILLS_BY_NAME: Danger = Danger { effect: "ends processes by name", reach: Reach::Host };

pub(super) fn of(command: &Command, resolver: PathResolver<'_>) -> Option<Danger> {
    let has = |wanted: &[&str]| command.arguments().any(|argument| wanted.contains(&argument));
    let on_host = |effect| Some(Danger { effect, reach: Reach::Host });
    match command.program() {
        "git" => git(command),
        "shred" | "tee" if command.arguments().any(is_disk) => Some(DISK),
        "cp" if command.arguments().last().is_some_and(is_disk) => Some(DISK),
        "rm" | "unlink" | "shred" => {
            let mut operands = command.words[1..].iter().filter(|word| !word.text.starts_with('-'));
            let is_recursive = has_option(command, "rR", &["--recursive"]);
            operands.find_map(|operand| removal(operand, is_recursive, &command.folders, resolver))
        }
        "find" if has(&["-delete", "rm", "/bin/rm", "/usr/bin/rm"]) => find(command, resolver),
        "sudo" | "doas" | "su" | "pkexec" | "run0" => on_host("runs as another user"),
        "pkill" | "killall" | "killall5" => Some(KILLS_BY_NAME),
        "kill"
            if command
                .arguments()
                .any(|word| ["pgrep", "pidof", "ps "].iter().any(|lister| word.contains(lister))) =>
        {
            Some(KILLS_BY_NAME)
        }
        "kill" if command.arguments().skip(1).any(|word| word == "-1") => on_host("ends every process"),
        "dd" if command.arguments().any(|word| word.strip_prefix("of=").is_some_and(is_disk)) => Some(DISK),
        name if DISKS.contains(&name) || name.starts_with("mkfs.") => Some(DISK),
        "systemctl" | "loginctl" if has(POWER) => on_host("stops the machine"),
        "init" | "telinit" if has(&["0", "6"]) => on_host("stops the machine"),
        name if POWER.contains(&name) => on_host("stops the machine"),
        "stockade" if has(&["allow", "approve", "trust"]) => on_host("decides in a person's place"),
        _ => None,
    }
}

/// What a script's commands could give an `xargs` as operands. It is worked out once for them all.
pub(super) struct Feeds {
    rm: Option<Danger>,
    recursive_rm: Option<Danger>,
    lists_processes: bool,
}

impl Feeds {
    pub fn of(script: &Script, resolver: PathResolver<'_>) -> Self {
        let removing = |is_recursive| {
            script.commands.iter().find_map(|source| match source.program() {
                "find" => find(source, resolver),
                "ls" if has_option(source, "aA", &[])
                    && source.arguments().all(|word| word.starts_with('-')) =>
                {
                    removal(&Word::literal(".".into()), is_recursive, &source.folders, resolver)
                }
                _ => None,
            })
        };
        let lists_processes =
            script.commands.iter().any(|source| matches!(source.program(), "pgrep" | "pidof" | "ps"));
        Self { rm: removing(false), recursive_rm: removing(true), lists_processes }
    }

    pub fn danger_of(&self, xargs: &Command) -> Option<Danger> {
        let runs = |name: &str| xargs.words.iter().any(|word| word.file_name() == name);
        let removal = if has_option(xargs, "rR", &[]) { &self.recursive_rm } else { &self.rm };
        removal
            .clone()
            .filter(|_| runs("rm"))
            .or((self.lists_processes && runs("kill")).then_some(KILLS_BY_NAME))
    }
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
