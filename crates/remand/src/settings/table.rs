//! Every setting, once. The [`Settings`](super::Settings) type and the builder's methods are both made from this.

/// Calls the macro `$then` with a row for each setting: its name, what the builder takes, what is stored, and
/// anything else that the builder then does.
#[rustfmt::skip]
macro_rules! with_settings { ($then:ident) => { $then! {
    /// `provider/model`, a provider alone for its default model, or `local` to run one in process.
    /// Default: `REMAND_MODEL`, else the first of OpenAI, Anthropic and Mistral whose key is set.
    model(impl Into<String>): String,
    /// The provider of `model`, if that does not name it.
    provider(impl Into<String>): String,
    /// Models to try in order when `model` gives no answer.
    fallback(impl Into<List<String>>): List<String>,
    /// A shell command that drafts in place of a model: the prompt on stdin, the draft on stdout.
    exec(impl Into<String>): String,
    /// The system prompt.
    system(impl Into<String>): String,
    /// The output limit. Sent only when set, or when the provider demands one.
    max_tokens(u32): u32,
    /// The sampling temperature. Sent only when set.
    temperature(f64): f64,
    /// The share of probability that tokens are sampled from. Sent only when set.
    top_p(f64): f64,
    /// Texts that end the answer, and are not part of it.
    stop(impl Into<List<String>>): List<String>,
    /// The seed of the sampling, for models that take one.
    seed(i64): i64,
    /// How much the model reasons: `none`, `low`, `medium`, `high` or `max`. A model gets its nearest level.
    reasoning_effort(Effort): Effort,
    /// `auto`, `none`, `required`, or the name of a tool that must be called. Forcing holds for the first turn only.
    tool_choice(impl Into<String>): String,
    /// Ask for prompt caching, where a provider must be asked. Default: on for tool loops and chats.
    prompt_cache(bool): bool,
    /// Resends to one model. Default: 2.
    retries(u32): u32,
    /// The first wait before a resend, in seconds. It doubles each time, within ±25%. Default: 1.
    backoff(impl Into<Seconds>): Seconds,
    /// The longest single wait. Default: 120.
    max_wait(impl Into<Seconds>): Seconds,
    /// The time for one request. Default: 600, which does not cut a stream that makes progress.
    timeout(impl Into<Seconds>): Seconds,
    /// The longest silence in a stream once output has begun. Default: 300.
    idle_timeout(impl Into<Seconds>): Seconds,
    /// The longest silence before output begins.
    first_token_timeout(impl Into<Seconds>): Seconds,
    /// Start the next model too when this one is silent so long. The first to answer wins.
    hedge_after(impl Into<Seconds>): Seconds,
    /// The time for the whole run, waits and tools included. Default: 1800.
    deadline(impl Into<Seconds>): Seconds,
    /// Drafts judged. Default: 3.
    max_attempts(u32): u32,
    /// Model turns in one draft's tool loop. Default: 25.
    max_steps(u32): u32,
    /// Requests of every kind in one run. Default: 100.
    max_calls(u32): u32,
    /// Tokens in one run. Each request gets an output limit that fits, and no reply past it is accepted.
    max_total_tokens(u64): u64,
    /// Cost of one run, kept as `max_total_tokens` is. It needs `prices` in the provider's table.
    max_cost(f64): f64,
    /// Send only the system prompt, the task and the newest whole exchanges: this many messages in all.
    max_messages(u32): u32,
    /// Send only the system prompt, the task and the newest whole exchanges within about this many tokens.
    max_context_tokens(u64): u64,
    /// Reuse accepted answers. Default: off.
    cache(bool): bool,
    /// How long a cached answer lives. Default: 86400.
    cache_ttl(impl Into<Seconds>): Seconds,
    /// Exact checks that a draft must pass.
    checks(impl Into<List<Check>>): List<Check>,
    /// Requirements in plain words, each judged by a model.
    criteria(impl Into<List<String>>): List<String>,
    /// Whether checks and criteria add to those of the sources that these settings beat, such as the top level of
    /// `remand.toml`. On a builder, `false` drops those given so far. Default: on.
    inherit_checks(bool): bool => drop_checks_unless_inherited,
    /// Texts that a draft's claims must rest on. Given and empty, it supports no claim.
    evidence(impl Into<List<String>>): List<String>,
    /// Show the drafting model the evidence, the criteria and the schema. Default: on, but off at the gateway.
    show_evidence(bool): bool,
    /// Ask the provider to enforce the answer's schema, where it can. Default: on.
    structured_output(bool): bool,
    /// Count every tool result of the run as evidence. Default: off.
    ground_on_tools(bool): bool,
    /// Count the system prompt, the user's turns and the tool calls with their results as evidence. Default: off.
    ground_on_prompt(bool): bool,
    /// Paths in a JSON answer that hold opinions, such as a category, and are not held to the evidence.
    ungrounded_fields(impl Into<List<String>>): List<String>,
    /// Who holds claims to the evidence: `llm`, `model` (local), or `lexical` for no download. Default: auto, which is
    /// `llm` if `judge_model` is set or a hosted model wrote the draft, and else `model`.
    grounding(Grounding): Grounding,
    /// Another model for the local judge: a folder, or a Hugging Face name.
    grounding_model(impl Into<String>): String,
    /// The grounding score below which a draft is sent back. `remand eval --calibrate` fits it.
    grounding_threshold(f64): f64,
    /// Judges claims and criteria, in place of the run's own model.
    judge_model(impl Into<String>): String,
    /// A server whose `/v1/judge` rules on evidence and criteria. Checks still run here, and first.
    judge_url(impl Into<String>): String,
    /// The key for `judge_url`. Default: `REMAND_JUDGE_API_KEY`, which unlike a flag other users cannot see.
    judge_api_key(impl Into<Secret>): Secret,
    /// A stronger model that drafts once after the others were sent back.
    escalate_to(impl Into<String>): String,
    /// Safe text to show when nothing is accepted.
    fallback_answer(impl Into<String>): String,
    /// MCP servers whose tools the model may call: a command line or a URL each.
    mcp(impl Into<List<String>>): List<String>,
    /// The time for an MCP server to start and list its tools. Default: 60.
    mcp_timeout(impl Into<Seconds>): Seconds,
    /// The time for a tool that sets none. Default: 120.
    tool_timeout(impl Into<Seconds>): Seconds,
    /// Judge each answer after it was given, and record the verdict, but change nothing. Default: off.
    observe(bool): bool,
    /// The share of answers that `observe` judges. Default: 1.
    observe_sample(f64): f64,
    /// At the gateway, what a stream waits for: `true` for the whole answer, `sentence`, or `false` for nothing.
    /// Default: as little as its checks allow.
    hold(impl Into<Hold>): Hold,
    /// The URL of a Redis or Valkey through which processes share the cache, `rpm`, `tpm` and models' rests.
    redis(impl Into<Secret>): Secret,
    /// Record runs: `on`, `off`, or the path of a file. Default: on for the command and the server, and off in a library.
    ledger(impl Into<LedgerSetting>): LedgerSetting,
    /// Keep each run's task, evidence, drafts and reasons in the ledger for 24 hours. Default: off.
    retain(bool): bool,
    /// Queue what is rejected for a person. It needs a ledger. Default: off.
    review(bool): bool,
    /// Write a line for each attempt to stderr. Default: off.
    debug(bool): bool,
} } }

pub(crate) use with_settings;
