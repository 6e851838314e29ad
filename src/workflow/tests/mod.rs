//! A test harness that executes a run's effects in place of the daemon.

mod files;
mod phases;
mod property;
mod stages;

use serde_json::{Value, json};

use super::*;
use crate::error::Result;
use crate::task::{EventKind, TaskId, Timestamp};

const PLAN: &str = "\
groups:
  - {group_id: base, mode: serial, plans: [{index: 1, name: Model}]}
  - {group_id: rest, mode: parallel, plans: [{index: 2}, {index: 3}]}
subplans:
  - {index: 1, title: Model, tasks: [Add the table, Migrate]}
  - {index: 2, title: Server, owned_files: [src/server]}
  - {index: 3, title: Client, owned_files: [src/client]}
";
const PASS: &str = "verdict: pass\ncommit_message: Fix the cart total\n";
const FAIL: &str = "verdict: fail\nfindings:\n  - {issue: Off by one, recommendation: Count}\n";

fn build_task_context() -> TaskContext {
    TaskContext {
        task: TaskId(7),
        title: "Fix the cart".into(),
        request: "The total is wrong.".into(),
        path_to_root: String::new(),
        session_dir: "/s".into(),
        base: Some("main".into()),
        checks: vec!["make test".into()],
        product_manager: false,
        prompt_extensions: Files::new(),
    }
}

struct Harness {
    run: Run,
    files: Files,
    /// The effects of the latest accepted input.
    effects: Vec<Effect>,
    clock: Timestamp,
}

impl Harness {
    /// `workflow` is a built-in workflow's name, or TOML text.
    fn start_workflow(workflow: &str, task_context: TaskContext) -> Self {
        let workflow = Workflow::load_built_in(workflow)
            .unwrap_or_else(|_| Workflow::parse("own", "own.toml", workflow).unwrap());
        let run = Run::new(workflow, task_context);
        let mut harness =
            Self { run, files: Files::new(), effects: Vec::new(), clock: Timestamp(0) };
        harness.apply_input(Input::Start);
        harness
    }

    /// Also asserts that a rejected `input` leaves the run unchanged.
    fn try_input(&mut self, input: Input) -> Result<()> {
        let previous_run = self.run.clone();
        self.clock.0 += 1;
        let result = self.run.apply_input(input, self.clock);
        self.effects = result.inspect_err(|_| assert_eq!(self.run, previous_run))?;
        for effect in &self.effects {
            match effect {
                Effect::WriteDocument { path, text } => {
                    self.files.insert(path.clone(), text.clone());
                }
                Effect::RemoveDocument { path } => drop(self.files.remove(path)),
                _ => {}
            }
        }
        Ok(())
    }

    #[track_caller]
    fn apply_input(&mut self, input: Input) -> &mut Self {
        self.try_input(input).unwrap();
        self
    }

    fn write_file(&mut self, path: &str, text: &str) -> &mut Self {
        self.files.insert(path.into(), text.into());
        self
    }

    fn read_files(&self, paths: Vec<String>) -> Files {
        self.files.clone().into_iter().filter(|(path, _)| paths.contains(path)).collect()
    }

    fn send_call(
        &mut self,
        caller: Caller,
        attempt: Option<AttemptId>,
        call: ToolCall,
    ) -> Result<()> {
        let files = self.read_files(self.run.list_required_files(&caller));
        self.try_input(Input::Call { caller, attempt, call, files })
    }

    fn call_tool(&mut self, slot: &str, tool: &str, arguments: Value) -> Result<()> {
        self.send_call(Caller::Slot(parse_slot(slot)), None, ToolCall::parse(tool, arguments)?)
    }

    #[track_caller]
    fn submit_stage(&mut self, slot: &str, tool: &str) -> &mut Self {
        self.call_tool(slot, tool, Value::Null).unwrap();
        self
    }

    #[track_caller]
    fn call_done(&mut self, slot: &str) -> &mut Self {
        self.submit_stage(slot, "done")
    }

    #[track_caller]
    fn expect_rejection(&mut self, slot: &str, tool: &str, arguments: Value) -> String {
        self.call_tool(slot, tool, arguments).unwrap_err().to_string()
    }

    fn build_approval(&self) -> Input {
        Input::Approve { files: self.read_files(self.run.list_gate_files()) }
    }

    #[track_caller]
    fn approve_gate(&mut self) -> &mut Self {
        self.apply_input(self.build_approval())
    }

    #[track_caller]
    fn request_changes(&mut self, reason: &str, to: Option<&str>) -> &mut Self {
        self.apply_input(Input::Back { reason: reason.into(), to: to.map(Into::into) })
    }

    fn get_running_commands(&self) -> Option<(AttemptId, Vec<String>)> {
        match self.run.get_running_commands()? {
            Effect::RunCommands { attempt, commands, .. } => Some((attempt, commands)),
            _ => None,
        }
    }

    #[track_caller]
    fn pass_checks(&mut self) -> &mut Self {
        let (attempt, _) = self.get_running_commands().unwrap();
        self.apply_input(Input::CommandsFinished { attempt, outcome: Outcome::Passed })
    }

    #[track_caller]
    fn fail_last_check(&mut self) -> &mut Self {
        let (attempt, mut commands) = self.get_running_commands().unwrap();
        let output = "\x1b[2Jexpected 3".to_owned();
        let outcome = Outcome::Failed { command: commands.pop().unwrap(), output };
        self.apply_input(Input::CommandsFinished { attempt, outcome })
    }

    /// `expected` is such as `planning: gate`, or `reviewing: review_logic review_security`.
    #[track_caller]
    fn assert_status(&mut self, expected: &str) -> &mut Self {
        self.assert_json_round_trip();
        let slots: Vec<_> =
            self.run.list_active_slots().iter().map(|it| it.slot.to_string()).collect();
        let status = match self.run.get_status() {
            WorkflowStatus::Working => slots.join(" "),
            WorkflowStatus::Checking => "checks".into(),
            WorkflowStatus::Gate { is_last: false, .. } => "gate".into(),
            WorkflowStatus::Gate { is_last: true, .. } => "last gate".into(),
            WorkflowStatus::RetriesExhausted { .. } => "stuck".into(),
            WorkflowStatus::Finished => "finished".into(),
        };
        assert_eq!(format!("{}: {status}", self.run.get_phase()), expected);
        self
    }

    fn assert_json_round_trip(&self) {
        let stored = serde_json::to_string(&self.run).unwrap();
        assert_eq!(serde_json::from_str::<Run>(&stored).unwrap(), self.run);
    }

    fn list_assignments(&self) -> Vec<&Assignment> {
        let assigned = self.effects.iter().filter_map(|effect| match effect {
            Effect::Assign(assignment) => Some(assignment),
            _ => None,
        });
        assigned.collect()
    }

    #[track_caller]
    fn get_prompt(&self) -> &str {
        &self.list_assignments()[0].prompt
    }

    fn list_events(&self) -> Vec<(&EventKind, &Value)> {
        let events = self.effects.iter().filter_map(|effect| match effect {
            Effect::Event { kind, data } => Some((kind, data)),
            _ => None,
        });
        events.collect()
    }

    fn has_event(&self, kind: EventKind) -> bool {
        self.list_events().iter().any(|(seen, _)| **seen == kind)
    }

    fn has_released_slot(&self, slot: &str) -> bool {
        self.effects.contains(&Effect::Release { slot: parse_slot(slot) })
    }

    #[track_caller]
    fn get_gate(&self) -> (String, Option<String>) {
        let WorkflowStatus::Gate { summary, document, .. } = self.run.get_status() else {
            panic!("no gate")
        };
        (summary, document)
    }
}

fn parse_slot(name: &str) -> AgentSlot {
    serde_json::from_value(json!(name)).unwrap()
}

#[track_caller]
fn assert_contains(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "no “{part}” in:\n{text}");
    }
}
