//! Resource usage stays bounded, as measured by counters and conditions.

use crate::harness::{TestEnvironment, wait_until};

#[test]
fn input_is_handled_while_git_hangs() {
    let env = TestEnvironment::new();
    let mut client = env.attach_client(120, 30, &["attach", &env.create_plain_shell()]);
    let hanging = env.root.join("hanging");
    env.install_program(
        "git",
        &format!("touch {0}; while [ -e {0} ]; do sleep 0.05; done; exit 1", hanging.display()),
    );
    let mut new = env.build_command("natamux").args(["new", "Stuck"]).spawn().unwrap();
    wait_until("git to hang", || hanging.exists());
    client.send_keys("echo $((6 * 7))x\r");
    client.wait_for_text("42x");
    assert_eq!((env.list_tasks().len(), new.try_wait().unwrap()), (2, None));
    wait_until("git to give up", || {
        let _ = std::fs::remove_file(&hanging);
        new.try_wait().unwrap().is_some()
    });
}

#[test]
fn output_in_thirty_hidden_terminals_draws_no_frame() {
    let env = TestEnvironment::new();
    let visible = env.create_plain_shell();
    let hidden = Vec::from_iter((0..30).map(|_| env.create_plain_shell()));
    let client = env.attach_client(120, 30, &["attach", &visible]);
    client.wait_for_text("$ ");
    let frames = || env.get_daemon_status().unwrap().frames;
    let (before, started_at) = (frames(), std::time::Instant::now());
    for id in &hidden {
        env.run_successfully(&["send", id, "seq 2000"]);
    }
    hidden.iter().for_each(|id| drop(env.wait_for_output(id, "\n1999")));
    // The ages in the side panes update, and the visible shell may still print.
    let allowed = 5 + started_at.elapsed().as_secs();
    assert!(frames() - before <= allowed, "{} frames", frames() - before);
}

#[cfg(target_os = "linux")]
mod kernel_counters {
    use std::fs;
    use std::io::Write;
    use std::os::fd::AsFd;
    use std::os::unix::net::UnixStream;

    use serde_json::json;

    use super::*;

    fn read_counter(pid: u32, file: &str, name: &str) -> u64 {
        let text = fs::read_to_string(format!("/proc/{pid}/{file}")).unwrap();
        text.split_once(name).unwrap().1.split_whitespace().next().unwrap().parse().unwrap()
    }

    /// Half of the clients disconnect directly after their request, and half after the first
    /// output.
    fn attach_and_disconnect(env: &TestEnvironment, client_count: usize) {
        let size = json!({"cols": 40, "rows": 10});
        let attach =
            json!({"version": 1, "request": {"type": "attach", "size": size, "folder": "/"}});
        for index in 0..client_count {
            let (mut screen, terminal) = UnixStream::pair().unwrap();
            let stream = UnixStream::connect(env.get_socket_path()).unwrap();
            let line = format!("{attach}\n");
            natamux::platform::ipc::send_with_descriptors(
                &stream,
                line.as_bytes(),
                &[terminal.as_fd()],
            )
            .unwrap();
            if index % 2 == 1 {
                std::io::Read::read_exact(&mut screen, &mut [0; 300]).unwrap();
            }
            let wait = r#"{"version":1,"request":{"type":"wait","task":"1","states":["done"]}}"#;
            writeln!(UnixStream::connect(env.get_socket_path()).unwrap(), "{wait}").unwrap();
        }
        wait_until("all to have left", || env.get_daemon_status().unwrap().clients == 0);
    }

    #[test]
    fn a_thousand_attaches_leave_threads_descriptors_and_memory_flat() {
        let env = TestEnvironment::new();
        env.create_plain_shell();
        let pid = env.get_daemon_status().unwrap().pid;
        let measure_usage = || {
            let descriptors = fs::read_dir(format!("/proc/{pid}/fd")).unwrap().count() as u64;
            [
                read_counter(pid, "status", "Threads:"),
                descriptors,
                read_counter(pid, "status", "RssAnon:"),
            ]
        };
        attach_and_disconnect(&env, 100);
        let [threads, descriptors, kilobytes] = measure_usage();
        attach_and_disconnect(&env, 1_000);
        let is_flat =
            |[t, d, k]: [u64; 3]| t <= threads && d <= descriptors && k < kilobytes + 1_000;
        let after = crate::harness::wait_for_value(
            || Some(measure_usage()).filter(|usage| is_flat(*usage)),
            || format!("{:?}", measure_usage()),
        );
        println!(
            "Threads, descriptors, kB: {:?}, then {after:?}",
            [threads, descriptors, kilobytes]
        );
    }

    #[test]
    fn a_hook_does_not_reread_a_gigabyte_transcript() {
        let env = TestEnvironment::new();
        let (id, agent) = env.start_agent_task("Fix the cart");
        let path = env.write_file("transcript.jsonl", "");
        let mut transcript = fs::File::options().append(true).open(&path).unwrap();
        transcript.set_len(1 << 30).unwrap();
        let mut payload = agent.load_payload("PreToolUse-edit");
        payload["transcript_path"] = json!(path);
        let mut append_usage = |message: u64| {
            let usage = json!({"input_tokens": 1, "output_tokens": 1});
            let line = json!({"type": "assistant", "message": {"id": message.to_string(), "usage": usage}});
            writeln!(transcript, "\n{line}").unwrap();
            agent.send_hook("PreToolUse", &payload);
            env.wait_for_task(&id, |task| task.usage.output_tokens == message);
        };
        append_usage(1);
        let pid = env.get_daemon_status().unwrap().pid;
        let before = read_counter(pid, "io", "rchar:");
        (2..12).for_each(append_usage);
        assert!(read_counter(pid, "io", "rchar:") - before < 10 << 20);
    }
}
