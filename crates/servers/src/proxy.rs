//! A TCP proxy on loopback, with which tests delay or lose traffic and break connections.

use std::{
    io::{Read, Write},
    net::{Ipv4Addr, Shutdown, TcpListener, TcpStream},
    sync::{
        Arc, Condvar, Mutex, MutexGuard, PoisonError, Weak,
        atomic::{AtomicBool, Ordering::SeqCst},
        mpsc,
    },
    thread,
    time::{Duration, Instant},
};

use anyhow::Result;

pub struct Proxy {
    pub port: u16,
    shared: Arc<Shared>,
}

/// Which direction of a connection a trap holds back.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Hold {
    /// The request itself does not arrive.
    Request,
    /// It arrives, but no reply comes back.
    Reply,
}

/// Holds back the first connection whose client sends certain bytes, the bait. Dropping the trap
/// lets the traffic through.
pub struct Trap {
    armed: Arc<TrapState>,
    shared: Arc<Shared>,
}

struct TrapState {
    bait: Vec<u8>,
    hold: Hold,
    caught: Mutex<Option<Arc<Connection>>>,
}

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    target: u16,
    /// In each direction.
    delay: Duration,
    is_refusing: bool,
    is_closed: bool,
    traps: Vec<Arc<TrapState>>,
    connections: Vec<Weak<Connection>>,
}

struct Connection {
    client: TcpStream,
    server: TcpStream,
    /// Whether each direction is held back, indexed by `Hold`.
    held: [AtomicBool; 2],
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Proxy {
    pub fn start(target: u16) -> Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        let proxy = Self { port: listener.local_addr()?.port(), shared: Arc::default() };
        proxy.redirect(target);
        let shared = proxy.shared.clone();
        thread::spawn(move || {
            for client in
                listener.incoming().flatten().take_while(|_| !lock(&shared.state).is_closed)
            {
                let _ = connect(client, &shared);
            }
        });
        Ok(proxy)
    }

    /// A proxy that adds latency, without limiting throughput.
    pub(crate) fn distant(target: u16, round_trip: Duration) -> Result<Self> {
        Self::start(target).inspect(|proxy| lock(&proxy.shared.state).delay = round_trip / 2)
    }

    /// The URL of the proxy's target, with the proxy's port in place of that one's.
    pub fn in_url(&self, url: &str) -> String {
        url.replace(&format!(":{}", lock(&self.shared.state).target), &format!(":{}", self.port))
    }

    /// Sends new connections to another port. Those that are open stay where they are.
    pub fn redirect(&self, target: u16) {
        lock(&self.shared.state).target = target;
    }

    /// Closes every connection, and each new one until `restore`.
    pub fn cut(&self) {
        let mut state = lock(&self.shared.state);
        state.is_refusing = true;
        state
            .connections
            .drain(..)
            .filter_map(|connection| connection.upgrade())
            .for_each(|connection| connection.close());
    }

    pub fn restore(&self) {
        lock(&self.shared.state).is_refusing = false;
    }

    pub fn trap(&self, bait: impl AsRef<[u8]>, hold: Hold) -> Trap {
        let armed =
            Arc::new(TrapState { bait: bait.as_ref().into(), hold, caught: Mutex::default() });
        lock(&self.shared.state).traps.push(armed.clone());
        Trap { armed, shared: self.shared.clone() }
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.cut();
        lock(&self.shared.state).is_closed = true;
        let _ = TcpStream::connect((Ipv4Addr::LOCALHOST, self.port));
    }
}

impl Trap {
    pub fn has_sprung(&self) -> bool {
        lock(&self.armed.caught).is_some()
    }

    /// Closes the connection, so that what was held back is lost.
    pub fn lose(self) {
        lock(&self.armed.caught).iter().for_each(|connection| connection.close());
    }
}

impl Drop for Trap {
    fn drop(&mut self) {
        let mut state = lock(&self.shared.state);
        state.traps.retain(|armed| !Arc::ptr_eq(armed, &self.armed));
        lock(&self.armed.caught)
            .iter()
            .for_each(|connection| connection.held[self.armed.hold as usize].store(false, SeqCst));
        self.shared.changed.notify_all();
    }
}

impl Connection {
    fn close(&self) {
        let _ = (self.client.shutdown(Shutdown::Both), self.server.shutdown(Shutdown::Both));
    }
}

fn connect(client: TcpStream, shared: &Arc<Shared>) -> Result<()> {
    let mut state = lock(&shared.state);
    anyhow::ensure!(!state.is_refusing);
    let server = TcpStream::connect((Ipv4Addr::LOCALHOST, state.target))?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    let connection = Arc::new(Connection { client, server, held: Default::default() });
    state.connections.retain(|connection| connection.strong_count() > 0);
    state.connections.push(Arc::downgrade(&connection));
    for direction in [Hold::Request, Hold::Reply] {
        let (connection, shared, delay) = (connection.clone(), shared.clone(), state.delay);
        thread::spawn(move || forward(&connection, direction, delay, &shared));
    }
    Ok(())
}

/// Copies one direction of a connection.
fn forward(connection: &Arc<Connection>, direction: Hold, delay: Duration, shared: &Shared) {
    let mut to = if direction == Hold::Request { &connection.server } else { &connection.client };
    if delay.is_zero() {
        read(connection, direction, shared, |bytes| to.write_all(bytes).is_ok());
        let _ = to.shutdown(Shutdown::Write);
        return;
    }
    let (sender, on_the_way) = mpsc::channel::<(Instant, Vec<u8>)>();
    thread::scope(|scope| {
        scope.spawn(move || {
            let _ = on_the_way.iter().try_for_each(|(due, bytes)| {
                thread::sleep(due.saturating_duration_since(Instant::now()));
                to.write_all(&bytes)
            });
            let _ = to.shutdown(Shutdown::Write);
        });
        let send = move |bytes: &[u8]| sender.send((Instant::now() + delay, bytes.into())).is_ok();
        read(connection, direction, shared, send);
    });
}

/// Passes on what arrives, for as long as that works. It pauses while a trap holds the direction back.
fn read(
    connection: &Arc<Connection>,
    direction: Hold,
    shared: &Shared,
    mut pass_on: impl FnMut(&[u8]) -> bool,
) {
    let mut from = if direction == Hold::Request { &connection.client } else { &connection.server };
    let mut buffer = vec![0; 64 * 1024];
    while let Ok(length @ 1..) = from.read(&mut buffer) {
        let mut state = lock(&shared.state);
        let is_baited = |armed: &Arc<TrapState>| {
            buffer[..length].windows(armed.bait.len()).any(|bytes| bytes == armed.bait)
        };
        if let Some(index) =
            state.traps.iter().position(|armed| direction == Hold::Request && is_baited(armed))
        {
            let armed = state.traps.remove(index);
            connection.held[armed.hold as usize].store(true, SeqCst);
            *lock(&armed.caught) = Some(connection.clone());
        }
        drop(
            shared.changed.wait_while(state, |_| connection.held[direction as usize].load(SeqCst)),
        );
        if !pass_on(&buffer[..length]) {
            break;
        }
    }
}
