use super::TaskTransaction;
use super::preconditions::{
    find_extra_terminal, is_startup_complete, require_not_removed, resolve_terminal,
};
use crate::error::Error;
use crate::protocol::Caller;
use crate::record::{CloseTiming, ProvisioningPhase, Record, Removal, RemovalPhase};
use crate::store::Change;
use crate::task::{
    AgentId, AssignmentState, BlockReason, EventKind, Evidence, LifecycleState, Prompt, RunId,
    Sender, Session, Task, TaskId, TaskSpec, TerminalNumber, Timestamp,
};
use crate::workflow::{AgentSlot, Effect, Files, Input, Run, TaskContext, Workflow};

const FIRST: TerminalNumber = TerminalNumber::FIRST;
const SECOND: TerminalNumber = TerminalNumber(2);
const REQUEST: &str = "The total is wrong.";

/// A transaction that creates the draft task `id`, whose agent is `claude-code`.
pub fn create_transaction(id: TaskId) -> TaskTransaction {
    let spec = TaskSpec {
        title: "Fix the cart".to_owned(),
        agent: "claude-code".into(),
        model: Some("large".to_owned()),
        workflow: "quick".to_owned(),
        product_manager: false,
        origin: "/project".into(),
        repository: None,
        base: None,
        after: Vec::new(),
        comparison_group: None,
    };
    let record = Record::new(Task::new(id, spec, Timestamp(0)));
    TaskTransaction { record, change: Change::default(), now: Timestamp(1) }
}

/// A task whose first stage is assigned, with the agent's launch pending.
fn start_workflow() -> (TaskTransaction, Run) {
    let mut transaction = create_transaction(TaskId(1));
    let task_context = TaskContext {
        task: TaskId(1),
        title: "Fix the cart".to_owned(),
        request: REQUEST.to_owned(),
        session_dir: "/session".to_owned(),
        path_to_root: String::new(),
        base: None,
        checks: Vec::new(),
        product_manager: false,
        prompt_extensions: Files::new(),
    };
    let mut run = Run::new(Workflow::load_built_in("quick").unwrap(), task_context);
    for effect in run.apply_input(Input::Start, transaction.now).unwrap() {
        transaction.apply_effect(effect, &run, CloseTiming::Now).unwrap();
    }
    transaction.sync_with_run(run.clone());
    (transaction, run)
}

/// As [`start_workflow`], with the agent running.
fn start_agent() -> (TaskTransaction, Run) {
    let (mut transaction, run) = start_workflow();
    transaction.record.launches.clear();
    transaction.record.task.apply_evidence(FIRST, Evidence::Running(100), transaction.now);
    (transaction, run)
}

fn get_session(transaction: &TaskTransaction) -> &Session {
    transaction.record.task.get_session(FIRST).unwrap()
}

#[test]
fn starting_a_workflow_schedules_the_agent_in_the_first_terminal() {
    let (transaction, run) = start_workflow();
    let record = &transaction.record;
    assert_eq!(transaction.get_terminal_slot(FIRST), Some(AgentSlot::new_main()));
    assert_eq!(record.task.terminals[&FIRST].assignment_state, AssignmentState::Active);
    assert_eq!(*record.task.lifecycle_state(), LifecycleState::Working);
    assert_eq!(transaction.change.run, Some(run));
    let launch = &record.launches[&FIRST];
    assert!(launch.prompt.as_ref().unwrap().contains(REQUEST));
    assert_eq!(launch.model.as_deref(), Some("large"));
    assert!(!launch.replaces_agent);
}

#[test]
fn notifying_a_running_agent_queues_a_prompt() {
    let (mut transaction, run) = start_agent();
    let effect = Effect::Notify { slot: AgentSlot::new_main(), text: "Continue.".to_owned() };
    transaction.apply_effect(effect, &run, CloseTiming::Now).unwrap();
    assert_eq!(get_session(&transaction).count_queued_prompts(), 1);
    assert!(transaction.record.launches.is_empty());
}

#[test]
fn cancelling_checks_closes_only_their_terminal() {
    let (mut transaction, run) = start_agent();
    let attempt = run.list_active_slots()[0].attempt;
    let (commands, timeout) = (vec!["true".to_owned()], std::time::Duration::from_secs(1));
    let effect = Effect::RunCommands { attempt, commands, timeout };
    transaction.apply_effect(effect, &run, CloseTiming::Now).unwrap();
    assert_eq!(transaction.record.checks[0].terminal, SECOND);

    transaction.apply_effect(Effect::CancelCommands { attempt }, &run, CloseTiming::Now).unwrap();
    assert!(transaction.record.checks.is_empty());
    assert_eq!(Vec::from_iter(transaction.record.task.terminals.keys()), [&FIRST]);
}

#[test]
fn finishing_releases_workflow_terminals_but_not_user_terminals() {
    let (mut transaction, run) = start_workflow();
    transaction.record.task.terminals.entry(SECOND).or_default();
    transaction.apply_effect(Effect::Finished, &run, CloseTiming::AfterTurn).unwrap();
    assert_eq!(transaction.record.pending_closes, [(FIRST, CloseTiming::AfterTurn)].into());
    assert_eq!(transaction.get_terminal_slot(FIRST), None);
    assert!(transaction.record.launches.is_empty());
}

#[test]
fn resuming_restores_the_state_that_matches_the_progress() {
    let resume = |mut transaction: TaskTransaction| {
        transaction
            .set_lifecycle_state(LifecycleState::Blocked(BlockReason::Other("reason".to_owned())));
        transaction.resume_task();
        transaction.record.task.lifecycle_state().clone()
    };
    let mut provisioning = create_transaction(TaskId(1));
    provisioning.record.provisioning = Some(ProvisioningPhase::Setup);
    assert_eq!(resume(create_transaction(TaskId(1))), LifecycleState::UNSCHEDULED);
    assert_eq!(resume(provisioning), LifecycleState::Busy("Starting".to_owned()));
    assert_eq!(resume(start_workflow().0), LifecycleState::Working);
}

#[test]
fn restart_relaunches_only_an_exited_agent() {
    let (mut transaction, run) = start_agent();
    let previous_run_id = get_session(&transaction).run_id.clone();
    assert!(!transaction.restart_agents(&run, None).unwrap());
    assert!(transaction.record.launches.is_empty());

    transaction.record.task.apply_evidence(FIRST, Evidence::Exited(None), transaction.now);
    assert!(transaction.restart_agents(&run, None).unwrap());
    assert_ne!(get_session(&transaction).run_id, previous_run_id);
    assert!(transaction.record.launches[&FIRST].prompt.as_ref().unwrap().contains(REQUEST));
}

#[test]
fn an_agent_override_replaces_the_running_agent_and_drops_its_model() {
    let (mut transaction, run) = start_agent();
    let agent = AgentId::from("codex");
    assert!(transaction.restart_agents(&run, Some(&agent)).unwrap());
    assert_eq!(get_session(&transaction).agent, agent);
    assert!(transaction.record.launches[&FIRST].replaces_agent);
    assert_eq!(transaction.record.launches[&FIRST].model, None);
}

#[test]
fn a_caller_with_a_stale_run_id_or_another_agent_is_rejected() {
    let (mut transaction, _) = start_agent();
    let run_id = get_session(&transaction).run_id.clone();
    let mut is_accepted = |agent: &str, run_id: Option<&str>| {
        let caller = Caller { run: run_id.map(RunId::from), ..Caller::default() };
        transaction.ensure_caller_session(FIRST, &agent.into(), &caller)
    };
    assert!(is_accepted("claude-code", Some(run_id.as_str())));
    assert!(is_accepted("claude-code", None));
    assert!(!is_accepted("claude-code", Some("stale")));
    assert!(!is_accepted("codex", Some(run_id.as_str())));
    assert!(!is_accepted("codex", None));
}

#[test]
fn a_rejected_call_is_reported_unless_a_workflow_prompt_is_queued() {
    for has_workflow_prompt in [false, true] {
        let (mut transaction, _) = start_agent();
        let session = transaction.record.task.get_session_mut(FIRST).unwrap();
        if has_workflow_prompt {
            session
                .enqueue_prompt(Prompt { text: "Next.".to_owned(), sender: Sender::Workflow })
                .unwrap();
        }
        let run_id = session.run_id.clone();
        transaction.report_rejected_call(&run_id, &Error::invalid_input("Invalid plan."));
        assert_eq!(transaction.change.events.last().unwrap().kind, EventKind::CallRejected);
        assert_eq!(get_session(&transaction).count_queued_prompts(), 1);
    }
}

#[test]
fn startup_is_complete_once_the_launch_is_prepared_or_the_task_is_blocked() {
    let (mut transaction, _) = start_workflow();
    assert!(!is_startup_complete(&transaction.record));
    transaction.record.launches.get_mut(&FIRST).unwrap().is_prepared = true;
    assert!(is_startup_complete(&transaction.record));
    transaction.record.provisioning = Some(ProvisioningPhase::Worktree);
    assert!(!is_startup_complete(&transaction.record));
    transaction
        .set_lifecycle_state(LifecycleState::Blocked(BlockReason::Other("reason".to_owned())));
    assert!(is_startup_complete(&transaction.record));
}

#[test]
fn terminal_resolution_defaults_to_the_main_terminal_and_rejects_a_missing_one() {
    let record = start_workflow().0.record;
    assert_eq!(resolve_terminal(&record, None), Ok(FIRST));
    let error = resolve_terminal(&record, Some(SECOND)).unwrap_err();
    assert_eq!(error.message, "T-0001 has no terminal 2.");
}

#[test]
fn an_extra_terminal_never_gets_the_first_number() {
    assert_eq!(find_extra_terminal(&create_transaction(TaskId(1)).record), SECOND);
}

#[test]
fn a_removed_or_restoring_task_is_rejected() {
    let mut record = create_transaction(TaskId(1)).record;
    assert_eq!(require_not_removed(&record), Ok(()));
    for (phase, expected) in [
        (RemovalPhase::Removed, "T-0001 was removed."),
        (RemovalPhase::Restoring, "T-0001 is being restored."),
    ] {
        record.git_state.removal =
            Some(Removal { phase, previous_record: Box::new(record.clone()) });
        assert_eq!(require_not_removed(&record).unwrap_err().message, expected);
    }
}
