//! Checks the dependency rules of docs/architecture.md against the source.

use std::fs;
use std::path::{Path, PathBuf};

use regex::Regex;

use crate::platform::fs::list_directory;

fn list_non_test_sources(path: PathBuf) -> Vec<PathBuf> {
    if path.file_stem().is_some_and(|stem| stem == "tests" || stem == "layering_tests") {
        Vec::new()
    } else if path.is_dir() {
        list_directory(&path).flat_map(list_non_test_sources).collect()
    } else {
        Vec::from_iter(path.extension().is_some_and(|extension| extension == "rs").then_some(path))
    }
}

/// The lines of non-test code below `directory` that satisfy `predicate`, each after its path.
fn find_code_lines(directory: &str, predicate: impl Fn(&Path, &str) -> bool) -> Vec<String> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let sources = list_non_test_sources(root.join(directory));
    assert!(!sources.is_empty(), "{directory} has no source files");
    let mut matches = Vec::new();
    for source in sources {
        let (text, path) =
            (fs::read_to_string(&source).unwrap(), source.strip_prefix(root).unwrap());
        let lines = text.lines().take_while(|line| *line != "mod tests {");
        for line in lines.filter(|it| !it.trim_start().starts_with("//") && predicate(path, it)) {
            matches.push(format!("{}: {}", path.display(), line.trim()));
        }
    }
    matches
}

#[test]
fn only_platform_uses_operating_system_interfaces() {
    let pattern = Regex::new(r"\b(rustix|nix|libc|signal_hook)::|\bos::(unix|\{)|/proc\b").unwrap();
    let violations = find_code_lines("src", |path, line| {
        !path.starts_with("src/platform") && pattern.is_match(line)
    });
    assert!(violations.is_empty(), "Move these to src/platform: {violations:#?}");
}

#[test]
fn platform_imports_only_the_error_module() {
    let violations = find_code_lines("src/platform", |_, line| {
        line.replace("crate::error::", "").contains("crate::") || line.contains("super::super")
    });
    assert!(violations.is_empty(), "{violations:#?}");
}

/// The lines below `directory` in which a module names one that is not before it in `layers`.
fn find_upward_imports(directory: &str, prefix: &str, layers: &str) -> Vec<String> {
    let get_rank = |name: &str| {
        let rank = layers.split_whitespace().position(|layer| layer == name);
        rank.unwrap_or_else(|| panic!("{name} has no layer in {directory}"))
    };
    let import = Regex::new(&format!(r"\b{prefix}::(\w+)")).unwrap();
    find_code_lines(directory, |path, line| {
        let module = Path::new(path.strip_prefix(directory).unwrap().iter().next().unwrap());
        let module = module.file_stem().unwrap().to_str().unwrap();
        !["lib", "main", "mod"].contains(&module)
            && import.captures_iter(line).any(|found| get_rank(&found[1]) > get_rank(module))
    })
}

#[test]
fn imports_point_down() {
    let crate_layers = "error platform text query document git task terminal workflow agent config \
        data_dir store protocol record ui keeper screen daemon cli";
    let daemon_layers = "log transitions services features job_runner keeper_supervisor recovery \
        maintenance api";
    let mut violations = find_upward_imports("src", "crate", crate_layers);
    violations.extend(find_upward_imports("src/daemon", "crate::daemon", daemon_layers));
    assert!(violations.is_empty(), "{violations:#?}");
}

#[test]
fn transitions_do_no_io() {
    let pattern = Regex::new(r"\b(tokio|async|std::fs|crate::(screen|keeper|platform))\b").unwrap();
    let violations = find_code_lines("src/daemon/transitions", |_, line| pattern.is_match(line));
    assert!(violations.is_empty(), "{violations:#?}");
}
