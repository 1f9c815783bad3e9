//! The URL of a PostgreSQL or MySQL server, and how it asks for TLS.

use std::path::PathBuf;

use url::{Host, Url};

use crate::error::{Error, Result};
use crate::io::{parse_url, url_name};

#[derive(Clone)]
pub(super) struct Server {
    pub name: String,
    /// Without the parameters about TLS.
    pub url: Url,
    /// A connection with TLS is always verified, against `root` if there is one.
    pub has_tls: bool,
    pub root: Option<PathBuf>,
}

impl Server {
    /// Unless the URL says otherwise, TLS is used for every host but this one.
    pub fn at(text: &str) -> Result<Server> {
        let mut url = parse_url(text)?;
        let (mut mode, mut root, mut others) = (None, None, Vec::new());
        for (key, value) in url.query_pairs() {
            match &*key {
                "sslmode" | "ssl-mode" => mode = Some(value.to_ascii_lowercase().replace('_', "-")),
                "sslrootcert" | "ssl-ca" => root = Some(PathBuf::from(&*value)),
                _ => others.push((key.into_owned(), value.into_owned())),
            }
        }
        let is_local = |host: &str| {
            let is_loopback = Host::parse(host).is_ok_and(|host| match host {
                Host::Ipv4(address) => address.is_loopback(),
                Host::Ipv6(address) => address.is_loopback(),
                Host::Domain(name) => name == "localhost",
            });
            is_loopback || host.is_empty() || crate::io::decoded(host).starts_with('/')
        };
        let named = others.iter().filter(|(key, _)| key == "host" || key == "hostaddr").map(|(_, host)| host.as_str());
        let is_local = named.chain(url.host_str()).all(is_local);
        let has_tls = match mode.as_deref() {
            Some("disable" | "disabled") => false,
            Some("require" | "required" | "verify-ca" | "verify-full" | "verify-identity") => true,
            None | Some("prefer" | "preferred" | "allow") => !is_local || root.is_some(),
            Some(other) => {
                return Err(Error::meta(format!("there is no sslmode {other:?}")).hint("write disable or verify-full"));
            }
        };
        let encoded =
            |text: &str| percent_encoding::utf8_percent_encode(text, percent_encoding::NON_ALPHANUMERIC).to_string();
        let query: Vec<String> =
            others.iter().map(|(key, value)| format!("{}={}", encoded(key), encoded(value))).collect();
        url.set_query((!query.is_empty()).then(|| query.join("&")).as_deref());
        Ok(Server { name: url_name(&url), url, has_tls, root })
    }

    pub fn unreachable(&self, cause: &dyn std::error::Error) -> Error {
        let error = super::failure("connect to", &self.name, cause);
        let is_about_tls =
            ["tls", "ssl", "certificate"].iter().any(|word| error.message().to_lowercase().contains(word));
        if !self.has_tls || !is_about_tls {
            return error;
        }
        error.hint("?sslrootcert=FILE names the authority to trust, and ?sslmode=disable goes without TLS")
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn another_host_is_reached_by_tls_unless_the_url_refuses() {
        for (url, has_tls) in [
            ("postgres://db.example.org/x", true),
            ("postgres://db.example.org/x?sslmode=prefer", true),
            ("postgres:///x?host=db.example.org", true),
            ("mysql://db.example.org/x?ssl-mode=DISABLED", false),
            ("mysql://127.0.0.1:3306/x", false),
            ("postgres://[::1]/x", false),
            ("postgres:///x?host=/run/postgresql", false),
            ("postgres://localhost/x?sslmode=require", true),
        ] {
            assert_eq!(super::Server::at(url).unwrap().has_tls, has_tls, "{url}");
        }
    }
}
