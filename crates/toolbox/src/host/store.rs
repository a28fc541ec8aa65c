//! Tells the file store where it is, and what it may touch.

use std::sync::LazyLock;

use stockade_journal::unusable;
use stockade_policy::{BackendChoice, Config, Mode, Refusal};
use stockade_store::{Access, Site, Store};

use super::Toolbox;

impl Toolbox {
    pub fn store(&self) -> Result<Store, Refusal> {
        let (session, mut config) = (self.session()?, self.config()?);
        if !self.has_host_workspace() {
            config.store.workspace.get_or_insert("no-workspace".into());
        }
        let text = |(name, value): &(std::ffi::OsString, std::ffi::OsString)| {
            Some((name.to_str()?.to_owned(), value.to_str().filter(|value| !value.is_empty())?.to_owned()))
        };
        // The backends agree on the workspace, so there is no need to find out which applies.
        let drawn = Config { backend: BackendChoice::Namespaces, ..config.clone() };
        let (toolbox, is_read_only) = (self.clone(), config.mode == Mode::ReadOnly);
        let private_folder = session.files_dir().open_or_create("storage").map_err(unusable)?.path().into();
        let default_folder = session.store_path();
        let view = LazyLock::new(move || {
            let fork = toolbox.borrow_files(&toolbox.working_session()?.0)?;
            toolbox.view(&drawn, fork.as_ref()).map(|view| (view, fork))
        });
        let site = Site {
            workspace: self.workspace().into(),
            default_folder,
            private_folder,
            variables: self.environment.iter().filter_map(text).collect(),
            is_read_only,
            permits: Box::new(move |path, access| {
                let (view, _) = view.as_ref().map_err(Clone::clone)?;
                match access {
                    Access::Find => {}
                    Access::Read => view.check_readable(path)?,
                    Access::Write => drop(view.check_writable(path, false)?),
                }
                Ok(view.mounted.way_to(path))
            }),
        };
        Store::open(config.store, site)
    }
}
