//! One component for each feature of the daemon. A feature depends on services, and on features
//! that are constructed before it.

pub mod agent_calls;
pub mod agent_launcher;
pub mod agent_monitor;
pub mod answer_broker;
pub mod check_runner;
pub mod diff_reader;
pub mod diff_stats;
pub mod landing;
pub mod prompt_delivery;
pub mod provisioning;
pub mod pull_requests;
pub mod relocation;
pub mod removal;
pub mod scheduler;
pub mod task_creator;
pub mod task_queries;
pub mod terminal_actions;
pub mod user_actions;

use std::rc::Rc;

use self::agent_calls::AgentCalls;
use self::agent_launcher::AgentLauncher;
use self::agent_monitor::AgentMonitor;
use self::answer_broker::AnswerBroker;
use self::check_runner::CheckRunner;
use self::diff_reader::DiffReader;
use self::diff_stats::DiffStatsTracker;
use self::landing::LandingQueue;
use self::prompt_delivery::PromptDelivery;
use self::provisioning::Provisioner;
use self::pull_requests::PullRequestMonitor;
use self::relocation::Relocator;
use self::removal::TaskRemover;
use self::scheduler::Scheduler;
use self::task_creator::TaskCreator;
use self::task_queries::TaskQueries;
use self::terminal_actions::TerminalActions;
use self::user_actions::UserActions;
use super::services::Services;
use crate::error::{Context, Result};
use crate::protocol::Spool;

/// One instance of each feature. Higher layers clone the handles that they need.
pub struct Features {
    pub launcher: Rc<AgentLauncher>,
    pub checks: Rc<CheckRunner>,
    pub landing: Rc<LandingQueue>,
    pub provisioner: Rc<Provisioner>,
    pub pull_requests: Rc<PullRequestMonitor>,
    pub scheduler: Rc<Scheduler>,
    pub remover: Rc<TaskRemover>,
    pub terminal_actions: Rc<TerminalActions>,
    pub relocator: Rc<Relocator>,
    pub agent_calls: Rc<AgentCalls>,
    pub diff_stats: Rc<DiffStatsTracker>,
    pub prompts: Rc<PromptDelivery>,
    pub monitor: Rc<AgentMonitor>,
    pub queries: Rc<TaskQueries>,
    pub answers: Rc<AnswerBroker>,
    pub diffs: Rc<DiffReader>,
    pub creator: Rc<TaskCreator>,
    pub user_actions: Rc<UserActions>,
}

impl Features {
    pub fn new(services: &Services) -> Result<Self> {
        let spool = Spool::open(services.data.get_spool_path()).context("open the spool")?;
        let launcher = AgentLauncher::new(services);
        let checks = CheckRunner::new(services);
        let landing = LandingQueue::new(services, &checks);
        let provisioner = Provisioner::new(services);
        let pull_requests = PullRequestMonitor::new(services);
        let scheduler = Scheduler::new(services);
        let terminal_actions = TerminalActions::new(services);
        let relocator = Relocator::new(services);
        let agent_calls = AgentCalls::new(services, &relocator);
        let diff_stats = DiffStatsTracker::new(services, &relocator);
        let remover = TaskRemover::new(services, &provisioner, &scheduler, &diff_stats);
        let prompts = PromptDelivery::new(services);
        let monitor =
            AgentMonitor::new(services, &launcher, &agent_calls, &diff_stats, &prompts, spool);
        let queries = TaskQueries::new(services);
        let answers = AnswerBroker::new(services, &prompts, &monitor);
        let diffs = DiffReader::new(services, &diff_stats);
        let creator = TaskCreator::new(services, &scheduler);
        let user_actions = UserActions::new(services, &scheduler, &prompts);
        Ok(Self {
            launcher,
            checks,
            landing,
            provisioner,
            pull_requests,
            scheduler,
            remover,
            terminal_actions,
            relocator,
            agent_calls,
            diff_stats,
            prompts,
            monitor,
            queries,
            answers,
            diffs,
            creator,
            user_actions,
        })
    }
}
