//! Opens the database and migrates it to the current schema.

use std::path::Path;

use rusqlite::Connection;
use rusqlite::ErrorCode::{DatabaseCorrupt, DiskFull, NotADatabase, SystemIoFailure};
use rusqlite::config::DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE;

use crate::error::{Context, Error, Result};

/// Step N takes a database from version N to N + 1. A released step never changes.
const MIGRATIONS: &[&str] = &["
    CREATE TABLE tasks (id INTEGER PRIMARY KEY, record TEXT NOT NULL) STRICT;
    CREATE TABLE requests (
        task INTEGER PRIMARY KEY REFERENCES tasks ON DELETE CASCADE,
        text TEXT NOT NULL
    ) STRICT;
    CREATE TABLE runs (
        task INTEGER PRIMARY KEY REFERENCES tasks ON DELETE CASCADE,
        run TEXT NOT NULL
    ) STRICT;
    CREATE TABLE layouts (
        task INTEGER PRIMARY KEY REFERENCES tasks ON DELETE CASCADE,
        layout TEXT NOT NULL
    ) STRICT;
    CREATE TABLE documents (
        task INTEGER NOT NULL REFERENCES tasks ON DELETE CASCADE,
        path TEXT NOT NULL,
        text TEXT NOT NULL,
        PRIMARY KEY (task, path)
    ) STRICT;
    CREATE TABLE events (
        seq INTEGER PRIMARY KEY AUTOINCREMENT,
        task INTEGER NOT NULL REFERENCES tasks ON DELETE CASCADE,
        at INTEGER NOT NULL,
        type TEXT NOT NULL,
        data TEXT NOT NULL
    ) STRICT;
    CREATE INDEX events_of_task ON events (task, seq);
    CREATE TABLE receipts (
        id TEXT PRIMARY KEY,
        task INTEGER NOT NULL,
        expires INTEGER
    ) STRICT, WITHOUT ROWID;
    CREATE TABLE trusted (
        repository BLOB NOT NULL,
        command TEXT NOT NULL,
        PRIMARY KEY (repository, command)
    ) STRICT;
    CREATE TABLE facts (name TEXT PRIMARY KEY, value TEXT NOT NULL) STRICT;
"];

pub fn open_database(path: &Path) -> Result<Connection> {
    let to_error = |cause| convert_error(path, cause);
    // SQLite gives its other files the mode of this one.
    crate::platform::fs::open_private_file(path)
        .context(format_args!("open {}", path.display()))?;
    let mut database = Connection::open(path).map_err(to_error)?;
    // A checkpoint on close would modify a rejected file.
    database.set_db_config(SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true).map_err(to_error)?;
    let version: u32 =
        database.pragma_query_value(None, "user_version", |row| row.get(0)).map_err(to_error)?;
    let Some(steps) = MIGRATIONS.get(version as usize..) else {
        let newest = MIGRATIONS.len();
        return Err(Error::protocol(format!(
            "{} is from a newer natamux: its format is {version}, and this one reads up to {newest}.",
            path.display()
        ))
        .with_hint("Install the newer natamux again. The file was not changed."));
    };
    if let Some(integrity_error) = check_integrity(&database, version).map_err(to_error)? {
        return Err(build_corruption_error(
            path,
            crate::text::to_single_line(&integrity_error, 200),
        ));
    }
    run_migrations(&mut database, version, steps).map_err(to_error)?;
    database.set_db_config(SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, false).map_err(to_error)?;
    Ok(database)
}

fn check_integrity(database: &Connection, version: u32) -> rusqlite::Result<Option<String>> {
    let has_tables = database.prepare("SELECT 1 FROM sqlite_schema")?.exists([])?;
    if version == 0 && has_tables {
        return Ok(Some("it contains another program's tables".to_owned()));
    }
    let check_result: String = database.query_row("PRAGMA quick_check(1)", [], |row| row.get(0))?;
    Ok(Some(check_result).filter(|check_result| check_result != "ok"))
}

fn run_migrations(database: &mut Connection, version: u32, steps: &[&str]) -> rusqlite::Result<()> {
    // With WAL, `NORMAL` preserves all commits on a kill, and consistency on a power failure.
    // On macOS only `F_FULLFSYNC` flushes the drive's cache, so checkpoints must use it.
    database.execute_batch(
        "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA checkpoint_fullfsync = ON;
         PRAGMA foreign_keys = ON; PRAGMA cache_size = -512; PRAGMA journal_size_limit = 4194304;",
    )?;
    for (next, step) in (version + 1..).zip(steps) {
        let transaction = database.transaction()?;
        transaction.execute_batch(step)?;
        transaction.pragma_update(None, "user_version", next)?;
        transaction.commit()?;
    }
    Ok(())
}

/// Whether the write may succeed once disk space is freed. An exceeded quota is an I/O error.
pub fn is_disk_full(cause: &rusqlite::Error) -> bool {
    matches!(cause.sqlite_error_code(), Some(DiskFull | SystemIoFailure))
}

pub fn convert_error(path: &Path, cause: rusqlite::Error) -> Error {
    const DISK_FULL_HINT: &str = "Nothing was changed. Free some space, and try again.";
    let name = path.display();
    let error = match (cause.sqlite_error_code(), &cause) {
        (Some(DatabaseCorrupt | NotADatabase), _)
        | (_, rusqlite::Error::FromSqlConversionFailure(..)) => {
            build_corruption_error(path, &cause)
        }
        (Some(DiskFull), _) => Error::disk_full(format!("The disk that contains {name} is full."))
            .with_hint(DISK_FULL_HINT),
        (Some(SystemIoFailure), _) => {
            Error::disk_full(format!("The disk that contains {name} is full or failing: {cause}."))
                .with_hint(DISK_FULL_HINT)
        }
        _ => Error::io(format!("Cannot use the database {name}: {cause}.")),
    };
    error.with_source(cause)
}

fn build_corruption_error(path: &Path, cause: impl std::fmt::Display) -> Error {
    Error::io(format!("The database {} is damaged: {cause}.", path.display())).with_hint(
        "The file was not changed. Restore a backup, or move it away to start with an empty one; \
         your worktrees and branches do not depend on it.",
    )
}
