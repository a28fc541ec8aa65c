//! Files that are hidden unless a permission names them.

use std::path::{Path, PathBuf};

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
    ".claude/.credentials.json",
    ".codex/auth.json",
    ".config/BraveSoftware",
    ".config/chromium",
    ".config/containers/auth.json",
    ".config/doctl",
    ".config/gcloud",
    ".config/gh",
    ".config/git/credentials",
    ".config/glab-cli",
    ".config/google-chrome",
    ".config/op",
    ".config/rclone",
    ".config/sops",
    ".docker/config.json",
    ".gem/credentials",
    ".gemini/.env",
    ".gemini/oauth_creds.json",
    ".git-credentials",
    ".gnupg",
    ".kube",
    ".local/share/keyrings",
    ".local/share/opencode/auth.json",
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
    ".vault-token",
    ".zsh_history",
];

/// Settings that ordinary work needs, hidden only if they hold one of [`SIGNS`].
const MIXED_IN_HOME: &[&str] = &[".gradle/gradle.properties", ".m2/settings.xml", ".npmrc", ".yarnrc.yml"];
const SIGNS: &[&str] = &["_auth", "authtoken", "authident", "password", "secret", "token="];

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

/// Variables that move one of these elsewhere, each with what to add to its value.
const MOVED: &[(&str, &str)] = &[
    ("AWS_SHARED_CREDENTIALS_FILE", ""),
    ("CARGO_HOME", "/credentials.toml"),
    ("CLAUDE_CONFIG_DIR", "/.claude.json"),
    ("CLAUDE_CONFIG_DIR", "/.credentials.json"),
    ("CODEX_HOME", "/auth.json"),
    ("DOCKER_CONFIG", "/config.json"),
    ("GNUPGHOME", ""),
    ("GOOGLE_APPLICATION_CREDENTIALS", ""),
    ("KUBECONFIG", ""),
    ("XDG_CONFIG_HOME", "/gcloud"),
    ("XDG_CONFIG_HOME", "/gh"),
];

pub(super) fn variables() -> impl Iterator<Item = &'static str> {
    MOVED.iter().map(|&(name, _)| name)
}

impl LayoutBuilder<'_> {
    pub(super) fn hide_credentials(&mut self) {
        let mut files: Vec<PathBuf> = Vec::new();
        let account_home = self.account_home().filter(|own| Some(&**own) != self.home);
        for home in self.home.into_iter().chain(account_home.as_deref()) {
            files.extend(IN_HOME.iter().map(|file| home.join(file)));
            let is_secret = |file: &PathBuf| self.host.text(file).is_some_and(|text| holds_credential(&text));
            files.extend(MIXED_IN_HOME.iter().map(|file| home.join(file)).filter(is_secret));
        }
        let moved = MOVED.iter().filter_map(|(name, rest)| {
            Some(PathBuf::from(format!("{}{rest}", self.variable(name)?.to_str()?)))
        });
        files.extend(moved.filter(|path| path.is_absolute() && !self.workspace.starts_with(path)));
        if rustix::process::geteuid().is_root() {
            files.extend(FOR_ROOT.iter().map(PathBuf::from));
        }
        files.iter().for_each(|file| self.hide(file));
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
    // A line that names a variable holds no value.
    text.to_lowercase()
        .lines()
        .any(|line| !line.contains("${") && SIGNS.iter().any(|sign| line.contains(sign)))
}
