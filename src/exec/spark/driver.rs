//! Starts `driver.py` through `spark-submit`, and talks to it.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Write};
use std::os::fd::AsRawFd;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use serde::Serialize;

use super::Spark;
use super::order::Site;
use crate::error::{Error, Notes, Result};
use crate::io::ScratchFolder;

const SCRIPT: &str = include_str!("driver.py");
const DEFAULTS: &[&str] = &[
    "spark.app.name=gaul",
    "spark.ui.showConsoleProgress=false",
    // Parcels are compressed already, and have checksums.
    "spark.shuffle.compress=false",
    "spark.rdd.compress=false",
    "spark.shuffle.checksum.enabled=false",
];
/// Java only moves bytes here, so its optimising compiler takes more time than it saves. Options given later win.
const JAVA_OPTIONS: &str = "-XX:TieredStopAtLevel=1";
const TASK_SAYS: &str = "RuntimeError: gaul says: ";

#[derive(Default, Serialize)]
pub(super) struct Job {
    pub number: usize,
    pub name: String,
    pub tasks: usize,
    pub order: String,
    pub shuffles: Vec<Delivery>,
    pub broadcasts: Vec<Delivery>,
    /// The jobs whose parcels are needed no more once this one is done.
    pub release: Vec<usize>,
}

/// The parcels that some jobs have made, for one site.
#[derive(Serialize)]
pub(super) struct Delivery {
    pub site: Site,
    pub jobs: Vec<usize>,
    /// The order that cuts them into key ranges, if there is more than one.
    pub route: Option<String>,
}

pub(super) struct Driver {
    channel: Option<BufReader<UnixStream>>,
    process: Child,
    /// Gives what Spark has logged as the likeliest cause of its end.
    log: Option<JoinHandle<String>>,
    /// How many tasks can run at once, as far as executors have come.
    pub slots: usize,
    _folder: ScratchFolder,
}

impl Driver {
    pub fn start(spark: &Spark, tmp: &Path, notes: &Notes) -> Result<Driver> {
        let unfound = |cause| Error::io(format_args!("cannot find {}", spark.program.display()), &cause);
        let (program, folder) = (spark.program.canonicalize().map_err(unfound)?, ScratchFolder::create(tmp)?);
        let script = folder.path().join("gaul_driver.py");
        let listen = || {
            fs::write(&script, SCRIPT)?;
            // A socket's path must be short, and a temporary folder's need not be.
            let short = File::open(folder.path())?;
            let listener = UnixListener::bind(format!("/proc/self/fd/{}/socket", short.as_raw_fd()))?;
            listener.set_nonblocking(true).and_then(|()| Ok((listener, io::pipe()?)))
        };
        let unstarted = |cause| Error::io("cannot start spark-submit", &cause);
        let (listener, (log, into_log)) = listen().map_err(unstarted)?;
        let own = spark.conf.iter().map(|(key, value)| format!("{key}={value}"));
        // Through the environment, since `extraJavaOptions` would replace those of the cluster.
        let java = format!("spark.executorEnv.JDK_JAVA_OPTIONS={JAVA_OPTIONS}");
        let settings = DEFAULTS.iter().map(|&setting| setting.to_owned()).chain([java]).chain(own);
        let conf = settings.flat_map(|setting| ["--conf".to_owned(), setting]);
        let mut submit_options = OsString::from(format!("{JAVA_OPTIONS} "));
        submit_options.extend(std::env::var_os("SPARK_SUBMIT_OPTS"));
        let process = Command::new("spark-submit")
            .args(["--master", &spark.master, "--deploy-mode", "client"])
            .args(conf)
            .args([&script, &program, folder.path()])
            .env("SPARK_SUBMIT_OPTS", submit_options)
            .stdin(Stdio::null())
            .stdout(into_log.try_clone().map_err(unstarted)?)
            .stderr(into_log)
            .spawn()
            .map_err(|cause| unstarted(cause).hint("put Spark's `bin` on the PATH, as `pip install pyspark` does"))?;
        let notes = notes.clone();
        let log = Some(thread::Builder::new().spawn(move || follow(log, &notes)).map_err(unstarted)?);
        let mut driver = Driver { channel: None, process, log, slots: 1, _folder: folder };
        while driver.channel.is_none() {
            match listener.accept() {
                Ok((channel, _)) => driver.channel = Some(BufReader::new(channel)),
                Err(_) if matches!(driver.process.try_wait(), Ok(None)) => thread::sleep(Duration::from_millis(10)),
                Err(_) => return Err(failure(&driver.stop())),
            }
        }
        driver.ask(&()).map(|()| driver)
    }

    pub fn ask(&mut self, job: &impl Serialize) -> Result<()> {
        let mut talk = || -> io::Result<Result<usize, String>> {
            let (channel, mut answer) = (self.channel.as_mut().ok_or(io::ErrorKind::NotConnected)?, String::new());
            channel.get_mut().write_all((serde_json::to_string(job)? + "\n").as_bytes())?;
            channel.read_line(&mut answer)?;
            Ok(serde_json::from_str(&answer)?)
        };
        self.slots = match talk() {
            Ok(Ok(slots)) => slots.max(1),
            Ok(Err(trace)) => return Err(failure(&cause_in(&trace).map_or_else(|| self.stop(), str::to_owned))),
            Err(_) => return Err(failure(&self.stop())),
        };
        Ok(())
    }

    /// The script ends when its channel does, and Spark with it.
    pub fn release(&mut self) {
        self.channel = None;
    }

    fn stop(&mut self) -> String {
        self.release();
        let status = self.process.wait().map_or_else(|cause| cause.to_string(), |status| status.to_string());
        let logged = self.log.take().and_then(|log| log.join().ok()).filter(|cause| !cause.is_empty());
        logged.unwrap_or_else(|| format!("spark-submit ended with {status}"))
    }
}

impl Drop for Driver {
    fn drop(&mut self) {
        self.release();
        let _ = self.process.wait();
    }
}

fn failure(cause: &str) -> Error {
    Error::remote("the run on Spark failed", cause)
}

/// The line of a stack trace that is worth showing.
fn cause_in(trace: &str) -> Option<&str> {
    let after = |mark: &str| trace.lines().rev().find_map(|line| Some(line.split_once(mark)?.1));
    let from_python =
        || trace.lines().rfind(|line| line.split_once("Error: ").is_some_and(|(kind, _)| !kind.contains(' ')));
    after(TASK_SAYS).or_else(from_python).or_else(|| after("SparkException: "))
}

/// Reads Spark's log to its end, and gives its first error, or else its last line.
fn follow(log: io::PipeReader, notes: &Notes) -> String {
    let (mut first_error, mut last) = (None, String::new());
    for line in BufReader::new(log).split(b'\n').map_while(io::Result::ok) {
        let line = String::from_utf8_lossy(&line);
        if line.contains("has not accepted any resources") {
            notes.say("Spark has no free executor yet, so the run waits");
        }
        let error =
            [" ERROR ", "Exception in thread \"main\" ", "Error: "].iter().find_map(|mark| line.split_once(mark));
        first_error = first_error.or(error.map(|(_, error)| error.to_owned()));
        if !line.starts_with(char::is_whitespace) && !line.contains(" INFO ") && !line.is_empty() {
            last = line.into_owned();
        }
    }
    first_error.unwrap_or(last)
}
