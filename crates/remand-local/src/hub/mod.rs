//! Finds a model by name, and downloads it once into the cache that Hugging Face's own tools use.

mod pinned;
#[cfg(test)]
mod tests;

use std::fs::{self, File};
use std::io::{Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;
use std::{env, fmt};

use serde::Deserialize;
use ureq::config::RedirectAuthHeaders;
use ureq::http::{Response, StatusCode};
use ureq::tls::{Certificate, RootCerts, TlsConfig};
use ureq::{Agent, Body};

pub(crate) use self::pinned::Pinned;
use crate::Error;
use crate::architecture::Architecture;
use crate::folder::{CONFIG, Folder, SHARD_INDEX, TOKENIZER, WEIGHTS, expand_home};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// How long the hub may stay silent, unless `HF_HUB_DOWNLOAD_TIMEOUT` says otherwise.
const SILENCE_SECONDS: u32 = 30;

/// How far the download of one file has come.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Download {
    /// The file's name, such as `model.safetensors`.
    pub file: String,
    /// Bytes on disk so far.
    pub done: u64,
    /// The file's size in bytes, or 0 if the server does not say.
    pub total: u64,
}

pub(crate) struct Hub {
    endpoint: String,
    cache: PathBuf,
    token: Option<String>,
    offline: bool,
    silence: Duration,
}

impl Hub {
    pub(crate) fn from_env() -> Self {
        Self::from_settings(|name| env::var(name).ok().filter(|value| !value.is_empty()))
    }

    /// Reads the variables of `huggingface_hub`, with the meanings that it gives them.
    fn from_settings(setting: impl Fn(&str) -> Option<String>) -> Self {
        let path = |name| setting(name).as_deref().map(expand_home);
        let user_cache = path("XDG_CACHE_HOME").unwrap_or_else(|| expand_home("~/.cache"));
        let home = path("HF_HOME").unwrap_or_else(|| user_cache.join("huggingface"));
        let token_file = path("HF_TOKEN_PATH").unwrap_or_else(|| home.join("token"));
        let token = setting("HF_TOKEN").or_else(|| fs::read_to_string(token_file).ok());
        let endpoint = setting("HF_ENDPOINT").unwrap_or_else(|| "https://huggingface.co".into());
        let silence = setting("HF_HUB_DOWNLOAD_TIMEOUT").and_then(|text| text.parse().ok());
        Self {
            endpoint: endpoint.trim_end_matches('/').to_owned(),
            cache: path("HF_HUB_CACHE").unwrap_or_else(|| home.join("hub")),
            token: token.map(|token| token.trim().to_owned()).filter(|token| !token.is_empty()),
            offline: setting("HF_HUB_OFFLINE")
                .is_some_and(|value| ["1", "on", "yes", "true"].contains(&value.to_lowercase().as_str())),
            silence: Duration::from_secs(silence.unwrap_or(SILENCE_SECONDS).into()),
        }
    }

    /// The folder of a model. The network is used only if the model is not in the cache.
    pub(crate) fn find<A: Architecture>(&self, name: &str, progress: &dyn Fn(Download)) -> Result<Folder, Error> {
        let path = expand_home(name);
        if path.is_dir() {
            return Ok(Folder { name: name.to_owned(), path });
        }
        if path.is_file() {
            let reason = "it is a file; name the folder that holds config.json, tokenizer.json \
                          and the safetensors weights";
            return Err(Error::unsupported(name, reason));
        }
        if !is_hub_name(name) {
            return Err(Error::NotFound { name: name.to_owned() });
        }
        let repo = Repo::new(self, name);
        match repo.cached() {
            Some(folder) => Ok(folder),
            None if self.offline => Err(repo.unreachable("HF_HUB_OFFLINE forbids a download")),
            None => repo.download::<A>(progress),
        }
    }

    fn agent(&self) -> Agent {
        let roots = rustls_native_certs::load_native_certs().certs;
        let roots = roots.iter().map(|root| Certificate::from_der(root).to_owned()).collect();
        #[allow(deprecated, reason = "the alternative, aws-lc, is a long C build")]
        let crypto = Arc::new(rustls::crypto::ring::default_provider());
        let tls = TlsConfig::builder()
            .unversioned_rustls_crypto_provider(crypto)
            .root_certs(RootCerts::Specific(Arc::new(roots)));
        Agent::config_builder()
            .tls_config(tls.build())
            .user_agent(concat!("remand/", env!("CARGO_PKG_VERSION")))
            .http_status_as_error(false)
            .redirect_auth_headers(RedirectAuthHeaders::SameHost)
            .timeout_resolve(Some(CONNECT_TIMEOUT))
            .timeout_connect(Some(CONNECT_TIMEOUT))
            .timeout_per_read(Some(self.silence))
            .timeout_per_write(Some(self.silence))
            .build()
            .new_agent()
    }
}

/// The hub's description of a model's newest commit.
#[derive(Deserialize)]
struct Revision {
    sha: String,
    siblings: Vec<Sibling>,
}

#[derive(Deserialize)]
struct Sibling {
    rfilename: String,
}

/// One model, on the hub and in the cache.
struct Repo<'a> {
    hub: &'a Hub,
    name: &'a str,
    /// The model's folder in the cache.
    id: String,
}

impl<'a> Repo<'a> {
    fn new(hub: &'a Hub, name: &'a str) -> Self {
        Self { hub, name, id: format!("models--{}", name.replace('/', "--")) }
    }

    /// Other processes wait for this lock, and then find the files in place.
    fn lock(&self) -> Result<File, Error> {
        let path = self.hub.cache.join(".locks").join(&self.id).join("remand.lock");
        let lock = open_to_write(&path)?;
        lock.lock().map_err(Error::io(&path))?;
        Ok(lock)
    }

    fn path(&self, inner: &str) -> PathBuf {
        self.hub.cache.join(&self.id).join(inner)
    }

    fn snapshot(&self, commit: &str) -> Folder {
        Folder { name: self.name.to_owned(), path: self.path("snapshots").join(commit) }
    }

    fn cached(&self) -> Option<Folder> {
        let commit = fs::read_to_string(self.path("refs/main")).ok()?;
        Some(self.snapshot(commit.trim())).filter(Folder::is_complete)
    }

    fn unreachable(&self, cause: impl fmt::Display) -> Error {
        Error::Unreachable { name: self.name.to_owned(), cause: cause.to_string() }
    }

    fn failed(&self, cause: impl fmt::Display) -> Error {
        self.unreachable(format_args!("the download failed ({cause})"))
    }

    fn download<A: Architecture>(&self, progress: &dyn Fn(Download)) -> Result<Folder, Error> {
        let agent = self.hub.agent();
        let Revision { sha, siblings } = self.revision(&agent)?;
        let listed = |file: &str| siblings.iter().any(|sibling| sibling.rfilename == file);
        let folder = self.snapshot(&sha);
        let fetch = |file: &str| self.fetch(&agent, &sha, file, None, progress);

        let weights = if listed(SHARD_INDEX) && !listed(WEIGHTS) { SHARD_INDEX } else { WEIGHTS };
        if let Some(file) = [CONFIG, TOKENIZER, weights].into_iter().find(|file| !listed(file)) {
            return Err(folder.lacks(file));
        }

        let _lock = self.lock()?;

        // A model that cannot run is refused before its gigabytes are fetched.
        fetch(CONFIG)?;
        folder.config::<A>()?;
        A::OPTIONAL_FILES.iter().filter(|file| listed(file)).try_for_each(|file| fetch(file))?;
        fetch(TOKENIZER)?;
        fetch(weights)?;
        folder.weight_files()?.iter().try_for_each(|file| fetch(file))?;

        let main = self.path("refs/main");
        make_parent(&main)?;
        fs::write(&main, &sha).map_err(Error::io(&main))?;
        Ok(folder)
    }

    fn get(&self, agent: &Agent, path: &str, offset: u64) -> Result<Response<Body>, Error> {
        let mut request = agent.get(format!("{}/{path}", self.hub.endpoint));
        if let Some(token) = &self.hub.token {
            request = request.header("authorization", format!("Bearer {token}"));
        }
        if offset > 0 {
            request = request.header("range", format!("bytes={offset}-"));
        }
        request.call().map_err(|cause| self.failed(cause))
    }

    fn revision(&self, agent: &Agent) -> Result<Revision, Error> {
        let mut response = self.get(agent, &format!("api/models/{}/revision/main", self.name), 0)?;
        match response.status() {
            StatusCode::OK => {}
            // The hub does not tell a stranger whether a model is missing or private.
            StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN | StatusCode::NOT_FOUND => {
                return Err(Error::NotFound { name: self.name.to_owned() });
            }
            status => return Err(self.failed(status)),
        }
        let body = response.body_mut().read_to_vec().map_err(|cause| self.failed(cause))?;
        serde_json::from_slice::<Revision>(&body)
            .ok()
            .filter(|Revision { sha, .. }| !sha.is_empty() && sha.bytes().all(|byte| byte.is_ascii_hexdigit()))
            .ok_or_else(|| self.failed("the reply does not describe a model"))
    }

    /// Puts one file in its snapshot, whole or not at all. An interrupted download is resumed.
    fn fetch(
        &self,
        agent: &Agent,
        commit: &str,
        file: &str,
        sha256: Option<&str>,
        progress: &dyn Fn(Download),
    ) -> Result<(), Error> {
        let target = self.snapshot(commit).path.join(file);
        if target.is_file() {
            return Ok(());
        }
        let partial_path = self.path("blobs").join(format!("{commit}-{file}.incomplete"));
        let mut done = fs::metadata(&partial_path).map_or(0, |partial| partial.len());
        // Asking for the last byte again keeps the range valid when the whole file had arrived.
        done = done.saturating_sub(1);

        let response = self.get(agent, &format!("{}/resolve/{commit}/{file}", self.name), done)?;
        match response.status() {
            StatusCode::OK => done = 0,
            StatusCode::PARTIAL_CONTENT => {}
            StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => {
                return Err(Error::Gated { name: self.name.to_owned() });
            }
            status => return Err(self.failed(format_args!("{file}: {status}"))),
        }
        let total = response.body().content_length().map_or(0, |rest| done.saturating_add(rest));
        let mut body = response.into_body().into_reader();

        let mut partial = open_to_write(&partial_path)?;
        partial.set_len(done).map_err(Error::io(&partial_path))?;
        partial.seek(SeekFrom::End(0)).map_err(Error::io(&partial_path))?;
        let mut buffer = vec![0; 1 << 17];
        loop {
            progress(Download { file: file.to_owned(), done, total });
            let count = body.read(&mut buffer).map_err(|cause| self.failed(cause))?;
            if count == 0 {
                break;
            }
            partial.write_all(&buffer[..count]).map_err(Error::io(&partial_path))?;
            done += count as u64;
        }
        partial.sync_all().map_err(Error::io(&partial_path))?;
        if sha256.is_some_and(|expected| !pinned::has_sha256(&partial_path, expected)) {
            fs::remove_file(&partial_path).map_err(Error::io(&partial_path))?;
            return Err(self.failed(format_args!("{file} has the wrong checksum")));
        }
        make_parent(&target)?;
        fs::rename(&partial_path, &target).map_err(Error::io(&target))
    }
}

fn make_parent(path: &Path) -> Result<(), Error> {
    path.parent().map_or(Ok(()), |parent| fs::create_dir_all(parent).map_err(Error::io(parent)))
}

fn open_to_write(path: &Path) -> Result<File, Error> {
    make_parent(path)?;
    File::options().create(true).write(true).truncate(false).open(path).map_err(Error::io(path))
}

fn is_hub_name(name: &str) -> bool {
    let is_part = |part: &str| {
        part.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '_')
            && part.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
    };
    name.splitn(2, '/').all(is_part)
}
