//! Runs blocking calls on a worker thread.

use crate::error::{Context, ErrorKind, Result};

/// Runs `operation`, such as a git command, off the thread that serves requests.
pub async fn run_blocking<T: Send + 'static>(
    operation: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    tokio::task::spawn_blocking(operation)
        .await
        .context_as(ErrorKind::Internal, "finish a background job")?
}
