//! The user-facing error type: a kind, a message, an optional hint on how to fix the cause, and the
//! library error that caused it.

use std::fmt::{self, Display};
use std::io;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

pub type Result<T, E = Error> = std::result::Result<T, E>;

type DynError = dyn std::error::Error + Send + Sync;

/// Serialized as `code`. Scripts branch on these names, and docs/cli.md defines them.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ErrorKind {
    NotFound,
    InvalidInput,
    InvalidState,
    Denied,
    Untrusted,
    Unreviewed,
    Conflict,
    CheckFailed,
    /// An agent, a setup command or another program failed, or several tasks did.
    Failed,
    Interrupted,
    Limit,
    Timeout,
    /// Any disk, not only the database's. Includes an exceeded quota.
    DiskFull,
    Io,
    Git,
    /// The daemon or the keeper is not running, or is unreachable.
    Unavailable,
    Protocol,
    Internal,
    /// Deserialized from a version that wrote no code, or a code that this version lacks.
    #[default]
    #[serde(other)]
    Unknown,
}

impl ErrorKind {
    /// The kind that the first specific error in the source chain of `cause` implies, else `Io`.
    pub fn from_cause(cause: &(dyn std::error::Error + 'static)) -> Self {
        if let Some(error) = cause.downcast_ref::<Error>() {
            return error.kind;
        }
        let io_error = cause.downcast_ref::<io::Error>();
        match io_error.map(io::Error::kind) {
            Some(io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded) => Self::DiskFull,
            Some(io::ErrorKind::TimedOut) => Self::Timeout,
            // `io::Error::source` skips the error that it wraps.
            _ => match io_error.and_then(io::Error::get_ref) {
                Some(wrapped) => Self::from_cause(wrapped),
                None => cause.source().map_or(Self::Io, Self::from_cause),
            },
        }
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Error {
    #[serde(default, rename = "code")]
    pub kind: ErrorKind,
    pub message: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hint: Option<String>,
    #[serde(skip)]
    pub(crate) source: Option<Arc<DynError>>,
}

macro_rules! define_constructors {
    ($($name:ident => $kind:ident,)*) => {$(
        pub fn $name(message: impl Into<String>) -> Self {
            Self::new(ErrorKind::$kind, message)
        }
    )*};
}

impl Error {
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), hint: None, source: None }
    }

    define_constructors! {
        not_found => NotFound,
        invalid_input => InvalidInput,
        invalid_state => InvalidState,
        denied => Denied,
        untrusted => Untrusted,
        unreviewed => Unreviewed,
        conflict => Conflict,
        check_failed => CheckFailed,
        failed => Failed,
        interrupted => Interrupted,
        limit => Limit,
        timeout => Timeout,
        disk_full => DiskFull,
        io => Io,
        git => Git,
        unavailable => Unavailable,
        protocol => Protocol,
        internal => Internal,
    }

    #[must_use]
    pub fn with_hint(self, hint: impl Into<String>) -> Self {
        Self { hint: Some(hint.into()), ..self }
    }

    #[must_use]
    pub fn with_source(self, source: impl Into<Box<DynError>>) -> Self {
        Self { source: Some(Arc::from(source.into())), ..self }
    }
}

/// Ignores `source`, so that an error equals its stored copy.
impl PartialEq for Error {
    fn eq(&self, other: &Self) -> bool {
        (self.kind, &self.message, &self.hint) == (other.kind, &other.message, &other.hint)
    }
}

impl Eq for Error {}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)?;
        match &self.hint {
            Some(hint) => write!(f, "\nHint: {hint}"),
            None => Ok(()),
        }
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        Some(self.source.as_deref()?)
    }
}

/// Converts a library's error to an [`Error`] with the message "Cannot `action`: cause".
pub trait Context<T>: Sized {
    /// Derives the kind with [`ErrorKind::from_cause`].
    fn context(self, action: impl Display) -> Result<T>;

    /// For a cause that is not an I/O error, such as a parser's.
    fn context_as(self, kind: ErrorKind, action: impl Display) -> Result<T> {
        self.context(action).map_err(|error| Error { kind, ..error })
    }
}

impl<T, E: Into<Box<DynError>>> Context<T> for std::result::Result<T, E> {
    fn context(self, action: impl Display) -> Result<T> {
        self.map_err(|cause| {
            let cause: Box<DynError> = cause.into();
            Error::new(ErrorKind::from_cause(&*cause), format!("Cannot {action}: {cause}"))
                .with_source(cause)
        })
    }
}

#[cfg(test)]
mod tests {
    use std::error::Error as _;

    use serde_json::json;

    use super::*;

    fn add_context(cause: impl Into<Box<DynError>>) -> Error {
        Err::<(), _>(cause).context("write a file").unwrap_err()
    }

    #[test]
    fn context_derives_the_kind_from_the_source_chain() {
        for (io_kind, expected) in [
            (io::ErrorKind::StorageFull, ErrorKind::DiskFull),
            (io::ErrorKind::QuotaExceeded, ErrorKind::DiskFull),
            (io::ErrorKind::TimedOut, ErrorKind::Timeout),
            (io::ErrorKind::NotFound, ErrorKind::Io),
        ] {
            let create_cause = || io::Error::from(io_kind);
            assert_eq!(add_context(create_cause()).kind, expected);
            assert_eq!(add_context(io::Error::other(create_cause())).kind, expected);
            let persist_error = tempfile::PathPersistError {
                error: create_cause(),
                path: tempfile::NamedTempFile::new().unwrap().into_temp_path(),
            };
            assert_eq!(add_context(persist_error).kind, expected);
        }
        assert_eq!(add_context(Error::denied("Denied.")).kind, ErrorKind::Denied);
    }

    #[test]
    fn the_source_is_kept_but_not_serialized() {
        let error = add_context(io::Error::new(io::ErrorKind::StorageFull, "full"));
        let source = error.source().unwrap().downcast_ref::<io::Error>().unwrap();
        assert_eq!(source.kind(), io::ErrorKind::StorageFull);
        let stored = serde_json::to_value(&error).unwrap();
        assert_eq!(stored, json!({ "code": "disk-full", "message": "Cannot write a file: full" }));
        assert_eq!(serde_json::from_value::<Error>(stored).unwrap(), error);
    }

    #[test]
    fn a_missing_or_unrecognized_code_is_unknown() {
        for text in [r#"{"message":"No."}"#, r#"{"code":"from-a-newer-version","message":"No."}"#] {
            let error: Error = serde_json::from_str(text).unwrap();
            assert_eq!(error, Error::new(ErrorKind::Unknown, "No."));
        }
    }

    #[test]
    fn every_documented_code_survives_a_round_trip() {
        let (_, section) = include_str!("../docs/cli.md").split_once("\n## Errors\n").unwrap();
        let rows = section.lines().take_while(|line| !line.starts_with("## "));
        let codes = Vec::from_iter(rows.filter_map(|row| row.strip_prefix("| `")?.split_once('`')));
        assert_eq!(codes.len(), ErrorKind::Unknown as usize + 1);
        for (code, _) in codes {
            let kind: ErrorKind = serde_json::from_value(json!(code)).unwrap();
            assert_eq!(json!(kind), code);
        }
    }
}
