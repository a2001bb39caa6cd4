//! A chat in the terminal, with logitwise running the decoding loop.

mod tool;

use std::io::{IsTerminal, Write};
use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Result, anyhow};
use clap::Parser;
use logitwise::serde_json::{Value, json};
use logitwise::{Dialect, FinishReason, Input, Message, Model, Output, Params, ParseOptions};
use logitwise::{SamplingArgs, Session, SessionOptions};
use logitwise_candle::Candle;

/// Chats with a model in the terminal. Without a message, it reads one from each line of input.
#[derive(Parser)]
struct Cli {
    /// Answer this one message, and end
    message: Option<String>,
    /// A GGUF file, a folder, or a name on the Hugging Face hub
    #[arg(long, default_value = "HuggingFaceTB/SmolLM2-135M-Instruct")]
    model: PathBuf,
    /// Instructions for the model
    #[arg(long, value_name = "TEXT", conflicts_with = "raw")]
    system: Option<String>,
    /// Continue the text as it is, without the chat template
    #[arg(long, conflicts_with = "tool")]
    raw: bool,
    /// Answer in JSON that this schema accepts
    #[arg(long, alias = "json_schema", value_name = "JSON")]
    schema: Option<String>,
    /// Give the model a tool that adds numbers, which it may or must call for each message
    #[arg(long, value_parser = ["auto", "required"])]
    tool: Option<String>,
    /// A JSON request with any of logitwise's parameters; the flags override it
    #[arg(long, value_name = "FILE")]
    params: Option<PathBuf>,
    /// Read the flags and the file as this engine would, such as vllm or tensorrt-llm
    #[arg(long)]
    dialect: Option<Dialect>,
    /// The length limit of a reply, unless the parameters file sets one
    #[arg(
        long = "max_new_tokens",
        alias = "max-new-tokens",
        default_value_t = 256,
        value_name = "N"
    )]
    max_new_tokens: u32,
    /// Guess N tokens a pass from earlier text; 0 is none [default: as many as pay]
    #[arg(long, value_name = "N")]
    draft: Option<usize>,
    #[command(flatten)]
    sampling: SamplingArgs,
}

impl Cli {
    fn model(&self) -> Result<Box<dyn Model>> {
        if !self.model.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("gguf")) {
            return Ok(Box::new(Candle::load(&self.model)?));
        }
        #[cfg(feature = "gguf")]
        return Ok(Box::new(logitwise_llama_cpp::LlamaCpp::load(&self.model)?));
        #[cfg(not(feature = "gguf"))]
        anyhow::bail!("a GGUF file needs llama.cpp: run this with `--features gguf`")
    }

    fn params(&self) -> Result<Params> {
        let file = match &self.params {
            Some(path) => std::fs::read(path)
                .map_err(|cause| anyhow!("cannot read {}: {cause}", path.display()))?,
            None => b"{}".into(),
        };
        let options = self.dialect.into_iter().fold(ParseOptions::new(), ParseOptions::dialect);
        Ok(self.sampling.params_over(file, &options)?)
    }

    /// What lies under the flags and the file.
    fn options(&self, tool_choice: Option<&str>) -> SessionOptions {
        let tools = tool_choice.map_or(Value::Null, |_| json!([tool::declaration()]));
        let defaults = json!({
            "max_new_tokens": self.max_new_tokens,
            "json_schema": self.schema,
            "closed_objects": self.schema.as_ref().map(|_| "all"),
            "tools": tools,
            "tool_choice": tool_choice,
            "parallel_tool_calls": tool_choice.map(|_| false),
        });
        self.draft.into_iter().fold(SessionOptions::new().params(&defaults), SessionOptions::draft)
    }
}

struct Chat {
    cli: Cli,
    params: Params,
    session: Session<Box<dyn Model>>,
    messages: Vec<Message>,
}

impl Chat {
    /// Streams one reply, and then says what it took.
    fn stream(&mut self, prompt: Input<'_>, tool_choice: Option<&str>) -> Result<Output> {
        let start = Instant::now();
        let mut run =
            self.session.generate_with(prompt, &self.params, &self.cli.options(tool_choice))?;
        run.warnings().iter().for_each(|warning| eprintln!("warning: {warning}"));
        for step in &mut run {
            let step = step?;
            eprint!("{}", step.delta.reasoning);
            print!("{}{}", step.delta.text, if step.finish_reason.is_some() { "\n" } else { "" });
            std::io::stdout().flush()?;
        }
        let output = run.finish()?;
        let ending = match output.finish_reason {
            Some(FinishReason::Length) => "cut off by the length limit; ",
            Some(FinishReason::Repetition) => "cut off in a loop; ",
            _ => "",
        };
        let usage = output.usage;
        eprintln!(
            "[{ending}{} of {} prompt tokens cached; {} tokens in {} passes and {:.1} s]",
            usage.cached_tokens,
            usage.prompt_tokens,
            usage.output_tokens,
            usage.forward_passes,
            start.elapsed().as_secs_f64(),
        );
        Ok(output)
    }

    /// A message that fails is left out of the chat, so that the next one can work.
    fn answer(&mut self, text: &str) -> Result<()> {
        if self.cli.raw {
            return self.stream(text.into(), None).map(drop);
        }
        let mut messages = [&self.messages[..], &[Message::user(text)]].concat();
        let output = self.stream((&messages).into(), self.cli.tool.clone().as_deref())?;
        messages.push(output.message());
        for call in &output.tool_calls {
            let result = tool::run(call);
            eprintln!("[{}({}) gives {result}]", call.name, call.arguments);
            messages.push(Message::tool(call, result));
        }
        if !output.tool_calls.is_empty() {
            let output = self.stream((&messages).into(), Some("none"))?;
            messages.push(output.message());
        }
        self.messages = messages;
        Ok(())
    }
}

fn chat(cli: Cli) -> Result<()> {
    let params = cli.params()?;
    let session = Session::new(cli.model()?)?;
    let messages = cli.system.iter().map(Message::system).collect();
    let mut chat = Chat { cli, params, session, messages };
    if let Some(message) = chat.cli.message.take() {
        return chat.answer(&message);
    }
    let invite = || eprint!("{}", if std::io::stdin().is_terminal() { "> " } else { "" });
    invite();
    for line in std::io::stdin().lines() {
        let line = line?;
        if !line.trim().is_empty() {
            chat.answer(&line).unwrap_or_else(|error| eprintln!("error: {error}"));
        }
        invite();
    }
    Ok(())
}

fn main() {
    if let Err(error) = chat(Cli::parse()) {
        eprintln!("error: {error}");
        std::process::exit(1);
    }
}
