//! The kinds of the errors that git reports.

use super::Fixture;
use crate::error::ErrorKind;
use crate::git::gateway::Gateway;

#[test]
fn a_failed_command_is_a_git_error() {
    let fixture = Fixture::new();
    let call = Gateway::new(&fixture.root, &fixture.env).prepare_git("cat-file -p missing");
    assert_eq!(call.run().unwrap_err().kind, ErrorKind::Git);
}

#[test]
#[cfg(target_os = "linux")]
fn a_write_to_a_full_device_is_a_disk_full_error() {
    let fixture = Fixture::new();
    // These commands word the error differently.
    for arguments in ["pack-objects --stdout", "rev-parse HEAD"] {
        let full_device = std::fs::File::options().write(true).open("/dev/full").unwrap();
        let call = Gateway::new(&fixture.root, &fixture.env).prepare_git(arguments);
        let error = call.with_output_file(full_device).run().unwrap_err();
        assert_eq!(error.kind, ErrorKind::DiskFull, "{error}");
    }
}
