//! Progress on standard error: a bar on a terminal, or plain lines for a job's log.

use std::io::{IsTerminal, Write};
use std::sync::Arc;
use std::sync::mpsc::{RecvTimeoutError, Sender, channel};
use std::thread::JoinHandle;
use std::time::Duration;

use gaul::{Options, Progress, Unit};
use indicatif::{FormattedDuration, HumanBytes, ProgressBar, ProgressStyle};
use parking_lot::Mutex;

const BAR_DELAY: Duration = Duration::from_millis(500);
const BAR_INTERVAL: Duration = Duration::from_millis(200);
const LINE_INTERVAL: Duration = Duration::from_secs(10);
const STACK_SIZE: usize = 256 << 10;

/// Shows a run's progress until it is dropped.
pub struct Display {
    ticker: Option<(Sender<()>, JoinHandle<()>)>,
}

/// Whoever writes to standard error during the run holds this.
#[derive(Default)]
struct Screen {
    has_lines: bool,
    pass: Option<Progress>,
    bar: Option<ProgressBar>,
    /// Once rows have left, a command further down the pipe may print them at any time.
    may_have_rows: bool,
}

impl Display {
    /// There is none unless lines are asked for or standard error is a terminal.
    pub fn attach(options: &mut Options, has_lines: bool) -> Option<Display> {
        if !has_lines && !std::io::stderr().is_terminal() {
            return None;
        }
        let screen = Arc::new(Mutex::new(Screen { has_lines, ..Screen::default() }));
        let (for_passes, for_notes) = (Arc::clone(&screen), Arc::clone(&screen));
        options.on_progress = Some(Arc::new(move |pass| for_passes.lock().change(pass)));
        options.on_note = Some(Arc::new(move |note| for_notes.lock().say(&format!("note: {note}"))));

        let (stop, stopped) = channel();
        let (mut wait, interval) = if has_lines { (LINE_INTERVAL, LINE_INTERVAL) } else { (BAR_DELAY, BAR_INTERVAL) };
        let tick = move || {
            while stopped.recv_timeout(std::mem::replace(&mut wait, interval)) == Err(RecvTimeoutError::Timeout) {
                screen.lock().tick();
            }
        };
        // Where no thread can be started, the run goes on unwatched.
        let thread = std::thread::Builder::new().stack_size(STACK_SIZE).spawn(tick).ok();
        Some(Display { ticker: thread.map(|thread| (stop, thread)) })
    }
}

impl Drop for Display {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.ticker.take() {
            drop(stop);
            let _ = thread.join();
        }
    }
}

impl Screen {
    /// A bar lasts no longer than its pass, so what is written between passes or after the last finds a clean line.
    fn change(&mut self, pass: &Progress) {
        self.clear();
        self.may_have_rows |= pass.may_show_rows();
        self.pass = (!pass.has_ended()).then(|| pass.clone());
        if self.has_lines && pass.has_ended() {
            self.log(pass);
        }
    }

    fn tick(&mut self) {
        let Some(pass) = self.pass.clone() else { return };
        let may_be_typed = pass.total().is_none() && pass.name().contains("standard input");
        if self.has_lines {
            self.log(&pass);
        } else if !(self.may_have_rows || may_be_typed && std::io::stdin().is_terminal()) {
            let bar = self.bar.get_or_insert_with(|| new_bar(pass.total()).with_position(pass.done()));
            // The name comes last, since a narrow terminal cuts the end off.
            bar.set_message(format!("{} | pass {}: {}", figures(&pass), pass.number(), pass.name()));
            bar.update(|state| state.set_pos(pass.done()));
        }
    }

    fn log(&mut self, pass: &Progress) {
        self.say(&format!("progress: pass {} ({}): {}", pass.number(), pass.name(), figures(pass)));
    }

    fn say(&mut self, line: &str) {
        self.clear();
        // Nothing can be done about a standard error that is closed.
        let _ = std::io::stderr().write_all(format!("{line}\n").as_bytes());
    }

    fn clear(&mut self) {
        self.bar.take().inspect(|bar| bar.finish_and_clear());
    }
}

fn new_bar(total: Option<u64>) -> ProgressBar {
    let template = if total.is_some() { "[{bar:16}] {wide_msg}" } else { "{spinner} {wide_msg}" };
    let style = ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar());
    total
        .map_or_else(ProgressBar::no_length, ProgressBar::new)
        .with_style(style.progress_chars("=> ").tick_chars("-\\|/ "))
}

fn figures(pass: &Progress) -> String {
    let (amount, rate) = match pass.unit() {
        Unit::Bytes => (HumanBytes(pass.done()).to_string(), format!("{}/s", HumanBytes(pass.rate() as u64))),
        Unit::Tasks => (
            format!("{} task{}", pass.done(), if pass.done() == 1 { "" } else { "s" }),
            format!("{:.1} tasks/s", pass.rate()),
        ),
    };
    match (pass.total(), pass.time_left()) {
        _ if pass.has_ended() => format!("ended after {amount} in {:.2} s, {rate}", pass.elapsed().as_secs_f64()),
        (Some(total), Some(left)) => {
            format!("{}%, {rate}, {} left", (100 * pass.done() / total.max(1)).min(100), FormattedDuration(left))
        }
        _ => format!("{amount}, {rate}"),
    }
}
