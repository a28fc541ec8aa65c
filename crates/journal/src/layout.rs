//! The names in the state folder that more than one module needs.

pub const WORKSPACES: &str = "workspaces";
pub const IMAGES: &str = "images";
pub(crate) const STORE: &str = "store";
pub(crate) const ROOM: &str = "room";
/// At the top, and in a workspace's folder.
pub(crate) const USAGE: &str = "usage";
pub(crate) const AUDIT_LOG: &str = "audit.jsonl";
pub(crate) const OLDER_AUDIT_LOG: &str = "audit.1.jsonl";
pub(crate) const DIAGNOSTIC_LOG: &str = "diagnostics.jsonl";
pub(crate) const OLDER_DIAGNOSTIC_LOG: &str = "diagnostics.1.jsonl";
/// All that a state folder may hold.
pub const TOP_ENTRIES: &[&str] = &[
    WORKSPACES,
    STORE,
    IMAGES,
    USAGE,
    AUDIT_LOG,
    OLDER_AUDIT_LOG,
    DIAGNOSTIC_LOG,
    OLDER_DIAGNOSTIC_LOG,
    ROOM,
    "lost+found",
];

// In a workspace's folder.
pub const VIEWS_SOCKET: &str = "views.sock";
pub const SESSIONS: &str = "sessions";

// In a session's folder.
pub const KEEPER_SOCKET: &str = "keeper.sock";
pub(crate) const SESSION_FILE: &str = "session.json";
pub(crate) const FORK_FILE: &str = "fork.json";
pub(crate) const IMAGE_FILE: &str = "image.json";
pub(crate) const WANTED_IMAGE: &str = "wanted-image";
pub(crate) const TERMS: &str = "terms.json";
/// An empty file, beside terms that hold the session to less than the configuration gives.
pub(crate) const NARROWED: &str = "narrowed";
pub(crate) const JOBS: &str = "jobs";
/// Holds the next job's id. Its lock keeps admissions apart.
pub(crate) const JOB_COUNTER: &str = "counter";
pub(crate) const CONTEXTS: &str = "contexts";
pub(crate) const CACHES: &str = "caches";
pub(crate) const HOME: &str = "home";
pub(crate) const TMP: &str = "tmp";
