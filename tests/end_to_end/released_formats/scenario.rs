//! The commands that create the sample's tasks. They cause every type of event.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use serde_json::{Value, json};

use super::archive::read_entries;
use super::json::{read_events, run_json_command, wait_for_task};
use crate::harness::{Agent, TestEnvironment, expect_success, wait_for_value, wait_until};
use crate::phases::{ARCHITECTURE, PLAN_FILE};
use crate::workflows::{FAILING_REVIEW, PASSING_REVIEW};

pub const CANCELLED: &str = "T-0001";
pub const PHASES: &str = "T-0002";
pub const READY: &str = "T-0003";
pub const LANDED: &str = "T-0004";
pub const PULL_REQUEST: &str = "T-0005";
pub const REVIEW: &str = "T-0006";
pub const STUCK: &str = "T-0007";
pub const FAILED_AGENT: &str = "T-0008";
pub const FAILED_SETUP: &str = "T-0009";
pub const UNTRUSTED: &str = "T-0010";
pub const SPLITS: &str = "T-0011";
pub const REMOVED_SHELL: &str = "T-0012";
pub const REMOVED_AGENT: &str = "T-0013";
pub const QUEUED_PROMPT: &str = "T-0014";
pub const SPOOLED_HOOKS: &str = "T-0015";
pub const DRAFT: &str = "T-0016";
pub const COMPETING_DRAFT: &str = "T-0017";
pub const NO_WORKTREE: &str = "T-0018";

pub const QUEUED_TEXT: &str = "Also add a test";
pub const SPOOLED_MESSAGE: &str = "Finished while no daemon ran.";
pub const REVIEW_FILE: &str = "07_review/review_logic.yaml";
pub const SUMMARY_FILE: &str = "08_completion/summary.md";

const PLAN: &str = "plan_overview: Sum in cents.
groups: [{group_id: all, mode: serial, plans: [{index: 1}, {index: 2}]}]
subplans: [{index: 1, title: Types}, {index: 2, title: Sums}]
";
const CREATE_REPOSITORIES: &str = r#"rm -r .git/hooks; mkdir -p .natamux .claude
printf '%s\n' "checks = ['test ! -e broken']" "setup = 'test ! -e ~/fail-setup'" \
    "copy = ['.env']" >.natamux/config.toml
printf '%s\n' '{"hooks":{"Stop":[{"hooks":[{"type":"command","command":"true\ntrue"}]}]},' \
    '"permissions":{"allow":["Bash(ls)"]}}' >.claude/settings.json
echo '{"mcpServers":{"catalog":{"command":"true","args":["--quiet"]}}}' >.mcp.json
printf '.env\n*.local\n' >.gitignore; echo MODE=test >.env
for name in deleted renamed staged-deletion; do echo "To be $name" >$name.txt; done
git add .; git commit -qm Configure
git clone -q --bare . ../remote; git remote add origin ~/../remote
git init -q --template= ../untrusted; cd ../untrusted; mkdir .natamux
echo "setup = 'true'" >.natamux/config.toml; git add .; git commit -qm Start"#;
const EDIT_EVERY_KIND_OF_FILE: &str = r"echo committed >committed.txt; git add .; git commit -qm Work
echo staged >cart.txt; echo added >added.txt; git rm -q staged-deletion.txt; git add .
echo unstaged >>cart.txt; rm deleted.txt
mkdir tools drafts.local; echo true >tools/run; chmod 755 tools/run; ln -s cart.txt link
printf '\000\377\r\n' >untracked.bin; echo nested >drafts.local/note
echo private >secret.local; chmod 600 secret.local";
const FAKE_GH: &str = r#"case "$1 $2" in
'pr create') echo '"state":"OPEN","statusCheckRollup":[]' >~/pull; echo https://example.com/pull/7;;
'pr view') test -e ~/pull || { echo 'no pull requests found for branch' >&2; exit 1; }
    echo "{\"number\":7,\"url\":\"https://example.com/pull/7\",$(cat ~/pull)}";;
*) echo 'gh version 2.102.0';;
esac"#;

/// What `run_scenario` observed before it stopped the daemon.
pub struct Observations {
    pub events: Vec<Value>,
    /// By task id, the result of `describe_worktree` before the removal.
    pub removed_worktrees: Value,
}

pub fn get_worktree(env: &TestEnvironment, id: &str) -> PathBuf {
    env.get_data_path("worktrees/shop").join(id)
}

/// The files, index and status of a task's worktree. The release saved only the executable bit of
/// files that are not ignored, so only the owner's bits are included.
pub fn describe_worktree(env: &TestEnvironment, id: &str) -> Value {
    let worktree = get_worktree(env, id);
    let mut entries = read_entries(&worktree, Path::new(""));
    entries.retain(|entry| {
        let is_generated = entry.path.starts_with(".natamux/sessions");
        entry.path != Path::new(".git") && (!is_generated || entry.path.ends_with("notes.md"))
    });
    entries.iter_mut().for_each(|entry| entry.mode &= 0o700);
    let run_git = |arguments| Value::from_iter(env.run_git(&worktree, arguments).lines());
    json!({
        "files": entries,
        "index": run_git(&["ls-files", "--stage"]),
        "status": run_git(&["status", "--porcelain=v2", "--branch", "--no-renames"]),
    })
}

pub fn install_fake_gh(env: &TestEnvironment) {
    env.install_program("gh", FAKE_GH);
}

pub fn report_failed_ci(env: &TestEnvironment) {
    let run = r#"{"__typename":"CheckRun","status":"COMPLETED","conclusion":"FAILURE"}"#;
    env.write_file("home/pull", &format!(r#""state":"OPEN","statusCheckRollup":[{run}]"#));
}

/// The next agent to start, after its first hook, with a conversation id that names its task.
pub fn accept_agent(env: &TestEnvironment) -> Agent {
    let mut agent = env.wait_for_agent();
    agent.conversation =
        format!("conversation-{}-{}", get_task_id(&agent), agent.get_terminal_number());
    agent.replay_hook("SessionStart");
    agent
}

pub fn get_task_id(agent: &Agent) -> &str {
    agent.directory.file_name().unwrap().to_str().unwrap()
}

/// The next agent to start, in its first turn.
pub fn accept_working_agent(env: &TestEnvironment) -> Agent {
    let agent = accept_agent(env);
    agent.replay_hook("UserPromptSubmit");
    agent
}

fn create_task(env: &TestEnvironment, id: &str, arguments: &[&str]) {
    assert_eq!(env.run_successfully(&[&["new"], arguments].concat()), id);
}

fn create_agent_task(env: &TestEnvironment, id: &str, arguments: &[&str]) -> Agent {
    create_task(env, id, arguments);
    accept_working_agent(env)
}

fn create_shell_task(env: &TestEnvironment, id: &str, title: &str, script: &str) {
    create_task(env, id, &[title, "--agent", "shell"]);
    wait_for_task(env, id, json!({"terminals": [{"number": 1}]}));
    env.run_script(&get_worktree(env, id), script);
}

fn wait_for_state(env: &TestEnvironment, id: &str, state: &str) {
    wait_for_task(env, id, json!({"state": state}));
}

fn wait_for_event(env: &TestEnvironment, event_type: &str) {
    wait_until(event_type, || read_events(env).iter().any(|event| event["type"] == event_type));
}

fn finish_stage(env: &TestEnvironment, agent: &Agent) {
    agent.run_successfully(&["done", "--summary", "The stage is complete."]);
    agent.replay_hook("Stop");
    wait_for_state(env, get_task_id(agent), "review");
}

/// Leaves the run in its second sub-plan.
fn start_phases_run(env: &TestEnvironment) {
    let mut agent = create_agent_task(env, PHASES, &["Sum in cents", "--workflow", "phases"]);
    agent.run_successfully(&[
        "research-dispatch-code",
        "--topic",
        "Totals",
        "--questions",
        "Where?",
    ]);
    let researcher = accept_working_agent(env);
    researcher.write_document("03_research/code-totals/detail.md", "Line 1.");
    researcher.submit_document(
        "submit-research-done",
        "03_research/code-totals/summary.md",
        "In cart.txt.",
    );
    researcher.replay_hook("Stop");
    agent.start_next_turn();
    agent.submit_document("submit-architecture", ARCHITECTURE, "Use integers.");
    env.run_successfully(&["approve", PHASES]);
    agent.start_next_turn();
    agent.submit_document("submit-plan", PLAN_FILE, PLAN);
    env.run_successfully(&["approve", PHASES]);
    agent.start_next_turn();
    env.run_script(&agent.directory, "echo cents >types.txt");
    agent.replay_hook("PostToolUse-edit");
    agent.run_successfully(&["submit-done"]);
    assert!(agent.start_next_turn().contains("plan_2.md"));
    create_task(env, READY, &["Show cents", "--after", PHASES]);
}

/// Passes through a failed review, a skipped stage and a failed landing.
fn land_reviewed_task(env: &TestEnvironment) {
    let mut agent = create_agent_task(env, LANDED, &["Add tax", "--workflow", "phases"]);
    agent.submit_document("submit-architecture", ARCHITECTURE, "Add a file.");
    env.run_successfully(&["approve", LANDED]);
    agent.start_next_turn();
    agent.submit_document("submit-plan", PLAN_FILE, PLAN);
    env.run_successfully(&["approve", LANDED]);
    env.run_script(&agent.directory, "echo 20 >tax.txt");
    agent.start_next_turn();
    agent.run_successfully(&["submit-done"]);
    for review in [FAILING_REVIEW, PASSING_REVIEW] {
        agent.start_next_turn();
        agent.run_successfully(&["submit-done"]);
        let reviewer = accept_working_agent(env);
        reviewer.submit_document("submit-review", REVIEW_FILE, review);
        reviewer.replay_hook("Stop");
    }
    agent.start_next_turn();
    env.run_successfully(&["skip", LANDED]);
    agent.replay_hook("Stop");
    wait_for_state(env, LANDED, "review");
    env.run_in_main("echo 19 >tax.txt");
    env.run_expecting_error(&["land", LANDED]);
    env.run_in_main("rm tax.txt");
    env.run_successfully(&["land", LANDED, "--message", "Add a tax rate"]);
}

fn open_pull_request(env: &TestEnvironment) {
    create_shell_task(env, PULL_REQUEST, "Add coupons", "echo 10 >coupon.txt");
    env.run_successfully(&["land", PULL_REQUEST, "--pr"]);
    report_failed_ci(env);
    wait_for_event(env, "pull_request.changed");
}

/// Passes through a permission, background work, `back`, and a prompt at the gate.
fn bring_task_to_review(env: &TestEnvironment) {
    let mut agent = create_agent_task(env, REVIEW, &["Round totals", "--model", "sonnet"]);
    let mut hook = agent.build_command(&["hook", "claude-code", "--wait"]);
    let mut hook = hook.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    write!(hook.stdin.take().unwrap(), "{}", agent.load_payload("PermissionRequest")).unwrap();
    let get_question = || run_json_command(env, &["show", REVIEW])["answerable"][0].as_u64();
    wait_for_value(get_question, || "a question that can be answered".to_owned());
    env.run_successfully(&["answer", REVIEW, "--allow"]);
    expect_success(hook.wait_with_output().unwrap());
    env.run_script(
        &agent.directory,
        r"echo 'total = 1' >cart.txt; mv renamed.txt moved.txt; rm deleted.txt
          printf '\000\001' >logo.bin",
    );
    for hook in ["PostToolUse", "Stop-background", "UserPromptSubmit-wake"] {
        agent.replay_hook(hook);
    }
    finish_stage(env, &agent);
    for arguments in [["back", REVIEW, "Round half up"], ["send", REVIEW, "Round once"]] {
        env.run_successfully(&arguments);
        agent.read_prompt();
        agent.replay_hook("UserPromptSubmit");
        wait_for_state(env, REVIEW, "running");
        finish_stage(env, &agent);
    }
    env.run_successfully(&["rename", REVIEW, "Round the total"]);
    env.run_successfully(&["diff", REVIEW]);
}

fn exhaust_check_retries(env: &TestEnvironment) {
    let mut agent = create_agent_task(env, STUCK, &["Fail the checks"]);
    let call = json!({
        "tool": "submit_plan", "payload": {}, "id": "wrong-tool",
        "token": agent.environment["NATAMUX_RUN"],
    });
    let inbox = fs::File::options()
        .append(true)
        .open(agent.get_session_directory().join("tool_events.jsonl"));
    inbox.unwrap().write_all(format!("{call}\n").as_bytes()).unwrap();
    agent.start_next_turn();
    env.run_script(&agent.directory, "touch broken; echo 'total = 2' >cart.txt");
    agent.replay_hook("PostToolUse-edit");
    for _ in 0..2 {
        agent.run_successfully(&["done"]);
        agent.start_next_turn();
    }
    agent.run_successfully(&["done"]);
    agent.replay_hook("Stop");
    wait_for_event(env, "stage.stuck");
}

fn create_failed_and_blocked_tasks(env: &TestEnvironment) {
    let agent = create_agent_task(env, FAILED_AGENT, &["Hit a rate limit"]);
    agent.replay_hook("StopFailure-429");
    agent.exit(1);
    wait_for_task(env, FAILED_AGENT, json!({"state": "failed", "terminals": [{"agent": null}]}));

    let marker = env.write_file("home/fail-setup", "");
    env.run_natamux(&["new", "Fail the setup"]);
    wait_for_state(env, FAILED_SETUP, "failed");
    fs::remove_file(marker).unwrap();

    let mut new = env.build_command("natamux");
    new.args(["new", "Wait for trust"]).current_dir(env.root.join("untrusted"));
    assert_eq!(expect_success(new.output().unwrap()), UNTRUSTED);
    wait_for_state(env, UNTRUSTED, "blocked");
}

/// Makes the shell in terminal `number` print a label, and returns that label.
pub fn print_pane_label(env: &TestEnvironment, number: usize) -> String {
    let command = format!("echo pane-$((0 + {number}))");
    let arguments = ["send", SPLITS, &command, "--terminal", &number.to_string()];
    wait_until("the shell to start", || env.run_natamux(&arguments).status.success());
    format!("pane-{number}")
}

/// Leaves one pane at the left, and two stacked at the right.
fn split_panes(env: &TestEnvironment) {
    create_shell_task(env, SPLITS, "Three panes", "true");
    let mut client = env.attach_client(160, 40, &["attach", SPLITS]);
    client.wait_for_text("Three panes");
    let wait_for_panes = |count| {
        wait_for_task(env, SPLITS, json!({"terminals": vec![json!({}); count]}));
    };
    for (key, number) in [("%", 2), ("\"", 3), ("%", 4)] {
        client.send_prefixed_key(key);
        wait_for_panes(number);
        client.wait_for_text(&print_pane_label(env, number));
    }
    env.run_successfully(&["send", SPLITS, "exit", "--terminal", "4"]);
    wait_for_panes(3);
    client.wait_for_screen(|screen| !screen.contains("pane-4"));
    client.send_prefixed_key("d");
    client.wait_for_exit();
}

fn remove_tasks(env: &TestEnvironment) -> Value {
    create_shell_task(env, REMOVED_SHELL, "Removed shell", "true");
    env.run_successfully(&["remove", REMOVED_SHELL]);
    env.run_successfully(&["restore", REMOVED_SHELL]);
    let script = format!("git checkout -q --detach; {EDIT_EVERY_KIND_OF_FILE}");
    env.run_script(&get_worktree(env, REMOVED_SHELL), &script);

    let agent = create_agent_task(env, REMOVED_AGENT, &["Removed at the gate"]);
    env.run_script(&agent.directory, EDIT_EVERY_KIND_OF_FILE);
    agent.write_document("notes.md", "The agent's notes.\n");
    finish_stage(env, &agent);
    Value::from_iter([REMOVED_SHELL, REMOVED_AGENT].map(|id| {
        let description = describe_worktree(env, id);
        env.run_successfully(&["remove", id]);
        (id, description)
    }))
}

/// Creates every task, stops the daemon, and then spools hooks.
pub fn run_scenario(env: &TestEnvironment) -> Observations {
    install_fake_gh(env);
    env.run_in_main(CREATE_REPOSITORIES);
    env.run_successfully(&["trust", "--yes"]);

    // First, as a prompt counts as lost only after a timeout.
    create_task(env, CANCELLED, &["Lose a prompt", "--agent", "gemini"]);
    let unresponsive_agent = accept_agent(env);
    unresponsive_agent.replay_hook("BeforeAgent");
    unresponsive_agent.replay_hook("AfterAgent");
    env.run_successfully(&["send", CANCELLED, "Never confirmed"]);

    start_phases_run(env);
    land_reviewed_task(env);
    open_pull_request(env);
    bring_task_to_review(env);
    exhaust_check_retries(env);
    create_failed_and_blocked_tasks(env);
    split_panes(env);
    let removed_worktrees = remove_tasks(env);
    wait_for_event(env, "prompt.failed");
    env.run_successfully(&["cancel", CANCELLED]);

    create_agent_task(env, QUEUED_PROMPT, &["Queue a prompt"]).replay_hook("PermissionRequest");
    wait_for_state(env, QUEUED_PROMPT, "needs-input");
    env.run_successfully(&["send", QUEUED_PROMPT, QUEUED_TEXT]);
    let agent = create_agent_task(env, SPOOLED_HOOKS, &["Spool hooks"]);
    let drafts = env.run_successfully(&[
        "new",
        "Speed up search",
        "--draft",
        "--agent",
        "claude-code,codex",
    ]);
    assert_eq!(drafts, format!("{DRAFT}\n{COMPETING_DRAFT}"));
    env.write_file("home/.copilot/config.json", "not JSON");
    create_task(env, NO_WORKTREE, &["Cause a warning", "--agent", "copilot", "--here"]);
    env.wait_for_agent();
    wait_for_event(env, "agent.warning");
    env.run_successfully(&["cancel", NO_WORKTREE]);

    let events = read_events(env);
    env.run_successfully(&["daemon", "stop"]);
    agent.replay_hook("PreToolUse");
    let mut stop = agent.load_payload("Stop");
    stop["last_assistant_message"] = SPOOLED_MESSAGE.into();
    agent.send_hook("Stop", &stop);
    Observations { events, removed_worktrees }
}
