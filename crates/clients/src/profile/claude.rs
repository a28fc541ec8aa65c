//! Claude Code. It passes its whole environment on.

use super::{CALL_SECONDS, Profile, SERVER, SettingsFolders, Want, Wishes, lists};
use crate::Terminal;
use crate::document::{Document, Json};

pub(crate) const PROFILE: Profile = Profile {
    title: "Claude Code",
    servers: "mcpServers",
    environment: "env",
    json: Json::PLAIN,
    project_files: &[".mcp.json"],
    places,
    wish,
    doubts,
    wrap: Some(crate::wrapping::claude::wrap),
};

/// Those that run programs, and those that read or write files.
const OWN_TOOLS: &[&str] = &[
    "Bash",
    "PowerShell",
    "Monitor",
    "EnterWorktree",
    // Its sub-agent would work in the first folder all the same, since the server stays there.
    "Agent(isolation:worktree)",
    "Read",
    "Glob",
    "Grep",
    "Edit",
    "Write",
    "NotebookEdit",
];

fn places(terminal: &Terminal) -> SettingsFolders {
    SettingsFolders {
        folder: terminal.folder("CLAUDE_CONFIG_DIR", ".claude"),
        server_file: terminal.folder("CLAUDE_CONFIG_DIR", "").join(".claude.json"),
        overriding: Vec::new(),
    }
}

fn wish(wishes: &mut Wishes<'_>, servers: &Document) {
    wishes.server("type", Want::Is("stdio".into()));
    wishes.command_and_args();
    wishes.server("timeout", Want::AtLeast((CALL_SECONDS * 1000).into()));
    // A project's `allow` is ignored until its folder is trusted.
    let settings = wishes.places.folder.join("settings.json");
    wishes.want(&settings, &["permissions", "allow"], Want::Lists("mcp__stockade".into()));
    for &tool in OWN_TOOLS {
        wishes.want(&settings, &["permissions", "deny"], Want::Lists(tool.into()));
    }
    wishes.cannot_turn_off(
        "hooks, other MCP servers, and commands that you type after `!`, which run outside the sandbox",
    );
    wishes.cannot_turn_off("WebFetch and WebSearch, which `net:` permissions do not govern");
    wishes.notes.push(
        "With Read off, `@file` in a prompt attaches nothing. The model can read the file itself.".into(),
    );
    let projects = servers.get(&["projects"]).and_then(|projects| projects.as_object()).into_iter().flatten();
    for (folder, _) in projects.filter(|(_, project)| project["mcpServers"].get(SERVER).is_some()) {
        wishes.notes.push(format!("{folder} has an earlier server, which wins there. In it, run `claude mcp remove stockade -s local`."));
    }
}

fn doubts(settings: &Document, workspace: Option<&str>) -> Vec<String> {
    let disabled = workspace.and_then(|folder| settings.get(&["projects", folder, "disabledMcpServers"]));
    let advice = "turns the server off in this project. Turn it on with /mcp";
    (lists(disabled, SERVER) == Some(true)).then(|| advice.into()).into_iter().collect()
}
