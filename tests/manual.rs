//! The manual against the program: its transcripts, its pipelines, and the tables that are made from definitions.
//!
//! `GAUL_UPDATE_MANUAL=1 cargo test --all-features --test manual` rewrites the transcripts' outputs and those tables.

mod common;

use std::fs;
use std::path::{Path, PathBuf};

use common::{Scratch, gaul};
use gaul::Topic;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

fn pages() -> impl Iterator<Item = PathBuf> {
    let docs = fs::read_dir(Path::new(ROOT).join("docs")).unwrap().map(|entry| entry.unwrap().path());
    docs.filter(|path| path.extension().is_some_and(|it| it == "md")).chain([Path::new(ROOT).join("README.md")])
}

/// The page with the output of each `$ command` as it is now. The commands of one page share a folder.
fn with_transcripts(page: &str) -> String {
    let scratch = Scratch::new();
    std::os::unix::fs::symlink(Path::new(ROOT).join("examples"), scratch.path("examples")).unwrap();
    let (mut made, mut is_transcript) = (String::new(), false);
    for line in page.split_inclusive('\n') {
        if line.starts_with("```") {
            is_transcript = line == "```console\n";
        } else if let Some(command) = line.strip_prefix("$ ").filter(|_| is_transcript) {
            made += line;
            made += &String::from_utf8(scratch.shell(&format!("exec 2>&1; {command}")).stdout).unwrap();
            continue;
        } else if is_transcript {
            continue;
        }
        made += line;
    }
    made
}

/// The page with the rows of each table of steps or functions as they are defined.
fn with_tables(page: &str) -> String {
    let (mut made, mut heading, mut is_replaced) = (String::new(), "", false);
    let code = |text: &str| format!("`{}`", text.replace('|', "\\|"));
    for line in page.split_inclusive('\n') {
        heading = line.strip_prefix("## ").map_or(heading, str::trim);
        is_replaced &= line.starts_with('|');
        if is_replaced {
            continue;
        }
        made += line;
        if ["| step | effect |\n", "| function | gives | example | result |\n"].contains(&line) {
            is_replaced = true;
            made += &format!("{}|\n", "| --- ".repeat(line.matches('|').count() - 1));
            for topic in Topic::all().filter(|topic| topic.section == heading) {
                let example = topic.result.map(|result| format!(" {} | {} |", code(topic.example), code(result)));
                made += &format!("| {} | {} |{}\n", code(topic.usage), topic.effect, example.unwrap_or_default());
            }
        }
    }
    made
}

#[test]
fn every_page_is_up_to_date() {
    let mut all = String::new();
    for path in pages() {
        let page = fs::read_to_string(&path).unwrap();
        let made = with_tables(&with_transcripts(&page));
        if std::env::var_os("GAUL_UPDATE_MANUAL").is_some() {
            fs::write(&path, &made).unwrap();
        } else {
            assert_eq!(page, made, "{}", path.display());
        }
        all += &made;
    }
    assert_eq!(Topic::all().find(|topic| !all.contains(&topic.usage.replace('|', "\\|"))).map(|it| it.usage), None);
}

#[test]
fn every_link_leads_to_a_file() {
    for path in pages() {
        let page = fs::read_to_string(&path).unwrap();
        let targets = page.split("](").skip(1).filter_map(|rest| rest.split([')', '#']).next());
        for target in targets.filter(|target| !target.contains("://")) {
            assert!(path.with_file_name(target).exists(), "{target} in {}", path.display());
        }
    }
}

#[test]
fn every_translation_runs() {
    let scratch = Scratch::new();
    scratch.shell(&format!("cp '{ROOT}'/examples/variants/*.tsv .")).text();
    let cells = include_str!("../docs/translations.md")
        .lines()
        .filter_map(|line| line.rsplit(" | ").next().filter(|_| line.starts_with("| `")));
    let pipelines: Vec<&str> = cells.flat_map(|cell| cell.split('`').skip(1).step_by(2)).collect();
    assert!(pipelines.len() > 40);
    for pipeline in pipelines {
        let outcome = scratch.gaul(&[&pipeline.replace("\\|", "|"), "variants.tsv"], "");
        assert_eq!(outcome.status, Some(0), "{pipeline}: {}", outcome.stderr);
    }
}

#[test]
fn every_function_gives_its_example() {
    for Topic { example, result, section, .. } in Topic::all().filter(|topic| topic.result.is_some()) {
        let outcome = gaul(&["--to", "jsonl", &format!("set it = {example} | retain it")], "x\n3\n1\n2\n").text();
        let values: Vec<&str> = outcome.lines().map(|row| row.get(6..row.len() - 1).unwrap_or("null")).collect();
        let found =
            if section == "Window functions" { format!("[{}]", values.join(",")) } else { values[0].to_owned() };
        assert_eq!(Some(found.as_str()), result, "{example}");
    }
}

#[test]
fn help_is_short_and_knows_every_name() {
    let said = |arguments: &[&str]| gaul(arguments, "").text();
    assert!(said(&["--help"]).lines().count() <= 48);
    assert!(said(&["--help", "options"]).contains("--spark-conf"));
    assert!(
        said(&["--help", "join"]).contains("`anti`") && said(&["--help", "join"]).contains("join(list, separator)")
    );
    gaul(&["--help", "jion"], "").fails(2, &["did you mean `join`"]);
    let lists = said(&["--help", "steps"]) + &said(&["--help", "functions"]);
    let (page, completions) = (said(&["--man"]), said(&["--completions", "bash"]));
    for topic in Topic::all() {
        assert!(
            lists.contains(topic.usage) && page.contains(topic.name) && completions.contains(topic.name),
            "{topic:?}"
        );
    }
    assert!(Scratch::new().shell("source <(gaul --completions bash) && complete -p gaul").text().contains("gaul"));
}
