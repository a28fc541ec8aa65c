//! A real terminal with a shell in it, on a tmux server of the test's own.

use std::io::{BufRead, BufReader};
use std::process::{Child, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};

use super::{Scratch, Text};

pub struct Tmux<'a> {
    scratch: &'a Scratch,
    /// A control client, which prints a line whenever the pane has output.
    client: Child,
    activity: Receiver<()>,
}

impl<'a> Tmux<'a> {
    pub fn start(scratch: &'a Scratch) -> Self {
        let mut command = scratch.command("tmux");
        command.args(["-S", "../tmux", "-f", "/dev/null", "-C", "new-session", "-x", "100", "-y", "30"]);
        command.args(["env", "PS1=host$ ", "bash", "--norc"]).env("SHELL", "/bin/sh");
        let mut client = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let (notify, activity) = mpsc::channel();
        let lines = BufReader::new(client.stdout.take().unwrap()).split(b'\n');
        std::thread::spawn(move || lines.take_while(|_| notify.send(()).is_ok()).count());
        activity.recv().unwrap();
        let tmux = Self { scratch, client, activity };
        tmux.await_text("host$");
        tmux
    }

    pub fn command(&self, arguments: &[&str]) -> String {
        (&self.scratch.command("tmux").args(["-S", "../tmux"]).args(arguments).output().unwrap().stdout)
            .text()
    }

    pub fn enter(&self, line: &str) {
        self.command(&["send-keys", "-l", line]);
        self.press("Enter");
    }

    pub fn press(&self, key: &str) {
        self.command(&["send-keys", key]);
    }

    #[track_caller]
    pub fn await_text(&self, text: &str) -> String {
        let deadline = Instant::now() + Duration::from_secs(30);
        loop {
            self.activity.try_iter().count();
            let screen = self.command(&["capture-pane", "-p"]);
            if screen.contains(text) {
                return screen;
            }
            let woken = self.activity.recv_timeout(deadline.saturating_duration_since(Instant::now()));
            assert!(woken.is_ok(), "no {text:?} in:\n{screen}");
        }
    }
}

impl Drop for Tmux<'_> {
    fn drop(&mut self) {
        self.command(&["kill-server"]);
        let _ = self.client.wait();
    }
}
