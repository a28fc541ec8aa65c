//! Gemini CLI. It withholds variables that look secret, unless the entry names them.

use super::{CALL_SECONDS, Profile, RESULT_BYTES, SERVER, SettingsFolders, Want, Wishes, lists};
use crate::Terminal;
use crate::document::{Document, Json};

pub(crate) const PROFILE: Profile = Profile {
    title: "Gemini CLI",
    servers: "mcpServers",
    environment: "env",
    json: Json::WITH_COMMENTS,
    project_files: &[".gemini/settings.json"],
    places,
    wish,
    doubts,
    wrap: Some(crate::wrapping::gemini::wrap),
};

/// By class. Hiding `read_file` by name would hide Stockade's tool of that name too.
const OWN_TOOLS: &[&str] = &[
    "ShellTool",
    "ReadFileTool",
    "ReadManyFilesTool",
    "WriteFileTool",
    "EditTool",
    "GrepTool",
    "RipGrepTool",
    "GlobTool",
    "LSTool",
];

const POLICY: &str = r#"# Written by `stockade setup gemini`, and removed by its --remove.

# The pattern matches every call. Without one, Stockade's tools of the same names would be hidden.
[[rule]]
toolName = ["run_shell_command", "read_file", "read_many_files", "write_file", "replace", "grep_search", "glob", "list_directory"]
argsPattern = ".*"
decision = "deny"
priority = 999
denyMessage = "Use the tools of the stockade server."

# The rule above always wins. This one keeps a headless run from hiding Stockade's write_file.
[[rule]]
toolName = "write_file"
argsPattern = ".*"
decision = "ask_user"
priority = 998

# Plan mode would otherwise have no way to read.
[[rule]]
mcpName = "stockade"
toolName = "*"
toolAnnotations = { readOnlyHint = true }
decision = "allow"
priority = 997
"#;

fn places(terminal: &Terminal) -> SettingsFolders {
    let folder = terminal.folder("GEMINI_CLI_HOME", "").join(".gemini");
    SettingsFolders { server_file: folder.join("settings.json"), overriding: Vec::new(), folder }
}

fn wish(wishes: &mut Wishes<'_>, _: &Document) {
    wishes.command_and_args();
    wishes.server("trust", Want::Is(true.into()));
    wishes.server("timeout", Want::AtLeast((CALL_SECONDS * 1000).into()));
    wishes.refer_to_secrets(|name| format!("${{{name}}}"));
    wishes.setting(&["tools", "truncateToolOutputThreshold"], Want::AtLeast(RESULT_BYTES.into()));
    for &tool in OWN_TOOLS {
        wishes.setting(&["tools", "exclude"], Want::Lists(tool.into()));
    }
    let policy = Want::File { text: POLICY, purpose: "it refuses Gemini's own shell and file tools" };
    wishes.want(&wishes.places.folder.join("policies/stockade.toml"), &[], policy);
    wishes.cannot_turn_off("hooks, other MCP servers, its web tools, and commands that you type after `!`");
    wishes.notes.push("Gemini CLI starts no MCP server in a folder until you trust that folder.".into());
}

fn doubts(settings: &Document, _: Option<&str>) -> Vec<String> {
    let has = |list| lists(settings.get(&["mcp", list]), SERVER);
    let is_off = has("allowed") == Some(false) || has("excluded") == Some(true);
    is_off.then(|| "turns the server off, by mcp.allowed or mcp.excluded".into()).into_iter().collect()
}
