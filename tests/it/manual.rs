//! The manual is whole: every page is tested and listed, and its links lead somewhere.

use std::fs;
use std::path::Path;

use floodwall_tests::PAGES;

fn workspace() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

#[test]
fn every_page_is_tested_and_listed_in_the_readme() {
    let readme = fs::read_to_string(workspace().join("README.md")).unwrap();
    for entry in fs::read_dir(workspace().join("docs")).unwrap() {
        let page = format!("docs/{}", entry.unwrap().file_name().display());
        if page.ends_with(".md") {
            assert!(
                PAGES.contains(&page.as_str()),
                "add {page} to tests/src/manual.rs"
            );
            assert!(
                readme.contains(&format!("({page})")),
                "list {page} in the README"
            );
        }
    }
}

#[test]
fn links_to_files_lead_somewhere() {
    for page in PAGES.iter().map(|page| workspace().join(page)) {
        let text = fs::read_to_string(&page).unwrap();
        let targets = text
            .split("](")
            .skip(1)
            .filter_map(|rest| rest.split([')', '#']).next());
        for target in targets.filter(|target| !target.contains("://")) {
            assert!(
                page.with_file_name("").join(target).exists(),
                "{target} in {}",
                page.display()
            );
        }
    }
}
