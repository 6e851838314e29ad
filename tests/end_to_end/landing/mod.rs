//! From review to merged, against real repositories.

mod base;
mod github;
mod interrupted;
mod processes;
mod removal;
mod review;
mod reviewed_tree;
mod saved_work;
mod tools;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Child, Stdio};

use crate::harness::{Agent, State, TestEnvironment, expect_failure, expect_success, wait_until};

impl TestEnvironment {
    #[track_caller]
    pub fn run_script(&self, directory: &Path, script: &str) -> String {
        expect_success(
            self.build_command("sh").current_dir(directory).args(["-ec", script]).output().unwrap(),
        )
    }

    /// Runs a script in the main checkout.
    #[track_caller]
    pub fn run_in_main(&self, script: &str) -> String {
        self.run_script(&self.repository, script)
    }

    /// Creates a shell task, and runs `script` in its worktree.
    #[track_caller]
    pub fn create_edited_task(&self, options: &[&str], script: &str) -> (String, PathBuf) {
        let id = self.run_successfully(&[&["new", "Work", "--agent", "shell"], options].concat());
        let directory = self.wait_for_task(&id, |task| !task.terminals.is_empty()).directory;
        self.run_script(&directory, script);
        (id, directory)
    }

    /// Creates an agent's task, runs `script`, and brings the task to its last gate.
    #[track_caller]
    pub fn create_task_in_review(&self, title: &str, script: &str) -> (String, Agent) {
        let (id, agent) = self.start_agent_task(title);
        self.submit_stage(&id, &agent, script);
        (id, agent)
    }

    #[track_caller]
    pub fn submit_stage(&self, id: &str, agent: &Agent, script: &str) {
        self.run_script(&agent.directory, script);
        agent.run_successfully(&["done"]);
        agent.replay_hook("Stop");
        self.wait_for_state(id, State::Review);
    }

    pub fn install_git_hook(&self, name: &str, script: &str) {
        let hooks = self.repository.join(".git/hooks");
        fs::create_dir_all(&hooks).unwrap();
        fs::rename(self.install_program(name, script), hooks.join(name)).unwrap();
    }

    /// Starts a natamux command, and does not wait for it.
    pub fn spawn_natamux(&self, arguments: &[&str]) -> Child {
        let mut command = self.build_command("natamux");
        command.args(arguments).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
    }

    pub fn list_commit_subjects(&self) -> String {
        self.run_in_main("git log --topo-order --format=%s main")
    }

    #[track_caller]
    pub fn wait_for_blocked_script(&self) {
        wait_until("the script to be held", || self.root.join("home/held").exists());
    }

    pub fn unblock_script(&self) {
        self.write_file("home/released", "");
    }
}

/// A script that blocks until [`TestEnvironment::unblock_script`], or until the end of the test.
pub const BLOCKING_SCRIPT: &str =
    "touch ~/held; while test -d ~ && ! test -e ~/released; do sleep 0.02; done";

#[test]
fn work_lands_as_one_commit_and_the_task_finishes() {
    let env = TestEnvironment::new();
    let work = "echo 1 >one; git add one; git commit -qm One; echo 5 >cart.txt; echo 2 >two
        git add --force .natamux; rm .natamux/sessions/.gitignore";
    let (id, _agent) = env.create_task_in_review("Fix the cart", work);
    env.run_in_main("echo x >other; git add other; git commit -qm Other");
    assert!(env.run_successfully(&["land", &id]).starts_with("Landed T-0001 on main as "));
    assert_eq!(env.list_commit_subjects(), "Fix the cart\nOther\nStart");
    assert_eq!(
        env.run_in_main("git status --porcelain; git ls-files"),
        "cart.txt\none\nother\ntwo"
    );
    let task = env.get_task(&id);
    assert!(task.landed && task.state == State::Done && task.terminals.is_empty());
    wait_until("the terminals to be given back", || {
        env.get_daemon_status().unwrap().terminals == 0
    });
    assert_eq!(env.run_successfully(&["diff", &id, "--stat"]).lines().count(), 3);
    env.run_successfully(&["land", &id]);
    assert_eq!(env.list_commit_subjects(), "Fix the cart\nOther\nStart");
}

#[test]
fn the_strategy_and_the_message_can_be_chosen() {
    for (strategy, subjects) in [("rebase", "-x\nOne\nStart"), ("merge", "-x\n-x\nOne\nStart")] {
        let env = TestEnvironment::new();
        env.write_config(&format!("land = '{strategy}'"));
        let (id, _) = env
            .create_edited_task(&[], "echo 1 >one; git add one; git commit -qm One; echo 2 >two");
        assert!(env.run_expecting_error(&["land", &id, "--message", " "]).contains("empty"));
        env.run_successfully(&["land", &id, "--message", "-x"]);
        assert_eq!(env.list_commit_subjects(), subjects);
    }
}

#[test]
fn approval_commits_without_merging_and_the_task_can_land_later() {
    let env = TestEnvironment::new();
    let (id, agent) = env.create_task_in_review("Fix the cart", "echo 5 >cart.txt");
    env.run_successfully(&["approve", &id]);
    assert_eq!(env.get_task(&id).state, State::Done);
    let branch_state =
        env.run_script(&agent.directory, "git status --porcelain; git log --format=%s");
    assert_eq!(
        (branch_state.as_str(), env.list_commit_subjects().as_str()),
        ("Fix the cart\nStart", "Start")
    );
    env.run_successfully(&["land", &id]);
    assert_eq!(env.run_in_main("cat cart.txt"), "5");
}

#[test]
fn nothing_is_committed_for_a_task_with_no_worktree() {
    let env = TestEnvironment::new();
    let id = env.run_successfully(&["new", "In place", "--here"]);
    env.submit_stage(&id, &env.wait_for_agent(), "echo 5 >cart.txt");
    assert!(env.run_successfully(&["diff", &id]).contains("+5"));
    assert!(env.run_expecting_error(&["land", &id]).contains("no worktree"));
    env.run_successfully(&["approve", &id]);
    assert_eq!(
        env.run_in_main("git status --porcelain; git log --format=%s"),
        " M cart.txt\nStart"
    );
}

#[test]
fn a_conflict_goes_back_to_the_agent_and_returns_for_review() {
    let env = TestEnvironment::new();
    let (id, mut agent) = env.create_task_in_review("Fix the cart", "echo agent >cart.txt");
    env.run_in_main("echo person >cart.txt; git commit -qam Mine");
    let error_output = env.run_expecting_error(&["land", &id, "-m", "Chosen"]);
    assert!(error_output.contains("in cart.txt") && error_output.contains("back to its agent"));
    let prompt = agent.read_prompt();
    assert!(prompt.contains("conflicts with main in cart.txt"), "{prompt}");
    agent.replay_hook("UserPromptSubmit");
    let rebase = prompt.split('`').find(|part| part.starts_with("git rebase --onto")).unwrap();
    let resolve = "echo both >cart.txt; git add cart.txt; GIT_EDITOR=true git rebase --continue";
    env.submit_stage(&id, &agent, &format!("! {rebase}; {resolve}"));
    assert_eq!(env.list_commit_subjects(), "Mine\nStart");
    env.run_successfully(&["land", &id]);
    assert_eq!(env.run_in_main("cat cart.txt; git log -1 --format=%s"), "both\nChosen");
}

#[test]
fn a_check_that_fails_only_after_the_rebase_reopens_a_finished_task() {
    let mut env = TestEnvironment::new();
    env.write_config("checks = ['! ls new other']");
    let (id, _first) = env.create_task_in_review("Add", "echo 1 >new");
    env.run_successfully(&["approve", &id]);
    env.run_in_main("echo x >other; git add other; git commit -qm Other");
    env.set_variable("OF_THIS_LOGIN", "yes");
    assert!(env.run_expecting_error(&["land", &id]).contains("back to its agent"));
    let agent = env.wait_for_agent();
    assert!(agent.arguments.last().unwrap().contains("`! ls new other` failed"));
    assert_eq!(agent.environment["OF_THIS_LOGIN"], "yes");
    assert_eq!(env.list_commit_subjects(), "Other\nStart");
    env.submit_stage(&id, &agent, "mv new newer");
    env.run_successfully(&["land", &id]);
}

#[test]
fn a_rejecting_hook_stops_the_landing() {
    let env = TestEnvironment::new();
    let (id, mut agent) = env.create_task_in_review("Fix the cart", "echo bad >cart.txt");
    env.install_git_hook(
        "pre-commit",
        "if grep -q bad cart.txt; then echo lint failed; exit 1; fi",
    );
    env.install_git_hook("commit-msg", "grep -q SHOP- \"$1\" || { echo no ticket; exit 1; }");
    env.run_successfully(&["rename", &id, "SHOP-1"]);
    assert!(env.run_expecting_error(&["approve", &id]).contains("lint failed"));
    assert!(agent.read_prompt().contains("lint failed"));
    agent.replay_hook("UserPromptSubmit");
    env.submit_stage(&id, &agent, "echo good >cart.txt");
    assert!(env.run_expecting_error(&["land", &id, "-m", "Fix"]).contains("no ticket"));
    let task = env.get_task(&id);
    assert!(task.state == State::Review && task.summary.starts_with("Not landed"));
    env.run_successfully(&["land", &id, "-m", "SHOP-2"]);
    assert_eq!(env.list_commit_subjects(), "SHOP-2\nStart");
}

#[test]
fn a_passphrase_is_asked_for_in_a_pane() {
    let env = TestEnvironment::new();
    let signer = env.install_program(
        "signer",
        r#"cat >/dev/null; printf 'Passphrase: ' >"$GPG_TTY"; read -r word </dev/tty
        test "$word" = sesame || exit 2
        printf '\n[GNUPG:] SIG_CREATED \n' >&2
        printf -- '-----BEGIN PGP SIGNATURE-----\nsigned\n-----END PGP SIGNATURE-----\n'"#,
    );
    let (id, _) = env.create_edited_task(&[], "echo 5 >cart.txt; git commit -qam Unsigned");
    let signer = signer.display();
    env.run_in_main(&format!("git config commit.gpgSign true; git config gpg.program {signer}"));
    let landing = env.spawn_natamux(&["land", &id]);
    assert!(env.wait_for_state(&id, State::NeedsInput).summary.ends_with("Passphrase:"));
    let mut client = env.attach_client(130, 40, &[]);
    client.wait_for_text("1 need");
    client.send_prefixed_key("a");
    client.send_keys("sesame\r");
    expect_success(landing.wait_with_output().unwrap());
    assert!(env.run_in_main("git cat-file commit main").contains("gpgsig"));
}

#[test]
fn a_hook_can_prompt_and_closing_its_pane_aborts_the_landing() {
    let env = TestEnvironment::new();
    env.install_git_hook(
        "pre-commit",
        "printf 'Go on? '; read -r word </dev/tty; test \"$word\" = y",
    );
    let (id, _agent) = env.create_task_in_review("Fix the cart", "echo 5 >cart.txt");
    let land_with_input = |keys| {
        let landing = env.spawn_natamux(&["land", &id]);
        assert!(env.wait_for_state(&id, State::NeedsInput).summary.ends_with("Go on?"));
        let mut client = env.attach_client(130, 40, &[]);
        client.wait_for_text("1 need");
        client.send_prefixed_key("a");
        client.send_keys(keys);
        landing.wait_with_output().unwrap()
    };
    assert!(expect_failure(land_with_input("\x03")).contains("pane was closed"));
    assert_eq!(env.get_task(&id).state, State::Review);
    expect_success(land_with_input("y\r"));
}

#[test]
fn unfinished_work_is_not_landed() {
    let env = TestEnvironment::new();
    let (id, agent) = env.start_agent_task("Fix the cart");
    assert!(env.run_expecting_error(&["land", &id]).contains("its work is not finished"));
    env.submit_stage(&id, &agent, "true");
    assert!(env.run_expecting_error(&["land", &id]).contains("nothing to land"));
    env.run_script(&agent.directory, "echo 5 >cart.txt");
    assert!(
        expect_failure(agent.run_natamux(&["land", &id])).contains("cannot be run by an agent")
    );
    agent.replay_hook("UserPromptSubmit-wake");
    assert!(env.run_expecting_error(&["land", &id]).contains("middle of a turn"));
    agent.replay_hook("Stop");
    env.write_file("shop/.natamux/config.toml", "checks = ['touch ~/ran']");
    assert!(env.run_expecting_error(&["land", &id]).contains("natamux trust"));
    assert!(!env.root.join("home/ran").exists() && env.list_commit_subjects() == "Start");
    env.run_successfully(&["trust", "--yes"]);
    env.run_successfully(&["land", &id]);
    assert!(env.root.join("home/ran").exists());
}
