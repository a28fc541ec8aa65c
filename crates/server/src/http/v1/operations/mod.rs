//! Every route of the API. What each does is in the file for its subject.

mod approvals;
mod changes;
mod files;
mod jobs;
mod sessions;

use axum::http::Method;

use super::route::{Keys, Route};

#[rustfmt::skip]
pub(super) fn all() -> Vec<Route> {
    let (get, post, put, delete) = (|| Method::GET, || Method::POST, || Method::PUT, || Method::DELETE);
    let session = |rest| format!("/sessions/{{session}}{rest}");
    let job = |rest| format!("/sessions/{{session}}/jobs/{{job_id}}{rest}");
    let for_person = |route| Route { is_for_person: true, ..route };
    let with = |keys, route| Route { keys, ..route };
    vec![
        Route::new(get(), "/server", ("getServer", "Say what the token opens"), sessions::server),
        Route::new(get(), "/sessions", ("listSessions", "List the sessions that the token opens"), sessions::list),
        Route::new(post(), "/sessions", ("createSession", "Make a session"), sessions::create),
        Route::new(get(), session(""), ("getSession", "Describe a session. Like any request, this renews its time to live"), sessions::describe),
        Route { ends_session: true, ..Route::new(delete(), session(""), ("dropSession", "End a session and its jobs, and free its space"), sessions::drop) },
        Route::new(post(), session("/fork"), ("forkSession", "Make a fork of a session"), sessions::fork),
        Route::new(post(), session("/merge"), ("mergeFork", "Merge a fork into a session. A conflict is a result"), sessions::merge),

        with(Keys::OfJob, Route::new(post(), session("/jobs"), ("startJob", "Run a command, and follow it"), jobs::start)),
        Route::new(get(), session("/jobs"), ("listJobs", "List the live jobs and the latest finished ones"), jobs::list),
        Route::new(get(), job(""), ("getJob", "Say how a job stands"), jobs::describe),
        Route::new(get(), job("/output"), ("followJob", "Follow a job's output from any point"), jobs::follow),
        Route::new(post(), job("/input"), ("sendInput", "Send a job up to 4 MiB of input"), jobs::input),
        with(Keys::Needless, Route::new(post(), job("/wait"), ("waitForJob", "Wait for a job's end, for some output or for a port"), jobs::wait)),
        Route::new(post(), job("/resize"), ("resizeTerminal", "Change the size of a job's terminal"), jobs::resize),
        Route::new(post(), job("/stop"), ("stopJob", "End a job, and answer once all its processes are gone"), jobs::stop),
        Route::new(get(), session("/ports/{port}"), ("connectPort", "Connect to a port of the session. Send `Connection: upgrade` and `Upgrade: tcp`"), jobs::connect),
        Route::new(post(), session("/tools/{tool}"), ("callTool", "Call one of a model's tools, with its arguments as the body"), jobs::call_tool),

        Route::new(get(), session("/file"), ("readFile", "Read a file"), files::read),
        Route::new(put(), session("/file"), ("writeFile", "Make or replace a file, and any missing folders above it"), files::write),
        Route::new(delete(), session("/file"), ("removeFile", "Remove a file, a link or a folder"), files::remove),
        Route::new(get(), session("/stat"), ("statFile", "Describe a file or a folder"), files::stat),
        Route::new(get(), session("/real-path"), ("resolvePath", "Say where a path leads"), files::resolve),
        Route::new(get(), session("/folder"), ("listFolder", "List a folder of up to 100,000 entries"), files::list),
        Route::new(put(), session("/folder"), ("makeFolder", "Make a folder and any above it, unless it exists"), files::make_folder),
        Route::new(post(), session("/move"), ("moveFile", "Move a file or a folder"), files::rename),

        Route::new(get(), session("/changes"), ("listChanges", "List what the session has changed in the workspace"), changes::list),
        Route::new(get(), session("/diff"), ("getDiff", "Get changes as one patch, for `git apply`"), changes::diff),
        Route::new(post(), session("/undo"), ("undoChanges", "Take changes back, unless a file has changed since"), changes::undo),

        for_person(Route::new(get(), "/approvals/{approval_id}", ("getApproval", "Show a request that waits for a person"), approvals::describe)),
        for_person(Route::new(post(), "/approvals/{approval_id}", ("answerApproval", "Approve or deny it"), approvals::answer)),
    ]
}
