//! Pull requests and issues, through the user's own `gh`.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::gateway::{Call, Gateway, write_temporary_file};
use super::{Base, Env, Repository, Worktree};
use crate::error::{Context, ErrorKind, Result};

const VIEW_PULL_REQUEST: &str = "pr view --json number,url,state,statusCheckRollup";

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct PullRequest {
    pub number: u64,
    pub url: String,
    pub state: PullRequestState,
    pub checks: Checks,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum PullRequestState {
    #[serde(alias = "OPEN")]
    Open,
    #[serde(alias = "CLOSED")]
    Closed,
    #[serde(alias = "MERGED")]
    Merged,
}

/// The result of CI, ordered from best to worst, so that the maximum is the overall result.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Checks {
    None,
    Passed,
    Pending,
    Failed,
}

#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
pub struct Issue {
    pub title: String,
    pub body: String,
    pub url: String,
}

impl Repository {
    /// Opens a pull request for a branch that is pushed, or finds the one that is open.
    pub fn open_pull_request(
        &self,
        env: &Env,
        worktree: &Worktree,
        base: &Base,
        title: &str,
        body: &str,
    ) -> Result<PullRequest> {
        let lock = self.lock_branch(&worktree.branch)?;
        // In the worktree, gh finds the pushed branch by itself, even in a fork.
        let gateway = Gateway::new(&worktree.path, env).with_lock(&lock);
        let existing = view_pull_request(gateway.prepare_gh(VIEW_PULL_REQUEST));
        if let Some(open) = existing.ok().filter(|found| found.state == PullRequestState::Open) {
            return Ok(open);
        }
        let body = write_temporary_file(body)?;
        let mut create = gateway
            .prepare_gh("pr create --body-file")
            .with_file(&body)
            .with_option("--title", title);
        if let Some(branch) = &base.branch {
            create = create.with_option("--base", branch);
        }
        let output = create.read_text()?;
        self.get_pull_request(env, output.lines().last().unwrap_or_default())
    }

    pub fn get_pull_request(&self, env: &Env, url: &str) -> Result<PullRequest> {
        view_pull_request(
            self.create_gateway(env).prepare_gh(VIEW_PULL_REQUEST).with_operands([url]),
        )
    }

    pub fn get_issue(&self, env: &Env, number: u64) -> Result<Issue> {
        let view = self.create_gateway(env).prepare_gh("issue view --json title,body,url");
        read_json(view.with_operands([number.to_string()]))
    }
}

fn read_json<T: DeserializeOwned>(call: Call) -> Result<T> {
    serde_json::from_slice(&call.run()?).context_as(ErrorKind::Git, "parse the output of gh")
}

fn view_pull_request(call: Call) -> Result<PullRequest> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct PullRequestResponse {
        number: u64,
        url: String,
        state: PullRequestState,
        status_check_rollup: Option<Vec<Check>>,
    }
    /// A check run has a conclusion, which is empty until it ends. A commit status has a state.
    #[derive(Deserialize)]
    struct Check {
        conclusion: Option<String>,
        state: Option<String>,
    }
    let PullRequestResponse { number, url, state, status_check_rollup } = read_json(call)?;
    let result = |check: Check| match check.state.or(check.conclusion).unwrap_or_default().as_str()
    {
        "SUCCESS" | "NEUTRAL" | "SKIPPED" => Checks::Passed,
        "" | "PENDING" | "EXPECTED" | "STALE" => Checks::Pending,
        _ => Checks::Failed,
    };
    let checks = status_check_rollup.into_iter().flatten().map(result).max();
    Ok(PullRequest { number, url, state, checks: checks.unwrap_or(Checks::None) })
}
