//! The verbs with which a person sees the policy's questions and answers them.

use std::ffi::OsString;

use clap::Args;
use serde_json::json;
use stockade_api::printable;
use stockade_toolbox::{
    Answer, Answered, Program, Request, Toolbox, audit_lines, check_request, describe, list_saved_rules,
    open_questions, overrule_answer,
};

use super::folder::current_folder;
use crate::cli::exit;
use crate::cli::print::{print_json, print_line};

#[derive(Debug, Args)]
pub struct Check {
    /// A shell script to judge in place of a program
    #[arg(short = 'c', value_name = "SCRIPT", conflicts_with = "argv", allow_hyphen_values = true)]
    pub script: Option<String>,
    /// Judge it as a request for this permission; repeats
    #[arg(long, value_name = "PERMISSION")]
    pub permission: Vec<String>,
    /// Judge it as a request to run outside the sandbox
    #[arg(long)]
    pub escalate: bool,
    /// The program and its arguments
    #[arg(value_name = "PROGRAM", required_unless_present = "script", trailing_var_arg = true)]
    pub argv: Vec<OsString>,
}

pub fn check(toolbox: &Toolbox, check: Check, json: bool) -> anyhow::Result<u8> {
    let request = Request {
        permissions: check
            .permission
            .iter()
            .map(|text| toolbox.requested_permission(text))
            .collect::<Result<_, _>>()?,
        escalate: check.escalate,
        justification: Some("to see the decision".into()),
        ..Request::new(
            check.script.map_or(Program::Argv(check.argv), Program::Script),
            current_folder(toolbox),
        )
    };
    let check = check_request(toolbox, request)?;
    if json { print_json(&check) } else { print_line(&check.text) }.map(|()| 0)
}

pub fn approvals(toolbox: &Toolbox, json: bool) -> anyhow::Result<u8> {
    let waiting: Vec<_> = open_questions(toolbox)?.into_iter().map(|question| question.approval).collect();
    let mut text: Vec<String> = waiting.iter().map(describe).collect();
    text.push(match waiting.is_empty() {
        true => format!("Nothing waits for approval in {}.", toolbox.workspace().display()),
        false => "Answer with `stockade approve ID` or `stockade deny ID --reason TEXT`. `approve ID --for workspace` also saves its permissions.".into(),
    });
    let text = text.join("\n\n");
    if json { print_json(&json!({"approvals": waiting, "text": text})) } else { print_line(&text) }
        .map(|()| 0)
}

pub fn answer(toolbox: &Toolbox, id: &str, answer: Answer, json: bool) -> anyhow::Result<u8> {
    let is_approved = !matches!(answer, Answer::Deny(_));
    let should_save = matches!(answer, Answer::ApproveFor(_));
    let Answered { approval, saved, text } = overrule_answer(toolbox, id, answer, "command line")?;
    if json {
        print_json(&json!({"approval_id": approval.approval_id, "approved": is_approved, "saved": saved, "text": text}))
    } else {
        print_line(&format!("{}\n{text}", describe(&approval)))
    }
    .map(|()| if should_save && saved.is_empty() { exit::STOCKADE_FAILED } else { 0 })
}

pub fn rules(toolbox: &Toolbox, forget: Option<usize>, json: bool) -> anyhow::Result<u8> {
    let rules = list_saved_rules(toolbox, forget)?;
    if json {
        return print_json(&json!({"rules": rules})).map(|()| 0);
    }
    if rules.is_empty() {
        print_line("No rule is saved for this workspace.")?;
    }
    for (index, rule) in rules.iter().enumerate() {
        let mut access: Vec<String> = rule.permissions.iter().map(ToString::to_string).collect();
        access.extend(rule.escalate.then(|| "no sandbox".into()));
        access.extend(rule.folder.iter().map(|folder| format!("in {}", folder.display())));
        print_line(&printable(&format!("{:<3} {:?} {}", index + 1, rule.prefix, access.join(", "))))?;
    }
    Ok(0)
}

pub fn audit(toolbox: &Toolbox) -> anyhow::Result<u8> {
    audit_lines(toolbox)?.try_for_each(|line| print_line(&line?)).map(|()| 0)
}
