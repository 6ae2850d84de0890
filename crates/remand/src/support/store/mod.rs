//! Opens the SQLite files that Remand keeps. Each carries a format version and is private to its
//! owner, and one from a newer release is refused untouched.

mod database;

use std::fs::{DirBuilder, OpenOptions};
use std::path::Path;
use std::time::Duration;

pub(crate) use database::{Database, close_all};
use rusqlite::config::DbConfig;
use rusqlite::{Connection, Transaction, TransactionBehavior};

use crate::Error;
use crate::support::error::BoxError;

/// How long to wait for another process that is writing.
const BUSY_TIMEOUT: Duration = Duration::from_secs(10);

/// One kind of file.
pub(crate) struct Format {
    /// What messages call it.
    pub name: &'static str,
    /// SQLite's `application_id`, which tells our files from each other and from other programs'.
    pub id: [u8; 4],
    /// The SQL that leads from each version to the next. The format's version is their count, so a
    /// released entry never changes. For a blob whose layout changes, add a column that says which it has.
    pub migrations: &'static [&'static str],
}

/// Opens the file at `path`, creating it or bringing it up to date.
pub(crate) fn open(path: &Path, format: &Format) -> Result<Connection, Error> {
    create_private(path).map_err(Error::file(path))?;
    let mut connection = Connection::open(path).map_err(Error::file(path))?;
    prepare(&mut connection, format).map_err(Error::file(path))?;
    Ok(connection)
}

/// Begins to write. A newer release may have migrated the file since this one opened it.
pub(crate) fn begin<'c>(connection: &'c mut Connection, format: &Format) -> Result<Transaction<'c>, BoxError> {
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    version(&transaction, format)?;
    Ok(transaction)
}

fn prepare(connection: &mut Connection, format: &Format) -> Result<(), BoxError> {
    connection.busy_timeout(BUSY_TIMEOUT)?;
    // Or closing a file that is refused would fold its log into it.
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
    let found = version(connection, format)?;
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, false)?;
    if found == 0 {
        // A new file has nothing to lose, and syncing it takes longer than a whole `remand run`.
        connection.pragma_update(None, "synchronous", "OFF")?;
    }
    // SQLite does not wait for the lock that this switch needs. Whoever holds it is making the same
    // switch, and the file works in either mode.
    let _ = connection.pragma_update(None, "journal_mode", "wal");
    if found < format.migrations.len() {
        let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
        // Another process may have got here first.
        let pending = &format.migrations[version(&transaction, format)?..];
        pending.iter().try_for_each(|migration| transaction.execute_batch(migration))?;
        transaction.pragma_update(None, "application_id", i32::from_be_bytes(format.id))?;
        transaction.pragma_update(None, "user_version", format.migrations.len() as i64)?;
        transaction.commit()?;
    }
    Ok(connection.execute_batch("PRAGMA synchronous = NORMAL; PRAGMA secure_delete = ON")?)
}

fn version(connection: &Connection, format: &Format) -> Result<usize, BoxError> {
    let query = "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema) FROM pragma_application_id, pragma_user_version";
    let (id, version, tables): (i32, u32, u32) =
        connection.prepare_cached(query)?.query_row([], |row| row.try_into())?;
    let (name, known) = (format.name, format.migrations.len());
    if (id != 0 || tables > 0) && id.to_be_bytes() != format.id {
        Err(format!("this is not a Remand {name}; move it away or choose another path").into())
    } else if version as usize > known {
        Err(format!("this {name} has format {version}, and this release reads up to {known}; upgrade Remand").into())
    } else {
        Ok(version as usize)
    }
}

/// SQLite gives its journal the permissions of the file, so making the file first covers both.
fn create_private(path: &Path) -> std::io::Result<()> {
    let (mut folder, mut file) = (DirBuilder::new(), OpenOptions::new());
    #[cfg(unix)]
    {
        std::os::unix::fs::DirBuilderExt::mode(&mut folder, 0o700);
        std::os::unix::fs::OpenOptionsExt::mode(&mut file, 0o600);
    }
    path.parent().map_or(Ok(()), |parent| folder.recursive(true).create(parent))?;
    // Closing any handle to a file drops this process's SQLite locks on it, so an existing one is not opened.
    match file.write(true).create_new(true).open(path) {
        Err(error) if error.kind() != std::io::ErrorKind::AlreadyExists => Err(error),
        _ => Ok(()),
    }
}
