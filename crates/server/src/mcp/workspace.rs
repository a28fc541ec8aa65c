//! The workspace of a server: known from its start, or taken once from the client's roots.

// The protocol has deprecated roots, and editors still say in no other way where the project is.
#![allow(deprecated)]

use std::fmt::Display;
use std::io::Write;
use std::sync::Arc;
use std::time::Duration;

use rmcp::model::{
    CallToolRequestParams, ClientResult, InputRequest, InputRequiredResult, ListRootsRequest,
    ListRootsResult, ServerRequest,
};
use stockade_api::{ErrorCode, Refusal};
use stockade_toolbox::{Author, DEFAULT_SESSION, Options, Toolbox, can_widen, fork_with_new_name};
use tokio::sync::OnceCell;

use super::context::Context;
use super::elicitation::is_stateless;

const IN_IMAGE: &str = "Commands run as root in a private copy of a container image, and not on the user's system. \
    They may write anywhere in it and install packages, which last for the session. sandbox_status says what it lacks.";
const ROOTS: &str = "roots";
const WAIT_FOR_ROOTS: Duration = Duration::from_secs(20);

pub(crate) enum Workspace {
    Known(Result<Arc<Toolbox>, Refusal>),
    FromRoots { options: Box<Options>, forks: bool, chosen: OnceCell<Arc<Toolbox>> },
}

impl Workspace {
    /// For a server with one client. `toolbox` is what came of `options`.
    pub fn of(toolbox: Result<Toolbox, Refusal>, options: Options, forks: bool) -> Self {
        match toolbox {
            Err(_) if options.lacks_workspace() => {
                Self::FromRoots { options: options.into(), forks, chosen: OnceCell::new() }
            }
            found => Self::Known(found.and_then(|toolbox| for_one_client(toolbox, forks))),
        }
    }

    pub fn toolbox(&self) -> Result<Arc<Toolbox>, Refusal> {
        match self {
            Self::Known(toolbox) => toolbox.clone(),
            Self::FromRoots { chosen, .. } => chosen.get().cloned().ok_or_else(|| unknown("names no root")),
        }
    }

    /// What a model has to know if it works in a fork or an image. Clients hide what a server prints.
    pub fn notice(&self) -> Option<String> {
        let toolbox = self.toolbox().ok()?;
        let name = toolbox.session_name();
        let of_fork = toolbox.parent().map(|parent| {
            format!(
                "These tools work in the fork {name}, a private copy of the workspace. The user's files change only when \
                 the user runs `{} merge {name}`. Tell them that when you are done.",
                toolbox.command_for(if toolbox.has_host_workspace() { DEFAULT_SESSION } else { &parent })
            )
        });
        let of_image = toolbox.wants_image().then(|| IN_IMAGE.to_owned());
        of_fork.into_iter().chain(of_image).reduce(|first, second| format!("{first} {second}"))
    }

    pub fn can_widen(&self) -> bool {
        match self {
            Self::FromRoots { options, chosen, .. } if chosen.get().is_none() => {
                options.config_without_workspace().is_ok_and(|config| can_widen(&config))
            }
            _ => self.toolbox().is_ok_and(|toolbox| toolbox.can_widen()),
        }
    }

    /// Asks for the roots while there is no workspace. A stateless client is asked by the result that this returns.
    pub(super) async fn settle(
        &self,
        request: &CallToolRequestParams,
        context: &Context,
    ) -> Result<Option<InputRequiredResult>, Refusal> {
        let Self::FromRoots { options, forks, chosen } = self else { return Ok(None) };
        if chosen.get().is_some() || context.client_capabilities().is_none_or(|has| has.roots.is_none()) {
            return Ok(None);
        }
        let question = ListRootsRequest::default();
        let answer: Option<ListRootsResult> = if !is_stateless(context) {
            let asking = context.peer.send_request(ServerRequest::ListRootsRequest(question));
            match tokio::time::timeout(WAIT_FOR_ROOTS, asking).await {
                Ok(Ok(ClientResult::ListRootsResult(answer))) => Some(answer),
                _ => None,
            }
        } else if request.request_state.as_deref() == Some(ROOTS) {
            let answer = request.input_responses.as_ref().and_then(|answers| answers.get(ROOTS));
            answer.and_then(|answer| serde_json::from_value(answer.clone()).ok())
        } else {
            let questions = [(ROOTS.into(), InputRequest::ListRoots(question))].into();
            return Ok(Some(InputRequiredResult::new(Some(questions), Some(ROOTS.into()))));
        };
        let root = match &answer.ok_or_else(|| unknown("did not list its roots"))?.roots[..] {
            [root] => url::Url::parse(&root.uri).ok().filter(|url| url.scheme() == "file"),
            roots => return Err(unknown(&format!("names {} roots, not one", roots.len()))),
        };
        let start = root.and_then(|url| url.to_file_path().ok());
        let start = start.ok_or_else(|| unknown("names a root that is no folder on this machine"))?;
        let (toolbox, forks) =
            (Toolbox::new(Options { start: Some(start), ..Options::clone(options) })?, *forks);
        let choose = || async move {
            let chosen = tokio::task::spawn_blocking(move || for_one_client(toolbox, forks)).await;
            chosen.map_err(|error| Refusal::new(ErrorCode::Internal, format!("Nothing ran: {error}.")))?
        };
        chosen.get_or_try_init(choose).await.map(|_| None)
    }
}

/// A fork that cannot be made refuses every call, so that none reaches the host's files instead.
fn for_one_client(mut toolbox: Toolbox, forks: bool) -> Result<Arc<Toolbox>, Refusal> {
    let say = |message: &dyn Display| _ = writeln!(std::io::stderr(), "stockade: {message}");
    if forks {
        let result;
        (toolbox, result) = fork_with_new_name(&toolbox, None).inspect_err(|refusal| say(refusal))?;
        let name = toolbox.session_name();
        say(&format_args!("Working in the fork {name}. `stockade merge {name}` brings its changes back."));
        result.notes.iter().for_each(|note| say(note));
    }
    Ok(Arc::new(toolbox.with_author(Author::unique())))
}

fn unknown(problem: &str) -> Refusal {
    let message = format!(
        "The server started in a folder that is too wide to become the workspace, and the client {problem}. \
         Open one project's folder in the client, or name one with -C."
    );
    Refusal::new(ErrorCode::InvalidConfig, message)
}
