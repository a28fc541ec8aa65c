//! opencode. It passes its whole environment on.

use serde_json::{Value, json};

use super::{CALL_SECONDS, Profile, RESULT_BYTES, SettingsFolders, Want, Wishes};
use crate::Terminal;
use crate::document::{Document, Json};

pub(crate) const PROFILE: Profile = Profile {
    title: "opencode",
    servers: "mcp",
    environment: "environment",
    json: Json::LENIENT,
    project_files: &[
        "opencode.json",
        "opencode.jsonc",
        ".opencode/opencode.json",
        ".opencode/opencode.jsonc",
    ],
    places,
    wish,
    doubts,
    wrap: Some(crate::wrapping::opencode::wrap),
};

/// `edit` covers every tool that writes.
const OWN_TOOLS: &[&str] = &["bash", "edit", "read", "grep", "glob", "list", "lsp"];

fn places(terminal: &Terminal) -> SettingsFolders {
    let folder = terminal.config_home.join("opencode");
    // It reads both, and the second wins.
    let [plain, commented] = ["opencode.json", "opencode.jsonc"].map(|name| folder.join(name));
    let has_server = || std::fs::read_to_string(&plain).is_ok_and(|text| text.contains("\"stockade\""));
    match commented.exists() && !has_server() {
        true => SettingsFolders { server_file: commented, overriding: Vec::new(), folder },
        false => SettingsFolders { server_file: plain, overriding: vec![commented], folder },
    }
}

fn wish(wishes: &mut Wishes<'_>, settings: &Document) {
    wishes.server("type", Want::Is("local".into()));
    let command = [&[wishes.program.clone()][..], &wishes.arguments].concat();
    wishes.server("command", Want::Is(command.into()));
    wishes.server("timeout", Want::AtLeast((CALL_SECONDS * 1000).into()));
    for limit in ["max_bytes", "max_lines"] {
        wishes.setting(&["tool_output", limit], Want::AtLeast(RESULT_BYTES.into()));
    }
    wishes.enable(settings);
    // One word stands for a rule about every tool.
    if let Some(action @ Value::String(_)) = settings.get(&["permission"]) {
        wishes.setting(&["permission"], Want::Is(json!({"*": action})));
    }
    for (tool, action) in OWN_TOOLS.iter().map(|&tool| (tool, "deny")).chain([("stockade_*", "allow")]) {
        wishes.setting(&["permission", tool], Want::Is(action.into()));
    }
    // Plan mode refuses only its own tools that edit.
    for tool in ["stockade_edit_file", "stockade_write_file", "stockade_apply_patch", "stockade_undo_changes"]
    {
        wishes.setting(&["agent", "plan", "permission", tool], Want::Default("deny".into()));
    }
    wishes.cannot_turn_off("the same tools in a project whose own opencode.json allows them");
    wishes.cannot_turn_off("plugins, other MCP servers, its web tools, and commands that you type after `!`");
}

/// The last rule that matches wins, and an agent's rules come after all of these.
fn doubts(settings: &Document, _: Option<&str>) -> Vec<String> {
    let table = |key: &[&str]| settings.get(key).and_then(Value::as_object).into_iter().flatten();
    let allows = |action: &Value| action != "deny";
    let after_ours = table(&["permission"]).skip_while(|(tool, _)| !OWN_TOOLS.contains(&tool.as_str()));
    let late = after_ours.filter(|(tool, action)| *tool == "*" && allows(action)).map(|_| {
        r#"turns its own tools on, since "*" comes after them in `permission`. Move "*" to the top"#.into()
    });
    let by_agent = table(&["agent"]).flat_map(|(agent, _)| {
        let rules = table(&["agent", agent, "permission"]);
        let reopened = rules
            .filter(|(tool, action)| (*tool == "*" || OWN_TOOLS.contains(&tool.as_str())) && allows(action));
        reopened.map(move |(tool, _)| {
            format!("turns its own tools on, by agent.{agent}.permission.{tool}. Remove that rule")
        })
    });
    late.chain(by_agent).collect()
}
