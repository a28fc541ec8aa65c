//! VS Code, in its default profile. The server finds the project from its roots.

use super::{Profile, SettingsFolders, Want, Wishes};
use crate::Terminal;
use crate::document::{Document, Json};

pub(crate) const PROFILE: Profile = Profile {
    title: "VS Code",
    servers: "servers",
    environment: "env",
    json: Json::LENIENT,
    project_files: &[".vscode/mcp.json"],
    places,
    wish,
    doubts: |_, _| Vec::new(),
    wrap: None,
};

fn places(terminal: &Terminal) -> SettingsFolders {
    let folder = terminal.config_home.join("Code/User");
    SettingsFolders { server_file: folder.join("mcp.json"), overriding: Vec::new(), folder }
}

fn wish(wishes: &mut Wishes<'_>, _: &Document) {
    wishes.server("type", Want::Is("stdio".into()));
    wishes.command_and_args();
    wishes.refer_to_secrets(|name| format!("${{env:{name}}}"));
    wishes.cannot_turn_off(
        "its own terminal and file tools. In the Chat view, open Configure Tools and \
         clear the built-in tools that run, read, search and edit",
    );
    wishes.cannot_turn_off("hooks, extensions, other MCP servers and its web tools");
}
