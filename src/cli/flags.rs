//! The flags, as clap reads them and as the library takes them.

use std::ffi::OsString;
use std::io::IsTerminal;
use std::path::PathBuf;

use gaul::{Format, Options, ReadOptions, Spark, WriteOptions, parse_size};

const READING: &str = "Reading the command line's files";
const WRITING: &str = "Writing the result";
const RESOURCES: &str = "Resources (default: what the scheduler granted)";

/// Sort, group, join and reshape files far larger than memory.
#[derive(clap::Parser)]
#[command(name = "gaul", version, disable_help_flag = true)]
#[command(override_usage = "gaul [OPTIONS] PIPELINE [FILE...]\n       gaul [OPTIONS] -f SCRIPT [FILE...]")]
pub struct Flags {
    /// The pipeline, and files, globs or URLs. No file, or -, is standard input
    #[arg(value_name = "PIPELINE|FILE", value_hint = clap::ValueHint::FilePath)]
    pub arguments: Vec<OsString>,
    /// Read the pipeline from a file
    #[arg(short = 'f', long = "file", value_name = "SCRIPT")]
    pub script: Option<PathBuf>,
    /// Give $NAME a value
    #[arg(long = "param", value_name = "NAME=VALUE", value_parser = parameter)]
    parameters: Vec<(String, String)>,
    /// Only print the result's schema; with --to json, as --schema reads it
    #[arg(long)]
    pub check: bool,
    /// Print the passes that a run would make
    #[arg(long, conflicts_with = "check")]
    pub explain: bool,
    /// Profile each field: type, missing share, range and commonest values
    #[arg(long, conflicts_with_all = ["check", "explain", "output", "to"])]
    pub describe: bool,
    /// Explain a step or function; or list `steps`, `functions`, `options`
    #[arg(short, long, value_name = "TOPIC", num_args = 0..=1, default_missing_value = "")]
    pub help: Option<String>,
    /// Print the manual page
    #[arg(long)]
    pub man: bool,
    /// Print completions for a shell
    #[arg(long, value_name = "SHELL")]
    pub completions: Option<clap_complete::Shell>,
    /// End with a summary on standard error: rows, unmatched rows, time, memory and spills
    #[arg(long, value_name = "FORM", num_args = 0..=1, require_equals = true, default_missing_value = "text")]
    pub stats: Option<StatsForm>,
    /// Print a line of progress every 10 seconds and after each pass, for a job's log
    #[arg(long)]
    pub progress: bool,

    /// Bound the whole process's memory, as in 512M or 4G
    #[arg(long, value_name = "SIZE", value_parser = parse_size, help_heading = RESOURCES)]
    memory: Option<usize>,
    /// Use at most this many threads
    #[arg(long, value_name = "N", help_heading = RESOURCES)]
    threads: Option<usize>,
    /// Put temporary files in this folder; given several times, spread them
    #[arg(long, value_name = "DIR", help_heading = RESOURCES)]
    tmp: Vec<PathBuf>,
    /// Compress temporary files from the start [default: once the disk proves slow or short of space]
    #[arg(long, help_heading = RESOURCES)]
    compress_spill: bool,
    /// Keep finished work in this folder, from which the same command resumes
    #[arg(long, value_name = "DIR", help_heading = RESOURCES)]
    checkpoint: Option<PathBuf>,
    /// Run on the Spark cluster with this master URL, through spark-submit
    #[arg(long, value_name = "MASTER", help_heading = RESOURCES)]
    spark: Option<String>,
    /// Pass a setting on to Spark
    #[arg(long, value_name = "KEY=VALUE", value_parser = parameter, requires = "spark", help_heading = RESOURCES)]
    spark_conf: Vec<(String, String)>,
    /// What Spark's executors run
    #[arg(long, hide = true)]
    pub spark_task: bool,
    /// For tests: give each worker this many bytes, and spill all that can be spilled
    #[arg(long, value_name = "SIZE", value_parser = parse_size, hide = true)]
    force_spill: Option<usize>,

    /// tsv, csv, json, jsonl, lines, vcf, bed, gff, gtf, parquet, avro, arrow, xlsx or xml [default: recognised]
    #[arg(long, value_name = "FORMAT", help_heading = READING)]
    from: Option<Format>,
    /// Declare types, as in 'chrom:text,pos:int'
    #[arg(long, value_name = "TYPES", help_heading = READING)]
    types: Vec<String>,
    /// Declare every field with a schema file
    #[arg(long, value_name = "FILE", help_heading = READING)]
    schema: Option<PathBuf>,
    /// The separator of cells
    #[arg(long, value_name = "CHAR", allow_hyphen_values = true, help_heading = READING)]
    sep: Option<String>,
    /// The first row is data, and the fields are c1, c2…
    #[arg(long, help_heading = READING)]
    no_header: bool,
    /// Name the fields
    #[arg(long, value_name = "A,B", value_delimiter = ',', help_heading = READING)]
    names: Vec<String>,
    /// Skip lines at the top of each file
    #[arg(long, value_name = "N", default_value_t = 0, hide_default_value = true, help_heading = READING)]
    skip: usize,
    /// A spelling that is missing in every column; may be repeated
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true, help_heading = READING)]
    missing: Vec<String>,
    /// Read cells that hold this separator as lists
    #[arg(long, value_name = "SEP", allow_hyphen_values = true, help_heading = READING)]
    lists: Option<String>,
    /// A spelling of true
    #[arg(long = "true", value_name = "TEXT", allow_hyphen_values = true, help_heading = READING)]
    true_text: Option<String>,
    /// A spelling of false
    #[arg(long = "false", value_name = "TEXT", allow_hyphen_values = true, help_heading = READING)]
    false_text: Option<String>,
    /// The decimal mark
    #[arg(long, value_name = "CHAR", help_heading = READING)]
    decimal: Option<String>,
    /// The character encoding, as in ISO-8859-1
    #[arg(long, value_name = "NAME", help_heading = READING)]
    encoding: Option<String>,
    /// Pad rows that have too few cells
    #[arg(long, help_heading = READING)]
    ragged: bool,
    /// Add a field with each file's base name
    #[arg(long, value_name = "KEY", help_heading = READING)]
    filename: Option<String>,
    /// The sheet of a workbook, by name or number
    #[arg(long, value_name = "NAME", help_heading = READING)]
    sheet: Option<String>,
    /// The XML element that is a row
    #[arg(long, value_name = "NAME", help_heading = READING)]
    record: Option<String>,
    /// The table to read from a database
    #[arg(long, value_name = "NAME", help_heading = READING)]
    table: Option<String>,
    /// The query to read from a database
    #[arg(long, value_name = "TEXT", help_heading = READING)]
    query: Option<String>,

    /// The output file, whose extension gives the format and the compression [default: standard output]
    #[arg(short, long, value_name = "PATH", help_heading = WRITING)]
    output: Option<PathBuf>,
    /// As --from, less xlsx and xml, or table; add .gz, .bz2, .zst or .xz to compress [default: the input's]
    #[arg(long, value_name = "FORMAT", help_heading = WRITING)]
    to: Option<String>,
    /// Write no header
    #[arg(long, help_heading = WRITING)]
    no_out_header: bool,
    /// The separator of cells
    #[arg(long, value_name = "CHAR", allow_hyphen_values = true, help_heading = WRITING)]
    out_sep: Option<String>,
    /// What a table shows for a missing value
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true, help_heading = WRITING)]
    out_missing: Option<String>,
    /// The table to write in a database
    #[arg(long, value_name = "NAME", help_heading = WRITING)]
    out_table: Option<String>,
    /// How to write it: create, append or replace [default: create]
    #[arg(long, value_name = "MODE", help_heading = WRITING)]
    mode: Option<String>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum StatsForm {
    Text,
    Json,
}

fn parameter(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(name, value)| (name.to_owned(), value.to_owned())).ok_or("a parameter is NAME=VALUE")
}

impl Flags {
    pub fn options(&self) -> Options {
        let read = ReadOptions {
            from: self.from,
            types: (!self.types.is_empty()).then(|| self.types.join(",")),
            schema: self.schema.clone(),
            sep: self.sep.clone(),
            no_header: self.no_header,
            names: self.names.clone(),
            skip: self.skip,
            missing: self.missing.clone(),
            lists: self.lists.clone(),
            true_text: self.true_text.clone(),
            false_text: self.false_text.clone(),
            decimal: self.decimal.clone(),
            encoding: self.encoding.clone(),
            ragged: self.ragged,
            filename: self.filename.clone(),
            sheet: self.sheet.clone(),
            record: self.record.clone(),
            table: self.table.clone(),
            query: self.query.clone(),
        };
        let header = self.no_out_header.then_some(false);
        let spark = self.spark.as_ref().map(|master| {
            let mut spark = Spark::new(master, "/proc/self/exe");
            spark.conf.clone_from(&self.spark_conf);
            spark
        });
        Options {
            spark,
            for_terminal: std::io::stdout().is_terminal(),
            files: self.arguments.iter().map(PathBuf::from).collect(),
            read,
            output: self.output.clone(),
            write: WriteOptions {
                to: self.to.clone(),
                header,
                table: self.out_table.clone(),
                mode: self.mode.clone(),
                sep: self.out_sep.clone(),
                missing: self.out_missing.clone(),
            },
            parameters: self.parameters.iter().cloned().collect(),
            memory: self.memory,
            threads: self.threads,
            tmp: self.tmp.clone(),
            compress_spill: self.compress_spill,
            on_note: None,
            on_progress: None,
            stats: self.stats.is_some(),
            checkpoint: self.checkpoint.clone(),
            force_spill: self.force_spill,
        }
    }
}
