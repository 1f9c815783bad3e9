//! Downloads over FTP, in passive mode.

use std::net::TcpStream;

use suppaftp::types::FileType;
use suppaftp::{FtpError, FtpStream, Mode};
use url::Url;

use super::{CONNECT_TIME, Failure, SILENCE, decoded, retrying, url_name};
use crate::error::{Error, Result};
use crate::io::Supply;

impl From<FtpError> for Failure {
    fn from(error: FtpError) -> Failure {
        let cause = error.to_string().trim().escape_debug().to_string();
        match error {
            FtpError::UnexpectedResponse(response) if response.status.code() >= 500 => Failure::Lasting(cause),
            _ => Failure::Passing(cause),
        }
    }
}

fn open_socket(address: std::net::SocketAddr) -> Result<TcpStream, FtpError> {
    let socket = TcpStream::connect_timeout(&address, CONNECT_TIME);
    socket.and_then(|socket| socket.set_read_timeout(Some(SILENCE)).map(|()| socket)).map_err(FtpError::Io)
}

fn connect(url: &Url, user: &str, password: &str) -> Result<FtpStream, FtpError> {
    let addresses = url.socket_addrs(|| Some(21)).map_err(FtpError::Io)?;
    let mut socket = Err(FtpError::Io(std::io::ErrorKind::AddrNotAvailable.into()));
    for address in addresses {
        socket = socket.or_else(|_| open_socket(address));
    }
    let socket = socket?;
    let server = socket.peer_addr().map_err(FtpError::Io)?;
    // The data comes from the server itself, whichever host its reply names.
    let open_data = move |named: std::net::SocketAddr| open_socket((server.ip(), named.port()).into());
    let mut ftp = FtpStream::connect_with_stream(socket)?.passive_stream_builder(open_data);
    ftp.set_mode(if server.is_ipv6() { Mode::ExtendedPassive } else { Mode::Passive });
    ftp.login(user, password)?;
    ftp.transfer_type(FileType::Binary).map(|()| ftp)
}

pub(super) fn download(url: &Url, supply: &mut Supply) -> Result<()> {
    let user = if url.username().is_empty() { "anonymous" } else { url.username() };
    let [user, password, path] =
        [user, url.password().unwrap_or("gaul@"), url.path().strip_prefix('/').unwrap_or_default()].map(decoded);
    if [&user, &password, &path].iter().any(|part| part.contains(char::is_control)) {
        return Err(Error::meta("an FTP URL cannot hold a control character"));
    }
    let mut first_version = None;
    retrying(&format!("read {}", url_name(url)), |done| {
        let mut begin = || {
            let mut ftp = connect(url, &user, &password)?;
            let version = (ftp.size(&path).ok(), ftp.mdtm(&path).ok());
            if *done > 0 {
                if first_version != Some(version) || version == (None, None) {
                    return Err(Failure::Lasting(
                        "the download broke off, and the file may have changed since".to_owned(),
                    ));
                }
                ftp.resume_transfer(*done as usize)?;
            }
            first_version = Some(version);
            Ok((ftp.retr_as_stream(&path)?, version.0, ftp))
        };
        let (mut transfer, size, _ftp) = match begin() {
            Ok(begun) => begun,
            Err(failure) => return Ok(Err(failure)),
        };
        let copied = supply.copy(&mut transfer, done)?.map_err(FtpError::Io);
        Ok(match (copied.and_then(|()| transfer.finish()), size) {
            (_, Some(size)) if size as u64 == *done => Ok(()),
            (Ok(()), Some(size)) => Err(Failure::Passing(format!("the file has {size} bytes"))),
            (finished, _) => finished.map_err(Failure::from),
        })
    })
}
