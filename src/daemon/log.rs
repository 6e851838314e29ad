//! The daemon's log: two files of bounded size.

use std::io::{self, Write};
use std::path::PathBuf;

use crate::data_dir::DataDir;
use crate::error::{Context, Result};
use crate::platform::fs::open_private_file;

const MAX_FILE_BYTES: u64 = 2 << 20;

struct RotatingLog(PathBuf);

/// Writes are infrequent, so the file is opened for each.
impl Write for &RotatingLog {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        let mut file = open_private_file(&self.0)?;
        if file.metadata()?.len() > MAX_FILE_BYTES {
            std::fs::rename(&self.0, self.0.with_extension("old.log"))?;
        }
        file.write(line)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Redirects warnings and panics to the log, and stderr to /dev/null.
pub fn init_logging(data: &DataDir) -> Result<()> {
    let log = std::sync::Arc::new(RotatingLog(data.get_log_directory().join("daemon.log")));
    tracing_subscriber::fmt().with_writer(log).with_target(false).log_internal_errors(false).init();
    std::panic::set_hook(Box::new(|panic| tracing::error!("{panic}")));
    tracing::info!(
        "natamux {} started with pid {}.",
        env!("CARGO_PKG_VERSION"),
        std::process::id()
    );
    crate::platform::descriptor::discard_stderr().context("close the standard error")
}
