//! Tells whoever answers a request whether a call could still use the approval.

use std::path::PathBuf;

use stockade_journal::{ConfigLayers, Grounds, Question, contexts, trust};
use stockade_policy::{ErrorCode, Mode, Refusal, Verdict};
use stockade_view::{Sources, load_config};

use super::Toolbox;

impl Toolbox {
    pub(crate) fn grounds(&self, Verdict { config, request, .. }: &Verdict) -> Grounds {
        let Sources { user_folder, explicit_file, mode, widest, allow, deny, .. } =
            self.inputs.sources.clone();
        let (user_folder, explicit_file) = (user_folder.map(Into::into), explicit_file.map(Into::into));
        Grounds {
            config: Some((
                ConfigLayers { user_folder, explicit_file, mode, widest, allow, deny },
                config.digest(),
            )),
            context: request
                .context
                .as_ref()
                .map(|context| (context.name.clone(), context.variables_digest())),
            job_id: None,
        }
    }

    /// Why the request can no longer run, if that is known. The caller's environment cannot be seen from here.
    pub(crate) fn why_obsolete(&self, question: &Question) -> Result<Option<String>, Refusal> {
        let Question { grounds: Grounds { config, context, job_id }, approval, .. } = question;
        let asker = self.in_session(&approval.session)?;
        let session = asker.session()?;
        if let Some((layers, asked)) = config {
            let ConfigLayers { user_folder, explicit_file, mode, widest, allow, deny } = layers.clone();
            let (user_folder, explicit_file) =
                (user_folder.map(PathBuf::from), explicit_file.map(PathBuf::from));
            let sources = Sources {
                user_folder,
                explicit_file,
                mode,
                widest,
                allow,
                deny,
                ..asker.inputs.sources.clone()
            };
            // A file that is broken now may be mended before the call is repeated.
            if load_config(&sources, |digest| trust::is_trusted(&session, digest))
                .is_ok_and(|now| now.digest() != *asked)
            {
                return Ok(Some("the configuration has changed since it was asked".into()));
            }
        }
        match (context, job_id) {
            (Some((name, asked)), _) => {
                let has_changed = contexts::load(&session, name, Mode::Workspace)
                    .is_ok_and(|now| now.variables_digest() != *asked);
                Ok(has_changed.then(|| "its context has changed since it was asked".into()))
            }
            (None, Some(id)) => {
                let has_ended = stockade_jobs::Job::open(&session, *id)
                    .map_or_else(|gone| gone.code == ErrorCode::NotFound, |job| !job.is_live());
                Ok(has_ended.then(|| format!("job {id}, which the input is for, has ended")))
            }
            (None, None) => {
                let found = session.overlays.metadata(&approval.workdir);
                let is_hosts = session.image.is_none() || approval.workdir.starts_with(&session.workspace);
                let is_gone =
                    is_hosts && found.is_err_and(|error| error.kind() == std::io::ErrorKind::NotFound);
                Ok(is_gone.then(|| "its folder is gone".into()))
            }
        }
    }
}
