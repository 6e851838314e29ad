//! A workday: twelve tasks for four agents in one repository, handled in the workspace.

use std::ops::RangeInclusive;

use natamux::protocol::TaskView;
use natamux::task::{AttentionKind, QuestionKind, TaskId};
use serde_json::json;

use crate::harness::{
    Client, State, Step, TestEnvironment, run_isolated, wait_for_value, wait_until,
};

const CART: &str = "export function total(items) {
  return items.reduce((sum, item) => sum + item.price, 0);
}
";
const CHECK: &str = "import assert from 'node:assert';
import fs from 'node:fs';
import { total } from './src/cart.mjs';
assert.equal(total([{ price: 2, count: 1 }]), 2);
for (const file of fs.readdirSync('src')) {
  const { rate = 20 } = await import(`./src/${file}`);
  if (rate !== 20) { console.log(`${file}: the rate is wrong`); process.exit(1); }
}
";
const RESOLVE_CONFLICT_SCRIPT: &str = "git rebase -X ours main && \
    sed -i 's/item.count/item.count - (item.off ?? 0)/' src/cart.mjs";
const SESSION: &str = ".natamux/sessions/T-0002";
/// The tasks after the first: title, the marker of the script, agents and workflow.
const TASKS: [[&str; 4]; 10] = [
    ["Take discounts off the total", "%%discount", "claude-code", "standard"],
    ["Add sales tax", "%%tax", "gemini", "quick"],
    ["Charge flat shipping", "%%shipping", "copilot", "quick"],
    ["Store orders", "%%orders", "claude-code", "quick"],
    ["Let coupons expire", "%%coupons", "codex", "quick"],
    ["Rotate the logs", "%%logs", "gemini", "quick"],
    ["Show the currency", "%%currency", "copilot", "quick"],
    ["Warn of low stock", "%%stock", "codex", "quick"],
    ["Mail a receipt", "%%mail", "codex", "quick"],
    ["Speed up search", "%%search", "claude-code,codex", "quick"],
];
/// On the status line while Needs you is open.
const NEEDS_YOU: &str = "go to the task";

fn add_scripts(env: &TestEnvironment) {
    let add_script = |marker, steps: &[Step]| {
        env.model.add_script(marker, [steps, &[Step::from_shell_command("natamux done")]].concat());
    };
    let write = |name, value| Step::Write {
        path: format!("src/{name}.mjs"),
        content: format!("export const {value};\n"),
    };
    let echo = |name, value| Step::Shell(format!("echo 'export const {value};' > src/{name}.mjs"));
    let price = |new| Step::Shell(format!("sed -i 's/item.price/{new}/' src/cart.mjs"));
    let tag = |name| Step::Escalate(format!("git tag {name}"));
    let path = format!("{SESSION}/04_planning/plan.md");
    let verdict = format!("echo 'verdict: pass' > {SESSION}/07_review/review_logic.yaml");

    add_script("%%count", &[price("item.price * item.count"), tag("claude")]);
    add_script("%%discount", &[Step::Write { path, content: "Take it from each price.\n".into() }]);
    add_script("Implement the approved", &[price("item.price - (item.off ?? 0)")]);
    let review = [Step::Shell(verdict), Step::Mcp("submit_review", json!({}))];
    env.model.add_script("Review the work on", review);
    add_script("Your work conflicts with", &[Step::Escalate(RESOLVE_CONFLICT_SCRIPT.into())]);
    add_script("%%tax", &[write("tax", "rate = 19")]);
    add_script("the rate is wrong", &[write("tax", "rate = 20")]);
    add_script("%%shipping", &[echo("shipping", "flat = 5"), tag("copilot")]);
    add_script(
        "%%orders",
        &[Step::Ask("Which database?", &["Postgres", "SQLite"]), write("db", "a = 1")],
    );
    add_script("%%coupons", &[write("coupons", "days = 7")]);
    add_script("Make it a month", &[echo("coupons", "days = 30")]);
    env.model.add_script("%%logs", [Step::from_shell_command("rm README.md")]);
    add_script("Keep the README", &[write("logs", "keep = 3")]);
    add_script("%%currency", &[echo("currency", "digits = 2")]);
    add_script("%%stock", &[write("stock", "low = 2"), tag("codex")]);
    add_script("%%mail", &[write("mail", "copies = 1")]);
    add_script("%%search", &[write("search", "limit = 50")]);
}

struct Workday<'a> {
    env: &'a TestEnvironment,
    client: Client,
}

impl Workday<'_> {
    /// Sends `keys`, and waits for `text` on the screen.
    #[track_caller]
    fn send_keys_and_wait(&mut self, keys: &str, text: &str) {
        self.client.send_keys(keys);
        self.client.wait_for_text(text);
    }

    fn focus_task(&mut self, id: u32) {
        self.send_keys_and_wait(&format!("\x02w{}\r", TaskId(id)), &format!("╭ {}", TaskId(id)));
    }

    /// The task id of the selected row in Needs you.
    fn find_selected_task(&self) -> Option<String> {
        let output = self.client.lock_output();
        let screen = output.parser.screen();
        let row = (0..30).find(|row| screen.cell(*row, 6).is_some_and(|cell| cell.inverse()))?;
        Some(screen.contents_between(row, 4, row, 10))
    }

    fn answer_question(&mut self, task: &TaskView, keys: &str) {
        self.send_keys_and_wait("\x02i", NEEDS_YOU);
        let id = task.id.to_string();
        // In the middle of a frame no row is selected, and a `j` would skip one.
        let wait_for_selection = |workday: &Self| {
            wait_for_value(|| workday.find_selected_task(), || workday.client.capture_screen())
        };
        while let row = wait_for_selection(self)
            && row != id
        {
            self.client.send_keys("j");
            wait_until("another row", || wait_for_selection(self) != row);
        }
        self.client.send_keys(keys);
        let is_answered = || (self.env.get_task(&id).needs != task.needs).then_some(());
        wait_for_value(is_answered, || {
            format!(
                "{}\n{}",
                self.client.capture_screen(),
                self.env.run_successfully(&["why", &id])
            )
        });
        self.client.send_prefixed_key("i");
        self.client.wait_for_screen(|screen| !screen.contains(NEEDS_YOU));
    }

    /// Answers the questions of the tasks in `ids`, until all of them are in review.
    fn answer_until_review(&mut self, ids: RangeInclusive<u32>) {
        let keys = |task: &TaskView| {
            let need = task.needs.first()?;
            let can_answer = need.question.is_some_and(|it| task.answerable.contains(&it));
            match need.question_kind.filter(|_| can_answer) {
                Some(QuestionKind::Permission) if need.text.contains("rm README") => Some("n"),
                Some(QuestionKind::Permission) => Some("y"),
                Some(_) => Some("2"),
                None if need.kind == AttentionKind::Stopped && task.title.contains("logs") => {
                    Some("rKeep the README\r")
                }
                None => None,
            }
        };
        let env = self.env;
        let next = || {
            let mut tasks = env.list_tasks();
            tasks.retain(|task| ids.contains(&task.id.0) && task.state != State::Review);
            let asking = tasks.iter().find_map(|task| Some((task.clone(), keys(task)?)));
            (tasks.is_empty() || asking.is_some()).then_some(asking)
        };
        while let Some((task, keys)) = wait_for_value(next, || env.run_successfully(&["list"])) {
            self.answer_question(&task, keys);
        }
    }

    fn land_task(&mut self, id: u32) {
        self.focus_task(id);
        self.send_keys_and_wait("\x02L", "with this message");
        self.client.send_keys("\r");
        self.client.wait_for_screen(|screen| !screen.contains("with this message"));
    }

    fn create_tasks(&mut self) {
        self.send_keys_and_wait("\x02cMultiply prices by their count\t%%count\x13", "blocked");
        self.send_keys_and_wait("\x02T", "node check.mjs");
        self.send_keys_and_wait("y", "Trusted");
        for [title, marker, agent, workflow] in TASKS {
            let options = ["--prompt", marker, "--agent", agent, "--workflow", workflow];
            self.env.run_successfully(&[&["new", title], &options[..]].concat());
        }
        assert_eq!(self.env.get_task("12").state, State::Ready);
        self.answer_until_review(1..=4);
        assert_eq!(self.env.list_events("3", "checks.failed").len(), 1);
    }

    fn reattach_after_restart(&mut self) {
        self.client.send_prefixed_key("d");
        assert_eq!(self.client.wait_for_exit(), 0);
        self.env.run_successfully(&["daemon", "restart"]);
        self.client = self.env.attach_client(200, 50, &[]);
        self.client.wait_for_text("Needs you");
        self.focus_task(2);
        self.send_keys_and_wait("\x02e", "╭ 04_planning/plan.md");
        self.client.send_keys("A");
        self.env.wait_for_task("2", |task| task.phase.as_deref() != Some("planning"));
        self.answer_until_review(1..=12);
    }

    fn comment_and_land(&mut self) {
        self.focus_task(6);
        self.send_keys_and_wait("\x02v", "1/1 src/coupons.mjs");
        self.send_keys_and_wait("/days\rcMake it a month\rs", "may be outdated");
        self.answer_until_review(6..=6);
        self.send_keys_and_wait("r", "days = 30");
        self.send_keys_and_wait("L", "with this message");
        self.send_keys_and_wait("\r", "Landed T-0006");
    }

    fn resolve_conflict(&mut self) {
        self.land_task(1);
        self.land_task(2);
        self.client.wait_for_text("T-0002 conflicts with main");
        assert_eq!(self.env.get_task("2").phase.as_deref(), Some("fixing"));
        self.answer_until_review(2..=2);
        assert_eq!(self.env.list_events("2", "review_pass").len(), 2);
    }

    fn land_remaining_tasks(&mut self) {
        self.focus_task(11);
        self.send_keys_and_wait("\x02=", "Compare");
        self.send_keys_and_wait("\r", "1/1 src/search.mjs");
        self.send_keys_and_wait("\x02K", "Keep T-0011");
        self.send_keys_and_wait("y", "Removed T-0012");
        for id in [2, 3, 4, 5, 7, 8, 9, 10, 11] {
            self.land_task(id);
        }
        let landed = || self.env.list_tasks().iter().filter(|task| task.landed).count();
        wait_until("every landing", || landed() == 11);
        self.send_keys_and_wait("\x02C", "Remove every task");
        self.client.send_keys("y");
        wait_until("every removal", || self.env.list_tasks().iter().all(|task| !task.landed));
    }
}

#[test]
#[ignore = "needs npm, to install the real agents"]
fn twelve_tasks_are_answered_reviewed_and_landed() {
    run_isolated(|env| {
        add_scripts(env);
        env.write_file("home/.config/natamux/config.toml", "max_running = 4");
        env.write_file("shop/src/cart.mjs", CART);
        env.write_file("shop/check.mjs", CHECK);
        env.write_file("shop/.natamux/config.toml", "checks = ['node check.mjs']");
        env.commit_all();
        let mut workday = Workday { env, client: env.attach_client(200, 50, &[]) };
        workday.client.wait_for_text("No tasks yet");
        workday.create_tasks();
        workday.reattach_after_restart();
        workday.comment_and_land();
        workday.resolve_conflict();
        workday.land_remaining_tasks();

        let git = |arguments: &[&str]| env.run_git(&env.repository, arguments);
        assert_eq!(git(&["rev-list", "--count", "main"]), "13");
        assert_eq!(git(&["tag"]), "claude\ncodex\ncopilot");
        assert_eq!(git(&["branch", "--format=%(refname:short)"]), "main");
        assert!(env.read_file("shop/src/cart.mjs").contains("item.count - (item.off"));
        assert!(env.read_file("shop/src/coupons.mjs").contains("30"));
        assert_eq!(env.read_file("shop/README.md"), "# Shop\n");
    });
}
