//! The tokens that `token create` has made for a workspace's servers. Only their hashes are kept.

use std::io;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use stockade_policy::{ErrorCode, Refusal};

use crate::disk::dir::{Dir, found};
use crate::error::unusable;

const TOKENS: &str = "tokens";
const PREFIX: &str = "stockade_";
const FORMAT: u32 = 1;
const ID_BYTES: usize = 6;
const SECRET_BYTES: usize = 24;
const MAX_TOKENS: usize = 10_000;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct StoredToken {
    pub id: String,
    /// In RFC 3339.
    pub created: String,
    /// The name and the id of the one session that it opens, with its forks. `None` opens all.
    pub session: Option<(String, u64)>,
    sha256: String,
}

/// Returns the token itself too, which is known only now.
pub fn create(workspace: &Dir, session: Option<(String, u64)>) -> Result<(StoredToken, String), Refusal> {
    let folder = workspace.open_or_create(TOKENS).map_err(unusable)?;
    if folder.names().map_err(unusable)?.len() >= MAX_TOKENS {
        let message =
            "No token was made: a workspace has 10,000 at most. Revoke some with `stockade token revoke`.";
        return Err(Refusal::new(ErrorCode::QuotaExceeded, message));
    }
    let make = || {
        let mut random = [0; ID_BYTES + SECRET_BYTES];
        getrandom::fill(&mut random).map_err(io::Error::other)?;
        let id = hex::encode(&random[..ID_BYTES]);
        let text = format!("{PREFIX}{id}_{}", hex::encode(&random[ID_BYTES..]));
        let created = humantime::format_rfc3339_seconds(SystemTime::now()).to_string();
        let token = StoredToken { id, created, session, sha256: hash(&text) };
        folder.write_atomically(&token.id, &serde_json::to_vec(&(FORMAT, &token))?, true)?;
        workspace.sync().map(|()| (token, text))
    };
    make().map_err(unusable)
}

/// `None` unless `text` is a token that has been made and not revoked.
pub fn find(workspace: &Dir, text: &str) -> io::Result<Option<StoredToken>> {
    let Some((id, _)) = text.strip_prefix(PREFIX).and_then(|rest| rest.split_once('_')) else {
        return Ok(None);
    };
    Ok(read(workspace, id)?.filter(|token| token.sha256 == hash(text)))
}

/// Oldest first.
pub fn list(workspace: &Dir) -> io::Result<Vec<StoredToken>> {
    let all = workspace.names_in(TOKENS)?.into_iter().filter_map(|id| read(workspace, &id).transpose());
    let mut all = all.collect::<io::Result<Vec<_>>>()?;
    all.sort_by(|one, other| (&one.created, &one.id).cmp(&(&other.created, &other.id)));
    Ok(all)
}

/// `None` if there is none with that id.
pub fn revoke(workspace: &Dir, id: &str) -> io::Result<Option<StoredToken>> {
    let Some(token) = read(workspace, id)? else { return Ok(None) };
    let folder = workspace.open(TOKENS)?;
    folder.unlink(id).and_then(|()| folder.sync()).map(|()| Some(token))
}

/// One that cannot be understood opens nothing.
pub fn read(workspace: &Dir, id: &str) -> io::Result<Option<StoredToken>> {
    let is_id = id.len() == 2 * ID_BYTES && id.bytes().all(|byte| byte.is_ascii_hexdigit());
    let Some(folder) = found(workspace.open(TOKENS))?.filter(|_| is_id) else { return Ok(None) };
    Ok(match folder.read(id)?.map(|json| serde_json::from_slice(&json)) {
        Some(Ok((FORMAT, token))) => Some(token),
        _ => None,
    })
}

/// A token is random and long, so a quick hash will do.
fn hash(text: &str) -> String {
    hex::encode(Sha256::digest(text))
}
