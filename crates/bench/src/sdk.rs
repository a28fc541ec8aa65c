//! The Python SDK, which `sdk.py` measures from inside Python.

use anyhow::{Result, ensure};

use crate::images::{CONTAINER, Registry, podman};
use crate::scratch::Scratch;

pub fn from_python(scratch: &Scratch, samples: usize) -> Result<()> {
    let registry = Registry::start(scratch)?;
    registry.pull_both()?;
    let (here, mut python) = (env!("CARGO_MANIFEST_DIR"), scratch.command("python3"));
    python.env("PYTHONPATH", format!("{here}/../../sdk/python")).env("PATH", "/usr/sbin:/usr/bin:/bin");
    python.env("STOCKADE_BINARY", scratch.stockade().get_program());
    python.args(["-B", &format!("{here}/src/sdk.py"), &samples.to_string(), &registry.image, "podman"]);
    python.args(podman(scratch).get_args()).args(["run", "--rm"]).args(CONTAINER).arg(&registry.image);
    ensure!(python.status()?.success(), "sdk.py has failed");
    Ok(())
}
