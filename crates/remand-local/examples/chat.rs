//! Streams a chat model's reply to the text on stdin, and then prints its speed to stderr.
//!
//! Usage: `chat MODEL [MAX_TOKENS] < prompt.txt`

use std::io::{self, Write};
use std::ops::ControlFlow;
use std::time::Instant;

use remand_local::{ChatMessage, ChatModel, Sampling};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut args = std::env::args().skip(1);
    let name = args.next().ok_or("usage: chat MODEL [MAX_TOKENS] < prompt.txt")?;
    let max_tokens = args.next().map(|count| count.parse()).transpose()?;
    let message = ChatMessage { role: "user", content: io::read_to_string(io::stdin())? };

    let started = Instant::now();
    let model = ChatModel::load(&name, &|_| {}).map_err(|error| error.to_string())?;
    let loaded = Instant::now();

    let mut first_text = None;
    let mut stdout = io::stdout();
    let mut show = |piece: &str| {
        if !piece.is_empty() {
            first_text.get_or_insert_with(Instant::now);
        }
        let shown = stdout.write_all(piece.as_bytes()).and_then(|()| stdout.flush());
        if shown.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    };
    let sampling = Sampling { max_tokens, ..Sampling::default() };
    let reply = model.generate(&[message], &sampling, &mut show).map_err(|error| error.to_string())?;

    let first_text = first_text.ok_or("the reply was empty")?;
    let reading = reply.input_tokens as f64 / (first_text - loaded).as_secs_f64();
    let writing = (reply.output_tokens - 1) as f64 / first_text.elapsed().as_secs_f64();
    writeln!(
        io::stderr(),
        "\nloaded in {:.0?}; read {} tokens at {reading:.0}/s; wrote {} at {writing:.0}/s",
        loaded - started,
        reply.input_tokens,
        reply.output_tokens,
    )?;
    Ok(())
}
