use clap::Subcommand;
use serde_json::json;
use stockade_toolbox::{Options, Toolbox, create_token, list_tokens, revoke_token};

use crate::cli::print::{print_json, print_line, warn};

pub const TOKEN_EXAMPLES: &str = "\
A token is good for every `stockade serve` of this workspace, at /mcp and at /v1. It cannot approve.

Examples:
  stockade token create --session alice     # opens only that session, and its forks
  stockade token create                     # opens every session
  stockade token ls
  stockade token revoke 5f1c09a2be41";

#[derive(Debug, Subcommand)]
pub enum TokenCommand {
    /// Make a token, and print it this once. With --session it opens only that session and its forks
    Create,
    /// List the tokens' ids, and what each opens
    Ls,
    /// End a token. A server refuses it from its next request on
    Revoke { id: String },
}

pub fn token(toolbox: Toolbox, options: &Options, command: TokenCommand, json: bool) -> anyhow::Result<u8> {
    match command {
        TokenCommand::Create => {
            let is_for_session = options.session.is_some() || toolbox.variable("STOCKADE_SESSION").is_some();
            let toolbox = if is_for_session { toolbox.started()? } else { toolbox };
            let (stored, token) = create_token(&toolbox, is_for_session)?;
            let session = stored.session.map(|(name, _)| name);
            if json {
                print_json(&json!({"id": stored.id, "token": token, "session": session}))?;
            } else {
                print_line(&format!("Id     {}\nToken  {token}", stored.id))?;
                warn(format_args!(
                    "it opens {}. Only its hash is stored, so keep it now.",
                    opened(session.as_deref())
                ));
            }
        }
        TokenCommand::Ls => {
            let (mut entries, mut lines) = (Vec::new(), Vec::new());
            for (token, is_dropped) in list_tokens(&toolbox)? {
                let session = token.session.map(|(name, _)| name);
                let remark = if is_dropped { " (that session has been dropped)" } else { "" };
                lines.push(format!(
                    "{}  {}  {}{remark}",
                    token.id,
                    token.created,
                    opened(session.as_deref())
                ));
                entries.push(json!({"id": token.id, "created": token.created, "session": session, "session_dropped": is_dropped}));
            }
            match json {
                true => print_json(&json!({"tokens": entries}))?,
                false if lines.is_empty() => print_line("No tokens. `stockade token create` makes one.")?,
                false => print_line(&lines.join("\n"))?,
            }
        }
        TokenCommand::Revoke { id } => {
            revoke_token(&toolbox, &id)?;
            if json { print_json(&json!({"revoked": id})) } else { print_line(&format!("Revoked {id}.")) }?;
        }
    }
    Ok(0)
}

fn opened(session: Option<&str>) -> String {
    session.map_or("every session".into(), |name| format!("{name} and its forks"))
}
