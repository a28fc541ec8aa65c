//! Keeps views until something that they were worked out from changes.
//!
//! Before each answer it asks the kernel what has changed, so an answer is never older than its question. Any
//! number of threads can ask at once, and none holds a lock while it touches the host's files.

mod dependencies;
mod stamp;
#[cfg(test)]
mod tests;
mod watcher;

use std::sync::{Arc, Mutex, PoisonError};

use serde::{Deserialize, Serialize};
use stockade_sandbox::{Layout, Stamp};

use crate::config::Settings;
use crate::inputs::Inputs;
use crate::layout::draw_from;
use crate::policy::FilePolicy;
use dependencies::Dependencies;
pub use stamp::unique_stamp;
use watcher::Watcher;

/// Of views, and of stamps. The one that has gone unused for longest makes room.
const MAX_KEPT: usize = 64;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Query {
    pub inputs: Inputs,
    /// `None` asks for the layout of the settings' [`FilePolicy::first_choice`], unless an image is awaited.
    pub policy: Option<FilePolicy>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct View {
    pub settings: Settings,
    /// Unless the settings confine nothing, or the session has yet to be given its image.
    pub layout: Option<Layout>,
}

#[derive(Debug, Clone)]
pub struct Answer {
    /// The same allocation for as long as it has not been drawn again.
    pub view: Arc<View>,
    pub stamp: Stamp,
}

pub struct Cache {
    watcher: Watcher,
    views: Recent<Query, Arc<View>>,
    /// Apart from the views, since many of them have one layout, and an edit to a file often leaves it as it was.
    stamps: Recent<Layout, Stamp>,
}

impl Default for Cache {
    fn default() -> Self {
        Self::with(Watcher::new(true))
    }
}

impl Cache {
    fn with(watcher: Watcher) -> Self {
        Self { watcher, views: Recent(Mutex::default()), stamps: Recent(Mutex::default()) }
    }

    /// `None` leaves it to the caller: it would be refused, or something must be created first, or a path means
    /// something else in the caller's process.
    pub fn answer(&self, query: &Query) -> Option<Answer> {
        self.watcher.catch_up();
        let view = match self.views.find(query).filter(|kept| kept.dependencies.hold()) {
            Some(kept) => kept.value.clone(),
            None => self.draw(query)?,
        };
        // Landlock alone is told each readable entry, so a sandbox of that kind is never right twice.
        let mounted = view.layout.as_ref().filter(|layout| layout.uses_namespaces);
        let stamp = mounted.and_then(|layout| self.stamp(layout)).or_else(|| unique_stamp().ok())?;
        Some(Answer { view, stamp })
    }

    fn draw(&self, query: &Query) -> Option<Arc<View>> {
        let Query { inputs, policy } = query;
        let session = inputs.open_session().ok()?;
        let (view, dependencies) = Dependencies::record(&self.watcher, |host| {
            // The session was opened by a path that may since have come to lead elsewhere.
            if host.resolve(&inputs.state) != session.state_path()
                || host.attributes(session.dir.path()).is_none()
                || host.has_name(&session.image_file()) != session.image.is_some()
            {
                host.expire();
            }
            let settings = Settings::read(host, &inputs.sources, &session)?;
            let config = settings.config(&inputs.sources)?;
            // Nothing would run in a layout of the host's files.
            let awaits_image = config.image.is_some() && session.image.is_none();
            let policy =
                policy.clone().or_else(|| FilePolicy::first_choice(&config).filter(|_| !awaits_image));
            let layout = policy.map(|policy| draw_from(host, inputs, &session, &policy)).transpose()?;
            Ok(Arc::new(View { settings, layout }))
        })?;
        self.views.keep(query.clone(), view.clone(), dependencies);
        Some(view)
    }

    fn stamp(&self, layout: &Layout) -> Option<Stamp> {
        if let Some(kept) = self.stamps.find(layout).filter(|kept| kept.dependencies.are_the_same_files()) {
            return Some(kept.value);
        }
        let (stamp, dependencies) = Dependencies::record(&self.watcher, |host| {
            stamp::look_at_mounts(host, layout);
            unique_stamp()
        })?;
        // A file that was unlinked and linked again has lost the mount on it, and only an event is sure to tell.
        if !dependencies.is_partly_deaf {
            self.stamps.keep(layout.clone(), stamp, dependencies);
        }
        Some(stamp)
    }
}

struct Kept<K, V> {
    key: K,
    value: V,
    dependencies: Dependencies,
}

/// The most recently used comes first.
struct Recent<K, V>(Mutex<Vec<Arc<Kept<K, V>>>>);

impl<K: PartialEq, V> Recent<K, V> {
    fn find(&self, key: &K) -> Option<Arc<Kept<K, V>>> {
        let mut all = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let index = all.iter().position(|kept| kept.key == *key)?;
        all[..=index].rotate_right(1);
        all.first().cloned()
    }

    fn keep(&self, key: K, value: V, dependencies: Dependencies) {
        let mut all = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        all.retain(|kept| kept.key != key && !kept.dependencies.are_known_to_be_stale());
        all.truncate(MAX_KEPT - 1);
        all.insert(0, Arc::new(Kept { key, value, dependencies }));
    }
}
