//! Cursor. It starts a user's servers outside the project, which the server then finds from its roots.

use serde_json::json;

use super::{Profile, SettingsFolders, Want, Wishes};
use crate::Terminal;
use crate::document::{Document, Json};

pub(crate) const PROFILE: Profile = Profile {
    title: "Cursor",
    servers: "mcpServers",
    environment: "env",
    json: Json::LENIENT,
    project_files: &[".cursor/mcp.json"],
    places,
    wish,
    doubts: |_, _| Vec::new(),
    wrap: None,
};

const REFUSE: &str =
    r#"echo '{"permission": "deny", "agent_message": "Use the tools of the stockade server."}'"#;

fn places(terminal: &Terminal) -> SettingsFolders {
    let folder = terminal.home.join(".cursor");
    SettingsFolders { server_file: folder.join("mcp.json"), overriding: Vec::new(), folder }
}

fn wish(wishes: &mut Wishes<'_>, _: &Document) {
    wishes.command_and_args();
    wishes.refer_to_secrets(|name| format!("${{env:{name}}}"));
    // No setting turns a tool off, and a hook can refuse each use.
    let hooks = wishes.places.folder.join("hooks.json");
    wishes.want(&hooks, &["version"], Want::Default(1.into()));
    let shell = json!({"command": REFUSE, "failClosed": true});
    wishes.want(&hooks, &["hooks", "beforeShellExecution"], Want::Lists(shell));
    let files = json!({"command": REFUSE, "failClosed": true, "matcher": "^(Read|Grep|Write|Delete)$"});
    wishes.want(&hooks, &["hooks", "preToolUse"], Want::Lists(files));
    wishes.cannot_turn_off(
        "its index of the code, which reads files that `deny` names. List those in .cursorignore",
    );
    wishes
        .cannot_turn_off("other hooks and MCP servers, its web tools, and its terminal when you type in it");
}
