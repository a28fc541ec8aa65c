//! What a wrapped agent may reach, and what it must not read.

use stockade_api::{name_some, printable};
use stockade_clients::{Client, Key, Route, Wrapping, project_programs};
use stockade_toolbox::{Config, Host, NetRule, Permission, Toolbox};
use url::Url;

use crate::cli::print::warn;

/// The same toolbox, whose gate adds the keys. The error says why it cannot, and what to do.
pub(super) fn to_model(toolbox: &Toolbox, config: &Config, wrapping: &Wrapping) -> Result<Toolbox, String> {
    let obstructed = |obstacle: &str| {
        format!(
            "The gate cannot log in for it. {obstacle} With --no-key it starts anyway, and has only what you allow."
        )
    };
    if let Some(obstacle) = &wrapping.obstacle {
        return Err(obstructed(obstacle));
    }
    if let Some(file) = wrapping.settings.iter().find(|file| toolbox.may_be_changed(config, file)) {
        let file = file.display();
        return Err(obstructed(&format!(
            "Commands can write {file}, which says where its key goes. Keep it out of the workspace and of any write: permission."
        )));
    }
    let allowed: Vec<Permission> = wrapping.routes.iter().map(permission_for).collect::<Result<_, _>>()?;
    if let Some(denied) = allowed.iter().find(|permission| toolbox.forbids(config, permission)) {
        return Err(format!("It needs {denied}, which `deny` forbids."));
    }
    let keys = Vec::from_iter(wrapping.routes.iter().flat_map(|route| &route.key));
    if let Some(Key { variable, .. }) =
        keys.iter().find(|key| config.allows(&Permission::Secret(key.variable.clone())))
    {
        return Err(obstructed(&format!(
            "The permission secret:{variable} would hand it the key itself. Remove that."
        )));
    }
    let in_project =
        Client::ALL.into_iter().flat_map(project_programs).map(|path| toolbox.workspace().join(path));
    let in_project = in_project
        .flat_map(|path| [path.join("config.toml"), path.join("settings.json"), path.join(".env"), path]);
    let (mut telling, settings) =
        (Vec::new(), Vec::from_iter(in_project.chain(wrapping.settings.iter().cloned())));
    for key in &keys {
        telling.extend(
            toolbox.files_that_tell(config, &key.value, &settings).map_err(|refusal| refusal.message)?,
        );
    }
    if let Some(file) =
        wrapping.settings.iter().find(|file| file.canonicalize().is_ok_and(|real| telling.contains(&real)))
    {
        return Err(obstructed(&format!(
            "Its key also stands in {}, where it could read it. Take it out.",
            file.display()
        )));
    }
    let denied = Vec::from_iter(telling.iter().cloned().map(Permission::Read));
    if !telling.is_empty() {
        warn(format_args!(
            "hidden from the agent, since its key stands there: {}",
            printable(&name_some(&telling))
        ));
    }
    warn(format_args!(
        "the agent reaches its model by {}",
        name_some(&Vec::from_iter(allowed.iter().map(ToString::to_string)))
    ));
    let toolbox = toolbox.with_permissions(&allowed, &denied);
    Ok(keys.iter().fold(toolbox, |toolbox, key| toolbox.with_variable(&key.variable, &key.value)))
}

fn permission_for(Route { url, key }: &Route) -> Result<Permission, String> {
    // It is not quoted, since it can hold a password.
    let unusable = || "Its model's address is not an http:// or https:// URL with no login in it.".to_owned();
    let url = Url::parse(url)
        .ok()
        .filter(|url| matches!(url.scheme(), "http" | "https") && url.username().is_empty());
    let url = url.ok_or_else(unusable)?;
    let place = url
        .host_str()
        .zip(url.port_or_known_default())
        .and_then(|(host, port)| format!("{host}:{port}").parse().ok());
    let place: NetRule = place.ok_or_else(unusable)?;
    match key {
        None => Ok(Permission::Net(place)),
        Some(_) if url.scheme() == "http" && !is_loopback(&place.host) => Err(format!(
            "Its model at {place} has plain HTTP, over which the gate sends a key only to this machine. Use https://."
        )),
        Some(key) => format!("secret:{}@{place}", key.variable)
            .parse::<Permission>()
            .map_err(|refusal| refusal.message),
    }
}

fn is_loopback(host: &Host) -> bool {
    matches!(host, Host::Localhost) || matches!(host, Host::Address(address) if address.is_loopback())
}
