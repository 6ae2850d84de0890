//! Gathers settings from flags, the environment and `remand.toml`, which win in that order.

use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use remand::internal::text;
use remand::ledger::Ledger;
use remand::settings::LedgerSetting;
use remand::{AgentBuilder, Check, Config, Pipeline, Settings, Shared};

use crate::setting_flags::SettingFlags;
use crate::{document, observe};

/// The flags of every command that runs or judges.
#[derive(Clone, clap::Args)]
pub(crate) struct Options {
    #[command(flatten)]
    config: ConfigFile,
    /// A file of evidence, as text, HTML or .docx; repeatable
    #[arg(long, value_name = "FILE")]
    evidence_file: Vec<PathBuf>,
    /// A shell command that gets the draft on stdin, and passes it by exiting with 0; repeatable
    #[arg(long, value_name = "CMD")]
    check_command: Vec<String>,
    /// A file with a JSON Schema that the answer must match
    #[arg(long, value_name = "FILE")]
    schema: Option<PathBuf>,
    #[command(flatten)]
    flags: SettingFlags,
}

/// Everything that the options come to.
pub(crate) struct Setup {
    pub config: Config,
    pub shared: Shared,
    /// What flags add to an agent's own. They do not replace it: asking for one more check must not
    /// switch off those in the file.
    pub evidence: Vec<String>,
    pub criteria: Vec<String>,
    pub checks: Vec<Check>,
    /// Whether no request is made from here, so that no key is needed.
    pub is_keyless: bool,
}

impl Options {
    pub(crate) fn load(self) -> anyhow::Result<Setup> {
        self.load_with(observe::attach(shared_on_disk()))
    }

    pub(crate) fn load_with(self, shared: Shared) -> anyhow::Result<Setup> {
        let mut config = self.config.load()?;
        // With no home folder there is nowhere to record, which is no reason to refuse a run.
        config.defaults.ledger.get_or_insert(remand::internal::home().is_ok().into());
        let mut overrides = self.flags.settings()?.over(&Settings::from_env()?);

        let mut evidence = overrides.evidence.take().map_or_else(Vec::new, |list| list.0);
        for path in &self.evidence_file {
            let text = document::read(path)?;
            if text.trim().is_empty() {
                bail!("{}: its text is empty, so it can support no answer", path.display());
            }
            evidence.push(text);
        }
        let criteria = overrides.criteria.take().map_or_else(Vec::new, |list| list.0);
        let mut checks = Vec::from_iter(self.schema.as_deref().map(schema).transpose()?);
        checks.extend(overrides.checks.take().into_iter().flat_map(|list| list.0));
        checks.extend(self.check_command.into_iter().map(Check::command));

        config.overrides = overrides;
        Ok(Setup { config, shared, evidence, criteria, checks, is_keyless: false })
    }
}

/// The flags of the commands that read the ledger.
#[derive(clap::Args)]
pub(crate) struct LedgerOptions {
    /// The ledger to read [default: the one that runs write to]
    #[arg(long, value_name = "FILE", global = true)]
    ledger: Option<PathBuf>,
    #[command(flatten)]
    config: ConfigFile,
}

impl LedgerOptions {
    pub(crate) fn open(self) -> anyhow::Result<Ledger> {
        let mut settings = self.config.defaults()?;
        // What was recorded before the ledger was turned off can still be read.
        let named = self
            .ledger
            .map(LedgerSetting::Path)
            .or(settings.ledger)
            .filter(|place| matches!(place, LedgerSetting::Path(_)));
        let is_named = named.is_some();
        settings.ledger = named.or(Some(true.into()));
        match settings.ledger_path()? {
            Some(path) if is_named && !path.exists() => {
                bail!("{}: there is no ledger here; a run with this `ledger` creates it", path.display())
            }
            path => Ok(Ledger::open(path.unwrap_or_default())?),
        }
    }
}

#[derive(Clone, clap::Args)]
pub(crate) struct ConfigFile {
    /// Read settings from FILE instead of remand/remand.toml in your config folder
    #[arg(long, value_name = "FILE", global = true)]
    config: Option<PathBuf>,
}

impl ConfigFile {
    fn load(self) -> anyhow::Result<Config> {
        let path = self.config.or_else(|| Config::user_path().filter(|path| path.exists()));
        Ok(path.map(Config::load).transpose()?.unwrap_or_default())
    }

    /// Its top-level settings, under those of the environment.
    pub(crate) fn defaults(self) -> anyhow::Result<Settings> {
        Ok(Settings::from_env()?.over(&self.load()?.defaults))
    }
}

/// A command's cache is on disk, or it would be gone before it was used.
pub(crate) fn shared_on_disk() -> Shared {
    remand::internal::home().map(|home| Shared::with_cache_file(home.join("cache.sqlite"))).unwrap_or_default()
}

/// One pair of metadata.
pub(crate) fn label(pair: &str) -> Result<(String, String), &'static str> {
    let (name, value) = pair.split_once('=').ok_or("give a name and a value, as in user=u7")?;
    Ok((name.trim().to_owned(), value.to_owned()))
}

fn schema(path: &Path) -> anyhow::Result<Check> {
    let schema = text::json::parse(&text::read_file(path)?);
    Ok(Check::json_schema(schema.with_context(|| format!("{}: a schema must be JSON", path.display()))?))
}

impl Setup {
    /// The agent of this name, or the default one, with all that the flags add.
    pub(crate) fn agent(&self, name: Option<&str>) -> anyhow::Result<AgentBuilder> {
        Ok(self.stage(name)?.criteria(self.criteria.clone()).checks(self.checks.clone()))
    }

    /// The named agents in a row. The flags' checks and criteria are for the last, whose answer is the result.
    pub(crate) fn pipeline(&self, names: &[String]) -> anyhow::Result<Pipeline> {
        let Some((last, earlier)) = names.split_last() else {
            return Ok(self.agent(None)?.build()?.into());
        };
        let builders = earlier.iter().map(|name| self.stage(Some(name.trim()))).chain([self.agent(Some(last.trim()))]);
        let mut agents =
            builders.zip(names).map(|(builder, name)| builder?.build().with_context(|| format!("agent `{name}`")));
        let Some(first) = agents.next() else { bail!("no agent is named") };
        agents.try_fold(Pipeline::from(first?), |pipeline, agent| Ok(pipeline.then(agent?)))
    }

    fn stage(&self, name: Option<&str>) -> anyhow::Result<AgentBuilder> {
        let builder = remand::internal::keyless(self.config.agent(name)?.shared(&self.shared), self.is_keyless);
        Ok(self.evidence.iter().fold(builder, |builder, text| builder.evidence(text.as_str())))
    }
}
