//! Help, the manual page and completions, all made from the flags and from the tables of steps and functions.

use clap::builder::PossibleValuesParser;
use clap::{Command, CommandFactory};
use clap_mangen::roff::{Roff, bold, roman};
use gaul::{Error, Result, Topic};

use super::flags::Flags;

/// The others are left to `--help options`.
const COMMON_FLAGS: [&str; 17] = [
    "arguments",
    "script",
    "parameters",
    "check",
    "describe",
    "help",
    "stats",
    "memory",
    "threads",
    "tmp",
    "from",
    "types",
    "no_header",
    "missing",
    "output",
    "to",
    "version",
];
const LISTS: [&str; 3] = ["steps", "functions", "options"];

const EXAMPLES: &str = "\
Examples:
  gaul --describe gwas.tsv.gz
  gaul '' calls.jsonl -o calls.parquet
  gaul 'aggregate n = count(), best = min(pval) by gene' gwas.tsv.gz -o genes.csv
  zcat gwas.tsv.gz | gaul 'filter pval < 5e-8 | join \"genes.tsv\" on gene | sort chrom, pos'

Exit status: 0 if nothing was lost, 1 for a data or I/O error, 2 for a mistake in the command.";

/// The text that the flags ask for in place of a run.
pub fn asked(flags: &Flags) -> Option<Result<String>> {
    let mut bytes = Vec::new();
    let written = match (&flags.help, flags.completions) {
        (Some(topic), _) => return Some(help(topic)),
        (_, Some(shell)) => {
            let mut names: Vec<&str> = Topic::all().map(|topic| topic.name).chain(LISTS).collect();
            names.sort_unstable();
            names.dedup();
            let mut command =
                Flags::command().mut_arg("help", |help| help.value_parser(PossibleValuesParser::new(names)));
            clap_complete::generate(shell, &mut command, "gaul", &mut bytes);
            Ok(())
        }
        _ if flags.man => manual_page(&mut bytes),
        _ => return None,
    };
    let text = written.map(|()| String::from_utf8_lossy(&bytes).into_owned());
    Some(text.map_err(|cause| Error::io("cannot make the manual page", &cause)))
}

fn help(topic: &str) -> Result<String> {
    let render = |mut command: Command| command.render_help().to_string();
    Ok(match topic {
        "" => render(Flags::command().after_help(EXAMPLES).mut_args(|flag| {
            let is_common = COMMON_FLAGS.contains(&flag.get_id().as_str());
            flag.hide(!is_common)
        })),
        "options" => render(Flags::command()),
        "steps" | "functions" => {
            let wanted = sections().into_iter().filter(|topics| topics[0].result.is_some() == (topic == "functions"));
            let list = |topics: Vec<Topic>| {
                format!(
                    "{}:\n{}",
                    topics[0].section,
                    topics.iter().map(|topic| format!("  {}\n", topic.usage)).collect::<String>()
                )
            };
            wanted.map(list).collect::<Vec<_>>().join("\n")
        }
        name => {
            let entry = |forms: &[Topic]| {
                let lines: String = forms.iter().map(|form| format!("{}\n    {}\n", form.usage, form.effect)).collect();
                format!("{lines}\nExample: {}\n", example(&forms[0]))
            };
            Topic::named(name)?
                .chunk_by(|left, right| left.example == right.example)
                .map(entry)
                .collect::<Vec<_>>()
                .join("\n")
        }
    })
}

fn example(topic: &Topic) -> String {
    let rows = if topic.section == "Window functions" { ", where x is 3, 1, 2," } else { "" };
    topic.result.map_or(topic.example.to_owned(), |result| format!("{}{rows} gives {result}", topic.example))
}

fn sections() -> Vec<Vec<Topic>> {
    let mut sections = indexmap::IndexMap::<&str, Vec<Topic>>::new();
    Topic::all().for_each(|topic| sections.entry(topic.section).or_default().push(topic));
    sections.into_values().collect()
}

fn manual_page(out: &mut Vec<u8>) -> std::io::Result<()> {
    clap_mangen::Man::new(Flags::command().after_help(EXAMPLES)).render(out)?;
    let mut page = Roff::new();
    for topics in sections() {
        page.control("SH", [topics[0].section.to_uppercase().as_str()]);
        for topic in topics {
            let example = topic.result.map_or(String::new(), |_| format!(". {}", example(&topic)));
            page.control("TP", []).text([bold(topic.usage)]).text([roman(format!("{}{example}", topic.effect))]);
        }
    }
    page.to_writer(out)
}
