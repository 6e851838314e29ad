use std::ffi::OsString;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::time::{Duration, Instant};
use std::{env, fs, io, thread};

use rustix::process::{Pid, Signal, getsid, kill_process, test_kill_process};
use tempfile::TempDir;

use super::*;
use crate::terminal::Size;

const SIZE: Size = Size { cols: 80, rows: 24 };
const DIRECTORY_VARIABLE: &str = "KEEPER_TEST_DIRECTORY";

/// A directory with a `program` script. As the keeper, it runs this test binary with a low
/// descriptor limit and an ignored signal. As the daemon, it logs its arguments and fails.
struct Fixture {
    directory: TempDir,
    paths: KeeperPaths,
}

fn build_paths(directory: &Path) -> KeeperPaths {
    let data = directory.join("data");
    KeeperPaths { socket: data.join("s"), lock: data.join("l"), program: directory.join("program") }
}

impl Fixture {
    fn new() -> Self {
        let directory = TempDir::new().unwrap();
        let paths = build_paths(directory.path());
        fs::create_dir(directory.path().join("data")).unwrap();
        let script = format!(
            "#!/bin/sh\nexport {DIRECTORY_VARIABLE}=\"${{0%/*}}\"\n\
             [ \"$1\" = keeper ] || {{ echo \"$*\" >>\"$0.log\"; exit 1; }}\n\
             trap '' USR1; ulimit -Sn 100\n\
             exec {} --exact keeper::tests::concurrent_connects_start_one_keeper_in_a_new_session\n",
            shell_words::quote(env::current_exe().unwrap().to_str().unwrap())
        );
        // If this process wrote the file, another test's fork could inherit it and cause `ETXTBSY`.
        let write = ["-c", "printf %s \"$1\" >\"$0\"; chmod +x \"$0\""];
        let status = Command::new("sh").args(write).arg(&paths.program).arg(script).status();
        assert!(status.unwrap().success());
        Self { directory, paths }
    }

    fn connect_client(&self) -> KeeperClient {
        KeeperClient::connect(&self.paths).unwrap()
    }

    fn read_daemon_log(&self) -> String {
        fs::read_to_string(self.directory.path().join("program.log")).unwrap_or_default()
    }
}

#[track_caller]
fn wait_until(mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(30);
    while !condition() {
        assert!(Instant::now() < deadline, "timed out");
        thread::sleep(Duration::from_millis(2));
    }
}

fn to_pid(raw: u32) -> Pid {
    Pid::from_raw(raw.cast_signed()).unwrap()
}

fn has_exited(raw: u32) -> bool {
    test_kill_process(to_pid(raw)).is_err()
}

fn spawn_shell(client: &mut KeeperClient, key: &str, script: &str) -> PtyHandle {
    let argv = ["sh", "-c", script].map(OsString::from).into();
    let env = vec![("PATH".into(), env::var_os("PATH").unwrap()), ("A".into(), "b c".into())];
    client.spawn_terminal(key, argv, Path::new("/"), env, SIZE).unwrap()
}

/// Returns the PTY's output until it contains `marker` or the PTY closes.
#[track_caller]
fn read_until(handle: &PtyHandle, marker: &str) -> String {
    let (mut text, mut buffer) = (String::new(), [0; 1024]);
    wait_until(|| match handle.pty.read(&mut buffer) {
        Ok(len) => {
            text += &String::from_utf8_lossy(&buffer[..len]).replace('\r', "");
            len == 0 || text.contains(marker)
        }
        Err(error) => error.kind() != io::ErrorKind::WouldBlock,
    });
    text
}

#[track_caller]
fn assert_alive(handle: &PtyHandle) {
    handle.pty.write(b"ping\n").unwrap();
    assert_eq!(read_until(handle, "ping\nping\n"), "ping\nping\n");
}

#[test]
fn concurrent_connects_start_one_keeper_in_a_new_session() {
    if let Some(directory) = env::var_os(DIRECTORY_VARIABLE) {
        return run_keeper(build_paths(directory.as_ref())).unwrap();
    }
    let fixture = Fixture::new();
    drop(UnixListener::bind(&fixture.paths.socket).unwrap());
    let [mut first, second] = thread::scope(|scope| {
        [(); 2]
            .map(|()| scope.spawn(|| fixture.connect_client()))
            .map(|client| client.join().unwrap())
    });
    assert_eq!(first.pid(), second.pid());
    assert_eq!(getsid(Some(to_pid(first.pid()))), Ok(to_pid(first.pid())));
    assert_eq!(fs::metadata(&fixture.paths.socket).unwrap().permissions().mode() & 0o77, 0);
    first.stop_keeper().unwrap();
    wait_until(|| has_exited(second.pid()));
    assert!(!fixture.paths.socket.exists());
    assert_eq!(fixture.read_daemon_log(), "");
}

#[test]
fn connect_kills_its_spawned_keeper_if_another_replies_first() {
    let fixture = Fixture::new();
    let directory = fixture.directory.path();
    // This program never acquires the lock, like a keeper that is slow to start.
    let program = directory.join("slow");
    let script = "#!/bin/sh\necho $$ >\"$0.pid\"\nexec sleep 60\n";
    let write = ["-c", "printf %s \"$1\" >\"$0\"; chmod +x \"$0\""];
    assert!(Command::new("sh").args(write).arg(&program).arg(script).status().unwrap().success());
    let slow_paths = KeeperPaths { program, ..fixture.paths.clone() };
    let connecting = thread::spawn(move || KeeperClient::connect(&slow_paths).unwrap());
    let read_pid = || fs::read_to_string(directory.join("slow.pid")).ok()?.trim().parse().ok();
    wait_until(|| read_pid().is_some());
    let mut client = fixture.connect_client();
    let other_client = connecting.join().unwrap();
    let is_candidate_gone = has_exited(read_pid().unwrap());
    client.stop_keeper().unwrap();
    assert_eq!(other_client.pid(), client.pid());
    assert!(is_candidate_gone);
}

#[test]
fn spawn_applies_environment_directory_size_and_default_signals() {
    let fixture = Fixture::new();
    let mut client = fixture.connect_client();
    let script = "echo $A$KEEPER_TEST_DIRECTORY; pwd; stty size; kill -USR1 $$; echo ignored";
    let handle = spawn_shell(&mut client, "a", script);
    assert_eq!(read_until(&handle, "ignored"), "b c\n/\n24 80\n");
    wait_until(|| has_exited(handle.pid));
    client.stop_keeper().unwrap();
}

#[test]
fn spawn_error_includes_the_cause() {
    let fixture = Fixture::new();
    let mut client = fixture.connect_client();
    spawn_shell(&mut client, "taken", "cat");
    for (key, program, cwd, cause) in [
        ("a", "/bin/sh", "/no/such/directory", "/no/such/directory"),
        ("a", "/bin/sh", "/dev/null", "/dev/null"),
        ("a", "no-such-program", "/", "no-such-program"),
        ("taken", "/bin/sh", "/", "already open"),
    ] {
        let error = client
            .spawn_terminal(key, vec![program.into()], cwd.as_ref(), vec![], SIZE)
            .unwrap_err();
        assert!(error.message.contains(cause), "{error}");
    }
    assert_eq!(client.list_terminals().unwrap().len(), 1);
    client.stop_keeper().unwrap();
}

#[test]
fn terminal_count_can_exceed_the_inherited_descriptor_limit() {
    let fixture = Fixture::new();
    let mut client = fixture.connect_client();
    client.set_spawn_config(&fixture.paths.program, Some(100)).unwrap();
    for index in 0..120 {
        spawn_shell(&mut client, &index.to_string(), ":");
    }
    assert_eq!(read_until(&spawn_shell(&mut client, "last", "ulimit -Sn"), "\n"), "100\n");
    client.stop_keeper().unwrap();
}

#[test]
fn terminals_and_blobs_persist_across_daemon_restart() {
    let fixture = Fixture::new();
    let mut client = fixture.connect_client();
    let first = spawn_shell(&mut client, "a", "exec cat").pid;
    client.set_blob("env", vec![0xff; 1 << 16]).unwrap();
    drop(client);
    wait_until(|| fixture.read_daemon_log().starts_with("daemon run\ndaemon run\n"));

    let _idle_connection = UnixStream::connect(&fixture.paths.socket).unwrap();
    let mut client = fixture.connect_client();
    let handle = client.list_terminals().unwrap().remove(0);
    assert_eq!(
        (&*handle.key, handle.pid, handle.pty.get_foreground_group()),
        ("a", first, Some(first))
    );
    assert_alive(&handle);
    assert_eq!(client.get_blob("env").unwrap(), Some(vec![0xff; 1 << 16]));
    client.remove_blob("env").unwrap();
    assert_eq!(client.get_blob("env").unwrap(), None);
    client.stop_keeper().unwrap();
    assert!(has_exited(first));
}

#[test]
fn a_new_keeper_adopts_the_terminals_of_a_killed_one() {
    let fixture = Fixture::new();
    let mut client = fixture.connect_client();
    let handle = spawn_shell(&mut client, "a", "exec cat");
    kill_process(to_pid(client.pid()), Signal::KILL).unwrap();
    assert_eq!(rustix::io::read(&client, &mut [0]), Ok(0));

    let mut client = fixture.connect_client();
    client.adopt_terminal(&handle).unwrap();
    drop(handle);
    let handle = client.list_terminals().unwrap().remove(0);
    assert_alive(&handle);
    client.stop_keeper().unwrap();
    assert_eq!(read_until(&handle, "\n"), "");
}

#[test]
fn program_that_ignores_sighup_is_killed() {
    let fixture = Fixture::new();
    let mut client = fixture.connect_client();
    let handle = spawn_shell(&mut client, "a", "trap '' HUP; echo ready; exec sleep 600");
    read_until(&handle, "ready");
    client.close_terminal("a").unwrap();
    assert!(client.list_terminals().unwrap().is_empty());
    wait_until(|| has_exited(handle.pid));
    client.stop_keeper().unwrap();
}

#[test]
fn keeper_exits_when_data_directory_is_deleted() {
    let fixture = Fixture::new();
    let mut client = fixture.connect_client();
    let (keeper, handle) = (client.pid(), spawn_shell(&mut client, "a", "exec cat"));
    fs::remove_dir_all(fixture.directory.path().join("data")).unwrap();
    drop(client);
    wait_until(|| has_exited(keeper) && has_exited(handle.pid));
    assert_eq!(fixture.read_daemon_log(), "");
}

#[test]
fn connect_sends_no_request_on_protocol_version_mismatch() {
    let fixture = Fixture::new();
    let listener = UnixListener::bind(&fixture.paths.socket).unwrap();
    let keeper = thread::spawn(move || {
        let (socket, _) = listener.accept().unwrap();
        wire::send_message(&socket, &wire::Handshake { version: 99, pid: 7 }, None).unwrap();
        io::read_to_string(socket).unwrap()
    });
    assert!(KeeperClient::connect(&fixture.paths).unwrap_err().message.contains("protocol 99"));
    assert_eq!(keeper.join().unwrap(), "");
}

#[test]
fn repaint_request_sends_sigwinch_and_restores_the_size() {
    let fixture = Fixture::new();
    let mut client = fixture.connect_client();
    let handle = spawn_shell(
        &mut client,
        "a",
        "trap 'echo resized' WINCH; echo ready; while :; do sleep 0.05; done",
    );
    read_until(&handle, "ready");
    handle.pty.force_repaint().unwrap();
    handle.pty.force_repaint().unwrap();
    assert!(read_until(&handle, "resized").contains("resized"));
    wait_until(|| rustix::termios::tcgetwinsize(&handle.pty).unwrap().ws_col == SIZE.cols);
    client.stop_keeper().unwrap();
}
