//! Connects to a server of either generation: one that wants `initialize`, or one that knows only 2026-07-28.
//!
//! `initialize` goes first, since a newer server must answer it, if only to refuse. An older one may meet the
//! newer greeting with silence, which only a long wait tells from a slow start.

use std::time::Duration;

use rmcp::model::{ClientCapabilities, ClientConfig, Implementation, ProtocolVersion, Tool};
use rmcp::service::{ClientInitializeError, RunningService};
use rmcp::transport::IntoTransport;
use rmcp::{ClientLifecycleMode, ClientServiceExt, RoleClient, ServiceError};

use super::local;
use crate::step::scope::StepScope;
use crate::{McpServer, remote};

const START_PATIENCE: Duration = Duration::from_secs(120);

pub(super) type Service = RunningService<RoleClient, ClientConfig>;

pub(super) struct Connection {
    pub job_id: Option<u64>,
    pub service: Service,
    pub listed: Vec<Tool>,
}

struct Failure {
    cause: String,
    /// The other greeting may work.
    may_be_refusal: bool,
}

impl From<String> for Failure {
    fn from(cause: String) -> Self {
        Self { cause, may_be_refusal: false }
    }
}

pub(super) fn connect(step: &StepScope<'_>, name: &str, spec: &McpServer) -> Result<Connection, String> {
    let attempt = |mode: ClientLifecycleMode| match step.run.connections.remotes.get(name) {
        Some(remote) => greet(step, || remote.transport(), mode),
        None => {
            let (job_id, pipes) = local::launch(step, name, spec)?;
            match greet(step, || pipes, mode) {
                Ok(connection) => Ok(Connection { job_id: Some(job_id), ..connection }),
                Err(failure) => {
                    let cause = format!("{}. {}", failure.cause, local::abandon(step, job_id));
                    Err(Failure { cause, ..failure })
                }
            }
        }
    };
    let older = match attempt(ClientLifecycleMode::Initialize) {
        Err(failure) if failure.may_be_refusal => failure.cause,
        outcome => return outcome.map_err(|failure| failure.cause),
    };
    // A command is started afresh, since some end once they have refused.
    let newer = ClientLifecycleMode::Discover { preferred_versions: vec![ProtocolVersion::V_2026_07_28] };
    // Either failure may be the one that says what is wrong.
    attempt(newer).map_err(|Failure { cause, .. }| match cause == older {
        true => cause,
        false => format!("{older}\nAnd with protocol version 2026-07-28: {cause}"),
    })
}

/// The transport is made inside the runtime, since it may start a task.
fn greet<T: IntoTransport<RoleClient, E, A>, E: std::error::Error + Send + Sync + 'static, A>(
    step: &StepScope<'_>,
    transport: impl FnOnce() -> T,
    mode: ClientLifecycleMode,
) -> Result<Connection, Failure> {
    let stockade = Implementation::new("stockade", env!("CARGO_PKG_VERSION"));
    let client = ClientConfig::new(ClientCapabilities::default(), stockade)
        .with_protocol_version(ProtocolVersion::LATEST_WITH_INITIALIZE);
    let work = async {
        let service = client.serve_with_lifecycle(transport(), mode).await.map_err(failure)?;
        let listed = service.list_all_tools().await.map_err(describe)?;
        Ok(Connection { job_id: None, service, listed })
    };
    let greeted = step.halt.allow(async { tokio::time::timeout(START_PATIENCE, work).await })?;
    let greeted = greeted.unwrap_or_else(|_| Err("it did not answer within 2 minutes".to_owned().into()));
    // It may hold a whole web page. Cutting it first could leave part of a secret.
    let brief = |cause: &str| format!("{:.500}", step.run.secrets().mask(cause));
    greeted.map_err(|failure: Failure| Failure { cause: brief(&failure.cause), ..failure })
}

fn failure(error: ClientInitializeError) -> Failure {
    let cause = match &error {
        ClientInitializeError::TransportError { error, .. } => remote::describe(error),
        error => error.to_string(),
    };
    Failure { cause, may_be_refusal: !matches!(error, ClientInitializeError::ConnectionClosed(_)) }
}

pub(super) fn describe(error: ServiceError) -> String {
    match &error {
        ServiceError::TransportSend(error) => remote::describe(error),
        error => error.to_string(),
    }
}
