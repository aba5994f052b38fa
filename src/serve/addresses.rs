//! Where a process listens.

use std::{
    fmt, io,
    net::{Ipv4Addr, SocketAddr, TcpListener},
};

use anyhow::{Context, Result};
use clap::Args;
use tokio::net::TcpSocket;

#[derive(Args)]
pub struct Addresses {
    /// Where gateways and backends ask
    #[arg(
        long,
        env = "KONTINGENT_ENFORCER_ADDR",
        default_value = "127.0.0.1:7400",
        value_name = "ADDRESS"
    )]
    enforcer_addr: SocketAddr,
    /// Where Envoy asks, over gRPC, such as 127.0.0.1:7402 [default: nowhere]
    #[arg(long, env = "KONTINGENT_GRPC_ADDR", value_name = "ADDRESS")]
    grpc_addr: Option<SocketAddr>,
    /// The console and the admin API; a worker alone listens only if this is given [default: 127.0.0.1:7401]
    #[arg(long, env = "KONTINGENT_CONTROL_ADDR", value_name = "ADDRESS")]
    control_addr: Option<SocketAddr>,
    /// Moves the tenants' pages from the control address to one that can be public
    #[arg(long, env = "KONTINGENT_PORTAL_ADDR", value_name = "ADDRESS")]
    portal_addr: Option<SocketAddr>,
}

/// A value for each address. `None` where this process does not listen.
pub struct PerAddress<T> {
    pub enforcer: Option<T>,
    pub grpc: Option<T>,
    pub control: Option<T>,
    pub portal: Option<T>,
}

pub type Listeners = PerAddress<TcpListener>;
pub type Urls = PerAddress<String>;

impl Addresses {
    pub fn listen(&self, is_enforcer: bool, is_control: bool) -> Result<Listeners> {
        let on = |address: Option<SocketAddr>, flag| {
            let failed = |address| format!("cannot listen on {address} (see {flag})");
            address.map(|address| listen(address).with_context(|| failed(address))).transpose()
        };
        let control = match is_control {
            true => self.control_addr.or(Some((Ipv4Addr::LOCALHOST, 7401).into())),
            false => self.control_addr.filter(|_| !is_enforcer),
        };
        Ok(PerAddress {
            enforcer: on(is_enforcer.then_some(self.enforcer_addr), "--enforcer-addr")?,
            grpc: on(self.grpc_addr.filter(|_| is_enforcer), "--grpc-addr")?,
            control: on(control, "--control-addr")?,
            portal: on(self.portal_addr.filter(|_| is_control), "--portal-addr")?,
        })
    }
}

fn listen(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    socket.listen(4096)?.into_std()
}

impl Listeners {
    pub fn urls(&self) -> io::Result<Urls> {
        let url = |listener: &Option<TcpListener>| {
            listener
                .as_ref()
                .map(|listener| listener.local_addr().map(|address| format!("http://{address}")))
                .transpose()
        };
        Ok(PerAddress {
            enforcer: url(&self.enforcer)?,
            grpc: url(&self.grpc)?,
            control: url(&self.control)?,
            portal: url(&self.portal)?,
        })
    }
}

impl fmt::Display for Urls {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let all = [
            ("enforcer", &self.enforcer),
            ("grpc", &self.grpc),
            ("control", &self.control),
            ("portal", &self.portal),
        ];
        all.into_iter().try_for_each(|(name, url)| {
            url.iter().try_for_each(|url| writeln!(f, "{name:9} {url}"))
        })
    }
}
