//! The name of a commit or a tree.

use std::ffi::OsStr;
use std::fmt::{self, Display};

use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};

/// A full hash. It contains only hexadecimal digits, so git can never parse it as an option.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct ObjectId(String);

impl ObjectId {
    pub fn as_short_hash(&self) -> &str {
        &self.0[..10]
    }

    pub(super) fn resolve(&self, repo: &git2::Repository) -> Result<git2::Oid> {
        let found = repo.revparse_single(&self.0).map(|object| object.id());
        found.map_err(|_| {
            Error::not_found(format!("The repository no longer has {}.", self.as_short_hash()))
        })
    }
}

impl TryFrom<String> for ObjectId {
    type Error = Error;

    fn try_from(hash: String) -> Result<Self> {
        if matches!(hash.len(), 40 | 64) && hash.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            return Ok(Self(hash));
        }
        Err(Error::invalid_input(format!("{hash:?} is not a git hash.")))
    }
}

impl From<git2::Oid> for ObjectId {
    fn from(oid: git2::Oid) -> Self {
        Self(oid.to_string())
    }
}

impl AsRef<OsStr> for ObjectId {
    fn as_ref(&self) -> &OsStr {
        self.0.as_ref()
    }
}

impl Display for ObjectId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl From<git2::Error> for Error {
    fn from(error: git2::Error) -> Self {
        let message = format!("Cannot read the repository: {}.", error.message());
        Self::new(super::gateway::classify_git_error(error.message()), message).with_source(error)
    }
}
