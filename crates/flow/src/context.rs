//! What a run's tasks share.

use std::collections::BTreeMap;
use std::sync::Arc;

use stockade_api::Refusal;
use stockade_toolbox::Toolbox;
use tokio::runtime::Handle;
use tokio::sync::watch;

use crate::destinations::Destinations;
use crate::model::Client;
use crate::remote::Remote;
use crate::secrets::Secrets;
use crate::storage::Storage;
use crate::trace::Trace;
use crate::{Flow, Step};

/// The servers that Stockade itself calls for a flow, and the values that only those calls may carry.
pub struct Connections {
    /// A flow of scripts alone has none.
    pub(crate) client: Option<Client>,
    /// The MCP servers that have a URL, by name.
    pub(crate) remotes: BTreeMap<String, Remote>,
    pub secrets: Secrets,
}

impl Connections {
    /// Sends nothing.
    pub fn new(flow: &Flow, toolbox: &Toolbox, destinations: &Destinations) -> Result<Self, Refusal> {
        let client =
            flow.uses_model().then(|| Client::new(&flow.model, toolbox, destinations)).transpose()?;
        let mut secrets = client.as_ref().map(|client| client.key.clone()).unwrap_or_default();
        let remotes = Remote::all_in(flow, toolbox, destinations, &mut secrets)?;
        Ok(Self { client, remotes, secrets })
    }
}

pub struct RunContext {
    pub flow: Arc<Flow>,
    /// The session that gets the steps' work, without the secrets.
    pub toolbox: Toolbox,
    /// For each image that this session lacks, one that has it and works on the same files.
    pub images: BTreeMap<String, Toolbox>,
    pub connections: Arc<Connections>,
    pub trace: Arc<Trace>,
    pub storage: Storage,
    pub runtime: Handle,
    pub interrupted: watch::Receiver<bool>,
    pub waits_for_approval: bool,
}

impl RunContext {
    pub(crate) fn secrets(&self) -> &Secrets {
        &self.connections.secrets
    }

    /// Where the step works, or what it forks.
    pub(crate) fn toolbox_for(&self, step: &Step) -> &Toolbox {
        self.flow.image_of(step).and_then(|image| self.images.get(image)).unwrap_or(&self.toolbox)
    }
}
