//! The links between the pages, and from them to the repository's files.

use regex::Regex;

use super::pages::{blocks, pages, read};
use super::*;

fn prose(page: &str) -> String {
    blocks(page).iter().fold(page.to_owned(), |text, block| text.replacen(&format!("\n{}```", block.body), "", 1))
}

/// The anchors that GitHub gives a page's headings.
fn anchors(page: &str) -> Vec<String> {
    let anchor = |heading: &str| {
        let kept = heading.chars().filter(|c| c.is_alphanumeric() || " -_".contains(*c));
        String::from_iter(kept).trim_start().to_lowercase().replace(' ', "-")
    };
    prose(page).lines().filter(|line| line.starts_with('#')).map(anchor).collect()
}

#[test]
fn every_link_leads_to_a_file_and_its_heading() {
    let [code, link] = [r"`[^`\n]*`", r"\]\(([^)\s]+)\)"].map(|pattern| Regex::new(pattern).unwrap());
    let (mut known, mut followed, mut broken) = (std::collections::HashMap::new(), 0, Vec::new());
    for path in pages() {
        let (here, text) = (in_repository(&path), prose(&read(&path)));
        for found in link.captures_iter(&code.replace_all(&text, "")).filter(|found| !found[1].contains("://")) {
            let (file, anchor) = found[1].split_once('#').unwrap_or((&found[1], ""));
            let target = if file.is_empty() { here.clone() } else { here.parent().unwrap().join(file) };
            let mut has_anchor = || {
                let headings = known.entry(target.clone());
                headings.or_insert_with(|| anchors(&fs::read_to_string(&target).unwrap())).iter().any(|it| it == anchor)
            };
            if !(target.exists() && (anchor.is_empty() || has_anchor())) {
                broken.push(format!("{path}: {}", &found[1]));
            }
            followed += 1;
        }
    }
    assert!(broken.is_empty(), "these links lead nowhere: {broken:#?}");
    assert!(followed >= 300, "only {followed} links were found");
}

#[test]
fn the_index_names_every_page_and_example() {
    let (index, examples) = (read("docs/README.md"), read("examples/README.md"));
    for page in pages().iter().filter_map(|path| path.strip_prefix("docs/")).filter(|page| *page != "README.md") {
        assert!(index.contains(&format!("]({page})")), "docs/README.md has no link to {page}");
    }
    for entry in fs::read_dir(in_repository("examples")).unwrap().map(Result::unwrap).filter(|it| it.path().is_dir()) {
        let name = entry.file_name().into_string().unwrap();
        assert!(name.starts_with('.') || examples.contains(&format!("]({name})")), "examples/README.md lacks {name}");
    }
}
