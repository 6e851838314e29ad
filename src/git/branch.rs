//! Names of branches.

use crate::error::{Error, Result};
use crate::text::truncate_text;

const MAX_SLUG_LENGTH: usize = 32;

/// The first words of `title` in lower-case ASCII, valid in a branch or directory name. Never
/// empty.
pub fn slugify(title: &str) -> String {
    let mut slug = String::new();
    let ascii = deunicode::deunicode(&truncate_text(title, 1000)).replace('\'', "").to_lowercase();
    for word in ascii.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()) {
        if slug.is_empty() {
            slug.extend(word.chars().take(MAX_SLUG_LENGTH));
        } else if slug.len() + word.len() < MAX_SLUG_LENGTH {
            slug.extend(["-", word]);
        } else {
            break;
        }
    }
    if slug.is_empty() { "task".to_owned() } else { slug }
}

/// The full name of a local branch.
pub(super) fn get_reference_name(branch: &str) -> Result<String> {
    let name = format!("refs/heads/{branch}");
    if branch.starts_with('-') || branch.contains('\0') || !git2::Reference::is_valid_name(&name) {
        return Err(Error::invalid_input(format!("{branch:?} is not a valid name for a branch.")));
    }
    Ok(name)
}

pub(super) fn get_tip(repo: &git2::Repository, branch: &str) -> Result<git2::Oid> {
    let result = repo.refname_to_id(&get_reference_name(branch)?);
    result.map_err(|_| Error::not_found(format!("The branch {branch} no longer exists.")))
}

/// None if `branch` does not exist.
pub(super) fn find_tip(repo: &git2::Repository, branch: &str) -> Result<Option<git2::Oid>> {
    match repo.refname_to_id(&get_reference_name(branch)?) {
        Err(error) if error.code() == git2::ErrorCode::NotFound => Ok(None),
        result => Ok(Some(result?)),
    }
}

/// The branch that is checked out, unless HEAD is detached.
pub(super) fn get_current_branch(repo: &git2::Repository) -> Option<String> {
    Some(repo.head().ok()?.name().ok()?.strip_prefix("refs/heads/")?.to_owned())
}
