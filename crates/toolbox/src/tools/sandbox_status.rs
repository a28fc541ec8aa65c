use std::path::Path;

use stockade_jobs::{Backend, Status};
use stockade_policy::{Config, ErrorCode, Mode, Pipefail, Refusal};
use stockade_sandbox::Confinement;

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
