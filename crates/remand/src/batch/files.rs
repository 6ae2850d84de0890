//! A batch's files: one process at a time, and no file replaced that the batch did not write.

use std::fs::{self, File, OpenOptions, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use super::output::Form;
use super::state::Store;
use super::table::Table;
use super::{Options, input};
use crate::Error;

/// A batch that was dropped a moment ago may still hold the lock.
const LOCK_PATIENCE: Duration = Duration::from_millis(500);

pub(super) struct Files {
    pub out: Option<(PathBuf, Form)>,
    state: Option<PathBuf>,
    _lock: Option<Lock>,
}

impl Files {
    pub(super) fn claim(input: Option<&Path>, options: &Options) -> Result<Self, Error> {
        let form = options.out.as_deref().map(Form::of).transpose()?;
        let out = options.out.as_deref().map(resolved).transpose()?;
        let state = options.state.clone().or_else(|| Some(beside(out.as_ref()?, "", ".state")));
        let state = state.as_deref().map(resolved).transpose()?;
        let input = input.and_then(|input| input.canonicalize().ok());
        for (path, other) in [(&out, &input), (&state, &input), (&state, &out)] {
            if let Some(path) = path.as_ref().filter(|_| path == other) {
                let problem = "the input, the output and the state must be three files; choose another name";
                return Err(Error::file(path)(problem));
            }
        }
        let lock = state.as_deref().map(Lock::take).transpose()?;
        Ok(Self { out: out.zip(form), state, _lock: lock })
    }

    pub(super) fn state(&self) -> Option<&Path> {
        self.state.as_deref()
    }

    pub(super) fn folder(&self) -> Option<&Path> {
        self.state.as_ref()?.parent()
    }

    /// Refuses a table that would not fit the output.
    pub(super) fn check_size(&self, table: &Table) -> Result<(), Error> {
        self.out.iter().try_for_each(|(out, form)| form.check_size(table).map_err(Error::file(out)))
    }

    /// Refuses to replace a file that this batch did not write. Without a `store`, it refuses what it
    /// can before a state file is made for nothing.
    pub(super) fn check_output(&self, store: Option<&Store>) -> Result<(), Error> {
        let Some((out, _)) = &self.out else { return Ok(()) };
        let is_ours = match (fs::metadata(out), store) {
            (Err(_), _) => true,
            (Ok(file), _) if !file.is_file() => false,
            (Ok(file), _) if file.len() == 0 => true,
            (Ok(_), None) => self.state().is_some_and(Path::exists),
            (Ok(_), Some(store)) => store.has_written(hash(out).map_err(Error::file(out))?)?,
        };
        let problem =
            "this batch did not write this file, or it has been changed since; move it away, or choose another output";
        if is_ours { Ok(()) } else { Err(Error::file(out)(problem)) }
    }

    /// Refuses to cut an earlier output down to the rows of a trial.
    pub(super) fn check_limit(&self, table: &Table, options: &Options) -> Result<(), Error> {
        let limit = options.limit.filter(|limit| *limit == table.rows && !options.restart);
        match self.out.as_ref().zip(limit) {
            Some(((out, _), limit)) if input::has_more_rows(out, limit) => Err(Error::file(out)(format!(
                "it has more than {limit} rows, and --limit {limit} would drop the others. Leave the limit out, \
                 choose another output, or use --restart to forget them"
            ))),
            _ => Ok(()),
        }
    }

    /// Has `write` fill a new file, and puts that in the output's place.
    pub(super) fn replace_output(
        &self,
        out: &Path,
        store: &Store,
        write: impl FnOnce(&File) -> Result<(), Error>,
    ) -> Result<(), Error> {
        // The name is fixed, so a file that a kill left behind is used again.
        let draft = beside(out, ".", ".part");
        let _ = fs::remove_file(&draft);
        let replace = || {
            let file = private().create_new(true).open(&draft).map_err(unwritten(out))?;
            write(&file)?;
            if let Ok(old) = fs::metadata(out) {
                let _ = file.set_permissions(old.permissions());
            }
            store.add_output(file.sync_all().and_then(|()| hash(&draft)).map_err(unwritten(out))?)?;
            // Someone may have saved a file under that name while the batch ran.
            self.check_output(Some(store))?;
            fs::rename(&draft, out).map_err(unwritten(out))
        };
        replace().inspect_err(|_| drop(fs::remove_file(&draft)))
    }
}

/// For `map_err`, where the output is written.
pub(super) fn unwritten(out: &Path) -> impl Fn(io::Error) -> Error {
    move |error| {
        Error::file(out)(format!("cannot be written: {error}. Every result is kept; mend that and run the batch again"))
    }
}

/// The path with no link in it, in a folder that exists.
fn resolved(path: &Path) -> Result<PathBuf, Error> {
    let resolve = || {
        let path = std::path::absolute(path)?;
        let (folder, name) = path.parent().zip(path.file_name()).ok_or(io::ErrorKind::IsADirectory)?;
        fs::create_dir_all(folder)?;
        path.canonicalize().or_else(|_| Ok::<_, io::Error>(folder.canonicalize()?.join(name)))
    };
    resolve().map_err(|error| Error::file(path)(format!("cannot be created: {error}")))
}

fn beside(path: &Path, prefix: &str, suffix: &str) -> PathBuf {
    let name = [prefix.as_ref(), path.file_name().unwrap_or_default(), suffix.as_ref()];
    path.with_file_name(name.join("".as_ref()))
}

fn hash(path: &Path) -> io::Result<blake3::Hash> {
    Ok(blake3::Hasher::new().update_reader(File::open(path)?)?.finalize())
}

fn private() -> OpenOptions {
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options.write(true);
    options
}

/// The system releases it when the process ends, however that happens. It is a file of its own
/// because SQLite's locks do not mix with others.
struct Lock {
    path: PathBuf,
    _file: File,
}

impl Lock {
    fn take(state: &Path) -> Result<Self, Error> {
        let (path, began) = (beside(state, ".", ".lock"), Instant::now());
        let unusable = |error| Error::file(state)(format!("cannot be created or locked: {error}"));
        while began.elapsed() < LOCK_PATIENCE {
            let file = private().create(true).truncate(false).open(&path).map_err(unusable)?;
            match file.try_lock() {
                Ok(()) if is_linked(&file) => return Ok(Self { path, _file: file }),
                Ok(()) | Err(TryLockError::WouldBlock) => std::thread::sleep(LOCK_PATIENCE / 20),
                Err(TryLockError::Error(error)) => return Err(unusable(error)),
            }
        }
        Err(Error::file(state)("another process is running this batch; wait for it, or choose another output"))
    }
}

/// The last holder may have removed the file between our opening it and locking it.
#[cfg(unix)]
fn is_linked(file: &File) -> bool {
    file.metadata().is_ok_and(|file| std::os::unix::fs::MetadataExt::nlink(&file) > 0)
}

#[cfg(not(unix))]
fn is_linked(_: &File) -> bool {
    true
}

impl Drop for Lock {
    fn drop(&mut self) {
        if cfg!(unix) {
            let _ = fs::remove_file(&self.path);
        }
    }
}
