//! Finds what is wrong with a flow, before any money is spent.

use std::collections::HashMap;
use std::time::Duration;

use reqwest::header::{HeaderName, HeaderValue};
use stockade_api::{ErrorCode, Mode, Refusal, TOOLS};
use stockade_toolbox::Reference;

use super::{AGENTS, Flow, McpServer, Script, Step, Verify, template, variables};
use crate::http::parse_url;

const MAX_STEPS: usize = 1000;
/// In one list. The message for each lists the choices.
const MAX_UNKNOWN_NAMES: usize = 10;
const MAX_ATTEMPTS: usize = 16;
const MAX_DOLLARS: f64 = 1e6;
const LONGEST: Duration = Duration::from_secs(7 * 86_400);
const VARIABLE_FORM: &str = "a variable is written ${NAME}, with letters, digits and `_`";

/// Each is a place, such as `steps/0/tools/1`, and a message.
type Faults = Vec<(String, String)>;

/// Where a flow's steps are to run.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Placement {
    Here,
    OnWorkers,
}

pub fn check(flow: &Flow, mode: Mode, placement: Placement) -> Result<(), Refusal> {
    let faults: Vec<String> = faults(flow, mode, placement).into_iter().map(|(_, message)| message).collect();
    match faults.is_empty() {
        true => Ok(()),
        false => Err(Refusal::new(ErrorCode::InvalidConfig, format!("Nothing ran: {}.", faults.join("; ")))),
    }
}

/// `mode` is the host's.
pub(super) fn faults(flow: &Flow, mode: Mode, placement: Placement) -> Faults {
    let mut faults = Faults::new();
    let mut require = |holds: bool, place: &str, message: &str| {
        faults.extend((!holds).then(|| (place.into(), message.into())))
    };
    let (model, is_money) = (&flow.model, |dollars: &f64| (0.0..=MAX_DOLLARS).contains(dollars));
    require(is_money(&flow.budget_usd), "budget_usd", "the budget must be from 0 to 1,000,000 dollars");
    require(
        (1..=if placement == Placement::Here { 64 } else { 1000 }).contains(&flow.parallel.unwrap_or(1)),
        "parallel",
        "`parallel` must be from 1 to 64, or to 1,000 with --temporal",
    );
    require((1..=MAX_STEPS).contains(&flow.steps.len()), "steps", "a flow has from 1 to 1,000 steps");
    require(
        !model.name.trim().is_empty() || !flow.uses_model(),
        "model/name",
        "the model needs a name. A step with a `prompt` or a judge takes a [model] with `api` and `name`",
    );
    require(
        model.price.unwrap_or_default().rates().iter().all(is_money),
        "model/price",
        "a price is a number of dollars, 0 or more",
    );
    require(
        model.max_output_tokens != Some(0),
        "model/max_output_tokens",
        "`max_output_tokens` must be above zero",
    );
    require(model.context_tokens != Some(0), "model/context_tokens", "`context_tokens` must be above zero");
    require(
        model.key_env.as_deref().is_none_or(variables::is_name),
        "model/key_env",
        "`key_env` is the name of a variable, and not the key itself",
    );
    for (key, url) in [("base_url", &model.base_url), ("endpoint", &model.endpoint)] {
        let message = format!("`{key}` must start with http:// or https://");
        require(url.iter().all(|url| parse_url(url).is_some()), &format!("model/{key}"), &message);
    }
    require(
        model.base_url.is_none() || model.endpoint.is_none(),
        "model/endpoint",
        "`endpoint` is the request's whole URL, in place of `base_url`. Give only one of them",
    );
    faults.extend(in_image(flow.image.as_deref()));
    for (name, server) in &flow.mcp {
        let own = in_server(name, server).into_iter();
        faults.extend(own.map(|(key, message)| (format!("mcp/{name}/{key}"), message)));
    }
    if flow.steps.len() > MAX_STEPS {
        return faults;
    }

    let mut positions = HashMap::new();
    for (index, step) in flow.steps.iter().enumerate() {
        if positions.insert(&*step.name, index).is_some() {
            faults.push((
                format!("steps/{index}/name"),
                format!("two steps are named {:?}. Rename one", step.name),
            ));
        }
    }
    for (index, step) in flow.steps.iter().enumerate() {
        let own = [
            in_settings(step, mode),
            in_isolation(step, flow, placement),
            in_references(step, flow, &positions),
            in_templates(step),
        ];
        let place =
            |(key, message)| (format!("steps/{index}/{key}"), format!("step {:?}: {message}", step.name));
        faults.extend(own.into_iter().flatten().map(place));
    }
    faults.extend(cycle(flow, &positions));
    faults
}

fn in_server(name: &str, server: &McpServer) -> Faults {
    let (is_remote, url) = (server.url.is_some(), server.url.as_deref().and_then(parse_url));
    // A variable may stand for the port, or for all of it. Then only the run can tell whether it is a URL.
    let has_variable = server.url.iter().any(|url| url.contains("${"));
    let rules = [
        (
            "",
            variables::is_name(&name.replace('-', "_")) && name.len() <= 24,
            "a server's name is up to 24 letters, digits, `_` or `-`",
        ),
        (
            "",
            is_remote || !server.command.is_empty(),
            "a server's `command` needs a program, unless it has a `url`",
        ),
        (
            "url",
            !is_remote || server.command.is_empty(),
            "a server has a `command` or a `url`. Give only one of them",
        ),
        (
            "url",
            !is_remote || server.env.is_empty() && server.permissions.is_empty(),
            "`env` and `permissions` are for a `command`. A server with a `url` takes `headers`",
        ),
        (
            "headers",
            is_remote || server.headers.is_empty(),
            "`headers` are for a `url`. A `command` takes `env`",
        ),
        ("url", !is_remote || url.is_some() || has_variable, "`url` must start with http:// or https://"),
        (
            "url",
            url.is_none_or(|url| url.username().is_empty() && url.password().is_none()),
            "`url` cannot hold a user or a password. Send them in `headers`",
        ),
        ("url", server.url.iter().all(|url| variables::split(url).is_some()), VARIABLE_FORM),
    ];
    let broken = rules.into_iter().filter(|(_, holds, _)| !holds);
    let mut faults: Faults = broken.map(|(key, _, message)| (key.into(), message.into())).collect();
    for (header, value) in &server.headers {
        let message = match variables::split(value) {
            _ if HeaderName::try_from(header).is_err() || HeaderValue::try_from(value).is_err() => {
                "a header holds a character that cannot be sent"
            }
            None => VARIABLE_FORM,
            Some(pieces) if pieces.len() == 1 && header.eq_ignore_ascii_case("authorization") => {
                r#"a secret does not belong in the file. Name its variable, as in "Bearer ${TOKEN}""#
            }
            Some(_) => continue,
        };
        faults.push((format!("headers/{header}"), message.into()));
    }
    faults
}

fn in_settings(step: &Step, mode: Mode) -> Faults {
    let is_plain = |letter: char| !letter.is_control() && !"[]".contains(letter);
    let rules = [
        (
            "name",
            (1..=100).contains(&step.name.len()) && step.name.chars().all(is_plain),
            "a name is 1 to 100 bytes, with no brackets",
        ),
        (
            "prompt",
            step.run.is_some() || !step.prompt.trim().is_empty(),
            "the prompt is empty. Give a `prompt`, or a script as `run`",
        ),
        (
            "run",
            step.run.is_none() || step.prompt.is_empty(),
            "`run` is in place of `prompt`. Give only one of them",
        ),
        ("run", step.run.as_ref().is_none_or(|script| !script.trim().is_empty()), "the script is empty"),
        (
            "run",
            step.run.is_none()
                || step.tools.is_empty()
                    && step.mcp.is_empty()
                    && step.system.is_none()
                    && step.effort.is_none()
                    && step.max_turns.is_none(),
            "a script has no model, so remove `tools`, `mcp`, `system`, `effort` and `max_turns`",
        ),
        ("max_turns", step.max_turns != Some(0), "`max_turns` must be above zero"),
        (
            "timeout",
            step.timeout.is_none_or(|time| !time.is_zero() && time <= LONGEST),
            "`timeout` must be above zero, and 7 days at most",
        ),
        (
            "mode",
            step.mode.is_none_or(|own| own <= mode),
            "a step can only narrow the mode. Remove `mode`, or give --mode",
        ),
    ];
    let broken = rules.into_iter().filter(|(_, holds, _)| !holds);
    let mut faults: Faults = broken.map(|(key, _, message)| (key.into(), message.into())).collect();
    if let Some(Err(error)) = step.schema.as_ref().map(jsonschema::validator_for) {
        faults.push(("schema".into(), format!("the schema is unusable: {:.300}", error.to_string())));
    }
    faults
}

fn in_isolation(step: &Step, flow: &Flow, placement: Placement) -> Faults {
    let mut faults = Faults::from_iter(in_image(step.image.as_deref()));
    if !(1..=MAX_ATTEMPTS).contains(&step.attempts.unwrap_or(1)) {
        faults.push(("attempts".into(), format!("`attempts` must be from 1 to {MAX_ATTEMPTS}")));
    }
    let is_isolated = step.is_forked() || flow.image_of(step).is_some() || placement == Placement::OnWorkers;
    if is_isolated && step.mode == Some(Mode::FullAccess) {
        let message = "a step in a fork, in an image or on a worker cannot have full access. Remove `mode`";
        faults.push(("mode".into(), message.into()));
    }
    faults
}

fn in_image(image: Option<&str>) -> Option<(String, String)> {
    Some(("image".into(), image?.parse::<Reference>().err()?.message.trim_end_matches('.').into()))
}

fn in_references(step: &Step, flow: &Flow, positions: &HashMap<&str, usize>) -> Faults {
    let tools: Vec<&str> = TOOLS.iter().map(|tool| tool.name).chain([AGENTS]).collect();
    let servers: Vec<&str> = flow.mcp.keys().map(String::as_str).collect();
    let steps: Vec<&str> = flow.steps.iter().map(|step| &*step.name).collect();
    let mut faults = Faults::new();
    for (key, names, kind, known) in [
        ("tools", &step.tools[..], "tool", &tools),
        ("mcp", &step.mcp, "MCP server", &servers),
        ("needs", &step.needs, "step", &steps),
        ("each", step.each.as_slice(), "step", &steps),
    ] {
        let unknown = names.iter().enumerate().filter(|(_, name)| !known.contains(&name.as_str()));
        for (index, name) in unknown.take(MAX_UNKNOWN_NAMES) {
            let choices = if known.is_empty() {
                "Define it under [mcp.NAME]".into()
            } else {
                format!("There are: {:.400}", known.join(", "))
            };
            faults.push((format!("{key}/{index}"), format!("unknown {kind} {name:?}. {choices}")));
        }
    }
    let source = step.each.as_deref().and_then(|name| positions.get(name)).map(|&index| &flow.steps[index]);
    if let Some(source) = source.filter(|source| !source.gives_json() && source.each.is_none()) {
        faults.push((
            "each".into(),
            format!(r#"`each` takes an array, so {:?} needs output = "json""#, source.name),
        ));
    }
    faults
}

fn in_templates(step: &Step) -> Faults {
    let mut texts = vec![("prompt".to_owned(), &step.prompt)];
    texts.extend(step.system.iter().map(|system| ("system".into(), system)));
    let mut faults = Faults::new();
    if let Some(script) = &step.run {
        faults.extend(Script::parse(script, None).err().map(|message| ("run".into(), message)));
        texts.push(("run".into(), script));
    }
    for (index, text) in step.verify.iter().enumerate() {
        faults.extend(Verify::check(text).err().map(|message| (format!("verify/{index}"), message)));
        texts.push((format!("verify/{index}"), text));
    }
    let strays = texts.into_iter().filter(|(_, text)| step.each.is_none() && template::mentions_item(text));
    faults.extend(strays.map(|(key, _)| (key, "{{item}} has a value only in a step with `each`".into())));
    faults
}

/// Takes away the steps that can run. From any that is left, following what it needs must come round.
fn cycle(flow: &Flow, positions: &HashMap<&str, usize>) -> Option<(String, String)> {
    let needs: Vec<Vec<usize>> = flow
        .steps
        .iter()
        .map(|step| step.waits_for().filter_map(|name| positions.get(&**name).copied()).collect())
        .collect();
    let mut can_run = vec![false; needs.len()];
    while let Some(next) =
        (0..needs.len()).find(|&step| !can_run[step] && needs[step].iter().all(|&need| can_run[need]))
    {
        can_run[next] = true;
    }
    let mut trail = vec![can_run.iter().position(|can| !can)?];
    loop {
        let next = *needs[*trail.last()?].iter().find(|&&need| !can_run[need])?;
        if let Some(start) = trail.iter().position(|&step| step == next) {
            let names: Vec<&str> =
                trail[start..].iter().chain([&next]).map(|&step| &*flow.steps[step].name).collect();
            return Some((
                format!("steps/{next}/needs"),
                format!("these steps form a cycle: {}", names.join(" -> ")),
            ));
        }
        trail.push(next);
    }
}
