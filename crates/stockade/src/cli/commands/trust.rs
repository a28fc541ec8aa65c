use stockade_toolbox::Toolbox;

use crate::cli::print::{print_json, print_line};

pub fn trust(toolbox: &Toolbox, revoke: bool, json: bool) -> anyhow::Result<u8> {
    toolbox.set_trust(!revoke)?;
    // The trust has changed by now, so this is no refusal.
    let config = match toolbox.config() {
        Ok(config) => config,
        Err(refusal) => {
            if json {
                print_json(&serde_json::json!({"trusted": !revoke, "error": refusal}))?;
            }
            let done = if revoke { "withdrawn" } else { "given" };
            anyhow::bail!("the trust was {done}, but the settings cannot be shown. {refusal}");
        }
    };
    let allow: Vec<String> = config.configured_allow().map(ToString::to_string).collect();
    if json {
        print_json(
            &serde_json::json!({"trusted": !revoke, "mode": config.mode, "shell": config.shell, "image": config.image, "allow": allow, "rules": config.rules}),
        )?;
        return Ok(0);
    }
    let file = toolbox.workspace().join("stockade.toml");
    let verdict =
        if revoke { "can now only narrow the settings" } else { "is trusted until its content changes" };
    print_line(&format!(
        "{} {verdict}.\nmode: {}\nshell: {:?}\nallow: {allow:?}",
        file.display(),
        config.mode,
        config.shell
    ))?;
    config.image.iter().try_for_each(|image| print_line(&format!("image: {image:?}")))?;
    for rule in &config.rules {
        let (decision, escalate) = (rule.decision, if rule.escalate { ", no sandbox" } else { "" });
        let permissions: Vec<String> = rule.permissions.iter().map(ToString::to_string).collect();
        print_line(&format!("rule: {decision} {:?} with {permissions:?}{escalate}", rule.prefix))?;
    }
    Ok(0)
}

pub fn trust_remotes(toolbox: &Toolbox, json: bool) -> anyhow::Result<u8> {
    let accepted = stockade_toolbox::trust_remotes(toolbox)?;
    match &accepted[..] {
        _ if json => print_json(&serde_json::json!({"accepted": accepted}))?,
        [] => print_line("No command has changed a remote that you have not accepted.")?,
        all => all
            .iter()
            .try_for_each(|change| print_line(&format!("Accepted: {}", stockade_api::printable(change))))?,
    }
    Ok(0)
}
