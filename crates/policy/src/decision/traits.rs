//! What well-known programs do. It rates a risk and keeps interpreters out of saved rules, and confines nothing.

use stockade_shell::Command;

const ONLY_READ: &[&str] = &[
    ":",
    "[",
    "basename",
    "cat",
    "cd",
    "cmp",
    "column",
    "comm",
    "cut",
    "df",
    "diff",
    "dirname",
    "du",
    "echo",
    "egrep",
    "false",
    "fgrep",
    "file",
    "grep",
    "head",
    "id",
    "jq",
    "ls",
    "md5sum",
    "nl",
    "nproc",
    "od",
    "pgrep",
    "printenv",
    "printf",
    "ps",
    "pwd",
    "read",
    "readlink",
    "realpath",
    "rev",
    "seq",
    "sha256sum",
    "sleep",
    "stat",
    "tac",
    "tail",
    "test",
    "tr",
    "true",
    "type",
    "uname",
    "wc",
    "which",
    "whoami",
];
/// Each only reads, unless an argument starts with one of these.
const READ_UNLESS: &[(&str, &[&str])] = &[
    ("env", &[""]),
    ("find", &["-delete", "-fls", "-fprint"]),
    ("rg", &["--pre", "--hostname-bin"]),
    ("tree", &["-o"]),
    ("xargs", &[]),
];
const GIT_READS: &[&str] = &[
    "blame",
    "cat-file",
    "describe",
    "diff",
    "grep",
    "log",
    "ls-files",
    "ls-tree",
    "rev-list",
    "rev-parse",
    "shortlog",
    "show",
    "status",
];

const NETWORK_CLIENTS: &[&str] = &[
    "aws", "curl", "dig", "ftp", "gcloud", "gh", "kubectl", "nc", "npx", "nslookup", "ping", "scp", "sftp",
    "ssh", "telnet", "uvx", "wget",
];
const PACKAGE_MANAGERS: &[&str] = &[
    "apt", "apt-get", "bun", "bundle", "cargo", "conda", "gem", "go", "npm", "pip", "pip3", "pnpm", "poetry",
    "uv", "yarn",
];
const FETCHING: &[&str] =
    &["add", "ci", "download", "fetch", "get", "i", "install", "publish", "sync", "update", "upgrade"];

/// Whatever follows one of these can be any program at all.
const INTERPRETERS: &[&str] = &[
    ".", "Rscript", "ash", "awk", "bash", "bun", "csh", "dash", "deno", "env", "eval", "expect", "fish",
    "gawk", "ipython", "irb", "java", "julia", "ksh", "lua", "luajit", "mawk", "mksh", "node", "nodejs",
    "npx", "perl", "php", "pwsh", "pypy", "python", "ruby", "rbash", "gdb", "psql", "sqlite", "sh", "source",
    "su", "sudo", "tclsh", "tcsh", "ts-node", "tsx", "uvx", "xargs", "zsh",
];

pub(super) fn only_reads(command: &Command) -> bool {
    let lacks =
        |starts: &[&str]| !command.arguments().any(|word| starts.iter().any(|start| word.starts_with(start)));
    match (&*command.words[0].text, &command.arguments().collect::<Vec<_>>()[..]) {
        _ if command.is_transparent => true,
        ("git", [verb, ..]) => GIT_READS.contains(verb) && lacks(&["--output", "-O", "--open"]),
        ("sed", ["-n", lines, ..]) => {
            lines
                .strip_suffix('p')
                .is_some_and(|range| range.split(',').all(|line| line.parse::<u64>().is_ok()))
                && lacks(&["-i", "--in", "-e", "-f"])
        }
        ("sort", arguments) => {
            lacks(&["--o", "--compress"])
                && !arguments
                    .iter()
                    .any(|word| word.starts_with('-') && !word.starts_with("--") && word.contains('o'))
        }
        // The script that it runs is judged by its own commands.
        ("sh" | "bash", ["-c" | "-lc", ..]) => true,
        (name, _) => {
            ONLY_READ.contains(&name)
                || READ_UNLESS.iter().any(|&(known, starts)| known == name && lacks(starts))
        }
    }
}

pub(super) fn needs_network(command: &Command) -> bool {
    let mut verbs = command.arguments().filter(|word| !word.starts_with('-'));
    match command.program() {
        "git" => matches!(verbs.next(), Some("clone" | "fetch" | "ls-remote" | "pull" | "push")),
        name if PACKAGE_MANAGERS.contains(&name) => verbs.take(2).any(|verb| FETCHING.contains(&verb)),
        name => NETWORK_CLIENTS.contains(&name),
    }
}

pub(super) fn is_interpreter(command: &Command) -> bool {
    let is_one = |name: &str| {
        let unversioned = name.split(|c: char| c.is_ascii_digit()).next().unwrap_or_default();
        INTERPRETERS.contains(&name) || INTERPRETERS.contains(&unversioned)
    };
    // As in `uv run python`.
    let mut launched = command.words.iter().skip_while(|word| !matches!(&*word.text, "run" | "exec"));
    is_one(command.program()) || launched.any(|word| word.text != "." && is_one(word.file_name()))
}
