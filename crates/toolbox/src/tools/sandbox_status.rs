use std::path::Path;

use bytesize::ByteSize;
use stockade_jobs::{Backend, Status};
use stockade_policy::{Config, ErrorCode, Limits, Mode, Pipefail, Refusal};
use stockade_sandbox::Confinement;
use stockade_sandbox::limits::find_delegation;

use crate::{ToolResult, Toolbox};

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

impl Toolbox {
    /// Reports on a sandbox that it really builds.
    pub fn sandbox_status(&self) -> Result<ToolResult, Refusal> {
        let config = self.config()?;
        let mut findings = Findings::default();
        let backend = match self.with_launcher(config.mode, |launcher| launcher.probe()) {
            Ok(confinement) => {
                match confinement {
                    Some(confinement) => describe_walls(config.mode, confinement, &mut findings),
                    None => findings.no(
                        "files, network and system calls: full-access mode confines nothing. Use the workspace mode",
                    ),
                }
                describe_supervision(&config, &mut findings);
                describe_limits(&config.limits, self.cgroup(), &mut findings);
                confinement.map_or(Backend::None, |_| Backend::Namespaces)
            }
            Err(refusal) if refusal.code == ErrorCode::SandboxUnavailable => {
                findings.no(format!("everything, so every command is refused. {refusal}"));
                Backend::None
            }
            Err(refusal) => return Err(refusal),
        };

        let mut lines = vec![
            format!("workspace: {}", self.workspace().display()),
            format!("session: {}", self.session_name()),
            format!("mode: {}", config.mode),
            format!("backend: {backend}"),
        ];
        let sections = [
            ("enforced", &findings.enforced),
            ("not enforced", &findings.not_enforced),
            ("notes", &config.warnings),
        ];
        for (title, items) in sections.into_iter().filter(|(_, items)| !items.is_empty()) {
            lines.push(format!("{title}:"));
            lines.extend(items.iter().map(|item| format!("  - {item}")));
        }
        Ok(ToolResult {
            mode: Some(config.mode),
            backend: Some(backend),
            enforced: Some(findings.enforced),
            not_enforced: Some(findings.not_enforced),
            notes: config.warnings,
            text: lines.join("\n"),
            ..ToolResult::new(Status::Completed)
        })
    }
}

fn describe_walls(mode: Mode, confinement: Confinement, findings: &mut Findings) {
    findings.yes(match mode {
        Mode::Workspace => "writes: only the workspace, the session's /tmp and the job's /dev/shm",
        _ => "writes: only the session's /tmp and the job's /dev/shm",
    });
    findings.yes("network: off, but for a loopback that the session's jobs share");
    findings.yes("processes: a job sees and signals only its own, and cannot mount or make user namespaces");
    findings.yes("state: Stockade's state folder is hidden");
    findings.yes("seccomp: keyrings, bpf, io_uring, terminal injection and foreign ABIs are refused");
    match confinement.landlock_abi {
        Some(abi) => findings.yes(format!("landlock: a second wall on writes (ABI {abi})")),
        None => findings.no("landlock: the kernel has none, so mounts alone stop writes. Add landlock to the lsm= boot option"),
    }
    if confinement.blocks_host_sockets() {
        findings.yes("host sockets: Unix sockets outside the writable folders are unreachable");
    } else {
        findings.no(
            "host sockets: Unix sockets outside /tmp, such as Docker's, can be reached. Use a kernel with Landlock ABI 9",
        );
    }
    findings.no(
        "reads: any file that this user can read is readable, credential files included. Use a separate user",
    );
    if mode == Mode::Workspace {
        findings.no(
            "git: hooks and config in the workspace are writable. Review them before running git on the host",
        );
    }
}

fn describe_supervision(config: &Config, findings: &mut Findings) {
    let time = humantime::format_duration(config.limits.timeout.min(config.limits.max_lifetime));
    findings
        .yes(format!("lifetime: {time} by default; then, or on a stop, the job's whole process tree ends"));
    findings.yes("environment: variables that look like credentials are withheld");
    if config.pipefail == Pipefail::Report && Path::new(&config.shell).file_name() != Some("bash".as_ref()) {
        findings.no("pipefail: only bash reports a pipeline's stages. Set shell = \"bash\"");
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
