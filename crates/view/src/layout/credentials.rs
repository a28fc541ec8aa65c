//! Files that are hidden unless a permission names them.

use std::path::{Path, PathBuf};

use stockade_sandbox::Access;

use super::LayoutBuilder;

const IN_HOME: &[&str] = &[
    ".aws",
    ".azure",
    ".bash_history",
    ".cache/huggingface/stored_tokens",
    ".cache/huggingface/token",
    ".cargo/credentials",
    ".cargo/credentials.toml",
    ".claude.json",
    ".claude.json.backup",
    ".claude/.credentials.json",
    ".claude/backups",
    ".claude/file-history",
    ".claude/history.jsonl",
    ".claude/projects",
    ".claude/shell-snapshots",
    ".codex/.credentials.json",
    ".codex/archived_sessions",
    ".codex/auth.json",
    ".codex/history.jsonl",
    ".codex/sessions",
    ".codex/shell_snapshots",
    ".config/BraveSoftware",
    ".config/Code/User/globalStorage",
    ".config/Cursor/User/globalStorage",
    ".config/chromium",
    ".config/containers/auth.json",
    ".config/cursor/auth.json",
    ".config/doctl",
    ".config/gcloud",
    ".config/gh",
    ".config/git/credentials",
    ".config/github-copilot",
    ".config/glab-cli",
    ".config/google-chrome",
    ".config/microsoft-edge",
    ".config/mozilla",
    ".config/op",
    ".config/pypoetry/auth.toml",
    ".config/rclone",
    ".config/sops",
    ".config/vivaldi",
    ".copilot",
    ".cursor/chats",
    ".cursor/mcp.json",
    ".cursor/projects",
    ".docker/config.json",
    ".gem/credentials",
    ".gemini/.env",
    ".gemini/history",
    ".gemini/mcp-oauth-tokens.json",
    ".gemini/oauth_creds.json",
    ".gemini/tmp",
    ".git-credentials",
    ".gnupg",
    ".kube",
    ".local/share/fish/fish_history",
    ".local/share/keyrings",
    ".local/share/opencode",
    ".local/share/python_keyring",
    ".local/share/uv/credentials",
    ".m2/settings-security.xml",
    ".mozilla",
    ".my.cnf",
    ".netrc",
    ".oci",
    ".password-store",
    ".pgpass",
    ".pypirc",
    ".ssh",
    ".terraform.d/credentials.tfrc.json",
    ".var/app",
    ".vault-token",
    ".zsh_history",
    "snap/brave",
    "snap/chromium",
    "snap/firefox",
];

/// Managers of dot files put links in these, to files that they keep elsewhere.
const MAY_HOLD_LINKS: &[&str] = &[".aws", ".config/gh", ".config/rclone", ".kube", ".ssh"];

/// Settings that ordinary work needs, hidden only if they hold one of [`SIGNS`].
const MIXED_IN_HOME: &[&str] =
    &[".bunfig.toml", ".gradle/gradle.properties", ".m2/settings.xml", ".npmrc", ".yarnrc.yml"];
const SIGNS: &[&str] =
    &["_auth", "apikey", "api_key", "authtoken", "authident", "password", "secret", "token=", "token ="];
/// Each call carries the copies along.
const MAX_COPIED_BYTES: usize = 64 << 10;

const FOR_ROOT: &[&str] = &[
    "/etc/gshadow",
    "/etc/gshadow-",
    "/etc/shadow",
    "/etc/shadow-",
    "/etc/ssh/ssh_host_ecdsa_key",
    "/etc/ssh/ssh_host_ed25519_key",
    "/etc/ssh/ssh_host_rsa_key",
    "/etc/ssl/private",
];

impl LayoutBuilder<'_> {
    pub(super) fn hide_credentials(&mut self) {
        let account_home = self.account_home().filter(|own| Some(&**own) != self.home);
        let homes = self.home.into_iter().chain(account_home.as_deref());
        let moved = self.moved_places().into_iter().filter(|moved| !self.workspace.starts_with(&moved.path));
        let places: Vec<(&Path, PathBuf)> = homes
            .map(|home| (Path::new(""), home.into()))
            .chain(moved.map(|moved| (moved.usual, moved.path)))
            .collect();
        let wherever = |names: &'static [&str]| {
            places.iter().flat_map(move |(usual, path)| {
                let within = names.iter().filter_map(move |name| Path::new(name).strip_prefix(usual).ok());
                within.map(|rest| rest.iter().fold(path.clone(), |folder, name| folder.join(name)))
            })
        };
        wherever(IN_HOME).for_each(|file| self.conceal(&file));
        wherever(MIXED_IN_HOME).for_each(|file| self.conceal_unless_clean(&file));
        // It lies beside `~/.claude`, and in the folder that replaces that.
        self.path_in("CLAUDE_CONFIG_DIR").inspect(|folder| self.conceal(&folder.join(".claude.json")));
        wherever(MAY_HOLD_LINKS).for_each(|folder| self.conceal_linked_files(&folder));
        if rustix::process::geteuid().is_root() {
            FOR_ROOT.iter().for_each(|file| self.hide(Path::new(file)));
        }
    }

    /// Hides the file that has this name now, and in an overlay any that comes to have it.
    pub(super) fn conceal(&mut self, path: &Path) {
        self.hide(path);
        if let Some((folder, name)) = path.parent().zip(path.file_name()) {
            self.mask(&self.host.resolve(folder).join(name));
        }
        if self.host.is_link(path) {
            self.mask(&self.host.resolve(path));
        }
    }

    /// One in the workspace is what the user is working on.
    fn conceal_linked_files(&mut self, folder: &Path) {
        for link in self.host.entries(folder).into_iter().filter(|entry| entry.kind.is_symlink()) {
            let target = self.host.trace(&folder.join(link.name)).target;
            let is_secret =
                |target: &PathBuf| self.host.is_file(target) && !target.starts_with(self.workspace);
            target.filter(is_secret).into_iter().for_each(|target| self.conceal(&target));
        }
    }

    /// A login can add a token at any time, so a command gets the text that was checked and not the file.
    fn conceal_unless_clean(&mut self, path: &Path) {
        let text = self.host.text(path);
        let real = self.host.resolve(path);
        match text {
            Some(text) if holds_credential(&text) => self.conceal(path),
            // The replacement character stands for bytes that a copy would lose.
            Some(text) if text.len() > MAX_COPIED_BYTES || text.contains('\u{fffd}') => {}
            Some(text) if self.mask(&real) => self.layout.masks.copies.push((real, text)),
            Some(_) => {}
            None => drop(self.mask(&real)),
        }
    }

    /// Returns whether an overlay has the path, which holds no link above its last name.
    fn mask(&mut self, path: &Path) -> bool {
        let is_overlay =
            |above: &&Path| matches!(self.layout.rules.get(*above), Some(Access::Overlay { .. }));
        let Some(top) = path.ancestors().skip(1).find(is_overlay).filter(|_| path.to_str().is_some()) else {
            return false;
        };
        let above: Vec<&Path> = path.ancestors().skip(1).take_while(|folder| *folder != top).collect();
        if above.iter().any(|folder| self.passing.contains(*folder) || self.lasting.contains(*folder)) {
            return false;
        }
        // Masking the name itself would make the folders above it appear.
        match above.into_iter().rfind(|folder| !self.host.is_folder(folder)) {
            Some(folder) if self.host.has_name(folder) => return false,
            Some(folder) => self.passing.insert(folder.into()),
            None => self.lasting.insert(path.into()),
        };
        true
    }

    /// Call it last.
    pub(super) fn finish_masks(&mut self) {
        self.layout.masks.lasting = self.lasting.iter().collect();
        self.layout.masks.passing = self.passing.iter().collect();
    }

    /// Whether a mask keeps the host's file from a command, whatever the rules say.
    pub(super) fn is_masked(&self, path: &Path) -> bool {
        let is_listed = |above: &Path| self.lasting.contains(above) || self.passing.contains(above);
        matches!(self.access(path), Access::Overlay { .. })
            && !self.layout.masks.copies.iter().any(|(copied, _)| copied == path)
            && path.ancestors().take_while(|above| *above != self.layout.rule_for(path).0).any(is_listed)
    }

    /// The account's own home, which `ssh` uses whatever `HOME` says.
    pub(super) fn account_home(&self) -> Option<PathBuf> {
        let uid = rustix::process::geteuid().as_raw().to_string();
        let (_, accounts) = self.host.read(Path::new("/etc/passwd"), u64::MAX).ok()?;
        String::from_utf8_lossy(&accounts).lines().find_map(|line| {
            match line.split(':').collect::<Vec<_>>()[..] {
                [_, _, id, _, _, home, _] if id == uid && home.starts_with('/') => {
                    self.host.trace(Path::new(home)).target
                }
                _ => None,
            }
        })
    }
}

fn holds_credential(text: &str) -> bool {
    let has_password = |address: &str| {
        address
            .split(['/', ' '])
            .next()
            .and_then(|host| host.split_once('@'))
            .is_some_and(|(user, _)| user.contains(':'))
    };
    let holds = |line: &str| {
        SIGNS.iter().any(|sign| line.contains(sign)) || line.split("://").skip(1).any(has_password)
    };
    // A line that names a variable holds no value.
    text.to_lowercase().lines().any(|line| !line.contains("${") && holds(line))
}

#[test]
fn a_token_a_key_and_a_password_in_an_address_are_credentials() {
    for text in ["//r.example/:_authToken=x", "apiKey=x", "registry=https://me:pw@r.example/"] {
        assert!(holds_credential(text), "{text}");
    }
    for text in [
        "registry=https://r.example:8443/@scope",
        "//r.example/:_authToken=${TOKEN}",
        "x=ssh://git@a.example",
    ] {
        assert!(!holds_credential(text), "{text}");
    }
}
