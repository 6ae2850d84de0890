//! A model that must be exactly the one that something else was trained on.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use ring::digest::{Context, SHA256};

use super::{Download, Hub, Repo};
use crate::Error;
use crate::folder::Folder;

/// One commit of a model on the hub.
pub(crate) struct Pinned {
    pub(crate) name: &'static str,
    pub(crate) commit: &'static str,
    /// Each file that is needed, with its SHA-256.
    pub(crate) files: &'static [(&'static str, &'static str)],
}

impl Pinned {
    /// Whether `folder` has a true copy of each file.
    pub(crate) fn is_in(&self, folder: &Folder) -> bool {
        self.files.iter().all(|(file, sha256)| has_sha256(&folder.path.join(file), sha256))
    }
}

impl Hub {
    /// The folder of a pinned model. A file is checked as it is downloaded, and trusted once it is in the cache.
    pub(crate) fn pinned(&self, model: &Pinned, progress: &dyn Fn(Download)) -> Result<Folder, Error> {
        let repo = Repo::new(self, model.name);
        let folder = repo.snapshot(model.commit);
        if model.files.iter().all(|(file, _)| folder.has(file)) {
            return Ok(folder);
        }
        if self.offline {
            return Err(repo.unreachable("HF_HUB_OFFLINE forbids a download"));
        }
        let (agent, _lock) = (self.agent(), repo.lock()?);
        for (file, sha256) in model.files {
            repo.fetch(&agent, model.commit, file, Some(sha256), progress)?;
        }
        Ok(folder)
    }
}

/// A file that cannot be read has no checksum.
pub(super) fn has_sha256(path: &Path, expected: &str) -> bool {
    sha256(path).is_ok_and(|found| found == expected)
}

fn sha256(path: &Path) -> io::Result<String> {
    let (mut file, mut digest, mut buffer) = (File::open(path)?, Context::new(&SHA256), vec![0; 1 << 17]);
    while let count @ 1.. = file.read(&mut buffer)? {
        digest.update(&buffer[..count]);
    }
    Ok(digest.finish().as_ref().iter().map(|byte| format!("{byte:02x}")).collect())
}
