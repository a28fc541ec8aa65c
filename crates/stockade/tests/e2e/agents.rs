//! `agent:ssh` and `agent:gpg`, with real agents that each test starts and keys that it makes.

use std::io::{BufRead, BufReader};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::{Child, Stdio};

use serde_json::{Value, json};

use crate::support::*;

const COMMIT: &str = "git commit -q -S --allow-empty -m signed";

/// A process that ends with the test.
struct Running(Child);

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

fn await_socket(path: &Path) {
    await_found("an agent's socket", || UnixStream::connect(path).ok());
}

struct Ssh {
    scratch: Scratch,
    socket: PathBuf,
    agent: Option<Running>,
    _folder: tempfile::TempDir,
}

impl Ssh {
    /// An agent with one key, in the host's `/tmp`, and a repository that signs with it.
    fn new() -> Self {
        let (scratch, folder) = (Scratch::new(), tempfile::tempdir_in("/tmp").unwrap());
        let socket = folder.path().join("agent");
        let agent = scratch.command("ssh-agent").arg("-Da").arg(&socket).stdout(Stdio::null()).spawn();
        let agent = Some(Running(agent.unwrap()));
        await_socket(&socket);
        scratch.shell(&format!(
            r#"set -e; mkdir -m 700 ~/.ssh; ssh-keygen -qt ed25519 -N '' -f ~/.ssh/id_ed25519
            SSH_AUTH_SOCK={} ssh-add -q ~/.ssh/id_ed25519
            echo "ada@example.com $(cat ~/.ssh/id_ed25519.pub)" >~/.ssh/allowed_signers
            git init -q; git config user.name Ada; git config user.email ada@example.com; git config gpg.format ssh
            git config user.signingkey ~/.ssh/id_ed25519.pub; git config gpg.ssh.allowedSignersFile ~/.ssh/allowed_signers"#,
            socket.display()
        ));
        Self { scratch, socket, agent, _folder: folder }
    }

    fn call(&self, allowed: &[&str], tool: &str, arguments: Value) -> Value {
        let flags: Vec<&str> = allowed.iter().flat_map(|permission| ["--allow", permission]).collect();
        let mut stockade = self.scratch.stockade(&flags);
        stockade.env("SSH_AUTH_SOCK", &self.socket);
        call(stockade, tool, arguments.to_string().as_bytes())
    }

    fn exec(&self, allowed: &[&str], script: &str) -> Value {
        self.call(allowed, "exec_command", json!({"cmd": script}))
    }
}

#[test]
fn a_commit_is_signed_through_the_ssh_agent() {
    let ssh = Ssh::new();
    for script in [COMMIT, "ssh-add -l"] {
        assert_fields(&ssh.exec(&[], script), json!({"status": "failed", "denied": ["agent:ssh"]}));
    }
    for settings in ["", "reads = 'strict'\nenvironment = 'minimal'"] {
        ssh.scratch.configure(settings);
        let result = ssh.exec(&["agent:ssh"], &format!("{COMMIT} && git log -1 --format=%G?"));
        assert_fields(&result, json!({"stdout": "G\n", "denied": null}));
    }
    let status = ssh.call(&["agent:ssh"], "sandbox_status", json!({}));
    assert_contains(&status["enforced"].to_string(), "agent:ssh: commands can use");
    assert!(!(&status["text"]).text().contains("SSH_AUTH_SOCK"), "{status}");

    // The socket's place in the session's /tmp is of no use to a later job.
    let by_name = format!("SSH_AUTH_SOCK={} ssh-add -l", ssh.socket.display());
    assert_eq!(ssh.exec(&[], &by_name)["status"], "failed");
}

#[test]
fn an_approval_or_full_access_passes_the_ssh_agent_on() {
    let ssh = Ssh::new();
    let asked = json!({"cmd": "ssh-add -l", "permissions": ["agent:ssh"], "justification": "To sign."});
    for mode in ["workspace", "full-access"] {
        ssh.scratch.configure(&format!("mode = '{mode}'"));
        let pending = ssh.call(&[], "exec_command", asked.clone());
        let approved = ssh.scratch.run(&["approve", &(&pending["approval_id"]).text()]);
        assert!(approved.status.success(), "{pending} {approved:?}");
        assert_contains(&ssh.call(&[], "exec_command", asked.clone())["stdout"], "ED25519");
    }
}

#[test]
fn a_push_logs_in_through_the_ssh_agent() {
    let ssh = Ssh::new();
    let scratch = &ssh.scratch;
    scratch.shell(&format!(
        "set -e; git init -q --bare ../outside/remote; SSH_AUTH_SOCK={} {COMMIT}; ssh-keygen -qt ed25519 -N '' -f ../host_key",
        ssh.socket.display()
    ));
    // As root, sshd wants a folder in /run.
    let server = r#"
import os, socket, subprocess
sshd = ["/usr/sbin/sshd", "-i", "-f", "/dev/null", "-h", os.path.abspath("../host_key"), "-oStrictModes=no",
    "-oAuthorizedKeysFile=" + os.path.expanduser("~/.ssh/id_ed25519.pub"), "-oForceCommand=git receive-pack " + os.path.abspath("../outside/remote")]
if os.getuid() == 0:
    sshd = ["unshare", "-m", "sh", "-c", 'mount -t tmpfs -o mode=755 none /run; mkdir /run/sshd; exec "$@"', "sh", *sshd]
else:
    # The account may have no shell to log in to.
    open("../passwd", "w").write(f"ada:x:{os.getuid()}:{os.getgid()}::/:/bin/sh\n")
    sshd = ["bwrap", "--dev-bind", "/", "/", "--ro-bind", "../passwd", "/etc/passwd", *sshd]
listener = socket.create_server(("127.0.0.1", 0))
print(listener.getsockname()[1], "ada" if os.getuid() else "root", flush=True)
while True:
    with listener.accept()[0] as client: subprocess.Popen(sshd, stdin=client, stdout=client)"#;
    let mut server =
        Running(scratch.command("python3").args(["-c", server]).stdout(Stdio::piped()).spawn().unwrap());
    let line = BufReader::new(server.0.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    let (port, user) = line.split_once(' ').unwrap();
    let folder = scratch.path("home/.ssh").display().to_string();
    scratch.write("home/.ssh/config", format!("Include {folder}/hosts/*\n"));
    scratch.write(
        "home/.ssh/hosts/forge",
        format!(
            "Host forge\n HostName 127.0.0.1\n Port {port}\n User {user}\n HostKeyAlias forge\n IdentitiesOnly yes
            IdentityFile {folder}/id_ed25519\n UserKnownHostsFile {folder}/forge_keys
            ControlMaster auto\n ControlPath {folder}/master\n"
        ),
    );
    scratch.write("home/.ssh/forge_keys", format!("forge {}", scratch.read("host_key.pub")));
    let network = format!("net:localhost:{port}");

    // `ssh` reads the account's own folder whatever HOME says, so it is told where this one is.
    let bare = format!("GIT_SSH_COMMAND='ssh -F none -p {port}' git push {user}@127.0.0.1:remote HEAD");
    assert_fields(&ssh.exec(&[&network], &bare), json!({"status": "failed", "denied": ["agent:ssh"]}));
    let push = "GIT_SSH_COMMAND='ssh -F ~/.ssh/config' git push -q forge:remote HEAD:refs/heads/pushed";
    assert_fields(&ssh.exec(&[&network, "agent:ssh"], push), json!({"status": "completed", "denied": null}));
    assert_eq!(scratch.shell("git -C ../outside/remote log --format=%s pushed"), "signed\n");
}

#[test]
fn no_private_ssh_key_is_shown_and_a_command_cannot_choose_what_is() {
    let ssh = Ssh::new();
    ssh.scratch.write("home/.aws/credentials", "PRIVATE decoy");
    ssh.scratch.shell(
        r#"cd ~/.ssh; mkdir work; cp id_ed25519 misnamed.pub; ln -s id_ed25519 link.pub; cp id_ed25519* work
        echo notes >notes; touch known_hosts; echo "Include id_* $OLDPWD/planted" >config; ln -s $OLDPWD/link planted.pub
        cd -; echo 'Include ~/.aws/credentials' >planted; ln -s ~/.aws/credentials link"#,
    );
    let script = "cd ~/.ssh; find . ! -type d | sort | xargs; grep -rs PRIVATE ~; echo x 2>/dev/null >>config || echo read-only";
    let shown =
        "./allowed_signers ./config ./id_ed25519.pub ./known_hosts ./work/id_ed25519.pub\nread-only\n";
    assert_eq!(ssh.exec(&["agent:ssh"], script)["stdout"], shown);
    let read = ssh.call(&["agent:ssh"], "read_file", json!({"path": "~/.ssh/id_ed25519"}));
    assert_eq!(read["status"], "refused", "{read}");

    ssh.scratch.configure("deny = ['agent:ssh']");
    let result = ssh.exec(&["agent:ssh"], "cat ~/.ssh/config; echo \"[$SSH_AUTH_SOCK]\"");
    assert_eq!(result["stdout"], "[]\n");
}

#[test]
fn a_link_that_a_command_could_turn_leads_to_no_agent() {
    let mut ssh = Ssh::new();
    let link = ssh.scratch.path("workspace/agent");
    std::os::unix::fs::symlink(std::mem::replace(&mut ssh.socket, link.clone()), link).unwrap();
    assert_refused(&ssh.exec(&["agent:ssh"], "true"), "invalid_config", "leads through the link");
}

#[test]
fn the_landlock_backend_opens_the_ssh_agent_or_says_that_it_cannot() {
    let ssh = Ssh::new();
    ssh.scratch.configure("backend = 'landlock'");
    let result = ssh.exec(&["agent:ssh"], &format!("{COMMIT} && ! cat ~/.ssh/id_ed25519"));
    let version = "import ctypes; print(ctypes.CDLL(None).syscall(444, 0, 0, 1) >= 9)";
    if ssh.scratch.shell(&format!("python3 -c '{version}'")) == "True\n" {
        assert_fields(&result, json!({"status": "completed"}));
    } else {
        assert_refused(&result, "sandbox_unavailable", "cannot grant agent:ssh");
    }
    assert_refused(&ssh.exec(&["agent:gpg"], "true"), "sandbox_unavailable", "cannot grant agent:gpg");
}

#[test]
fn an_ssh_agent_that_is_not_running_is_named_as_the_cause() {
    let mut ssh = Ssh::new();
    ssh.agent = None;
    for is_socket_left in [true, false] {
        assert_eq!(ssh.socket.exists(), is_socket_left);
        assert_eq!(ssh.exec(&["agent:ssh"], "true")["status"], "completed");
        for script in ["ssh-add -l", COMMIT] {
            let result = ssh.exec(&["agent:ssh"], script);
            assert!((&result["likely_denied"]).text().contains("no SSH agent answers"), "{result}");
        }
        let status = ssh.call(&["agent:ssh"], "sandbox_status", json!({}));
        assert_contains(&status["not_enforced"].to_string(), "no SSH agent answers");
        let _ = std::fs::remove_file(&ssh.socket);
    }
}

/// Runs a script on the host, after making a key, an agent, and a repository that signs. In namespaces of its own, the
/// script has a `/run` in which the agent may or may not keep its sockets, and leaves no process behind.
fn with_gpg(prepare: &str, script: &str) -> String {
    let scratch = Scratch::new();
    let script = format!(
        r#"set -e; mount -t tmpfs -o mode=755 none /run; {prepare}
        mkdir -m 700 "${{GNUPGHOME:-$HOME/.gnupg}}"
        gpg -q --batch --passphrase '' --quick-generate-key 'Ada <ada@example.com>' ed25519
        git init -q; git config user.name Ada; git config user.email ada@example.com
        set +e; {script}"#
    );
    let output =
        scratch.command("unshare").args(["-Urmpf", "--mount-proc", "bash", "-c", &script]).output().unwrap();
    format!("{}{}", (&output.stdout).text(), (&output.stderr).text())
}

#[test]
fn a_commit_is_signed_through_the_gpg_agent_wherever_its_sockets_are() {
    let runtime = "mkdir -pm 700 /run/user/0";
    for prepare in [":", runtime, &format!("{runtime}; export GNUPGHOME=$HOME/keys")] {
        let output = with_gpg(
            prepare,
            &format!(
                r#""$STOCKADE" --json run -c '{COMMIT}' | jq -c .denied
                "$STOCKADE" run --allow agent:gpg -c '{COMMIT} && git log --format=%G?'
                "$STOCKADE" run --allow agent:gpg -c 'rm "${{GNUPGHOME:-$HOME/.gnupg}}"/S.gpg-agent'
                "$STOCKADE" run --allow agent:gpg -c '{COMMIT}'
                git log -1 --format=%G?"#
            ),
        );
        assert!(output.starts_with("[\"agent:gpg\"]\nG\nG\n"), "{prepare}: {output}");
    }
}

#[test]
fn no_private_gpg_key_can_be_read_or_exported() {
    let export = "gpg --batch --export-secret-keys 2>/dev/null | wc -c";
    let output = with_gpg(
        ":",
        &format!(
            r#"echo 'passphrase decoy' >~/.gnupg/gpg.conf; [ "$({export})" -gt 0 ] && echo "exported outside"
            "$STOCKADE" run --allow agent:gpg -c 'gpg -qK | grep -c ^sec; {export}; ls ~/.gnupg | xargs'"#
        ),
    );
    let expected = "exported outside\n1\n0\nS.gpg-agent S.gpg-agent.extra pubring.kbx trustdb.gpg\n";
    assert!(output.starts_with(expected), "{output}");
}

#[test]
fn a_gpg_agent_that_is_not_running_is_named_as_the_cause() {
    let output = with_gpg(
        ":",
        &format!(
            r#"agent=$(pgrep -x gpg-agent); gpgconf --kill gpg-agent; timeout 30 tail -s 0.01 --pid $agent -f /dev/null
            "$STOCKADE" --allow agent:gpg call exec_command '{{"cmd": "{COMMIT}"}}' | jq -r .likely_denied
            "$STOCKADE" --allow agent:gpg status"#
        ),
    );
    assert_eq!(output.matches("`gpgconf --launch gpg-agent`").count(), 2, "{output}");
}
