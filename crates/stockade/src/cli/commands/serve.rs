use std::io::{self, Write};
use std::net::Ipv4Addr;
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;

use anyhow::{Context, ensure};
use clap::Args;
use rustix::fs::FileType;
use stockade_server::{Address, HttpServer, Listen, Settings, TlsFiles, Token};
use stockade_toolbox::{ImagePattern, Options, Permission, Toolbox};

use super::status::status_report;
use crate::cli::print::{print_json, print_line, warn};

const AGENT_TOKEN: &str = "STOCKADE_TOKEN";
const CONSOLE_TOKEN: &str = "STOCKADE_CONSOLE_TOKEN";

pub const SERVE_EXAMPLES: &str = "\
A client sends `Authorization: Bearer TOKEN` to /mcp, and may pick its session with `Stockade-Session: NAME`.
The token is $STOCKADE_TOKEN, and the console's is $STOCKADE_CONSOLE_TOKEN. One that is not set is generated.
Programs use /v1, which /v1/openapi.json describes. `stockade token create` makes more tokens.

Examples:
  stockade serve
  stockade serve --listen 0.0.0.0:7410 --allow-host build-box.example --tls-cert cert.pem --tls-key key.pem
  stockade serve --listen unix:/run/user/1000/stockade.sock --allow-image 'debian:*'";

#[derive(Debug, Args)]
pub struct Serve {
    /// Where to listen. A port alone is on 127.0.0.1, port 0 takes a free one, and unix:PATH is a socket
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:7410")]
    listen: String,
    /// Speak TLS, with the certificates in this file of PEM, the server's own first
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// That certificate's key
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// An image that a request may choose, and so have pulled. A `*` at its end stands for any rest; repeats
    #[arg(long, value_name = "REF")]
    allow_image: Vec<ImagePattern>,
    /// Serve only the program that starts it, as the SDKs do, and end when standard input closes
    #[arg(long, conflicts_with_all = ["listen", "tls_cert"])]
    private: bool,
    /// A name by which clients reach the server, besides localhost and its addresses; repeats
    #[arg(long, value_name = "NAME", value_parser = host_name)]
    allow_host: Vec<String>,
    /// Refuse a new job while this many are alive
    #[arg(long, value_name = "N", default_value_t = 256, value_parser = clap::value_parser!(u16).range(1..))]
    max_jobs: u16,
    /// Answer 503 to an agent while this many connections are open
    #[arg(long, value_name = "N", default_value_t = 512, value_parser = clap::value_parser!(u16).range(1..))]
    max_connections: u16,
    /// Refuse to make a session at /v1 while the workspace has this many
    #[arg(long, value_name = "N", default_value_t = 4096, value_parser = clap::value_parser!(u16).range(1..))]
    max_sessions: u16,
    /// Send each result's fields as structured content too
    #[arg(long)]
    structured: bool,
}

fn host_name(text: &str) -> Result<String, &'static str> {
    let is_name =
        !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._".contains(&byte));
    let is_address =
        text.starts_with('[') && text.trim_matches(['[', ']']).parse::<std::net::Ipv6Addr>().is_ok();
    (is_name || is_address).then(|| text.into()).ok_or("give one name, with no scheme, port or wildcard")
}

pub fn serve(toolbox: &Toolbox, options: Options, serve: Serve, json: bool) -> anyhow::Result<u8> {
    toolbox.config()?.warnings.iter().for_each(warn);
    // Those of the environment are for another server.
    let toolbox =
        &toolbox.withholding(|name, _| serve.private && [AGENT_TOKEN, CONSOLE_TOKEN].contains(&name));
    let (agent, console) = (token(toolbox, AGENT_TOKEN)?, token(toolbox, CONSOLE_TOKEN)?);
    ensure!(
        agent != console,
        "{CONSOLE_TOKEN} must differ from {AGENT_TOKEN}, or an agent could approve its own requests."
    );
    let tls = serve.tls_cert.zip(serve.tls_key).map(|(certificates, key)| TlsFiles { certificates, key });
    let scheme = if tls.is_some() { "https" } else { "http" };
    // A command that could read the key could pass for the server, and collect its tokens.
    let key = tls
        .as_ref()
        .map(|tls| tls.key.canonicalize().with_context(|| format!("Cannot read {}", tls.key.display())));
    let toolbox = &toolbox.with_permissions(&[], key.transpose()?.map(Permission::Read).as_slice());
    let settings = Settings {
        listen: match (serve.listen.strip_prefix("unix:"), serve.listen.parse::<u16>()) {
            _ if serve.private => Listen::Private,
            (Some(path), _) => Listen::Unix(path.into()),
            (None, Ok(port)) => Listen::Tcp(format!("127.0.0.1:{port}")),
            (None, Err(_)) => Listen::Tcp(serve.listen),
        },
        tls,
        allowed_images: serve.allow_image,
        allowed_hosts: serve.allow_host,
        agent_token: agent.clone(),
        console_token: console.clone(),
        max_connections: serve.max_connections.into(),
        max_jobs: serve.max_jobs.into(),
        max_sessions: serve.max_sessions.into(),
        structured: serve.structured,
        status: Box::new(move |toolbox| status_report(toolbox, &options).map(|(report, _)| report)),
    };
    let server = HttpServer::bind(toolbox, settings)?;
    let address = server.address()?;
    if scheme == "http" && matches!(address, Address::Tcp(address) if !address.ip().is_loopback()) {
        warn(
            "this address is open to other machines, and the tokens travel in the clear. Add --tls-cert and --tls-key, or put a tunnel in front.",
        );
    }
    match address {
        Address::Unix(path) if serve.private => print_json(&serde_json::json!({
            "url": format!("unix:{}", path.display()),
            "token": agent.as_str(),
            "console_token": console.as_str(),
        })),
        address => announce(toolbox, (scheme, address), &agent, &console, json),
    }?;
    server.run();
    if !serve.private {
        warn("stopped serving. Jobs go on: `stockade ps` lists them.");
    }
    Ok(0)
}

fn token(toolbox: &Toolbox, variable: &str) -> anyhow::Result<Token> {
    let Some(value) = toolbox.variable(variable) else { return Ok(Token::generate()?) };
    let token = value.to_str().and_then(Token::new).with_context(|| {
        format!("{variable} must be printable ASCII with no spaces. Unset it to have one generated.")
    })?;
    if token.as_str().len() < Token::SHORTEST {
        warn(format_args!("{variable} is short enough to guess. `openssl rand -hex 24` makes a good one."));
    }
    Ok(token)
}

/// A token that the user has set is not repeated.
fn announce(
    toolbox: &Toolbox,
    (scheme, address): (&str, Address),
    agent: &Token,
    console: &Token,
    json: bool,
) -> anyhow::Result<()> {
    // For SDKs, for clients of HTTP, and for the name of a file.
    let (url, site, label) = match address {
        Address::Tcp(mut address) => {
            if address.ip().is_unspecified() {
                address.set_ip(Ipv4Addr::LOCALHOST.into());
            }
            (format!("{scheme}://{address}"), format!("{scheme}://{address}"), address.port().to_string())
        }
        Address::Unix(path) => {
            (format!("unix:{}", path.display()), format!("{scheme}://localhost"), "unix".into())
        }
    };
    let generated =
        |variable, token: &Token| toolbox.variable(variable).is_none().then(|| token.as_str().to_owned());
    let (token, key) = (generated(AGENT_TOKEN, agent), generated(CONSOLE_TOKEN, console));
    let (tools, page) = (format!("{site}/mcp"), format!("{site}/"));
    let (mut link, mut link_file) =
        (key.as_ref().map_or(page.clone(), |key| format!("{page}#token={key}")), None);
    // Commands can read most files, but not the state folder.
    if key.is_some()
        && rustix::fs::fstat(io::stdout()).is_ok_and(|stat| FileType::from_raw_mode(stat.st_mode).is_file())
    {
        let path = toolbox.shared_folder("console")?.join(format!("{label}.url"));
        writeln!(
            std::fs::File::options().write(true).create(true).truncate(true).mode(0o600).open(&path)?,
            "{link}"
        )?;
        (link, link_file) = (page, Some(path));
    }
    if json {
        return print_json(
            &serde_json::json!({"url": url, "mcp": tools, "token": token, "console": link, "console_link_file": link_file}),
        );
    }
    let remark = match (link_file, key) {
        (Some(path), _) => format!(
            "\n         An agent could read this output, so the link with its token is in {}",
            path.display()
        ),
        (None, None) => format!("  (its token is in {CONSOLE_TOKEN})"),
        (None, Some(_)) => String::new(),
    };
    let token = token.unwrap_or(format!("(in {AGENT_TOKEN})"));
    print_line(&format!(
        "Serving {}\nURL      {url}\nTools    {tools}\nToken    {token}\nConsole  {link}{remark}",
        toolbox.workspace().display()
    ))
}
