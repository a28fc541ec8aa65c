//! Where tools keep their files in a home, and the variables that move those places.

use std::path::{Path, PathBuf};

use super::LayoutBuilder;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Holds {
    /// Nothing but what can be fetched again.
    Downloads,
    /// Downloads, and settings that a build needs.
    Packages,
    Settings,
    /// It is a credential, or holds nothing else.
    Credential,
}

/// Each variable, the place in the home that it moves, and what is there.
const MOVES: &[(&str, &str, Holds)] = &[
    ("XDG_CACHE_HOME", ".cache", Holds::Downloads),
    ("GOCACHE", ".cache/go-build", Holds::Downloads),
    ("GOMODCACHE", "go/pkg/mod", Holds::Downloads),
    ("PIP_CACHE_DIR", ".cache/pip", Holds::Downloads),
    ("UV_CACHE_DIR", ".cache/uv", Holds::Downloads),
    ("npm_config_cache", ".npm", Holds::Downloads),
    ("NPM_CONFIG_CACHE", ".npm", Holds::Downloads),
    ("CARGO_HOME", ".cargo", Holds::Packages),
    ("GOPATH", "go", Holds::Packages),
    ("GRADLE_USER_HOME", ".gradle", Holds::Packages),
    ("PNPM_HOME", ".local/share/pnpm", Holds::Packages),
    ("XDG_BIN_HOME", ".local/bin", Holds::Settings),
    ("XDG_CONFIG_HOME", ".config", Holds::Settings),
    ("XDG_DATA_HOME", ".local/share", Holds::Settings),
    ("XDG_STATE_HOME", ".local/state", Holds::Settings),
    ("ASDF_DATA_DIR", ".asdf", Holds::Settings),
    ("BUN_INSTALL", ".bun", Holds::Settings),
    ("CLAUDE_CONFIG_DIR", ".claude", Holds::Settings),
    ("CODEX_HOME", ".codex", Holds::Settings),
    ("COREPACK_HOME", ".cache/node/corepack", Holds::Settings),
    ("DENO_DIR", ".cache/deno", Holds::Settings),
    ("DOCKER_CONFIG", ".docker", Holds::Settings),
    ("GEM_HOME", ".gem", Holds::Settings),
    ("GOBIN", "go/bin", Holds::Settings),
    ("HF_HOME", ".cache/huggingface", Holds::Settings),
    ("MISE_DATA_DIR", ".local/share/mise", Holds::Settings),
    ("NVM_DIR", ".nvm", Holds::Settings),
    ("PIPX_BIN_DIR", ".local/bin", Holds::Settings),
    ("PIPX_HOME", ".local/share/pipx", Holds::Settings),
    ("PLAYWRIGHT_BROWSERS_PATH", ".cache/ms-playwright", Holds::Settings),
    ("POETRY_CACHE_DIR", ".cache/pypoetry", Holds::Settings),
    ("POETRY_CONFIG_DIR", ".config/pypoetry", Holds::Settings),
    ("POETRY_HOME", ".local/share/pypoetry", Holds::Settings),
    ("PRE_COMMIT_HOME", ".cache/pre-commit", Holds::Settings),
    ("PYENV_ROOT", ".pyenv", Holds::Settings),
    ("PYTHONUSERBASE", ".local", Holds::Settings),
    ("RBENV_ROOT", ".rbenv", Holds::Settings),
    ("RUSTUP_HOME", ".rustup", Holds::Settings),
    ("SDKMAN_DIR", ".sdkman", Holds::Settings),
    ("UV_PYTHON_INSTALL_DIR", ".local/share/uv/python", Holds::Settings),
    ("UV_TOOL_BIN_DIR", ".local/bin", Holds::Settings),
    ("UV_TOOL_DIR", ".local/share/uv/tools", Holds::Settings),
    ("VOLTA_HOME", ".volta", Holds::Settings),
    ("YARN_CACHE_FOLDER", ".cache/yarn", Holds::Settings),
    ("YARN_GLOBAL_FOLDER", ".yarn/berry", Holds::Settings),
    ("AWS_SHARED_CREDENTIALS_FILE", ".aws", Holds::Credential),
    ("AZURE_CONFIG_DIR", ".azure", Holds::Credential),
    ("CLOUDSDK_CONFIG", ".config/gcloud", Holds::Credential),
    ("GH_CONFIG_DIR", ".config/gh", Holds::Credential),
    ("GNUPGHOME", ".gnupg", Holds::Credential),
    ("GOOGLE_APPLICATION_CREDENTIALS", ".config/gcloud", Holds::Credential),
    ("HF_TOKEN_PATH", ".cache/huggingface/token", Holds::Credential),
    ("KUBECONFIG", ".kube", Holds::Credential),
    ("NETRC", ".netrc", Holds::Credential),
    ("NPM_CONFIG_USERCONFIG", ".npmrc", Holds::Credential),
    ("npm_config_userconfig", ".npmrc", Holds::Credential),
    ("PASSWORD_STORE_DIR", ".password-store", Holds::Credential),
    ("PGPASSFILE", ".pgpass", Holds::Credential),
    ("UV_CREDENTIALS_DIR", ".local/share/uv/credentials", Holds::Credential),
];

pub(super) fn variables() -> impl Iterator<Item = &'static str> {
    MOVES.iter().map(|&(variable, ..)| variable)
}

/// A place of the home that a variable has put elsewhere.
pub(super) struct Moved {
    /// From the home.
    pub usual: &'static Path,
    pub path: PathBuf,
    pub holds: Holds,
}

impl LayoutBuilder<'_> {
    pub(super) fn moved_places(&self) -> Vec<Moved> {
        let moved = MOVES.iter().flat_map(|&(variable, usual, holds)| {
            // Two of them are lists. Any other may have a colon in its path.
            let paths: Vec<PathBuf> = match (variable, self.variable(variable)) {
                ("GOPATH" | "KUBECONFIG", Some(list)) => std::env::split_paths(list).collect(),
                (_, value) => value.into_iter().map(PathBuf::from).collect(),
            };
            paths.into_iter().map(move |path| Moved { usual: Path::new(usual), path, holds })
        });
        moved.filter(|moved| moved.path.is_absolute()).collect()
    }
}
