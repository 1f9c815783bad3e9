//! The command line: flags in, messages and an exit status out.

mod flags;
mod help;
mod progress;
mod report;

use std::ffi::OsString;
use std::io::{ErrorKind as IoErrorKind, IsTerminal, Read, Write};
use std::path::Path;
use std::process::ExitCode;

use clap::Parser;
use flags::Flags;
use gaul::{Error, ErrorKind, MOST_SCRIPT_BYTES, Result, Script};

pub fn main() -> ExitCode {
    gaul::tune_allocator();
    gaul::clean_up_on_signals();
    // SAFETY: ignoring a signal installs no code. A write past `ulimit -f` then fails, and is reported, instead of killing.
    unsafe { libc::signal(libc::SIGXFSZ, libc::SIG_IGN) };
    let mut flags = Flags::parse();
    if flags.spark_task {
        let Err(error) = gaul::run_spark_task() else { return ExitCode::SUCCESS };
        let _ = writeln!(std::io::stderr(), "{error}");
        return ExitCode::FAILURE;
    }
    if let Some(text) = help::asked(&flags) {
        let Err(error) = text.and_then(|text| print(&text)) else { return ExitCode::SUCCESS };
        return fail(&error, "", None);
    }
    let origin = flags.script.as_ref().map(|path| path.display().to_string());
    let text = script_text(&mut flags);
    match text.as_ref().map_err(Error::clone).and_then(|text| run(&flags, text)) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => fail(&error, text.as_deref().unwrap_or_default(), origin.as_deref()),
    }
}

fn fail(error: &Error, script: &str, origin: Option<&str>) -> ExitCode {
    report::print(error, script, origin);
    ExitCode::from(if error.kind() == ErrorKind::Meta { 2 } else { 1 })
}

/// The text of `-f`, or else the first argument.
fn script_text(flags: &mut Flags) -> Result<String> {
    if let Some(path) = &flags.script {
        return read_script(path)
            .map_err(|cause| Error::meta(format!("cannot read the script {}: {cause}", path.display())));
    }
    let is_pipeline =
        |text: &OsString| !Path::new(text).exists() && text.to_str().is_some_and(|text| Script::parse(text).is_ok());
    if flags.describe && !flags.arguments.first().is_some_and(is_pipeline) {
        return Ok(String::new());
    }
    if flags.arguments.is_empty() {
        return Err(Error::meta("give a PIPELINE, or a script with -f; `gaul --help` shows how"));
    }
    let text = flags.arguments.remove(0).into_string().map_err(|_| Error::meta("the pipeline is not UTF-8"))?;
    if flags.arguments.is_empty() && text.contains('.') && Path::new(&text).is_file() && Script::parse(&text).is_err() {
        return Err(Error::meta(format!(
            "{text} is a file, but a pipeline comes first: `gaul '' {text}` copies it, and `gaul -f {text}` runs it"
        )));
    }
    Ok(text)
}

fn read_script(path: &Path) -> std::io::Result<String> {
    let mut text = String::new();
    // One byte more than the limit lets the parser name it.
    std::fs::File::open(path)?.take(MOST_SCRIPT_BYTES as u64 + 1).read_to_string(&mut text)?;
    Ok(text)
}

fn run(flags: &Flags, text: &str) -> Result<()> {
    let (script, mut options) = (Script::parse(text)?, flags.options());
    if options.output.is_none()
        && std::io::stdout().is_terminal()
        && options.write.to.as_deref().is_some_and(|to| to.contains('.'))
    {
        return Err(Error::meta("compressed output is not written to a terminal; name a file with -o"));
    }
    if flags.describe {
        let display = progress::Display::attach(&mut options, flags.progress);
        let table = script.describe(&options)?;
        drop(display);
        return print(&table);
    }
    if !flags.check && !flags.explain {
        let _display = progress::Display::attach(&mut options, flags.progress);
        return script
            .run(&options)
            .map(|done| flags.stats.into_iter().for_each(|form| report::print_stats(&done, form)));
    }
    let as_json = flags.check && options.write.to.take_if(|to| to.eq_ignore_ascii_case("json")).is_some();
    let text = match flags.explain {
        true => script.explain(&options)?,
        false => script.check(&options)?.map(|schema| if as_json { schema.to_json() } else { schema.to_string() }),
    };
    print(&text.unwrap_or_default())
}

fn print(text: &str) -> Result<()> {
    match std::io::stdout().write_all(text.as_bytes()) {
        Err(cause) if cause.kind() != IoErrorKind::BrokenPipe => Err(Error::io("cannot write standard output", &cause)),
        _ => Ok(()),
    }
}
