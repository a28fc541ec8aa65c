mod guards;
mod image;
mod secrets;

use std::io;
use std::path::Path;

use bytesize::ByteSize;
use stockade_api::{Backend, ErrorCode, Mode, Refusal, SandboxStatusResult, printable};
use stockade_jobs::Launcher;
use stockade_policy::{Agent, Config, Limits, Permission, Pipefail, Reads, Withheld};
use stockade_sandbox::limits::find_delegation;
use stockade_sandbox::{AgentAccess, Confinement, Layout};

use crate::grants::saved_grants;
use crate::history::left_out_of_undo;
use crate::host::Toolbox;

#[derive(Default)]
struct Findings {
    enforced: Vec<String>,
    not_enforced: Vec<String>,
}

impl Findings {
    fn yes(&mut self, finding: impl Into<String>) {
        self.enforced.push(finding.into());
    }

    fn no(&mut self, finding: impl Into<String>) {
        self.not_enforced.push(finding.into());
    }
}

/// Reports on a sandbox that it really builds.
pub fn sandbox_status(toolbox: &Toolbox) -> Result<SandboxStatusResult, Refusal> {
    let (session, config) = toolbox.working_session()?;
    let mut findings = Findings::default();
    let probe =
        |launcher: Launcher<'_>| Ok((launcher.probe()?, launcher.layout.map(|(layout, _)| layout.clone())));
    let backend = match toolbox.with_launcher(&toolbox.working_view()?, &config, probe) {
        Ok(((confinement, layout), why_no_namespaces)) => {
            match confinement {
                Some(confinement) => {
                    match &session.image {
                        Some(own) => image::describe(&session, own, &config, &mut findings),
                        None => describe_reads(&config, &mut findings),
                    }
                    describe_walls(&config, confinement, why_no_namespaces, &mut findings)
                }
                None => findings.no("files, network and system calls: full-access mode confines nothing, and ignores `deny`. Use the workspace mode"),
            }
            if let Some((layout, confinement)) = layout.zip(confinement) {
                guards::describe(&layout, confinement, &mut findings);
                describe_agents(&layout, &mut findings);
            }
            secrets::describe(toolbox, &config, confinement.is_some(), &mut findings);
            if let Some(confinement) = confinement.filter(|_| !toolbox.connected_clients().is_empty()) {
                describe_client_settings(confinement, &mut findings);
            }
            if session.image.is_none() {
                findings.yes("environment: variables that look like credentials are withheld, and long values of theirs masked in output");
            }
            describe_supervision(&config, &mut findings);
            describe_withheld(&toolbox.withheld(&config), &mut findings);
            describe_limits(&config.limits, toolbox.cgroup(), &mut findings);
            describe_undo(&config, left_out_of_undo(toolbox, &config), &mut findings);
            stockade_journal::backend_of(confinement)
        }
        Err(refusal) if refusal.code == ErrorCode::SandboxUnavailable => {
            findings.no(format!("everything, so every command is refused. {refusal}"));
            Backend::None
        }
        Err(refusal) => return Err(refusal),
    };

    let mut lines = vec![
        format!(
            "workspace: {}{}",
            toolbox.workspace().display(),
            if toolbox.has_host_workspace() { "" } else { ", in the image" }
        ),
        match session.parent() {
            Some(parent) => format!(
                "session: {}, a fork of {parent}. Its files reach the workspace only by a merge.",
                toolbox.session_name()
            ),
            None => format!("session: {}", toolbox.session_name()),
        },
        format!("mode: {}", config.mode),
        format!("approvals: {}", config.approvals),
        format!("backend: {backend}"),
    ];
    lines.extend(
        session.image.as_ref().map(|own| format!("image: {} ({:.19})", own.image.reference, own.image.id)),
    );
    let configured: Vec<Permission> = config.configured_allow().cloned().collect();
    for (name, permissions) in
        [("allow", &configured), ("deny", &config.deny)].into_iter().filter(|(_, list)| !list.is_empty())
    {
        lines.push(format!(
            "{name}: {}",
            permissions.iter().map(Permission::to_string).collect::<Vec<_>>().join(", ")
        ));
    }
    let saved: Vec<String> = saved_grants(toolbox)?.iter().map(ToString::to_string).collect();
    let sections = [
        ("saved grants", &saved),
        ("enforced", &findings.enforced),
        ("not enforced", &findings.not_enforced),
        ("notes", &config.warnings),
    ];
    for (title, items) in sections.into_iter().filter(|(_, items)| !items.is_empty()) {
        lines.push(format!("{title}:"));
        lines.extend(items.iter().map(|item| format!("  - {item}")));
    }
    lines.push(format!("diagnostic log: {}", session.log_path().display()));
    Ok(SandboxStatusResult {
        mode: config.mode,
        backend,
        enforced: findings.enforced,
        not_enforced: findings.not_enforced,
        notes: config.warnings,
        text: lines.join("\n"),
    })
}

fn describe_reads(config: &Config, findings: &mut Findings) {
    findings.yes("reads: well-known credential files and Stockade's state are hidden");
    match config.reads {
        Reads::Strict => {
            findings.yes("reads: only the system, toolchains, the workspace and read: permissions")
        }
        Reads::Host => {
            findings.no("reads: any other file that this user can read is readable. Set reads = \"strict\"")
        }
    }
}

fn describe_walls(
    config: &Config,
    confinement: Confinement,
    why_no_namespaces: Option<String>,
    findings: &mut Findings,
) {
    findings.yes(match config.mode {
        Mode::Workspace => "writes: only the workspace, the session's own folders and write: permissions",
        _ => "writes: only the session's own folders",
    });
    findings.yes("seccomp: keyrings, bpf, io_uring, terminal injection and foreign ABIs are refused");
    if confinement.has_namespaces {
        describe_namespaces(confinement, config.allows(&Permission::UserNamespaces), findings);
    } else {
        let why = why_no_namespaces
            .unwrap_or_else(|| "the configuration chose Landlock. Set backend = \"auto\"".into());
        findings.no(format!("namespaces, which would close every gap below: {why}"));
        describe_landlock(confinement, findings);
    }
}

fn describe_namespaces(confinement: Confinement, nests: bool, findings: &mut Findings) {
    findings.yes("network: only what permissions name, and a loopback that the session's jobs share");
    if nests {
        findings.yes("processes: a job sees and signals only its session's");
        findings.yes("kernel:userns: a job can make namespaces and mount in them, and cannot undo the sandbox's mounts");
        findings.no("kernel:userns: it opens more of the kernel to a job, and jobs with the very same permissions can trace each other");
        if rustix::process::geteuid().is_root() {
            findings.no("kernel:userns: root cannot mount a new /proc, and Chromium has no sandbox for root. Run as an ordinary user");
        }
    } else {
        findings.yes(
            "processes: a job sees and signals only its session's, and cannot mount or make user namespaces",
        );
    }
    findings.yes(match confinement.landlock_abi {
        Some(_) => "between jobs: none can trace another or read its environment, and one with a secret: or read: permission has a process table of its own",
        None => "between jobs: one with a secret or other permissions has a process table of its own, since Landlock is not in force",
    });
    match confinement.landlock_abi {
        Some(abi) => findings.yes(format!("landlock: a second wall on writes (ABI {abi})")),
        None if nests => findings.no("landlock: it would forbid the mounts of kernel:userns, so mounts alone stop writes, and the host's FIFOs are writable"),
        None => findings.no("landlock: the kernel has none, or only ABI 1, which breaks renames. So mounts alone stop writes. Use Linux 5.19 or later, with landlock in the lsm= boot option"),
    }
    if confinement.covers_sockets() {
        findings.yes("host sockets: Unix sockets outside the writable folders are unreachable");
    } else {
        findings.yes("host sockets: /run, /tmp and every socket that is open when a job starts are hidden");
        findings.no(format!(
            "late sockets: one that the host opens elsewhere while a job runs is reachable, as is one that it bound by a relative path, or in another network namespace. Use a kernel with Landlock ABI 9{}",
            if nests { ", and allow kernel:userns only for the commands that need it" } else { "" }
        ));
    }
}

fn describe_agents(layout: &Layout, findings: &mut Findings) {
    for (agent, access) in [(Agent::Ssh, &layout.ssh_agent), (Agent::Gpg, &layout.gpg_agent)] {
        match access {
            AgentAccess::NotAllowed => {}
            AgentAccess::At(socket) if access.answers() => findings.yes(format!(
                "agent:{agent}: commands can use every key of the agent at {}, and the permission shows no private key",
                socket.display()
            )),
            _ => findings.no(agent.how_to_start().trim_end_matches('.')),
        }
    }
}

fn describe_landlock(confinement: Confinement, findings: &mut Findings) {
    findings.yes("network: off, the loopback too; net: and port: permissions are refused");
    findings.yes("host sockets: Unix sockets outside the writable folders are unreachable");
    findings.no("git: hooks, config, .git itself and stockade.toml are writable");
    findings.no("metadata: the modes, times and attributes of the user's files can be changed, and hidden folders listed");
    findings.no("private folders: /tmp is read-only, with TMPDIR set to the session's; /dev/shm is the host's; the home is read-only");
    findings.no("ordinary work: a command cannot open terminals of its own, and TMPDIR may be too long a path for a Unix socket");
    findings.no("processes: the host's are visible, and their priority and limits can be changed");
    if !confinement.allows_moves() {
        findings.no("renames: no file can be renamed or linked into another folder, before Landlock ABI 2. `cargo build`, `git mv` and the like fail with \"Invalid cross-device link\"");
    }
    if !confinement.scopes_signals() {
        findings.no("signals: any process of this user can be signalled, before Landlock ABI 6");
    }
    if !confinement.covers_truncation() {
        findings.no("truncation: a readable file of this user can be emptied, before Landlock ABI 3");
    }
}

fn describe_client_settings(confinement: Confinement, findings: &mut Findings) {
    if confinement.has_namespaces {
        findings.yes("client settings: those at the top of the workspace, such as .claude and .mcp.json, are read-only");
    } else {
        findings.no("client settings: commands can change those that the workspace has, such as .claude and .mcp.json");
    }
    findings.no("new client settings: a job that creates one is reported, not stopped. An empty one, as from `mkdir .claude`, is read-only too");
}

fn describe_supervision(config: &Config, findings: &mut Findings) {
    let time = humantime::format_duration(config.limits.timeout.min(config.limits.max_lifetime));
    findings
        .yes(format!("lifetime: {time} by default; then, or on a stop, the job's whole process tree ends"));
    if !stockade_sandbox::sys::can_signal_removals() {
        findings.no("state: jobs go on if the state folder is deleted. Use a kernel with dnotify, and set fs.dir-notify-enable=1");
    }
    if config.pipefail == Pipefail::Report && Path::new(&config.shell).file_name() != Some("bash".as_ref()) {
        findings.no("pipefail: only bash reports a pipeline's stages. Set shell = \"bash\"");
    }
}

fn describe_withheld(withheld: &[Withheld], findings: &mut Findings) {
    for (is_denied, remedy) in
        [(false, "secret:NAME passes one on"), (true, "`deny` forbids passing them on")]
    {
        let names: Vec<String> = withheld
            .iter()
            .filter(|each| each.is_denied == is_denied)
            .map(|each| printable(&each.name))
            .collect();
        if !names.is_empty() {
            findings.yes(format!("withheld: {}; {remedy}", names.join(", ")));
        }
    }
}

fn describe_undo(config: &Config, left_out: Option<io::Result<Vec<String>>>, findings: &mut Findings) {
    match left_out {
        None if config.track_changes => {}
        None => findings.no("undo: changes are not tracked. Set track_changes = true"),
        Some(Err(error)) => {
            findings.no(format!("undo: tracking has failed ({error}). See the diagnostic log"))
        }
        Some(Ok(parts)) if parts.is_empty() => {
            findings.yes("undo: all of the workspace but .git and what is hidden")
        }
        Some(Ok(parts)) => {
            findings
                .yes("undo: the workspace, but for .git, what is hidden, and what is named as not enforced");
            findings.no(format!(
                "undo: it keeps no copy of {}. Files that git tracks come first, in ignored folders too. A limit clears once data is ignored or moved",
                parts.join(", ")
            ));
        }
    }
}

fn describe_limits(limits: &Limits, chosen_cgroup: Option<&Path>, findings: &mut Findings) {
    const MEASURED: &str = "by the supervisor, which measures the job's tree every 20 ms";
    let delegation = find_delegation(chosen_cgroup);
    if let Some(chosen) = chosen_cgroup.filter(|_| delegation.is_none()) {
        findings.no(format!(
            "cgroup: {} is not a cgroup v2 that this user may write. Fix STOCKADE_CGROUP",
            chosen.display()
        ));
    }
    let cgroup = |has: bool, role: &str| match &delegation {
        Some(delegation) if has => format!("{role} a cgroup v2 under {}", delegation.path.display()),
        _ => MEASURED.into(),
    };
    let (has_memory, has_pids) =
        delegation.as_ref().map_or((false, false), |found| (found.has_memory, found.has_pids));
    let size = |bytes| ByteSize(bytes).to_string();
    let all = [
        ("memory", limits.memory.map(size), cgroup(has_memory, "by")),
        (
            "cpu",
            limits.cpu.map(|time| humantime::format_duration(time).to_string()),
            cgroup(true, "by the supervisor, from the accounts of"),
        ),
        (
            "processes",
            limits.processes.map(|count| count.to_string()),
            cgroup(has_pids, "by the supervisor, with fork bombs stopped by"),
        ),
        ("file_size", limits.file_size.map(size), "by RLIMIT_FSIZE, for each file".into()),
        (
            "open_files",
            limits.open_files.map(|count| count.to_string()),
            "by RLIMIT_NOFILE, for each process".into(),
        ),
    ];
    for (name, most, means) in all {
        match most {
            Some(most) => findings.yes(format!("{name}: {most}, {means}")),
            None => findings.no(format!("{name}: no limit. Set limits.{name} to have it enforced {means}")),
        }
    }
}
