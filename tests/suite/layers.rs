//! Keeps the modules of `src` in layers, so that a reader can learn them from the bottom up.

use std::path::{Path, PathBuf};

use regex::Regex;

/// A module may import only from the lines above its own. docs/architecture.md explains each.
const LAYERS: &[&[&str]] = &[
    &["checksum", "names", "mask", "automaton", "spelling", "quote"],
    &["error"],
    &["limits"],
    &["json"],
    &["kernels", "vocabulary", "reply"],
    &["params"],
    &["text", "penalty"],
    &["select"],
    &["filter", "constraint"],
    &["grammar"],
    &["sampler"],
    &["validate", "batch", "beam", "chat"],
    &["decode"],
    &["session", "gpu"],
    &["wgpu30", "wgpu31", "codegen"],
    &["wasm"],
];

fn layer(module: &str) -> Option<usize> {
    LAYERS.iter().position(|line| line.contains(&module))
}

fn rust_files(folder: &Path) -> Vec<PathBuf> {
    let entries = folder.read_dir().unwrap().map(|entry| entry.unwrap().path());
    let paths = entries.flat_map(|path| if path.is_dir() { rust_files(&path) } else { vec![path] });
    paths.filter(|path| path.extension().is_some_and(|extension| extension == "rs")).collect()
}

/// The lines of a file under `src` that name a module which is not below the file's own.
///
/// A name that `lib.rs` re-exports hides its module, so only the top layer may use one.
fn upward_imports(file: &Path, source: &str) -> Vec<String> {
    let own = Path::new(file.iter().next().unwrap()).file_stem().unwrap().to_str().unwrap();
    let own_layer = layer(own).unwrap_or_else(|| panic!("give `{own}` a line in LAYERS"));
    // `gpu` is compiled as a child of `wgpu30` and of `wgpu31`.
    let depth =
        file.iter().count() + usize::from(own == "gpu") - usize::from(file.ends_with("mod.rs"));
    let from_root = Regex::new(&format!(r"(?:crate::|(?:super::){{{depth}}})(\w+|\{{)")).unwrap();
    let points_up = |line: &&str| {
        from_root.captures_iter(line).any(|found| {
            &found[1] != own && layer(&found[1]).unwrap_or(LAYERS.len() - 2) >= own_layer
        })
    };
    // Inside a unit test's module, `super` is the file itself.
    let code = source.split("\nmod tests {").next().unwrap().lines();
    let code = code.filter(|line| !line.trim_start().starts_with("//"));
    code.filter(points_up).map(|line| format!("{}: {}", file.display(), line.trim())).collect()
}

#[test]
fn no_module_imports_from_its_own_layer_or_a_higher_one() {
    let src = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let files = rust_files(&src);
    assert!(files.len() > 100);
    let mut faults = Vec::new();
    for path in files.iter().filter(|path| !path.ends_with("lib.rs")) {
        let source = std::fs::read_to_string(path).unwrap();
        faults.extend(upward_imports(path.strip_prefix(&src).unwrap(), &source));
    }
    assert!(faults.is_empty(), "these imports point upward:\n{}", faults.join("\n"));
}

#[test]
fn an_upward_import_is_seen_in_any_form() {
    let count = |file: &str, line| upward_imports(Path::new(file), line).len();
    assert_eq!(count("params/fields.rs", "use crate::json::Json;"), 0);
    assert_eq!(count("params/fields.rs", "use crate::filter::Filters;"), 1);
    assert_eq!(count("params/fields.rs", "let _ = crate::Sampler::new;"), 1);
    assert_eq!(count("params/fields.rs", "use crate::{json, sampler};"), 1);
    assert_eq!(count("params/mod.rs", "use super::sampler::Sampler;"), 1);
    assert_eq!(count("text/mod.rs", "use crate::penalty::History;"), 1);
}
