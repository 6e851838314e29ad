use std::fs;
use std::os::unix::fs::symlink;

use tempfile::TempDir;

use super::*;
use crate::workflow::{Input, TaskContext, Workflow};

const NOW: Timestamp = Timestamp(1_800_000_000_000);

fn create_session_directory() -> (TempDir, SessionDirectory) {
    let worktree = TempDir::new().unwrap();
    let directory = SessionDirectory::new(worktree.path(), TaskId(7));
    (worktree, directory)
}

fn start_run(directory: &SessionDirectory) -> Run {
    let task_context = TaskContext {
        task: TaskId(7),
        title: "Fix the cart".into(),
        request: "Totals are wrong.".into(),
        path_to_root: String::new(),
        session_dir: directory.get_path().display().to_string(),
        base: Some("main".into()),
        checks: vec!["make test".into()],
        product_manager: false,
        prompt_extensions: Files::new(),
    };
    let mut run = Run::new(Workflow::load_built_in("phases").unwrap(), task_context);
    run.apply_input(Input::Start, NOW).unwrap();
    run
}

fn build_stored_documents() -> Files {
    let documents = [("requirements.md", "Totals"), ("04_planning/plan.md", "Plan")];
    documents.map(|(path, text)| (path.to_owned(), text.to_owned())).into()
}

fn read_text(directory: &SessionDirectory, path: &str) -> String {
    directory.read_file(path).unwrap().unwrap()
}

#[test]
fn directory_has_expected_layout_and_is_ignored_by_git() {
    let (worktree, directory) = create_session_directory();
    let repository = git2::Repository::init(worktree.path()).unwrap();
    assert!(!directory.is_intact());
    directory.restore_files(&start_run(&directory), &build_stored_documents(), NOW).unwrap();

    let names = fs::read_dir(directory.get_path()).unwrap().map(|it| it.unwrap().file_name());
    let mut names: Vec<_> = names.map(|name| name.into_string().unwrap()).collect();
    names.sort();
    assert_eq!(
        names.join(" "),
        "01_product_management 02_architecting 03_research 04_planning 05_design \
         06_implementation 07_review 08_completion context.md created_files.log orchestrator.log \
         requirements.md runtime_state.json state.json tool_event_state.json tool_events.jsonl"
    );
    assert!(directory.is_intact());
    assert!(read_text(&directory, "state.json").contains(r#""phase": "architecting""#));
    assert!(read_text(&directory, "context.md").contains("make test"));
    assert_eq!(directory.list_documents().unwrap(), ["04_planning/plan.md", "requirements.md"]);
    let mut untracked = git2::StatusOptions::new();
    assert!(repository.statuses(Some(untracked.include_untracked(true))).unwrap().is_empty());
    assert_eq!(SessionDirectory::from_path(&directory.get_path()), Some(directory));
    assert_eq!(SessionDirectory::from_path(Path::new("/a/b/c/T-0007")), None);
}

#[test]
fn deleted_directory_is_restored_without_overwriting_newer_files() {
    let (worktree, directory) = create_session_directory();
    directory.restore_files(&start_run(&directory), &build_stored_documents(), NOW).unwrap();
    fs::remove_dir_all(worktree.path().join(".natamux")).unwrap();
    assert_eq!(directory.list_documents(), Ok(Vec::new()));
    directory.write_file("requirements.md", "Newer").unwrap();
    assert!(!directory.is_intact());
    directory.restore_files(&start_run(&directory), &build_stored_documents(), NOW).unwrap();
    assert_eq!(read_text(&directory, "04_planning/plan.md"), "Plan");
    assert_eq!(read_text(&directory, "requirements.md"), "Newer");
}

#[test]
fn removed_worktree_is_not_recreated() {
    let (worktree, directory) = create_session_directory();
    let path = worktree.path().to_owned();
    drop(worktree);
    assert!(directory.write_file("a.md", "a").is_err());
    assert!(!path.exists());
}

#[test]
fn symlinks_are_not_followed() {
    for link in ["", "/sessions", "/sessions/T-0007", "/sessions/T-0007/notes"] {
        let ((worktree, directory), outside) =
            (create_session_directory(), TempDir::new().unwrap());
        let link = worktree.path().join(format!(".natamux{link}"));
        fs::create_dir_all(link.parent().unwrap()).unwrap();
        symlink(outside.path(), &link).unwrap();
        let error = directory.read_file("notes/a.md").unwrap_err();
        assert!(error.message.contains("symbolic link"), "{error}");
        let is_inside = link.starts_with(directory.get_path());
        assert_eq!(directory.write_file("notes/a.md", "a").is_ok(), is_inside);
        assert_eq!(fs::read_dir(outside.path()).unwrap().count(), 0, "{link:?}");
    }

    let (worktree, directory) = create_session_directory();
    let private = worktree.path().join("private");
    fs::write(&private, "mine").unwrap();
    fs::create_dir_all(directory.get_path()).unwrap();
    for name in ["a.md", root_file::LOG] {
        symlink(&private, directory.get_path().join(name)).unwrap();
    }
    assert!(directory.read_file("a.md").is_err());
    assert_eq!(directory.list_documents(), Ok(Vec::new()));
    directory.write_file("a.md", "a").unwrap();
    directory.append_log(NOW, "line").unwrap();
    for path in ["../../../private", "/private", "a/../../b", ""] {
        assert!(
            directory.read_file(path).is_err() && directory.write_file(path, "a").is_err(),
            "{path}"
        );
    }
    assert_eq!(fs::read_to_string(private).unwrap(), "mine");
}

#[test]
fn oversized_binary_and_special_files_are_rejected_with_cause() {
    let (_worktree, directory) = create_session_directory();
    directory.write_file("large", &"x".repeat(MAX_DOCUMENT_BYTES as usize + 1)).unwrap();
    fs::write(directory.get_path().join("binary"), [0xff, 0xfe, 0]).unwrap();
    let pipe = std::process::Command::new("mkfifo").arg(directory.get_path().join("pipe")).status();
    assert!(pipe.unwrap().success());
    let error = directory.read_files(&["large", "binary", "pipe", "absent"].map(String::from));
    let message = error.unwrap_err().message;
    for cause in ["4 MiB", "UTF-8", "not a regular file"] {
        assert!(message.contains(cause), "{message}");
    }
    assert_eq!(directory.read_files(&["absent".into()]), Ok(Files::new()));
}

#[test]
fn created_file_is_logged_once() {
    let (_worktree, directory) = create_session_directory();
    let run = start_run(&directory);
    directory.restore_files(&run, &build_stored_documents(), NOW).unwrap();
    fs::write(directory.get_path().join("05_design/my notes.md"), "a").unwrap();
    directory.write_projections(&run, false, NOW).unwrap();
    directory.write_projections(&run, true, NOW).unwrap();
    let log = read_text(&directory, root_file::CREATED_FILES);
    let lines: Vec<_> = log.lines().filter(|line| line.contains("my notes")).collect();
    assert_eq!(lines, [format!("{} 05_design/my notes.md", format_local_time(NOW))]);
    assert!(read_text(&directory, "state.json").contains(r#""phase": "failed""#));
}

#[test]
fn log_size_is_bounded_and_tail_is_retained() {
    let (_worktree, directory) = create_session_directory();
    for number in 0..600 {
        directory.append_log(NOW, &format!("{} {number}", "é".repeat(1000))).unwrap();
    }
    let log = read_text(&directory, root_file::LOG);
    assert!(log.len() as u64 <= MAX_LOG_BYTES && log.ends_with(" 599\n"));
    assert!(log.lines().all(|line| line.starts_with(&format_local_time(NOW))));
}
