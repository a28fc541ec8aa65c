//! Notices commits in the repositories inside a workspace, which a merge does not carry.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use stockade_disk::Overlays;

use super::fault::Fault;
use super::repository::{Repository, differing_names};
use super::tips::Versions;

const MAX_MODULE_FOLDERS: usize = 100_000;

pub(super) struct Inner<'a> {
    pub workspace: &'a Path,
    pub base: &'a Overlays,
    pub fork: &'a Overlays,
    /// The repositories that have been looked at, since several checkouts can share one.
    pub seen: HashSet<PathBuf>,
    /// By the checkout, from the workspace.
    pub faults: Vec<(PathBuf, Fault)>,
}

impl Inner<'_> {
    pub fn check_checkout(&mut self, checkout: &Path) {
        let top = self.workspace.join(checkout);
        let checked = match Repository::of_checkout(self.fork, &top) {
            Ok(Some(repository)) => {
                self.check(checkout, &repository).and_then(|()| self.check_modules(&repository))
            }
            // Only a pointer to it goes with the fork.
            Ok(None) | Err(Fault::Elsewhere) => Ok(()),
            Err(fault) => Err(fault),
        };
        self.faults.extend(checked.err().map(|fault| (checkout.into(), fault)));
    }

    fn check(&mut self, checkout: &Path, fork: &Repository) -> Result<(), Fault> {
        if self.seen.insert(fork.common_path.clone()) {
            let base =
                Fault::skip(Repository::at(self.base, fork.own_path.clone()))?.flatten().unwrap_or_default();
            let mut faults = Vec::new();
            let tips = Versions { base_files: self.base, base: &base, fork }.new_tips(&mut faults);
            let fault = tips.map_or_else(Some, |tips| tips.first().map(|_| Fault::Inner).or(faults.pop()));
            self.faults.extend(fault.map(|fault| (checkout.into(), fault)));
        }
        Ok(())
    }

    /// A submodule's repository is in `modules`, under a name that can hold slashes. It stays there when the
    /// submodule is removed, so the index would not tell of them all.
    pub fn check_modules(&mut self, outer: &Repository) -> Result<(), Fault> {
        let (mut waiting, mut count) = (vec![(outer.own_path.join("modules"), PathBuf::new())], 0);
        while let Some((path, module)) = waiting.pop() {
            let [before, after] = [self.base.folder(&path)?, self.fork.folder(&path)?];
            count += 1;
            if count > MAX_MODULE_FOLDERS {
                return Err(Fault::Limit("100,000 folders of submodules"));
            } else if before == after || after.0.is_empty() {
                continue;
            }
            if after.item("HEAD")?.is_some_and(|head| head.folder.0.is_empty())
                && let Some(repository) = Repository::at(self.fork, path.clone())?
            {
                let configured = Fault::skip(repository.config())?.and_then(|config| config.checkout);
                let top = configured.map(|top| self.fork.resolve(&path.join(top)));
                let checkout = top.as_ref().and_then(|top| top.strip_prefix(self.workspace).ok());
                self.check(checkout.unwrap_or(&module), &repository)?;
                waiting.push((path.join("modules"), module));
            } else {
                let names = differing_names([&before, &after])?;
                waiting.extend(names.iter().map(|name| (path.join(name), module.join(name))));
            }
        }
        Ok(())
    }
}
