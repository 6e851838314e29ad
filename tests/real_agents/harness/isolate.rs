//! Reruns a test in a separate process: with an empty environment, not as root, and with only a
//! loopback interface where the system supports that.

use std::env;
use std::fs::{self, File, Permissions};
use std::os::unix::fs::{PermissionsExt, chown, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;

use super::{AgentKind, TestEnvironment};

/// Contains the scratch directory, and so distinguishes the child process from the parent.
const TEST_ROOT_VARIABLE: &str = "NATAMUX_TEST_ROOT";
const SYSTEM_PATH: &str = "/usr/bin:/bin:/usr/sbin:/sbin";
const NOBODY_ID: u32 = 65534;

/// Runs `test` in a new environment. Agents use many resources, so tests that share a cache are
/// serialized.
pub fn run_isolated(test: impl FnOnce(&mut TestEnvironment)) {
    if let Some(root) = env::var_os(TEST_ROOT_VARIABLE) {
        return test(&mut TestEnvironment::new(root.into(), SYSTEM_PATH));
    }
    let default = Path::new(env!("CARGO_TARGET_TMPDIR")).join("agents");
    let cache = env::var_os("NATAMUX_AGENT_CACHE").map_or(default, PathBuf::from);
    fs::create_dir_all(&cache).unwrap();
    let cache = cache.canonicalize().unwrap();
    let lock = File::create(cache.join("lock")).unwrap();
    lock.lock().unwrap();
    AgentKind::ALL.iter().for_each(|kind| kind.install(&cache));

    // Not /tmp, which Codex's sandbox may write to.
    let parent = env::var_os("NATAMUX_AGENT_SCRATCH").unwrap_or("/var/tmp".into());
    let mut scratch = tempfile::Builder::new().prefix("natamux-").tempdir_in(parent).unwrap();
    scratch.disable_cleanup(env::var_os("NATAMUX_AGENT_KEEP").is_some());
    let root = scratch.path().canonicalize().unwrap();
    install_programs(&root);

    let name = std::thread::current().name().expect("a test's thread has its name").to_owned();
    let arguments = build_wrapper_command(&root, &cache);
    let output = Command::new(&arguments[0])
        .args(&arguments[1..])
        .arg(root.join("test"))
        .args([&name, "--exact", "--ignored", "--nocapture"])
        .env_clear()
        .env("PATH", SYSTEM_PATH)
        .env(TEST_ROOT_VARIABLE, &root)
        .current_dir(&root)
        .output()
        .unwrap();
    let combined_output =
        String::from_utf8_lossy(&output.stdout) + String::from_utf8_lossy(&output.stderr);
    println!("In {}:{combined_output}", root.display());
    assert!(
        output.status.success() && combined_output.contains("1 passed"),
        "it failed in isolation"
    );
}

/// Links or copies into `root` the programs that another user may be unable to access.
fn install_programs(root: &Path) {
    fs::set_permissions(root, Permissions::from_mode(0o755)).unwrap();
    fs::create_dir(root.join("bin")).unwrap();
    let link_or_copy = |from: &Path, to: &str| {
        let to = root.join(to);
        fs::hard_link(from, &to).or_else(|_| fs::copy(from, &to).map(drop)).unwrap();
    };
    link_or_copy(&env::current_exe().unwrap(), "test");
    link_or_copy(env!("CARGO_BIN_EXE_natamux").as_ref(), "bin/natamux");
    let node = Command::new("node").args(["-p", "process.execPath"]).output().unwrap().stdout;
    symlink(String::from_utf8_lossy(&node).trim(), root.join("bin/node")).unwrap();
}

/// The arguments before the test's command. They also mount `cache` as `agents` in `root`.
fn build_wrapper_command(root: &Path, cache: &Path) -> Vec<String> {
    let is_root = rustix::process::geteuid().is_root();
    let mut arguments = vec!["env".to_owned()];
    let mut add = |line: String| arguments.extend(shell_words::split(&line).unwrap());

    // When the first process of the namespace exits, all that the test left running are killed.
    let user = if is_root { "" } else { "--map-root-user" };
    let unshare = format!("unshare {user} --net --mount --pid --mount-proc --kill-child");
    let probe = format!("{unshare} ip link set lo up");
    let probe = Command::new("sh").args(["-c", &probe]).env("PATH", SYSTEM_PATH).output().unwrap();
    if probe.status.success() {
        fs::create_dir(root.join("agents")).unwrap();
        let script = r#"ip link set lo up && mount --bind "$0" agents && "$@"; exit $?"#;
        add(format!("{unshare} sh -c {}", shell_words::join([script, cache.to_str().unwrap()])));
        if !is_root {
            add(format!("unshare --map-user={NOBODY_ID} --map-group={NOBODY_ID}"));
        }
    } else {
        println!("No network namespace can be made here, so the agents run without one.");
        symlink(cache, root.join("agents")).unwrap();
    }
    if is_root {
        for directory in [root, &root.join("bin")] {
            chown(directory, Some(NOBODY_ID), Some(NOBODY_ID)).unwrap();
        }
        add(format!("setpriv --reuid={NOBODY_ID} --regid={NOBODY_ID} --clear-groups"));
    }
    arguments
}
