//! The properties of each request, declared once: who may make it, whether it may be repeated, what
//! it needs, and the type of its response.

use std::path::PathBuf;

use super::{
    AgentCall, CallId, ChangedFile, DaemonStatus, EncodedPatch, Hook, NewTask, Request,
    SavedWorkView, TaskView, TrustReview, TypedRequest,
};
use crate::task::{
    AgentId, Answer, QuestionId, RecordedEvent, StageId, State, TaskId, TerminalNumber, Timestamp,
};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Policy {
    /// The command that makes the request, for messages.
    pub command: &'static str,
    /// The task that the request names.
    pub task: Option<TaskId>,
    pub agent_access: AgentAccess,
    pub repetition: Repetition,
    pub requirement: Requirement,
    /// Whether the daemon may run a program for it, and so needs the caller's environment.
    pub runs_programs: bool,
}

/// Where an agent may make a request. The user may make every request.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum AgentAccess {
    Denied,
    /// It changes nothing, or its handler accepts it only for the run that it names.
    Unrestricted,
    /// Any agent whose own task is known.
    Identified,
    OwnTask,
    OwnTaskOrSubtask,
    Subtask,
}

/// What happens when a client sends a request again, because the daemon died before its reply.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Repetition {
    Harmless,
    /// Once its first change is stored, any daemon does the rest, so a repeat only gets the reply.
    UnlessStored,
    /// It acts outside the database, so a repeat is refused once it has begun.
    UnlessBegun,
}

/// What must hold of the request's task, or of every listed task if it names none.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Requirement {
    None,
    /// Its record has the current location of its repository and worktree.
    CurrentLocation,
    NotRemoved,
    /// It is not removed, its location is current, and its worktree exists.
    Worktree,
}

/// Each entry gives the policy of one variant of `Request`. An optional second line declares a
/// [`TypedRequest`] with the variant's fields, for the requests that the CLI sends.
macro_rules! declare_requests {
    ($(
        $variant:ident $pattern:tt => $policy:expr
        $(, $name:ident { $($field:ident: $field_type:ty),* } -> $response:ty)?;
    )*) => {
        impl Request {
            pub fn get_policy(&self) -> Policy {
                use AgentAccess::{Denied, Identified, OwnTask, OwnTaskOrSubtask, Subtask, Unrestricted};
                use Repetition::{Harmless, UnlessBegun, UnlessStored};
                use Requirement::{CurrentLocation, None as Nothing, NotRemoved, Worktree};

                let (command, task, agent_access, repetition, requirement, runs_programs) =
                    match self { $(Self::$variant $pattern => $policy,)* };
                Policy { command, task, agent_access, repetition, requirement, runs_programs }
            }
        }

        $($(
            pub struct $name { $(pub $field: $field_type),* }

            impl TypedRequest for $name {
                type Response = $response;

                fn into_request(self) -> Request {
                    Request::$variant { $($field: self.$field),* }
                }
            }
        )?)*
    };
}

declare_requests! {
    New(_)                       => ("new",            None,                Identified,       UnlessStored, CurrentLocation, true);
    List {}                      => ("list",           None,                Unrestricted,     Harmless,     CurrentLocation, false),
        ListTasks {} -> Vec<TaskView>;
    ListRemoved {}               => ("list",           None,                Unrestricted,     Harmless,     Nothing,         false),
        ListRemovedTasks {} -> Vec<TaskView>;
    Show { task, .. }            => ("show",           Some(*task),         Unrestricted,     Harmless,     CurrentLocation, false),
        GetTask { task: TaskId } -> TaskView;
    Detail { task, .. }          => ("show",           Some(*task),         Unrestricted,     Harmless,     CurrentLocation, false);
    Start { task, .. }           => ("start",          Some(*task),         Subtask,          UnlessStored, Worktree,        true),
        StartTask { task: TaskId, agent: Option<AgentId> } -> String;
    StartFailed {}               => ("start",          None,                Denied,           Harmless,     CurrentLocation, true),
        StartFailedTasks {} -> String;
    Cancel { task, .. }          => ("cancel",         Some(*task),         Subtask,          UnlessStored, NotRemoved,      false),
        CancelTask { task: TaskId } -> String;
    Rename { task, .. }          => ("rename",         Some(*task),         OwnTaskOrSubtask, Harmless,     NotRemoved,      false),
        RenameTask { task: TaskId, title: String } -> String;
    Snooze { task, .. }          => ("snooze",         Some(*task),         Denied,           UnlessStored, Nothing,         false),
        SnoozeTask { task: TaskId } -> String;
    Send { task, .. }            => ("send",           Some(*task),         Subtask,          UnlessStored, NotRemoved,      false),
        SendText { task: TaskId, terminal: Option<TerminalNumber>, text: String } -> String;
    Answer { task, .. }          => ("answer",         Some(*task),         Subtask,          UnlessBegun,  Nothing,         false),
        AnswerQuestion { task: TaskId, question: Option<QuestionId>, answer: Answer } -> String;
    Capture { task, .. }         => ("capture",        Some(*task),         Unrestricted,     Harmless,     Nothing,         false),
        CaptureTerminal { task: TaskId, terminal: Option<TerminalNumber>, history: bool } -> String;
    Wait { task, .. }            => ("wait",           Some(*task),         Unrestricted,     Harmless,     CurrentLocation, false),
        WaitForState { task: TaskId, states: Vec<State> } -> TaskView;
    Events { task, .. }          => ("events",         *task,               Unrestricted,     Harmless,     Nothing,         false),
        StreamEvents { task: Option<TaskId>, follow: bool } -> Option<Vec<RecordedEvent>>;
    Why { task, .. }             => ("why",            Some(*task),         Unrestricted,     Harmless,     CurrentLocation, false),
        ExplainState { task: TaskId } -> String;
    OpenTerminal { task, .. }    => ("attach",         Some(*task),         Denied,           Harmless,     Worktree,        true);
    EditDocument { task, .. }    => ("attach",         Some(*task),         Denied,           Harmless,     Worktree,        true);
    CloseTerminal { terminal }   => ("attach",         Some(terminal.task), Denied,           Harmless,     Nothing,         false);
    Approve { task, .. }         => ("approve",        Some(*task),         Subtask,          UnlessStored, Worktree,        true),
        ApproveTask { task: TaskId } -> String;
    Back { task, .. }            => ("back",           Some(*task),         Subtask,          UnlessStored, Worktree,        true),
        SendTaskBack { task: TaskId, reason: String, to: Option<StageId> } -> String;
    Skip { task, .. }            => ("skip",           Some(*task),         Denied,           UnlessStored, Worktree,        false),
        SkipStage { task: TaskId } -> String;
    Review { task, .. }          => ("diff",           Some(*task),         Denied,           Harmless,     Worktree,        true);
    MarkSeen { task, .. }        => ("diff",           Some(*task),         Denied,           Harmless,     Nothing,         false);
    MarkReviewed { task, .. }    => ("diff",           Some(*task),         Denied,           Harmless,     Nothing,         false);
    Comment { task, .. }         => ("back",           Some(*task),         Subtask,          UnlessStored, Worktree,        true);
    Patch { task, .. }           => ("diff",           Some(*task),         Unrestricted,     Harmless,     Worktree,        true),
        GetPatch { task: TaskId } -> EncodedPatch;
    ChangedFiles { task, .. }    => ("diff",           Some(*task),         Unrestricted,     Harmless,     Worktree,        true),
        ListChangedFiles { task: TaskId } -> Vec<ChangedFile>;
    LandingMessage { task, .. }  => ("land",           Some(*task),         Unrestricted,     Harmless,     Worktree,        false);
    Land { task, .. }            => ("land",           Some(*task),         Subtask,          UnlessStored, Worktree,        true),
        LandTask { task: TaskId, message: Option<String>, pull_request: bool, onto: Option<String>, allow_unreviewed: bool } -> String;
    Remove { task, .. }          => ("remove",         Some(*task),         Subtask,          UnlessStored, CurrentLocation, true),
        RemoveTask { task: TaskId } -> String;
    Restore { task, .. }         => ("restore",        Some(*task),         Denied,           UnlessStored, CurrentLocation, true),
        RestoreTask { task: TaskId } -> String;
    MeasureSavedWork { .. }      => ("prune",          None,                Unrestricted,     Harmless,     Nothing,         false),
        MeasureSavedWork { tasks: Vec<TaskId>, removed_before: Option<Timestamp> } -> Vec<SavedWorkView>;
    Prune { task, .. }           => ("prune",          Some(*task),         Denied,           Harmless,     CurrentLocation, true),
        PruneTask { task: TaskId, removed_at: Timestamp } -> ();
    ReviewTrust { .. }           => ("trust",          None,                Unrestricted,     Harmless,     CurrentLocation, false),
        ReviewTrust { directory: PathBuf } -> TrustReview;
    Trust { .. }                 => ("trust",          None,                Denied,           Harmless,     Nothing,         false),
        TrustCommands { directory: PathBuf, digest: String } -> String;
    Call { task, .. }            => ("done",           *task,               OwnTask,          Harmless,     Nothing,         false),
        SendAgentCall { id: CallId, task: Option<TaskId>, stage: Option<StageId>, call: AgentCall } -> String;
    Hook(_)                      => ("hook",           None,                Unrestricted,     Harmless,     Nothing,         false);
    AwaitAnswer { .. }           => ("hook",           None,                Unrestricted,     Harmless,     Nothing,         false),
        AwaitAnswer { hook: Box<Hook>, payload: serde_json::Value } -> Option<String>;
    LaunchAgentFromShim { .. }   => ("agent",          None,                Denied,           Harmless,     Nothing,         true),
        LaunchAgentFromShim { agent: AgentId, program: String, args: Vec<String> } -> String;
    AgentStarted { .. }          => ("agent",          None,                Unrestricted,     Harmless,     Nothing,         false),
        ReportAgentStart { pid: i32 } -> ();
    AgentExited { .. }           => ("agent",          None,                Unrestricted,     Harmless,     Nothing,         false);
    Attach { .. }                => ("attach",         None,                Denied,           Harmless,     Nothing,         true);
    Status {}                    => ("daemon status",  None,                Unrestricted,     Harmless,     Nothing,         false),
        GetStatus {} -> DaemonStatus;
    Stop {}                      => ("daemon stop",    None,                Denied,           Harmless,     Nothing,         false),
        StopDaemon {} -> ();
    Restart {}                   => ("daemon restart", None,                Denied,           Harmless,     Nothing,         false),
        RestartDaemon {} -> ();
}

impl TypedRequest for NewTask {
    type Response = Vec<TaskView>;

    fn into_request(self) -> Request {
        Request::New(self)
    }
}
