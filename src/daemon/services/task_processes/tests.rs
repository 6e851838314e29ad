use super::classification::Class::*;
use super::*;

const DAEMON: u32 = 10;
const KEEPER: u32 = 11;
const SHELL: u32 = 20;
const USER: &str = "NATAMUX_DATA_DIR=/data NATAMUX_TASK_ID=T-0001 SHELL=/bin/bash";
const AGENT: &str = "NATAMUX_DATA_DIR=/data NATAMUX_TASK_ID=T-0001 NATAMUX_RUN=abc";
const SETUP: &str = "NATAMUX_DATA_DIR=/data NATAMUX_TASK_ID=T-0001 NATAMUX_RUN=checks";
const HOOK: &str = "NATAMUX_DATA_DIR=/data NATAMUX_TASK_ID=T-0001 NATAMUX_RUN=git";

/// A process group leader. `pid` is also its start time.
fn build_process(
    [pid, parent_pid, session_id]: [u32; 3],
    command: &str,
    environment: &'static str,
) -> ProcessInfo {
    let arguments: Vec<_> = command.split(' ').map(str::to_owned).collect();
    let pairs = environment.split(' ').filter_map(|pair| pair.split_once('='));
    ProcessInfo {
        pid,
        parent_pid: Some(parent_pid),
        group_id: Some(pid),
        session_id: Some(session_id),
        start_time: pid.into(),
        name: arguments[0].clone(),
        arguments,
        variables: pairs.map(|(name, value)| (name, value.into())).collect(),
    }
}

fn build_scope() -> Scope {
    Scope {
        data_directory: "/data".into(),
        task_id: "T-0001".into(),
        daemon_pid: DAEMON,
        keeper_pid: KEEPER,
        skips_git: false,
    }
}

/// The daemon and the keeper have inherited an agent's variables, and run under tmux.
#[track_caller]
fn assert_classes(scope: &Scope, previous: &Classes, rows: &[(ProcessInfo, Option<Class>)]) {
    let mut expected = vec![
        (build_process([5, 1, 5], "tmux", ""), None),
        (build_process([DAEMON, 5, DAEMON], "natamux daemon run", AGENT), None),
        (build_process([KEEPER, DAEMON, KEEPER], "natamux keeper", AGENT), None),
    ];
    expected.extend_from_slice(rows);
    let processes: Vec<_> = expected.iter().map(|(process, _)| process.clone()).collect();
    let classes = classify(&processes, scope, previous);
    for (process, class) in expected {
        assert_eq!(classes.get(&classification::get_key(&process)).copied(), class, "{process:?}");
    }
}

#[test]
fn processes_are_classified_by_origin_and_session() {
    let dash = "NATAMUX_DATA_DIR=/data NATAMUX_TASK_ID=T-0001 SHELL=/bin/dash";
    let subshell_child = build_process([38, 1, 19], "editor", dash);
    let rows = [
        (build_process([SHELL, KEEPER, SHELL], "bash", USER), Some(UserInTerminal)),
        (build_process([30, SHELL, SHELL], "agent", AGENT), Some(OwnedInTerminal)),
        (build_process([31, 30, 31], "server", AGENT), Some(Owned)),
        (build_process([32, 31, 31], "worker", ""), Some(Owned)),
        (build_process([33, 1, DAEMON], "server", SETUP), Some(Owned)),
        (build_process([34, 1, 34], "editor", USER), Some(UserDetached)),
        (build_process([35, 1, 19], "job", USER), Some(UserInTerminal)),
        (build_process([36, 1, 19], "job", dash), Some(UserShellJob)),
        (ProcessInfo { group_id: Some(37), ..subshell_child }, Some(UserInTerminal)),
        // The shell of an earlier keeper.
        (build_process([8, 1, 8], "bash", USER), Some(UserInTerminal)),
    ];
    assert_classes(&build_scope(), &Classes::new(), &rows);
}

#[test]
fn other_tasks_data_directories_and_the_client_are_excluded() {
    let other_task = "NATAMUX_DATA_DIR=/data NATAMUX_TASK_ID=T-0002 NATAMUX_RUN=abc";
    let other_directory = "NATAMUX_DATA_DIR=/other NATAMUX_TASK_ID=T-0001 NATAMUX_RUN=abc";
    let rows = [
        (build_process([30, 1, 30], "agent", AGENT), Some(Owned)),
        (build_process([31, 30, 30], "server", other_task), None),
        (build_process([32, 31, 30], "worker", ""), None),
        (build_process([33, 30, 30], "server", other_directory), None),
        (build_process([34, 30, 30], "server", "NATAMUX_DATA_DIR=/other"), None),
        (build_process([35, 1, 35], "natamux keeper", other_directory), None),
        (build_process([36, DAEMON, DAEMON], "git status", AGENT), None),
        (build_process([37, 1, 19], "natamux remove 1", USER), None),
        (build_process([38, 1, 38], "unrelated", "NATAMUX_DATA_DIR=/data"), None),
    ];
    assert_classes(&build_scope(), &Classes::new(), &rows);
}

#[test]
fn shared_servers_and_their_descendants_are_recognized() {
    for command in [
        "tmux new",
        "ssh-agent",
        "gpg-agent --daemon",
        "ssh /tmp/control [mux]",
        "git fsmonitor--daemon run",
        "git credential-cache--daemon /socket",
        "natamux daemon run",
    ] {
        let rows = [
            (build_process([30, 1, 30], command, AGENT), Some(Shared)),
            (build_process([31, 30, 31], "child", AGENT), Some(Shared)),
        ];
        assert_classes(&build_scope(), &Classes::new(), &rows);
    }
    let in_tmux = "NATAMUX_DATA_DIR=/data NATAMUX_TASK_ID=T-0001 NATAMUX_RUN=abc TMUX=/socket";
    let nested = "NATAMUX_DATA_DIR=/other NATAMUX_LAUNCH_DIR=/data NATAMUX_TASK_ID=T-0001";
    let rows = [
        (build_process([30, 1, 30], "orphan", in_tmux), Some(Shared)),
        (build_process([31, 1, 31], "natamux keeper", nested), Some(Shared)),
        (build_process([32, 1, 19], "tmux attach", AGENT), Some(OwnedInTerminal)),
        (build_process([33, 1, 33], "ssh host", AGENT), Some(Owned)),
        (build_process([34, 1, 34], "git fetch", AGENT), Some(Owned)),
    ];
    assert_classes(&build_scope(), &Classes::new(), &rows);
}

#[test]
fn an_unmarked_orphan_keeps_its_class_unless_its_pid_was_reused() {
    let previous = Classes::from([((30, 30), Owned), ((31, 7), Owned)]);
    let rows = [
        (build_process([30, 1, 29], "worker", ""), Some(Owned)),
        (build_process([31, 1, 31], "unrelated", ""), None),
    ];
    assert_classes(&build_scope(), &previous, &rows);
}

#[test]
fn cancellation_includes_hooks_but_not_the_checkout() {
    let rows = [
        (build_process([30, DAEMON, DAEMON], "git worktree add", HOOK), None),
        (build_process([31, 30, DAEMON], "git reset", HOOK), None),
        (build_process([32, 30, DAEMON], "post-checkout", HOOK), Some(Owned)),
        (build_process([33, 32, DAEMON], "git fetch", HOOK), Some(Owned)),
    ];
    assert_classes(&Scope { skips_git: true, ..build_scope() }, &Classes::new(), &rows);
}

#[test]
fn signals_escalate_only_for_owned_processes() {
    let list_signals = |class| {
        [Duration::ZERO, MAX_POLL_INTERVAL, HANGUP_TIMEOUT, TERMINATE_TIMEOUT]
            .map(|elapsed| select_signal(class, elapsed, elapsed.is_zero()))
    };
    let [hangup, terminate, kill] = [Signal::Hangup, Signal::Terminate, Signal::Kill].map(Some);
    assert_eq!(list_signals(Owned), [terminate, None, terminate, kill]);
    assert_eq!(list_signals(OwnedInTerminal), [None, None, terminate, kill]);
    assert_eq!(list_signals(UserShellJob), [None, None, hangup, hangup]);
    for class in [UserInTerminal, UserDetached, Shared] {
        assert_eq!(list_signals(class), [None; 4]);
    }
}

#[test]
fn only_the_root_of_a_remaining_tree_is_named() {
    let remaining = [build_process([30, 1, 30], "tmux", ""), build_process([31, 30, 31], "sh", "")];
    assert_eq!(describe_remaining(&remaining).unwrap(), "Left running: tmux (pid 30).");
    assert_eq!(describe_remaining(&[]), None);
}
