//! Files behind URLs. A download that breaks goes on from where it was if the file is still the same, and else fails.

mod ftp;
mod http;
mod s3;

use std::path::{Path, PathBuf};
use std::time::Duration;

pub(super) use s3::Upload;
use url::Url;

use super::Location;
use crate::error::{Error, Result};
use crate::resources::MIB;

pub(crate) const CONNECT_TIME: Duration = Duration::from_secs(30);
/// A server that is silent for this long has gone.
const SILENCE: Duration = Duration::from_secs(120);
/// Between attempts, which start anew whenever one has made progress.
const PAUSES: [u64; 4] = [200, 600, 2000, 5000];

/// The scheme of a path that is a URL, in lower case.
pub(crate) fn scheme(path: &Path) -> Option<String> {
    let (scheme, _) = path.to_str()?.split_once("://")?;
    let is_scheme = !scheme.is_empty() && scheme.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'+');
    is_scheme.then(|| scheme.to_ascii_lowercase())
}

/// The text is left out, since a password in it may be what cannot be told apart.
fn invalid(cause: impl std::fmt::Display) -> Error {
    Error::meta(format!("a URL is not valid: {cause}"))
        .hint("in a password or a query, write @ as %40, / as %2F, ? as %3F and # as %23")
}

/// Refuses a URL in which a password with `?` or `#` could be taken for a port, and so be shown.
pub(crate) fn check_password(url: &str) -> Result<()> {
    let (address, rest) = url.split_once(['?', '#']).unwrap_or((url, ""));
    let has_colon = address.split('/').nth(2).is_some_and(|authority| authority.contains(':'));
    if has_colon && !address.contains('@') && rest.contains('@') {
        Err(invalid("it has @ after ? or #"))
    } else {
        Ok(())
    }
}

pub(crate) fn parse_url(text: &str) -> Result<Url> {
    check_password(text).and_then(|()| Url::parse(text).map_err(invalid))
}

/// A URL as messages name it: without its password and its query.
pub(crate) fn url_name(url: &Url) -> String {
    let mut url = url.clone();
    _ = url.set_password(None);
    // There it may be a token.
    if url.scheme().starts_with("http") {
        _ = url.set_username("");
    }
    url.set_query(None);
    url.set_fragment(None);
    url.into()
}

pub(crate) fn decoded(part: &str) -> String {
    percent_encoding::percent_decode_str(part).decode_utf8_lossy().into_owned()
}

/// The path of a `file://` URL, and any other path as it is.
pub(crate) fn local_path(path: &Path) -> Result<PathBuf> {
    if scheme(path).as_deref() != Some("file") {
        return Ok(path.to_owned());
    }
    let unfit =
        |()| Error::meta(format!("{} names a host", path.display())).hint("a local file is file:///folder/name");
    parse_url(&path.to_string_lossy())?.to_file_path().map_err(unfit)
}

/// The download of a path that is the URL of a file elsewhere.
pub(crate) fn download(path: &Path) -> Result<Option<Location>> {
    let text = path.to_string_lossy().into_owned();
    Ok(Some(match scheme(path).as_deref() {
        None | Some("file") => return Ok(None),
        Some("s3") => {
            let object = s3::Object::at(&text)?;
            Location::produced(text, MIB, move |supply| object.download(supply))
        }
        Some("http" | "https") => {
            let url = parse_url(&text)?;
            let name = url_name(&url);
            Location::produced(name.clone(), MIB, move |supply| http::download(&name, || url.clone(), supply))
        }
        Some("ftp") => {
            let url = parse_url(&text)?;
            Location::produced(url_name(&url), MIB, move |supply| ftp::download(&url, supply))
        }
        Some(other) => {
            return Err(Error::meta(format!("{other}:// cannot be read as a file"))
                .hint("the schemes of files are file, http, https, ftp and s3; a database is read by itself"));
        }
    }))
}

/// Why an attempt has failed.
enum Failure {
    /// Another may do better.
    Passing(String),
    Lasting(String),
}

/// Calls `attempt` until it succeeds. It moves the count on as it makes progress. `action` reads like "read a.tsv".
fn retrying<T>(action: &str, mut attempt: impl FnMut(&mut u64) -> Result<Result<T, Failure>>) -> Result<T> {
    let (mut progress, mut pauses) = (0, PAUSES.iter());
    loop {
        let before = progress;
        let failure = match attempt(&mut progress)? {
            Ok(done) => return Ok(done),
            Err(failure) => failure,
        };
        if progress > before {
            pauses = PAUSES.iter();
        }
        match (failure, pauses.next()) {
            (Failure::Passing(_), Some(&pause)) => std::thread::sleep(Duration::from_millis(pause)),
            (Failure::Passing(cause) | Failure::Lasting(cause), _) => {
                let reach = if progress > 0 { format!(" past byte {progress}") } else { String::new() };
                return Err(Error::remote(format_args!("cannot {action}{reach}"), cause));
            }
        }
    }
}
