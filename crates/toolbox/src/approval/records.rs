//! What answers leave behind: the saved rules and the audit log.

use stockade_api::{ErrorCode, Refusal};
use stockade_journal::{LockedQuestions, audit, saved_rules};
use stockade_policy::Rule;

use crate::host::Toolbox;

/// The rules that people have saved for this workspace, after forgetting the one at that place, from 1.
pub fn list_saved_rules(toolbox: &Toolbox, forget: Option<usize>) -> Result<Vec<Rule>, Refusal> {
    let session = toolbox.session()?;
    let questions = LockedQuestions::lock(&session)?;
    let mut rules = saved_rules::load(&session)?;
    if let Some(number) = forget {
        if !(1..=rules.len()).contains(&number) {
            return Err(Refusal::invalid(format!(
                "There is no saved rule {number}. `stockade rules` lists them."
            )));
        }
        rules.remove(number - 1);
        questions.save_rules(&rules)?;
    }
    Ok(rules)
}

/// By what it says, since its place may have changed since it was listed.
pub fn forget_rule(toolbox: &Toolbox, unwanted: Rule) -> Result<(), Refusal> {
    let (session, unwanted) = (toolbox.session()?, Rule { is_exact: true, ..unwanted });
    let questions = LockedQuestions::lock(&session)?;
    let (gone, kept): (Vec<_>, Vec<_>) =
        saved_rules::load(&session)?.into_iter().partition(|rule| *rule == unwanted);
    if gone.is_empty() {
        return Err(Refusal::new(
            ErrorCode::NotFound,
            "Nothing was forgotten: that rule is not saved any more.",
        ));
    }
    questions.save_rules(&kept)
}

pub fn audit_lines(toolbox: &Toolbox) -> Result<impl Iterator<Item = std::io::Result<String>>, Refusal> {
    audit::lines(&toolbox.session()?)
}
