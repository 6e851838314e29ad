//! Generates a repository's initial configuration, with checks detected from its files.

use std::path::Path;

use super::source::Source;

/// The text that `natamux init` writes.
pub fn generate_initial_config(repository: &Path) -> String {
    let package_manager = detect_package_manager(repository);
    let checks: Vec<String> = [
        repository.join("Cargo.toml").is_file().then(|| "cargo test".into()),
        package_manager.filter(|_| has_test_script(repository)).map(|it| format!("{it} test")),
        detect_pytest_command(repository).map(String::from),
        repository.join("go.mod").is_file().then(|| "go test ./...".into()),
    ]
    .into_iter()
    .flatten()
    .collect();
    let checks = match checks[..] {
        [] => "# checks = [\"make test\"]".to_owned(),
        _ => format!("checks = {}", toml::Value::from(checks)),
    };
    // A new worktree has no node_modules, so the checks would fail without this.
    let setup = match package_manager {
        Some("npm") if repository.join("package-lock.json").is_file() => {
            "setup = \"npm ci\"".into()
        }
        Some(manager) => format!("setup = \"{manager} install\""),
        None => "# setup = \"make deps\"".into(),
    };
    format!(
        "\
# natamux settings for this repository. Every key is optional.

# Run in the task's worktree when its agent is done. A failure goes back to the agent.
{checks}

# Runs in each new worktree, before the agent starts.
{setup}

# Ignored files to copy into each new worktree.
# copy = [\".env\"]

# agent = \"claude-code\"
# workflow = \"quick\"  # or \"standard\", \"phases\"
# land = \"squash\"     # or \"rebase\", \"merge\"
"
    )
}

/// Returns an empty string if the file cannot be read.
fn read_text_or_empty(repository: &Path, name: &str) -> String {
    Source::read(&repository.join(name)).ok().flatten().map_or_default(|it| it.text)
}

fn read_package_field(repository: &Path, pointer: &str) -> Option<String> {
    let package: serde_json::Value =
        serde_json::from_str(&read_text_or_empty(repository, "package.json")).ok()?;
    package.pointer(pointer)?.as_str().map(str::to_owned)
}

fn detect_package_manager(repository: &Path) -> Option<&'static str> {
    let declared_manager = read_package_field(repository, "/packageManager").unwrap_or_default();
    let other = [("pnpm", "pnpm-lock.yaml"), ("yarn", "yarn.lock")]
        .into_iter()
        .find(|(name, lock)| declared_manager.starts_with(name) || repository.join(lock).is_file());
    repository.join("package.json").is_file().then(|| other.map_or("npm", |(name, _)| name))
}

/// `npm init` writes a test script that only fails.
fn has_test_script(repository: &Path) -> bool {
    read_package_field(repository, "/scripts/test")
        .is_some_and(|script| !script.trim().is_empty() && !script.contains("no test specified"))
}

fn detect_pytest_command(repository: &Path) -> Option<&'static str> {
    let has = |name: &str| repository.join(name).is_file();
    let manifests =
        ["pyproject.toml", "setup.cfg", "tox.ini", "requirements.txt", "requirements-dev.txt"];
    let uses_pytest = ["pytest.ini", "conftest.py", "tests/conftest.py"].into_iter().any(has)
        || manifests
            .into_iter()
            .any(|name| read_text_or_empty(repository, name).contains("pytest"));
    uses_pytest.then(|| if has("uv.lock") { "uv run pytest" } else { "pytest" })
}
