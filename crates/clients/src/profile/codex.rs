//! Codex. It gives a server only a few variables, and those that the entry names.

use super::{CALL_SECONDS, Profile, RESULT_BYTES, SettingsFolders, Want, Wishes};
use crate::Terminal;
use crate::document::{Document, Json};

pub(crate) const PROFILE: Profile = Profile {
    title: "Codex",
    servers: "mcp_servers",
    environment: "env",
    json: Json::PLAIN,
    project_files: &[".codex/config.toml"],
    places,
    wish,
    doubts: |_, _| Vec::new(),
    wrap: Some(crate::wrapping::codex::wrap),
};

/// Codex counts this many bytes as a token.
const TOKEN_BYTES: u64 = 4;

/// What Stockade itself reads, and what says where toolchains, caches, proxies and credential files are.
const PASSED: &str = "STOCKADE_CGROUP STOCKADE_SESSION XDG_CACHE_HOME XDG_DATA_HOME XDG_STATE_HOME \
    HTTP_PROXY HTTPS_PROXY ALL_PROXY NO_PROXY http_proxy https_proxy all_proxy no_proxy \
    SSL_CERT_FILE SSL_CERT_DIR CURL_CA_BUNDLE REQUESTS_CA_BUNDLE NODE_EXTRA_CA_CERTS \
    CARGO_HOME CARGO_TARGET_DIR RUSTFLAGS RUSTUP_HOME RUSTUP_TOOLCHAIN \
    GOCACHE GOFLAGS GOMODCACHE GOPATH GOPRIVATE GOPROXY GOROOT \
    ANDROID_HOME GRADLE_USER_HOME JAVA_HOME MAVEN_HOME SDKMAN_DIR DOTNET_ROOT \
    BUN_INSTALL NODE_OPTIONS NODE_PATH NVM_DIR PNPM_HOME VOLTA_HOME npm_config_cache npm_config_registry \
    CONDA_PREFIX PIP_CACHE_DIR PIP_INDEX_URL PYENV_ROOT PYTHONPATH UV_CACHE_DIR UV_DEFAULT_INDEX VIRTUAL_ENV \
    GEM_HOME GEM_PATH RBENV_ROOT ASDF_DATA_DIR MISE_DATA_DIR \
    CC CXX CFLAGS CXXFLAGS LDFLAGS CPATH LIBRARY_PATH LD_LIBRARY_PATH PKG_CONFIG_PATH CUDA_HOME \
    AWS_SHARED_CREDENTIALS_FILE CLAUDE_CONFIG_DIR CODEX_HOME DOCKER_CONFIG GNUPGHOME \
    GOOGLE_APPLICATION_CREDENTIALS KUBECONFIG";

fn places(terminal: &Terminal) -> SettingsFolders {
    let folder = terminal.folder("CODEX_HOME", ".codex");
    let files = std::fs::read_dir(&folder).into_iter().flatten().flatten().map(|entry| entry.path());
    let profiles = files.filter(|file| file.to_string_lossy().ends_with(".config.toml"));
    SettingsFolders { server_file: folder.join("config.toml"), overriding: profiles.collect(), folder }
}

fn wish(wishes: &mut Wishes<'_>, settings: &Document) {
    wishes.command_and_args();
    wishes.enable(settings);
    // Otherwise the first turn may start without the tools.
    wishes.server("required", Want::Default(true.into()));
    wishes.server("tool_timeout_sec", Want::AtLeast(CALL_SECONDS.into()));
    // It words its timeout as it does a person's Esc, so the server must know when that could come.
    wishes.variable("STOCKADE_CLIENT_TIMEOUT", Want::Is(format!("{CALL_SECONDS}s").into()));
    // Stockade does the asking. Without this, `codex exec` cancels every call.
    wishes.server("default_tools_approval_mode", Want::Is("approve".into()));
    // Behind a search they must be found first, and inside a script their results are cut.
    for surface in ["deferred", "code_mode"] {
        wishes.server("omit_tools_from", Want::Lists(surface.into()));
    }
    for name in PASSED.split_whitespace().chain(wishes.terminal.secrets.iter().map(String::as_str)) {
        wishes.server("env_vars", Want::Lists(name.into()));
    }
    wishes.setting(&["tool_output_token_limit"], Want::AtLeast((RESULT_BYTES / TOKEN_BYTES).into()));
    for tool in ["shell_tool", "view_image"] {
        wishes.setting(&["features", tool], Want::Is(false.into()));
    }
    wishes.cannot_turn_off(
        "its own apply_patch, which ignores `deny` and has no switch. With sandbox_mode = \"read-only\" in \
         Codex's settings, it must ask you first",
    );
    wishes.cannot_turn_off("hooks, other MCP servers, its web search, and commands that you type after `!`");
    wishes
        .notes
        .push("Codex passes on only the variables in env_vars. Add any others that your work needs.".into());
}
