//! How one file changes the settings beneath it.

use std::path::Path;

use super::file::ConfigFile;
use super::settings::{Approvals, Config};
use crate::rule::{Decision, Rule};

impl Config {
    /// Applies a file that the host chose or has trusted: whatever it says wins.
    pub fn apply(&mut self, file: &ConfigFile) {
        self.layer(file, true)
    }

    /// Applies the workspace's own file, which a repository or a command may have written.
    pub fn narrow(&mut self, file: &ConfigFile) {
        self.layer(file, false)
    }

    fn layer(&mut self, file: &ConfigFile, trusted: bool) {
        let (settings, limits) = (&file.settings, &file.settings.limits);
        let mut layer = Layer { trusted, ignored: Vec::new() };

        layer.set("mode", &mut self.mode, settings.mode);
        layer.set("backend", &mut self.backend, settings.backend);
        layer.set("reads", &mut self.reads, settings.reads);
        layer.set("environment", &mut self.environment, settings.environment);
        let current = &mut self.limits;
        layer.set("limits.timeout", &mut current.timeout, limits.timeout.map(|time| time.0));
        layer.set("limits.max_lifetime", &mut current.max_lifetime, limits.max_lifetime.map(|time| time.0));
        layer.set("limits.grace", &mut current.grace, limits.grace.map(|time| time.0));
        layer.set(
            "limits.stored_output",
            &mut current.stored_output,
            limits.stored_output.map(|size| size.0),
        );
        layer.set("limits.on_output_limit", &mut current.on_output_limit, limits.on_output_limit);
        layer.cap("limits.memory", &mut current.memory, limits.memory.map(|size| size.0));
        layer.cap("limits.cpu", &mut current.cpu, limits.cpu.map(|time| time.0));
        layer.cap("limits.processes", &mut current.processes, limits.processes.map(|count| count.0));
        layer.cap("limits.file_size", &mut current.file_size, limits.file_size.map(|size| size.0));
        layer.cap("limits.open_files", &mut current.open_files, limits.open_files.map(|count| count.0));
        match limits.state {
            Some(size) if trusted => (current.state, current.workspace_state) = (size.0, None),
            Some(size) if size.0 > current.state => layer.ignored.push("limits.state"),
            Some(size) => current.workspace_state = Some(size.0),
            None => {}
        }
        self.folder_renames = settings.folder_renames.unwrap_or(self.folder_renames);
        self.pipefail = settings.pipefail.unwrap_or(self.pipefail);
        match settings.image.as_ref().map(|image| image_named_in(&file.path, image.trim())) {
            Some(image) if trusted => self.image = Some(image),
            Some(image) if Some(&image) != self.image.as_ref() => layer.ignored.push("image"),
            _ => {}
        }
        match &settings.shell {
            Some(shell) if trusted => self.shell.clone_from(shell),
            Some(shell) if *shell != self.shell => layer.ignored.push("shell"),
            _ => {}
        }
        match settings.track_changes {
            Some(wanted) if !trusted && wanted != self.track_changes => layer.ignored.push("track_changes"),
            wanted => self.track_changes = wanted.unwrap_or(self.track_changes),
        }
        self.deny.extend_from_slice(&settings.deny);
        if trusted {
            self.allow.extend_from_slice(&settings.allow);
        } else if !settings.allow.is_empty() {
            layer.ignored.push("allow");
        }

        if trusted {
            self.credential_headers.extend(settings.credential_headers.iter().map(|name| name.0.clone()));
        } else if !settings.credential_headers.is_empty() {
            layer.ignored.push("credential_headers");
        }

        match settings.approvals {
            Some(approvals) if trusted || self.approvals == Approvals::OnRequest => {
                self.approvals = approvals
            }
            Some(approvals) if approvals != self.approvals => layer.ignored.push("approvals"),
            _ => {}
        }
        let narrows = |rule: &&Rule| trusted || rule.decision != Decision::Allow && !rule.grants();
        self.rules.extend(settings.rules.iter().filter(narrows).cloned());
        if !settings.rules.iter().all(|rule| narrows(&rule)) {
            layer.ignored.push("rules that allow or grant");
        }

        let (store, wanted) = (&mut self.store, &settings.store);
        layer.set("store.quota", &mut store.quota, wanted.quota.map(|size| size.0));
        layer.set("store.max_file", &mut store.max_file, wanted.max_file.map(|size| size.0));
        for (key, current, wanted) in [
            ("store.url", &mut store.url, &wanted.url),
            ("store.tenant", &mut store.tenant, &wanted.tenant),
            ("store.workspace", &mut store.workspace, &wanted.workspace),
        ] {
            if wanted.is_some() && trusted {
                current.clone_from(wanted);
                store.untrusted.retain(|ignored| *ignored != key);
            } else if wanted.is_some() && wanted != current {
                layer.ignored.push(key);
                store.untrusted.push(key);
            }
        }

        let path = file.path.display();
        if !layer.ignored.is_empty() {
            self.warnings.push(format!(
                "{path} can only narrow the settings, so these are ignored: {}. \
                 Read the file, then accept it with `stockade trust`.",
                layer.ignored.join(", ")
            ));
        }
    }
}

/// A layout or an archive that a file names is found from that file, wherever the call is made.
pub fn image_named_in(file: &Path, image: &str) -> String {
    match image.split_once(':') {
        Some((kind @ ("oci" | "oci-archive" | "docker-archive"), path)) => {
            format!("{kind}:{}", file.with_file_name("").join(path).display())
        }
        _ => image.into(),
    }
}

struct Layer {
    trusted: bool,
    ignored: Vec<&'static str>,
}

impl Layer {
    /// Sets a limit that is absent by default, and so at its widest.
    fn cap<T: Ord>(&mut self, key: &'static str, current: &mut Option<T>, wanted: Option<T>) {
        match current {
            Some(current) => self.set(key, current, wanted),
            None => *current = wanted,
        }
    }

    /// Sets a value whose order runs from narrow to wide.
    fn set<T: Ord>(&mut self, key: &'static str, current: &mut T, wanted: Option<T>) {
        match wanted {
            Some(wanted) if self.trusted || wanted <= *current => *current = wanted,
            Some(_) => self.ignored.push(key),
            None => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::{Mode, Refusal};

    fn file(text: &str) -> Result<ConfigFile, Refusal> {
        ConfigFile::parse("stockade.toml".as_ref(), text)
    }

    #[test]
    fn the_workspace_file_narrows_and_names_what_it_could_not_widen() {
        let mut config = Config::default();
        let text =
            "mode = 'full-access'\nshell = './sh'\n[limits]\ntimeout = '1m'\ngrace = '1h'\nstate = '1MiB'";
        config.narrow(&file(text).unwrap());

        let mut expected = Config { warnings: config.warnings.clone(), ..Config::default() };
        expected.limits.timeout = Duration::from_secs(60);
        expected.limits.workspace_state = Some(1 << 20);
        assert_eq!(config, expected);
        assert!(config.warnings[0].contains("mode, limits.grace, shell"), "{:?}", config.warnings);
    }

    #[test]
    fn a_file_saved_on_windows_reads_like_any_other() {
        let mut config = Config::default();
        config.apply(&file("\u{feff}mode = \"full-access\"\r\n[limits]\r\nstate = \"2 gib\"\r\n").unwrap());
        assert_eq!((config.mode, config.limits.state), (Mode::FullAccess, 2 << 30));
    }

    #[test]
    fn letter_case_does_not_matter_in_keywords() {
        let text = "mode = 'READ-ONLY'\nbackend = 'Landlock'\napprovals = 'Never'\npipefail = 'ON'\nreads = 'Strict'\n\
            environment = 'Minimal'\nallow = ['NET:a.example']\nlimits.on_output_limit = 'Kill'\n\
            [[rules]]\nprefix = ['a']\ndecision = 'DENY'";
        let [given, lower] = [text, &text.to_lowercase()].map(|text| {
            let mut config = Config::default();
            config.apply(&file(text).unwrap());
            config
        });
        assert_eq!((given.mode, given.rules[0].decision), (Mode::ReadOnly, Decision::Deny));
        assert_eq!(given, lower);
    }

    #[test]
    fn errors_name_their_line() {
        for (text, expected) in [
            ("\n\nmoed = 'workspace'", "line 3: unknown field `moed`"),
            ("[limits]\ntimeout = 30", "line 2: expected a duration"),
            ("[limits]\ntimeout = '0s'", "line 2: expected a duration above zero"),
            ("[limits]\nstate = 'lots'", "line 2: expected a size"),
            (
                "[[rules]]\nprefix = ['git push']\ndecision = 'ask'",
                "line 2: give `prefix` one word at a time",
            ),
            ("[[rules]]\nprefix = []\ndecision = 'ask'", "line 2: `prefix` must start"),
            ("\nmode = 'work'", "line 2: unknown variant `work`, expected one of `read-only`"),
        ] {
            let message = file(text).unwrap_err().message;
            assert!(message.contains(expected), "{message}");
        }
    }

    #[test]
    fn an_untrusted_file_keeps_only_the_rules_that_narrow() {
        let text =
            "[[rules]]\nprefix = ['a']\ndecision = 'allow'\n[[rules]]\nprefix = ['b']\ndecision = 'deny'";
        let mut config = Config::default();
        config.narrow(&file(text).unwrap());
        assert_eq!(config.rules.iter().map(|rule| rule.decision).collect::<Vec<_>>(), [Decision::Deny]);
        assert!(config.warnings[0].contains("rules that allow"), "{:?}", config.warnings);
    }
}
