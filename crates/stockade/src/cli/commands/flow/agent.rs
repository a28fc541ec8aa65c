//! One step, from flags.

use std::io::{self, Read};
use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use stockade_api::{TOOLS, keyword};
use stockade_flow::{Flow, Model, Price, RunOptions, Step, read_schema};
use stockade_toolbox::Toolbox;

use super::attend::attend;
use super::report::{lines, summary};
use crate::cli::print::{print_json, print_line, warn};

const MAX_PROMPT_BYTES: u64 = 4 << 20;

pub const AGENT_EXAMPLES: &str = "Examples:
  stockade agent --model MODEL --price 3,15 --verify 'run: cargo test' --retries 2 'Make the tests pass.'
  stockade agent --api openai-responses --model MODEL --price 2,10 'Describe this project.'
  stockade agent --api openai --base-url http://127.0.0.1:8080 --model local --price 0,0 'Describe this project.'";

#[derive(Debug, Args)]
pub struct Agent {
    /// What to do, or - to read that from standard input
    prompt: String,
    /// The model's name
    #[arg(long, env = "STOCKADE_MODEL")]
    model: String,
    /// The server's wire format
    #[arg(long, env = "STOCKADE_API", default_value = "anthropic", value_parser = ["anthropic", "openai", "openai-responses"], ignore_case = true)]
    api: String,
    /// The server, without /v1 [default: the provider's]
    #[arg(long, env = "STOCKADE_BASE_URL", value_name = "URL", hide_env_values = true)]
    base_url: Option<String>,
    /// The request's whole URL, in place of --base-url
    #[arg(long, env = "STOCKADE_ENDPOINT", value_name = "URL", hide_env_values = true)]
    endpoint: Option<String>,
    /// The variable with the API key [default: ANTHROPIC_API_KEY or OPENAI_API_KEY]
    #[arg(long, value_name = "NAME")]
    key_env: Option<String>,
    /// Dollars for a million tokens [default: 15,75]
    #[arg(long, env = "STOCKADE_PRICE", value_name = "IN,OUT[,CACHE_READ,CACHE_WRITE]", value_parser = price)]
    price: Option<Price>,
    /// The most dollars to spend
    #[arg(long, alias = "budget-usd", value_name = "USD", default_value_t = 2.0)]
    budget: f64,
    /// The tools to offer, with commas between, or "none". "agents" lets it start sub-agents [default: all others]
    #[arg(long, alias = "tool", value_name = "NAMES", value_delimiter = ',')]
    tools: Vec<String>,
    /// A check that must pass, such as 'run: make test'; repeats
    #[arg(long, value_name = "CHECK")]
    verify: Vec<String>,
    /// How often a failed check goes back to the model
    #[arg(long, value_name = "N", default_value_t = 0)]
    retries: u32,
    /// Work in a fork, and merge that when the checks pass
    #[arg(long)]
    fork: bool,
    /// Have this many forks try at once, and merge the first whose checks pass
    #[arg(long, value_name = "N")]
    attempts: Option<usize>,
    /// The system prompt
    #[arg(long, value_name = "TEXT")]
    system: Option<String>,
    /// With json, the answer must end with a JSON value, and that is printed
    #[arg(long, default_value = "text", value_parser = ["text", "json"], ignore_case = true)]
    output: String,
    /// A JSON Schema that the value must fit
    #[arg(long, value_name = "FILE")]
    schema: Option<PathBuf>,
    /// How hard the model thinks, such as low or high
    #[arg(long)]
    effort: Option<String>,
    /// The most replies [default: 50]
    #[arg(long, value_name = "N")]
    max_turns: Option<u32>,
    /// The longest reply [default: 8192]
    #[arg(long, value_name = "N")]
    max_output_tokens: Option<u64>,
    /// The model's window [default: 128000]
    #[arg(long, value_name = "N")]
    context_tokens: Option<u64>,
    /// For all of it [default: 30m]
    #[arg(long, value_name = "DURATION", value_parser = humantime::parse_duration)]
    timeout: Option<Duration>,
}

fn price(text: &str) -> Result<Price, String> {
    let numbers: Result<Vec<f64>, _> = text.split(',').map(|number| number.trim().parse()).collect();
    match numbers.as_deref() {
        Ok([input, output, cache @ ..]) if cache.len() <= 2 => {
            let mut price = Price::new(*input, *output);
            (price.cache_read, price.cache_write) = (cache.first().copied(), cache.get(1).copied());
            Ok(price)
        }
        _ => Err("give two to four numbers, such as 3,15".into()),
    }
}

impl Agent {
    fn into_flow(self) -> anyhow::Result<Flow> {
        anyhow::ensure!(
            self.base_url.is_none() || self.endpoint.is_none(),
            "--endpoint (or STOCKADE_ENDPOINT) is in place of --base-url (or STOCKADE_BASE_URL). Give only one of them"
        );
        let mut model = Model::new(keyword::parse(&self.api)?, self.model);
        (model.base_url, model.endpoint) = (self.base_url, self.endpoint);
        (model.key_env, model.price) = (self.key_env, self.price);
        (model.max_output_tokens, model.context_tokens) = (self.max_output_tokens, self.context_tokens);

        let prompt = if self.prompt == "-" {
            io::read_to_string(io::stdin().take(MAX_PROMPT_BYTES + 1))?
        } else {
            self.prompt
        };
        anyhow::ensure!(
            prompt.len() as u64 <= MAX_PROMPT_BYTES,
            "the prompt is over 4 MiB. Put the material in a file"
        );
        let mut step = Step::new("agent", prompt);
        step.tools = match &self.tools[..] {
            [] => TOOLS.iter().map(|tool| tool.name.into()).collect(),
            [only] if only.eq_ignore_ascii_case("none") => Vec::new(),
            named => named.iter().map(|name| name.trim().into()).collect(),
        };
        step.output = keyword::parse(&self.output)?;
        step.schema = self.schema.as_deref().map(read_schema).transpose().map_err(anyhow::Error::msg)?;
        (step.verify, step.retries, step.system) = (self.verify, self.retries, self.system);
        (step.effort, step.max_turns, step.timeout) = (self.effort, self.max_turns, self.timeout);
        (step.fork, step.attempts) = (self.fork, self.attempts);
        Ok(Flow::new(model, vec![step], self.budget))
    }
}

pub fn agent(toolbox: &Toolbox, agent: Agent, json: bool) -> anyhow::Result<u8> {
    let flow = agent.into_flow()?;
    let (report, code) = attend(toolbox, &flow, RunOptions::default())?;
    if json {
        return print_json(&report).map(|()| code);
    }
    for step in &report.steps {
        let answer = if step.data.is_null() { step.conclusion.clone() } else { step.data.to_string() };
        match io::IsTerminal::is_terminal(&io::stdout()) {
            true => lines(&answer).try_for_each(|line| print_line(&line))?,
            false => print_line(&answer)?,
        }
        step.error.iter().chain(&step.notes).flat_map(|text| lines(text)).for_each(warn);
    }
    warn(summary(toolbox, &report, flow.budget_usd));
    Ok(code)
}
