//! Where HEAD is. Undo restores files and leaves the repository alone, so it has to say when that has moved.

use std::fmt;
use std::path::Path;

use serde::{Deserialize, Serialize};
use stockade_disk::Overlays;

use super::{first_line, git_folder, read};

const MAX_PACKED_REFS_BYTES: u64 = 256 << 20;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Head {
    /// Such as `refs/heads/main`. `None` if HEAD is detached.
    branch: Option<String>,
    /// `None` on a branch that has no commit yet.
    commit: Option<String>,
}

impl Head {
    /// Of the repository that holds the workspace. `earlier` saves searching the packed refs again.
    pub fn read(
        files: &Overlays,
        workspace: &Path,
        earlier: &mut Option<(Self, std::time::SystemTime)>,
    ) -> Option<Self> {
        let git = workspace.ancestors().find_map(|top| git_folder(files, top))?;
        let text = first_line(files, &git.join("HEAD"))?;
        let Some(branch) = text.strip_prefix("ref: ") else {
            return is_commit(&text).then_some(Self { branch: None, commit: Some(text) });
        };
        // A repository in the reftable format has `refs/heads/.invalid` here.
        if !branch.starts_with("refs/") || branch.contains("/.") || branch.contains(char::is_control) {
            return None;
        }
        let on_branch = |commit: Option<String>| Self {
            branch: Some(branch.into()),
            commit: commit.filter(|id| is_commit(id)),
        };
        let common = first_line(files, &git.join("commondir")).map_or(git.clone(), |common| git.join(common));
        let (loose, packed) = (first_line(files, &common.join(branch)), common.join("packed-refs"));
        let Some(packed_at) =
            loose.is_none().then(|| files.metadata(&packed).ok()?.modified().ok()).flatten()
        else {
            return Some(on_branch(loose));
        };
        earlier.take_if(|(head, time)| head.branch.as_deref() != Some(branch) || *time != packed_at);
        Some(
            earlier
                .get_or_insert_with(|| (on_branch(packed_commit(files, &packed, branch)), packed_at))
                .0
                .clone(),
        )
    }

    /// Says where these moves, oldest first, have left HEAD, and how to move it back. `None` if it is back.
    pub fn explain_moves(moves: &[[Self; 2]], now: Option<&Self>) -> Option<String> {
        let ([start, _], [_, end]) = moves.first().zip(moves.last())?;
        let moved = format!("Git's HEAD moved from {start} to {end}, and undo does not move it");
        // A reset would take other people's commits off the branch too.
        let is_all_ours = now == Some(end) && moves.windows(2).all(|pair| pair[0][1] == pair[1][0]);
        if now == Some(start) {
            None
        } else if is_all_ours {
            Some(format!(
                "{moved}. This moves it back, and leaves the files as they are: `{}`",
                start.way_back_from(end)
            ))
        } else {
            Some(format!(
                "{moved}. Someone else has moved it too, so see `git reflog` before you move it back"
            ))
        }
    }

    fn way_back_from(&self, now: &Self) -> String {
        let quoted = |name: &str| shlex::try_quote(name).unwrap_or_default().into_owned();
        match (&self.branch, &self.commit) {
            (Some(branch), _) if self.branch != now.branch => {
                format!("git symbolic-ref HEAD {} && git reset -q", quoted(branch))
            }
            (None, Some(commit)) => format!("git update-ref --no-deref HEAD {commit} && git reset -q"),
            (_, Some(commit)) => format!("git reset -q {commit}"),
            (_, None) => "git update-ref -d HEAD && git reset -q".into(),
        }
    }
}

impl fmt::Display for Head {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let commit = self.commit.as_deref().map_or("no commit", |commit| commit.get(..10).unwrap_or(commit));
        match &self.branch {
            Some(branch) => write!(formatter, "{:.100} ({commit})", branch.trim_start_matches("refs/heads/")),
            None => formatter.write_str(commit),
        }
    }
}

fn is_commit(text: &str) -> bool {
    matches!(text.len(), 40 | 64) && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

fn packed_commit(files: &Overlays, file: &Path, branch: &str) -> Option<String> {
    let refs = read(files, file, MAX_PACKED_REFS_BYTES)?;
    let end = memchr::memmem::find(&refs, format!(" {branch}\n").as_bytes())?;
    String::from_utf8(refs[..end].rsplit(|&byte| byte == b'\n').next()?.into()).ok()
}
