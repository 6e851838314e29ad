//! Thirty agents run workflows while the daemon is killed at random times. `NATAMUX_CHAOS_KILLS`
//! sets the number of kills, and `NATAMUX_CHAOS_SEED` their timing.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use rustix::process::Signal;
use serde_json::json;

use crate::daemon::find_daemon_pid;
use crate::harness::{Agent, State, TestEnvironment, is_running, send_signal, wait_for_value};

const AGENT_COUNT: usize = 30;
/// Upper bounds of a daemon's random lifetime. The long ones let a busy machine make progress.
const MAX_LIFETIMES_MS: [u64; 4] = [100, 1_000, 1_000, 6_000];
const STEPS_PER_TURN: usize = 2;
const WORKFLOW: &str = r#"
[[stage]]
id = "write"
prompt = "Write {{request}}"
checks = ["test -e $NATAMUX_TASK_ID.txt"]

[[stage]]
id = "polish"
prompt = "Polish it"
checks = ["true"]

[[stage]]
id = "review"
by = "person"
"#;

fn read_number(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().unwrap())
}

/// The agent of one task, and what natamux has acknowledged to it.
struct Worker {
    agent: Agent,
    steps: Vec<String>,
    turn_count: usize,
}

impl Worker {
    fn run_turn(&mut self, call: &[&str]) {
        self.agent.replay_hook("UserPromptSubmit");
        for _ in 0..STEPS_PER_TURN {
            let (mut payload, step) = (self.agent.load_payload("PreToolUse"), self.steps.len());
            payload["tool_input"] = json!({"command": format!("step {step}")});
            self.agent.send_hook("PreToolUse", &payload);
            self.steps.push(format!("Bash: step {step}"));
        }
        self.agent.run_successfully(call);
        self.agent.replay_hook("Stop");
        self.turn_count += 1;
    }

    /// The input up to an Enter must be exactly one prompt, which contains `expected`.
    fn expect_prompt(&mut self, expected: &str) {
        let mut typed = self.agent.read_input_until(expected);
        typed += &self.agent.read_input_until(if typed.contains("\x1b[200~") {
            "\x1b[201~\r"
        } else {
            "\r"
        });
        assert!(typed.matches("\x1b[200~").count() <= 1, "{typed:?}");
        assert!(typed.trim_start_matches('\r').starts_with(['\x1b', 'G']), "{typed:?}");
    }
}

fn run_task(env: &TestEnvironment, title: &str) -> usize {
    let id = env.run_successfully(&["new", title, "--workflow", "chaos"]);
    let mut worker =
        Worker { agent: env.wait_for_task_agent(&id), steps: Vec::new(), turn_count: 0 };
    worker.agent.replay_hook("SessionStart");
    worker.run_turn(&["ask", "Shall I?"]);
    env.run_successfully(&["send", &id, "Go ahead"]);
    worker.expect_prompt("Go ahead");
    worker.run_turn(&["done"]);
    worker.expect_prompt("test -e");
    env.write_file(worker.agent.directory.join(format!("{id}.txt")), &id);
    worker.run_turn(&["done"]);
    worker.expect_prompt("Polish it");
    worker.run_turn(&["done"]);
    env.wait_for_state(&id, State::Review);
    assert!(
        is_running(worker.agent.pid) && worker.agent.peek_input().iter().all(|key| *key == b'\r')
    );
    env.run_successfully(&["land", &id]);
    assert_eq!(env.get_task(&id).state, State::Done);

    let steps = env.list_events(&id, "agent.activity");
    let steps =
        Vec::from_iter(steps.iter().map(|step| step.event.data["summary"].as_str().unwrap()));
    assert_eq!(steps, worker.steps, "{id}");
    let once =
        ["task.created", "worktree.created", "agent.launched", "agent.asking", "prompt.queued"];
    let each_turn = ["agent.prompt", "agent.turn-ended"].map(|kind| (kind, worker.turn_count));
    let never = ["prompt.failed", "task.broken"].map(|kind| (kind, 0));
    let events = env.run_successfully(&["events", &id]);
    for (kind, count) in once.map(|kind| (kind, 1)).into_iter().chain(each_turn).chain(never) {
        assert_eq!(
            events.matches(&format!(r#""type":"{kind}""#)).count(),
            count,
            "{kind} in {events}"
        );
    }
    worker.steps.len() + 2 * worker.turn_count + 1
}

/// Returns how long each daemon took to be replaced.
fn kill_daemons(env: &TestEnvironment, kills: u64, mut seed: u64) -> Vec<Duration> {
    let next_daemon = |previous_pid| {
        wait_for_value(
            || find_daemon_pid(env).filter(|pid| *pid != previous_pid),
            || "a daemon".to_owned(),
        )
    };
    let mut pid = next_daemon(0);
    let kill = |_| {
        seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        thread::sleep(Duration::from_millis(
            (seed >> 33) % MAX_LIFETIMES_MS[(seed >> 62) as usize],
        ));
        send_signal(pid, Signal::KILL);
        let killed_at = Instant::now();
        pid = next_daemon(pid);
        killed_at.elapsed()
    };
    (0..kills).map(kill).collect()
}

#[test]
fn no_agent_event_or_task_is_lost() {
    let (kills, seed) =
        (read_number("NATAMUX_CHAOS_KILLS", 8), read_number("NATAMUX_CHAOS_SEED", 1));
    let env = TestEnvironment::new();
    env.write_file("shop/.natamux/workflows/chaos.toml", WORKFLOW);
    env.run_successfully(&["trust", "--yes"]);
    let is_finished = AtomicBool::new(false);
    let run_tasks = || {
        let mut hooks = vec![run_task(&env, "the cart")];
        while !is_finished.load(Ordering::Relaxed) {
            hooks.push(run_task(&env, "the cart"));
        }
        hooks
    };
    let (mut restart_times, hooks) = thread::scope(|scope| {
        let agents = [(); AGENT_COUNT].map(|()| scope.spawn(run_tasks));
        let restart_times = scope.spawn(|| kill_daemons(&env, kills, seed)).join();
        is_finished.store(true, Ordering::Relaxed);
        (restart_times.unwrap(), agents.map(|agent| agent.join().unwrap()).concat())
    });

    let tasks = env.list_tasks();
    let started = std::fs::read_to_string(env.root.join("fake-agents/started")).unwrap();
    assert_eq!([tasks.len(), started.lines().count()], [hooks.len(); 2]);
    assert!(tasks.iter().all(|task| task.state == State::Done));
    let commits = env.run_git(&env.repository, &["log", "--format=%s"]);
    assert_eq!(commits.lines().count(), 1 + tasks.len(), "{commits}");
    restart_times.sort();
    println!(
        "Seed {seed}: {kills} kills, {} tasks, {} hooks. A new daemon served after {:?} (median), {:?} (longest).",
        tasks.len(),
        hooks.iter().sum::<usize>(),
        restart_times[restart_times.len() / 2],
        restart_times[restart_times.len() - 1]
    );
}
