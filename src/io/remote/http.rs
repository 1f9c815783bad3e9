//! Downloads over HTTP, which S3 shares.

use ureq::http::{Response, StatusCode};
use ureq::tls::{RootCerts, TlsConfig};
use ureq::{Agent, Body};
use url::Url;

use super::{CONNECT_TIME, Failure, SILENCE, retrying};
use crate::error::Result;
use crate::io::{Compression, FileName, Supply};

/// Certificates are checked against the system's, or those that `SSL_CERT_FILE` names.
pub(super) fn agent(url: &Url) -> Agent {
    let tls = TlsConfig::builder().root_certs(RootCerts::PlatformVerifier);
    let config = Agent::config_builder()
        .tls_config(tls.build())
        .https_only(url.scheme() == "https")
        .http_status_as_error(false)
        .user_agent(concat!("gaul/", env!("CARGO_PKG_VERSION")))
        .timeout_connect(Some(CONNECT_TIME))
        .timeout_per_read(Some(SILENCE))
        .timeout_per_write(Some(SILENCE));
    config.build().into()
}

pub(super) fn header<'a>(response: &'a Response<Body>, name: &str) -> Option<&'a str> {
    response.headers().get(name)?.to_str().ok()
}

/// The response, if it is a success.
pub(super) fn checked(response: Result<Response<Body>, ureq::Error>) -> Result<Response<Body>, Failure> {
    let mut response = response.map_err(|error| match &error {
        ureq::Error::Io(cause) if cause.kind() != std::io::ErrorKind::InvalidData => {
            Failure::Passing(cause.to_string())
        }
        ureq::Error::Timeout(_) | ureq::Error::ConnectionFailed => Failure::Passing(error.to_string()),
        _ => Failure::Lasting(error.to_string()),
    })?;
    let status = response.status();
    if status.is_success() {
        return Ok(response);
    }
    let region = header(&response, "x-amz-bucket-region").filter(|_| matches!(status.as_u16(), 301 | 400));
    let region = region.map(|region| format!("; set AWS_REGION to {}", region.escape_debug())).unwrap_or_default();
    let body = response.body_mut().with_config().limit(1 << 16).read_to_string().unwrap_or_default();
    let code = body.split_once("<Code>").and_then(|(_, rest)| rest.split_once("</Code>"));
    let code = code.map(|(code, _)| format!(" ({})", code.escape_debug())).unwrap_or_default();
    let cause = format!("the server answers {status}{code}{region}");
    let is_passing = status.is_server_error() || matches!(status.as_u16(), 408 | 429);
    Err(if is_passing { Failure::Passing(cause) } else { Failure::Lasting(cause) })
}

/// `url` is asked for each attempt, since a signed one expires.
pub(super) fn download(name: &str, url: impl Fn() -> Url, supply: &mut Supply) -> Result<()> {
    let agent = agent(&url());
    let mut version = None;
    retrying(&format!("read {name}"), |done| {
        let response = match request(&agent, &url(), *done, &mut version) {
            Ok(response) => response,
            Err(failure) => return Ok(Err(failure)),
        };
        // A compressed file shows by itself whether it is whole.
        let is_framed = ["content-length", "transfer-encoding"].iter().any(|name| header(&response, name).is_some());
        if !is_framed
            && response.status() != StatusCode::NO_CONTENT
            && FileName::split(name).compression == Compression::None
        {
            let cause = "the server does not say how long it is, so a broken download would pass for a whole one; \
                         to take that risk, pipe it in with curl";
            return Ok(Err(Failure::Lasting(cause.to_owned())));
        }
        let total = header(&response, "content-range").and_then(|range| range.rsplit_once('/')?.1.parse::<u64>().ok());
        let copied = supply.copy(response.into_body().into_reader(), done)?;
        Ok(match copied {
            Ok(()) if total.is_none_or(|total| total == *done) => Ok(()),
            Ok(()) => Err(Failure::Passing("the server sent only a part".to_owned())),
            Err(cause) => Err(Failure::Passing(cause.to_string())),
        })
    })
}

/// Asks for the bytes from `start` on. `version` is what tells this file from a later one under the same name.
fn request(agent: &Agent, url: &Url, start: u64, version: &mut Option<String>) -> Result<Response<Body>, Failure> {
    let version_of = |response: &Response<Body>| {
        let strong = header(response, "etag").filter(|tag| !tag.starts_with("W/"));
        strong.or(header(response, "last-modified")).map(str::to_owned)
    };
    let request = agent.get(url.as_str()).header("accept-encoding", "identity");
    if start == 0 {
        return checked(request.call()).inspect(|response| *version = version_of(response));
    }
    let broken = |why: &str| Failure::Lasting(format!("the download broke off, and {why}"));
    let known = version.as_deref().ok_or_else(|| broken("the server gives no way to go on"))?;
    let response = checked(request.header("range", format!("bytes={start}-")).header("if-range", known).call())?;
    if version_of(&response) != *version {
        return Err(broken("the file has changed since"));
    }
    let goes_on = header(&response, "content-range").is_some_and(|range| range.starts_with(&format!("bytes {start}-")));
    if response.status() == StatusCode::PARTIAL_CONTENT && goes_on {
        Ok(response)
    } else {
        Err(broken("the server cannot go on from there"))
    }
}
