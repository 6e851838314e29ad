//! The components that features share. None of them depends on a feature.

pub mod answer_channels;
pub mod blocking;
pub mod command_runner;
pub mod direnv;
pub mod environment_store;
pub mod jobs;
pub mod keeper_client;
pub mod ports;
pub mod receipts;
pub mod repository;
pub mod session_files;
pub mod shell;
pub mod subdirectory;
pub mod task_processes;
pub mod task_store;
pub mod task_views;
pub mod terminal_manager;
pub mod trust_store;
pub mod workflow_driver;
pub mod worktrees;

use std::rc::Rc;

use self::answer_channels::AnswerChannels;
use self::command_runner::CommandRunner;
use self::environment_store::EnvironmentStore;
use self::jobs::Jobs;
use self::receipts::Receipts;
use self::session_files::SessionFiles;
use self::task_processes::TaskProcesses;
use self::task_store::TaskStore;
use self::task_views::TaskViews;
use self::terminal_manager::TerminalManager;
use self::trust_store::TrustStore;
use self::workflow_driver::WorkflowDriver;
use self::worktrees::Worktrees;
use crate::daemon::services::keeper_client::KeeperHandle;
use crate::data_dir::DataDir;
use crate::error::Result;
use crate::screen::ScreenHandle;
use crate::store::Store;

/// One instance of each service. Higher layers clone the handles that they need.
pub struct Services {
    pub data: DataDir,
    pub database: Rc<Store>,
    pub screen: ScreenHandle,
    pub keeper: Rc<KeeperHandle>,
    pub environments: Rc<EnvironmentStore>,
    pub session_files: Rc<SessionFiles>,
    pub tasks: Rc<TaskStore>,
    pub terminals: Rc<TerminalManager>,
    pub trust: Rc<TrustStore>,
    pub workflow: Rc<WorkflowDriver>,
    pub commands: Rc<CommandRunner>,
    pub jobs: Rc<Jobs>,
    pub worktrees: Rc<Worktrees>,
    pub processes: Rc<TaskProcesses>,
    pub receipts: Rc<Receipts>,
    pub answer_channels: Rc<AnswerChannels>,
    pub views: Rc<TaskViews>,
}

impl Services {
    pub fn new(
        data: DataDir,
        database: Store,
        screen: ScreenHandle,
        keeper: KeeperHandle,
    ) -> Result<Self> {
        let (database, keeper) = (Rc::new(database), Rc::new(keeper));
        let tasks = TaskStore::load(&database)?;
        let jobs = Jobs::new(&data, &database, &tasks);
        let environments = EnvironmentStore::new(&data, &keeper);
        let session_files = SessionFiles::new(&database);
        let terminals = TerminalManager::new(&data, &screen, &keeper, &environments, &tasks);
        let trust = TrustStore::new(&data, &database, &environments, &tasks);
        let workflow =
            WorkflowDriver::new(&database, &environments, &session_files, &tasks, &trust);
        let commands = CommandRunner::new(&screen, &environments, &tasks);
        let worktrees = Worktrees::new(&data, &tasks);
        let processes = TaskProcesses::new(&data, &keeper, &environments, &tasks, &jobs);
        let receipts = Receipts::new(&database);
        let answer_channels = AnswerChannels::new();
        let views = TaskViews::new(&screen, &answer_channels);
        Ok(Self {
            data,
            database,
            screen,
            keeper,
            environments,
            session_files,
            tasks,
            terminals,
            trust,
            workflow,
            commands,
            jobs,
            worktrees,
            processes,
            receipts,
            answer_channels,
            views,
        })
    }
}
