//! A scratch home, workspace and state folder for each test.

mod mcp;
mod tmux;

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::process::{Pid, PidfdFlags, Signal};
use serde_json::{Value, json};
use tempfile::TempDir;

pub use mcp::Server;
pub use tmux::Tmux;

pub const MODES: [&str; 3] = ["read-only", "workspace", "full-access"];

/// Starts a script: every process that it goes on to start shares a lock on the file `held`.
pub const HOLD: &str = "exec 9<held; flock 9; ";

pub fn binary() -> PathBuf {
    std::env::var_os("STOCKADE_TEST_BINARY").unwrap_or_else(|| env!("CARGO_BIN_EXE_stockade").into()).into()
}

/// Asserts some fields of a result, and shows all of it on failure. `null` means absent.
#[track_caller]
pub fn assert_fields(result: &Value, expected: Value) {
    for (name, value) in expected.as_object().unwrap() {
        assert_eq!(&result[name], value, "`{name}` in {:.3000}", result.to_string());
    }
}

#[track_caller]
pub fn assert_contains(text: impl Text, part: &str) {
    assert!(text.text().contains(part), "no {part:?} in {:.3000}", text.text());
}

#[track_caller]
pub fn assert_refused(result: &Value, code: &str, cause: &str) {
    assert_eq!((&result["status"], &result["error"]["code"]), (&json!("refused"), &json!(code)), "{result}");
    assert_contains(&result["error"]["message"], cause);
}

/// Looks until `find` finds it, for what nothing announces, such as what a background process has prepared.
#[track_caller]
pub fn await_found<T>(what: &str, mut find: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + Duration::from_secs(30);
    loop {
        match find() {
            Some(found) => return found,
            None => assert!(Instant::now() < deadline, "gave up waiting for {what}"),
        }
        std::thread::park_timeout(Duration::from_millis(2));
    }
}

pub fn children(pid: i32) -> Vec<i32> {
    let list = fs::read_to_string(format!("/proc/{pid}/task/{pid}/children")).unwrap_or_default();
    list.split_whitespace().flat_map(str::parse).collect()
}

pub fn is_called(pid: i32, name: &str) -> bool {
    fs::read_to_string(format!("/proc/{pid}/comm")).is_ok_and(|own| own.trim_end() == name)
}

pub trait Text {
    fn text(&self) -> String;
}

impl Text for &Value {
    fn text(&self) -> String {
        self.as_str().unwrap_or_default().into()
    }
}

impl Text for &Vec<u8> {
    fn text(&self) -> String {
        String::from_utf8_lossy(self).into()
    }
}

impl Text for &String {
    fn text(&self) -> String {
        (*self).clone()
    }
}

pub struct Scratch {
    root: TempDir,
    state: PathBuf,
}

impl Scratch {
    /// Outside `/tmp`, so that commands see the folders around the workspace as the host's.
    pub fn new() -> Self {
        Self::under(&std::env::var("STOCKADE_TEST_FOLDER").unwrap_or("/var/tmp".into()))
    }

    pub fn under(parent: &str) -> Self {
        let root = tempfile::tempdir_in(Path::new(parent).canonicalize().unwrap()).unwrap();
        let scratch = Self { state: root.path().join("state"), root };
        for folder in ["workspace", "outside", "home/.config/stockade"] {
            fs::create_dir_all(scratch.path(folder)).unwrap();
        }
        scratch.write("workspace/held", "");
        scratch
    }

    pub fn with_state(mut self, state: PathBuf) -> Self {
        self.state = state;
        self
    }

    pub fn state(&self) -> &Path {
        &self.state
    }

    pub fn path(&self, relative: &str) -> PathBuf {
        self.root.path().join(relative)
    }

    pub fn write(&self, relative: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(relative).parent().unwrap()).unwrap();
        fs::write(self.path(relative), content).unwrap();
    }

    pub fn read(&self, relative: &str) -> String {
        fs::read_to_string(self.path(relative)).unwrap()
    }

    /// Writes the user's configuration.
    pub fn configure(&self, toml: &str) {
        self.write("home/.config/stockade/config.toml", toml);
    }

    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.env_clear().env("PATH", "/usr/local/bin:/usr/bin:/bin").env("HOME", self.path("home"));
        command.env("STOCKADE_STATE_DIR", &self.state).env("STOCKADE", binary());
        command.current_dir(self.path("workspace")).stdin(Stdio::null());
        command
    }

    pub fn stockade(&self, arguments: &[&str]) -> Command {
        let mut command = self.command(binary());
        command.args(arguments);
        command
    }

    pub fn run(&self, arguments: &[&str]) -> Output {
        self.stockade(arguments).output().unwrap()
    }

    /// Runs a script on the host, where `$STOCKADE` is the binary, and returns what it printed.
    #[track_caller]
    pub fn shell(&self, script: &str) -> String {
        let output = self.command("bash").args(["-c", script]).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        (&output.stdout).text()
    }

    /// Runs a script with the state folder on a disk of this size, which only the script can see.
    pub fn on_small_disk(&self, size: &str, script: &str) -> Output {
        let script = format!(
            r#"mkdir ../state; mount -t tmpfs -o size={size},mode=700 none ../state
            {script}
            kill "$(cat ../state/workspaces/*/sessions/default/keeper.pid)""#
        );
        self.command("unshare").args(["-Urm", "bash", "-c", &script]).output().unwrap()
    }

    pub fn call(&self, tool: &str, arguments: Value) -> Value {
        self.call_with(&[], tool, arguments)
    }

    pub fn call_with(&self, flags: &[&str], tool: &str, arguments: Value) -> Value {
        call(self.stockade(flags), tool, arguments.to_string().as_bytes())
    }

    pub fn exec(&self, script: &str) -> Value {
        self.call("exec_command", json!({"cmd": script}))
    }

    pub fn exec_allowing(&self, permission: &str, script: &str) -> Value {
        self.call_with(&["--allow", permission], "exec_command", json!({"cmd": script}))
    }

    /// A permission for a path in the scratch folder.
    pub fn permission(&self, kind: &str, relative: &str) -> String {
        format!("{kind}:{}", self.path(relative).display())
    }

    /// The output of a script that must succeed.
    #[track_caller]
    pub fn stdout(&self, script: &str) -> String {
        let result = self.exec(script);
        assert_fields(&result, json!({"status": "completed"}));
        (&result["stdout"]).text()
    }

    /// Starts a background job, and waits for its first output.
    #[track_caller]
    pub fn start(&self, script: &str) -> u64 {
        let result =
            self.call("exec_command", json!({"cmd": script, "background": true, "wait_mode": "output"}));
        assert_fields(&result, json!({"status": "running"}));
        result["job_id"].as_u64().unwrap()
    }

    /// Whether any process started after [`HOLD`] is alive.
    pub fn is_held(&self) -> bool {
        File::open(self.path("workspace/held")).unwrap().try_lock().is_err()
    }

    /// Makes a FIFO, on which a script can wait with `read <NAME` until [`Self::open_gate`].
    pub fn gate(&self, name: &str) {
        rustix::fs::mkfifoat(rustix::fs::CWD, self.path("workspace").join(name), 0o600.into()).unwrap();
    }

    pub fn open_gate(&self, name: &str) {
        self.write(&format!("workspace/{name}"), "\n");
    }

    fn sessions(&self) -> Vec<PathBuf> {
        let entries =
            |folder: PathBuf| fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
        entries(self.state.join("workspaces"))
            .flat_map(|workspace| entries(workspace.join("sessions")))
            .collect()
    }

    pub fn session_folder(&self) -> PathBuf {
        self.sessions().into_iter().find(|session| session.ends_with("default")).unwrap()
    }

    pub fn job_folder(&self, id: u64) -> PathBuf {
        self.session_folder().join(format!("jobs/{id}"))
    }

    pub fn keeper(&self) -> i32 {
        fs::read_to_string(self.session_folder().join("keeper.pid")).unwrap().trim().parse().unwrap()
    }

    pub fn history_folder(&self) -> PathBuf {
        self.session_folder().join("../../history")
    }

    pub fn tracker(&self) -> i32 {
        fs::read_to_string(self.history_folder().join("tracker.pid")).unwrap().trim().parse().unwrap()
    }

    pub fn supervisor(&self, id: u64) -> i32 {
        let record: Value =
            serde_json::from_slice(&fs::read(self.job_folder(id).join("record.json")).unwrap()).unwrap();
        record["supervisor_pid"].as_i64().unwrap() as i32
    }

    /// Waits until the job's supervisor has done its last piece of upkeep.
    pub fn await_supervisor(&self, id: u64) {
        if let Ok(lock) = File::open(self.job_folder(id).join("lock")) {
            lock.lock_shared().unwrap();
        }
    }

    /// Whether `pid` is one of this test's own keepers or engines, or was forked from one.
    fn owns(&self, pid: i32) -> bool {
        let command_line = fs::read(format!("/proc/{pid}/cmdline")).unwrap_or_default();
        let is_daemon = ["keeper", "engine", "track"].iter().any(|name| {
            let start = |folder: &Path| format!("stockade-{name}\0{}", folder.display());
            [start(self.root.path()) + "/", start(&self.state) + "\0"]
                .iter()
                .any(|start| (&command_line).text().starts_with(start))
        });
        // These two show no arguments, and are known by the supervisor that forked them.
        let parent = || {
            let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
            status.lines().find_map(|line| line.strip_prefix("PPid:")?.trim().parse().ok())
        };
        let is_forked = is_called(pid, "stockade-reaper") || is_called(pid, "stockade-init");
        is_daemon || is_forked && parent().is_some_and(|parent| self.owns(parent))
    }

    /// Kills one of this test's processes, and waits until it is dead.
    pub fn kill(&self, pid: i32) {
        let Ok(pidfd) = rustix::process::pidfd_open(Pid::from_raw(pid).unwrap(), PidfdFlags::empty()) else {
            return;
        };
        if self.owns(pid) && rustix::process::pidfd_send_signal(&pidfd, Signal::KILL).is_ok() {
            let patience = Timespec { tv_sec: 30, tv_nsec: 0 };
            rustix::event::poll(&mut [PollFd::new(&pidfd, PollFlags::IN)], Some(&patience)).unwrap();
        }
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        for session in self.sessions() {
            let jobs = fs::read_dir(session.join("jobs")).into_iter().flatten().flatten();
            let records = jobs.filter_map(|job| {
                serde_json::from_slice::<Value>(&fs::read(job.path().join("record.json")).ok()?).ok()
            });
            let daemons = ["keeper.pid", "history/tracker.pid", "../../history/tracker.pid"].map(|file| {
                fs::read_to_string(session.join(file)).ok().and_then(|pid| pid.trim().parse().ok())
            });
            records
                .filter_map(|record| record["supervisor_pid"].as_i64())
                .chain(daemons.into_iter().flatten())
                .for_each(|pid| self.kill(pid as i32));
        }
        // A read-only folder would keep an ordinary user's files there.
        if fs::remove_dir_all(self.root.path()).is_err() {
            let _ = Command::new("chmod").args(["-Rf", "u+rwX"]).arg(self.root.path()).status();
        }
    }
}

pub fn call(mut stockade: Command, tool: &str, arguments: &[u8]) -> Value {
    let mut child =
        stockade.args(["call", tool, "-"]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let _ = child.stdin.take().unwrap().write_all(arguments);
    let output = child.wait_with_output().unwrap();
    assert!(output.status.success(), "{output:?}");
    serde_json::from_slice(&output.stdout).unwrap()
}
