//! Creates tasks from GitHub issues, and polls the pull requests of tasks.

use std::rc::Rc;
use std::time::Duration;

use crate::config::Environment;
use crate::daemon::services::Services;
use crate::daemon::services::blocking::run_blocking;
use crate::daemon::services::environment_store::EnvironmentStore;
use crate::daemon::services::task_store::TaskStore;
use crate::error::Result;
use crate::git::{Issue, PullRequest, PullRequestState, Repository};
use crate::protocol::{NewTask, PullRequestView};
use crate::record::build_pull_request_view;
use crate::task::{Event, EventKind, TaskId};

const MIN_POLL_INTERVAL: Duration = Duration::from_secs(2);

const MAX_POLL_INTERVAL: Duration = Duration::from_secs(60);

/// Fills in `new` from its issue. An explicit title is kept, and an explicit prompt is appended.
pub async fn populate_from_issue(new: &mut NewTask, environment: &Environment) -> Result<()> {
    let Some(number) = new.issue else { return Ok(()) };
    let (directory, environment) = (new.directory.clone(), environment.clone());
    let Issue { title, body, url } = run_blocking(move || {
        Repository::discover_required(&directory)?.get_issue(environment.as_pairs(), number)
    })
    .await?;
    let (body, added) = (body.replace("\r\n", "\n"), new.prompt.take().unwrap_or_default());
    let parts = [title.as_str(), body.trim(), &format!("This is the issue {url}"), &added];
    new.prompt = Some(Vec::from_iter(parts.into_iter().filter(|it| !it.is_empty())).join("\n\n"));
    if new.title.is_empty() {
        new.title = title;
    }
    Ok(())
}

/// Polls open pull requests, and records their state.
pub struct PullRequestMonitor {
    environments: Rc<EnvironmentStore>,
    tasks: Rc<TaskStore>,
}

impl PullRequestMonitor {
    pub fn new(services: &Services) -> Rc<Self> {
        Rc::new(Self {
            environments: Rc::clone(&services.environments),
            tasks: Rc::clone(&services.tasks),
        })
    }

    /// Polls with exponential backoff while the pull request is open.
    pub async fn poll_pull_request(&self, id: TaskId) -> Result<()> {
        let mut delay = MIN_POLL_INTERVAL;
        loop {
            tokio::time::sleep(delay).await;
            delay = MAX_POLL_INTERVAL.min(delay * 2);
            let record = self.tasks.get_record(id)?;
            let (Some(stored), Some(root)) =
                (record.git_state.get_open_pull_request(), record.task.spec.repository.clone())
            else {
                return Ok(());
            };
            let (environment, url) = (self.environments.get_environment(id), stored.url.clone());
            let fetch = move || {
                Repository::discover_required(&root)?.get_pull_request(environment.as_pairs(), &url)
            };
            match run_blocking(fetch).await {
                Ok(fetched) if fetched != *stored => self.record_pull_request(id, fetched)?,
                Ok(_) => {}
                Err(error) => tracing::warn!("{id}: {error}"),
            }
        }
    }

    fn record_pull_request(&self, id: TaskId, fetched: PullRequest) -> Result<()> {
        self.tasks.update_task(id, |transaction| {
            let PullRequestView { url, state, ci } = build_pull_request_view(&fetched);
            let event = Event::new(EventKind::PullRequestChanged).with_field("url", url);
            transaction.add_event(event.with_field("state", state).with_field("ci", ci));
            let work = &mut transaction.record.git_state;
            work.landed |= fetched.state == PullRequestState::Merged;
            work.pull_request = Some(fetched);
            Ok(())
        })?;
        Ok(())
    }
}
