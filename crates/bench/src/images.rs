//! Image sessions and pulls, beside Podman with runc. Both get the same Debian image, and no network.

use std::cell::Cell;
use std::fs;
use std::net::{TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use crate::mcp::Client;
use crate::measure::{Schedule, compare, compare_prepared};
use crate::processes::Process;
use crate::scratch::Scratch;

/// Names an OCI layout, as in `oci:DIR:latest`.
const IMAGE: &str = "STOCKADE_BENCH_IMAGE";
const SESSIONS: usize = 200;
pub const CONTAINER: [&str; 6] =
    ["--network", "none", "--ulimit", "nofile=1024:1024", "--ulimit", "nproc=1024:1024"];

fn output(command: &mut Command) -> Result<String> {
    let output = command.output().with_context(|| format!("cannot start {command:?}"))?;
    ensure!(output.status.success(), "{command:?}: {output:?}");
    Ok(String::from_utf8(output.stdout)?)
}

fn says_hello(command: &mut Command) -> Result<()> {
    let said = output(command.args(["bash", "-c", "echo hello"]))?;
    ensure!(said == "hello\n", "{command:?} said {said:?}");
    Ok(())
}

pub fn podman(scratch: &Scratch) -> Command {
    let mut podman = scratch.command("podman");
    podman.env("PATH", "/usr/sbin:/usr/bin:/bin").arg("--root").arg(scratch.path("podman"));
    podman.arg("--runroot").arg(scratch.path("run"));
    podman.args(["--runtime", "runc", "--storage-driver", "overlay", "--events-backend", "none"]);
    podman
}

/// Debian's registry on loopback, with the image in it. It also clears Podman's mounts away.
pub struct Registry<'a> {
    scratch: &'a Scratch,
    server: Child,
    pub image: String,
}

impl<'a> Registry<'a> {
    pub fn start(scratch: &'a Scratch) -> Result<Self> {
        let layout =
            std::env::var(IMAGE).with_context(|| format!("{IMAGE} is not set. scripts/bench sets it"))?;
        let address = TcpListener::bind("127.0.0.1:0")?.local_addr()?;
        let (settings, data) = (scratch.path("registry.yml"), scratch.path("registry"));
        let storage = format!("storage: {{filesystem: {{rootdirectory: {data:?}}}}}");
        fs::write(&settings, format!("version: 0.1\nhttp: {{addr: \"{address}\"}}\n{storage}\n"))?;
        let mut server = Command::new("docker-registry");
        let server = server.arg("serve").arg(settings).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
        let registry = Self { scratch, server, image: format!("{address}/debian:latest") };
        let deadline = Instant::now() + Duration::from_secs(30);
        while TcpStream::connect(address).is_err() {
            ensure!(Instant::now() < deadline, "the registry did not start");
            std::thread::sleep(Duration::from_millis(20));
        }
        let target = format!("docker://{}", registry.image);
        output(scratch.command("skopeo").args(["copy", "--dest-tls-verify=false", &layout, &target]))?;
        Ok(registry)
    }

    fn our_pull(&self) -> Command {
        let mut pull = self.scratch.stockade();
        pull.args(["image", "pull", &self.image]);
        pull
    }

    fn podman_pull(&self) -> Result<()> {
        output(podman(self.scratch).args(["pull", "--quiet", "--tls-verify=false", &self.image])).map(drop)
    }

    pub fn pull_both(&self) -> Result<()> {
        output(&mut self.our_pull()).and_then(|_| self.podman_pull()).and_then(|()| sync(self.scratch))
    }
}

impl Drop for Registry<'_> {
    fn drop(&mut self) {
        let _ = self.server.kill().and_then(|()| self.server.wait());
        let _ = podman(self.scratch).args(["rm", "--all", "--force", "--time", "0"]).output();
        let _ = podman(self.scratch).args(["rmi", "--all", "--force"]).output();
    }
}

fn sync(scratch: &Scratch) -> Result<()> {
    output(&mut scratch.command("sync")).map(drop)
}

pub fn calls(scratch: &Scratch, samples: usize) -> Result<()> {
    let registry = Registry::start(scratch)?;
    registry.pull_both()?;
    let (image, count, few) = (&*registry.image, Cell::new(0), Schedule::paced(samples.div_ceil(10)));
    let new_session = |flags: &[&str]| {
        let name = format!("new-{}", count.replace(count.get() + 1));
        says_hello(
            scratch.stockade().args(["--session", &name, "--image", image]).args(flags).args(["run", "--"]),
        )
    };
    let mut new_container = || says_hello(podman(scratch).args(["run", "--rm"]).args(CONTAINER).arg(image));
    let (title, baseline) = ("A new image session, to its first result", "`podman run --rm`");
    compare(title, baseline, few, &mut || new_session(&[]), &mut new_container)?;
    let mut alone = || new_session(&["--no-workspace"]);
    compare("The same with no workspace", baseline, few, &mut alone, &mut new_container)?;

    output(
        podman(scratch)
            .args(["run", "--detach", "--name", "live"])
            .args(CONTAINER)
            .args([image, "sleep", "900"]),
    )?;
    let mut client = Client::start_with(scratch, &["--image", image])?;
    let mut exec = || says_hello(podman(scratch).args(["exec", "live"]));
    // `podman exec` mounts on the host, and after any change to the host's mounts a sandbox is built anew.
    let some = Schedule::paced_in_turns(samples.div_ceil(4));
    compare("MCP `echo` in a live image session", "`podman exec`", some, &mut || client.echo(), &mut exec)?;
    let title = "The same, just after the host's mounts have changed";
    compare(title, "`podman exec`", few, &mut || client.echo(), &mut exec)?;
    let mut run = || says_hello(scratch.stockade().args(["run", "--"]));
    compare("`stockade run` in a live image session", "`podman exec`", some, &mut run, &mut exec)
}

pub fn pull(scratch: &Scratch) -> Result<()> {
    let registry = Registry::start(scratch)?;
    let mut forget = || {
        let _ = scratch.stockade().args(["image", "rm", &registry.image]).output();
        output(scratch.stockade().arg("gc"))?;
        output(podman(scratch).args(["rmi", "--all", "--force"])).and_then(|_| sync(scratch))
    };
    compare_prepared(
        ("Pulling and unpacking that image", "`podman pull`"),
        Schedule::long(7),
        &mut forget,
        &mut || output(&mut registry.our_pull()).map(drop),
        &mut || registry.podman_pull(),
    )?;

    forget()?;
    let (mut pull, mut most) =
        (registry.our_pull().stdout(Stdio::null()).stderr(Stdio::null()).spawn()?, 0f64);
    while pull.try_wait()?.is_none() {
        let (caller, mut all) = (Process(pull.id()), Process(pull.id()).tree());
        // Until its `exec` a child has the caller's memory, which would count twice.
        all.retain(|each| each.0 == caller.0 || each.read("cmdline") != caller.read("cmdline"));
        most = most.max(all.iter().flat_map(|each| each.mebibytes("smaps_rollup", "Pss:")).sum());
        std::thread::sleep(Duration::from_millis(2));
    }
    ensure!(pull.wait()?.success(), "the pull has failed");
    println!("| The peak of its proportional memory, in all its processes | {most:.1} MiB | | |");
    Ok(())
}

pub fn live_sessions(scratch: &Scratch) -> Result<()> {
    let image = std::env::var(IMAGE).with_context(|| format!("{IMAGE} is not set. scripts/bench sets it"))?;
    let names: Vec<String> = (0..SESSIONS).map(|number| format!("live-{number}")).collect();
    output(scratch.stockade().args(["image", "pull", &image]))?;
    let before = kernel_memory()?;
    let start = |name: &String| {
        let flags = ["--session", name, "--image", &image];
        output(scratch.stockade().args(flags).args(["run", "--detach", "--", "sleep", "900"])).map(drop)
    };
    let measured = names.iter().try_for_each(start).and_then(|()| {
        let sessions = output(scratch.stockade().args(["--json", "sessions"]))?;
        ensure!(sessions.matches(r#""live_jobs":1"#).count() == SESSIONS, "not all are alive: {sessions}");
        let all: Vec<Process> = scratch.all_processes();
        let memory =
            all.iter().map(|process| process.mebibytes("smaps_rollup", "Pss:")).sum::<Result<f64>>()?;
        Ok([memory, kernel_memory()? - before].map(|total| total / SESSIONS as f64))
    });
    output(scratch.stockade().arg("drop").args(&names))?;
    let [memory, kernel] = measured?;
    println!("| {SESSIONS} live image sessions: proportional memory for each | {memory:.2} MiB | | |");
    println!("| What the kernel cannot reclaim, for each | {kernel:.2} MiB | | |");
    Ok(())
}

/// In MiB, of the whole machine.
fn kernel_memory() -> Result<f64> {
    let all = fs::read_to_string("/proc/meminfo")?;
    let field = |name| {
        all.lines().find_map(|line| line.strip_prefix(name)?.split_whitespace().next()?.parse::<f64>().ok())
    };
    let parts = ["SUnreclaim:", "KernelStack:", "PageTables:", "Percpu:"].map(field);
    Ok(parts.into_iter().sum::<Option<f64>>().context("/proc/meminfo lacks a field")? / 1024.0)
}
