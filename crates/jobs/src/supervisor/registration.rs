//! Tells the gate what a job may reach, and hands it the secrets that it is to add.

use std::io;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;

use rustix::fs::OFlags;
use stockade_gate::{IMAGE_BUNDLES, Inspection, JobNetwork, Registration};
use stockade_sandbox::Sandbox;

use super::setting::Setting;
use crate::protocol::Launch;

pub(super) fn register(
    network: &mut JobNetwork,
    gate: UnixStream,
    Launch { plan, proxies, trusted, .. }: &mut Launch,
    sandbox: &Sandbox,
    setting: Setting<'_>,
) -> io::Result<()> {
    let inspection = plan.network.requests.may_inspect().then(|| Inspection {
        secrets: std::mem::take(&mut plan.gate_secrets),
        credential_headers: plan.credential_headers.clone(),
        trusted: trusted.clone(),
    });
    let image = sandbox.inside().filter(|_| inspection.is_some() && setting.session.image.is_some());
    let of_image = image.and_then(|inside| {
        IMAGE_BUNDLES.iter().find_map(|path| inside.open(path.as_ref(), OFlags::RDONLY).ok())
    });
    let files = sandbox.mailbox().authorities.iter().chain(&of_image).filter(|_| inspection.is_some());
    let files = Vec::from_iter(files.map(AsFd::as_fd));
    let (policy, reaper) = (plan.network.clone(), sandbox.reaper().as_raw_pid());
    network.register(gate, &Registration { policy, proxies: proxies.clone(), reaper, inspection }, &files)
}
