//! Outcomes by UDP, on the enforcer's own port. After a response is over, all that nginx and Caddy can do is
//! to write a log line, and both can send that as a datagram. Somewhere in it is
//!
//! ```text
//! kontingent-outcome|TOKEN|RECEIPT|STATUS|QUANTITY|ITEMS|
//! ```

use std::{
    io,
    net::{SocketAddr, UdpSocket},
    sync::Arc,
    thread,
};

use tokio::runtime::Handle;

use crate::{Enforcer, outcomes::Outcome};

/// Linux allows no more than `net.core.rmem_max`.
const BUFFER_BYTES: usize = 16 << 20;

/// Reads on a thread of its own, since what overflows the socket's buffer is lost.
pub fn serve(address: SocketAddr, enforcer: Arc<Enforcer>) -> io::Result<()> {
    let (socket, runtime) = (UdpSocket::bind(address)?, Handle::current());
    let _ = rustix::net::sockopt::set_socket_recv_buffer_size(&socket, BUFFER_BYTES);
    let reading = thread::Builder::new().name("outcomes".into()).spawn(move || {
        let (mut buffer, _runtime) = (vec![0; 65_536], runtime.enter());
        loop {
            let Ok(length) = socket.recv(&mut buffer) else { continue };
            if let Some((token, outcome)) = parse(&String::from_utf8_lossy(&buffer[..length])) {
                enforcer.accept_outcome(token.as_bytes(), outcome);
            }
        }
    });
    reading.map(drop)
}

pub(crate) fn parse(line: &str) -> Option<(&str, Outcome)> {
    let mut fields = line.split_once("kontingent-outcome|")?.1.splitn(4, '|');
    let (token, receipt, status, rest) =
        (fields.next()?, fields.next()?, fields.next()?, fields.next()?);
    // A line that was cut short, or a header with a `|`, must not pass for a quantity.
    let named = match rest.split('|').collect::<Vec<_>>()[..] {
        [quantity, items, _] => [quantity, items],
        _ => ["cut short, or has a bar", ""],
    };
    // nginx writes a missing value as a dash, and both gateways escape a tab.
    let [quantity, items] =
        named.map(|text| (text != "-").then(|| text.replace(r"\x09", " ").replace(r"\t", " ")));
    let outcome = Outcome { receipt: receipt.into(), status: status.parse().ok(), quantity, items };
    (!receipt.is_empty()).then_some((token, outcome))
}
