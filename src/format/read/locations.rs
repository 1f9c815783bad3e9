//! Paths, globs and URLs to the files that they name.

use std::cmp::Ordering;
use std::path::{Path, PathBuf};

use crate::error::{Error, Result};
use crate::io::{Location, download, local_path};

/// No pattern, or `-`, is standard input. A path that does not exist as such is a glob, which must match.
pub(crate) fn locations(patterns: &[PathBuf]) -> Result<Vec<Location>> {
    let mut found = Vec::new();
    for pattern in patterns {
        if let Some(download) = download(pattern)? {
            found.push(download);
            continue;
        }
        let pattern = &local_path(pattern)?;
        let glob = pattern.to_str().filter(|text| text.contains(['*', '?', '[']) && !pattern.exists());
        if pattern.as_os_str() == "-" {
            found.push(Location::Stdin);
        } else if let Some(glob) = glob {
            found.extend(matches(glob)?.into_iter().map(Location::Path));
        } else {
            pattern.metadata().map_err(|cause| absent(pattern, &cause))?;
            found.push(Location::Path(pattern.clone()));
        }
    }
    Ok(if found.is_empty() { vec![Location::Stdin] } else { found })
}

fn matches(pattern: &str) -> Result<Vec<PathBuf>> {
    // As in a shell, `*` passes over hidden files.
    let options = glob::MatchOptions { require_literal_leading_dot: true, ..glob::MatchOptions::new() };
    let paths = glob::glob_with(pattern, options)
        .map_err(|error| Error::meta(format!("{pattern} is neither a file nor a valid glob: {}", error.msg)))?;
    let unlisted = |error: glob::GlobError| Error::io(format!("cannot list {}", error.path().display()), error.error());
    let mut paths: Vec<PathBuf> = paths.collect::<Result<_, _>>().map_err(unlisted)?;
    paths.retain(|path| !path.is_dir());
    if paths.is_empty() {
        return Err(Error::data(format!("no file matches {pattern}")));
    }
    paths.sort_by(|left, right| natural(left.as_os_str().as_encoded_bytes(), right.as_os_str().as_encoded_bytes()));
    Ok(paths)
}

fn absent(path: &Path, cause: &std::io::Error) -> Error {
    const MOST_NEIGHBOURS: usize = 10_000;
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let entries = folder.read_dir().into_iter().flatten().flatten().take(MOST_NEIGHBOURS);
    let neighbours: Vec<String> = entries.filter_map(|entry| entry.file_name().into_string().ok()).collect();
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    Error::io(format!("cannot read {}", path.display()), cause).suggesting(&name, neighbours.iter().map(String::as_str))
}

/// Runs of digits compare by value, so that `part2` precedes `part10`.
fn natural(left: &[u8], right: &[u8]) -> Ordering {
    fn pieces(name: &[u8]) -> impl Iterator<Item = (u8, usize, &[u8])> {
        name.chunk_by(|one, next| one.is_ascii_digit() && next.is_ascii_digit()).map(|piece| {
            let digits = &piece[piece.iter().take_while(|&&byte| byte == b'0').count()..];
            (if piece[0].is_ascii_digit() { b'0' } else { piece[0] }, digits.len(), digits)
        })
    }
    pieces(left).cmp(pieces(right)).then_with(|| left.cmp(right))
}
