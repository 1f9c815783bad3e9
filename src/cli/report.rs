//! A run's last words: its summary, or an error with its place in the pipeline and what to try.

use std::io::{IsTerminal, Write};

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};
use gaul::{Error, Report};

use super::flags::StatsForm;

pub fn print_stats(report: &Report, form: StatsForm) {
    let text = match form {
        StatsForm::Text => report.to_string(),
        StatsForm::Json => serde_json::to_string(report).unwrap_or_default() + "\n",
    };
    let _ = std::io::stderr().write_all(text.as_bytes());
}

/// `origin` names the file that `script` came from.
pub fn print(error: &Error, script: &str, origin: Option<&str>) {
    let script = &*gaul::without_passwords(script);
    let mut report = Group::with_title(Level::ERROR.primary_title(error.message()));
    if let Some(span) = error.span().map(|span| span.start..span.end).filter(|span| script.get(span.clone()).is_some())
    {
        report = report.element(Snippet::source(script).path(origin).annotation(AnnotationKind::Primary.span(span)));
    }
    let report = report.elements(error.hints().iter().map(|hint| Level::HELP.message(hint)));
    let is_coloured = std::io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none();
    let renderer = if is_coloured { Renderer::styled() } else { Renderer::plain() };
    // Nothing can be done about a standard error that is closed.
    let _ = writeln!(std::io::stderr(), "{}", renderer.render(&[report]));
}
