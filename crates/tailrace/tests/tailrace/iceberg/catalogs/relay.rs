//! A relay in front of the metastore, which a test makes fail a call or lose its answer.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use super::proxy::listen;

const CALL: &[u8] = b"\x80\x01\x00\x01";
/// An exception with the code 6, which is all that a metastore with no tables for locks says.
const INTERNAL_ERROR: &[u8] = b"\x80\x01\x00\x03\0\0\0\0\0\0\0\0\x08\x00\x02\0\0\0\x06\0";

/// Hive 4.0.1 on Derby deadlocks if two calls about locks overlap, so those of all tests take turns.
static LOCKING: Mutex<()> = Mutex::new(());

pub enum Fate {
    Answered,
    /// The metastore never sees it.
    Failed,
    /// The metastore does it, and then the flag is set and the connection ends.
    Lost(Arc<AtomicBool>),
}

/// Gives its address. `fate` is told the method of each call.
pub fn relay(metastore: &str, fate: impl Fn(&str) -> Fate + Send + Sync + 'static) -> String {
    let metastore = metastore.replace("thrift://", "");
    format!("thrift://{}", listen(move |client| pass(client, TcpStream::connect(&metastore)?, &fate)))
}

fn pass(mut client: TcpStream, mut server: TcpStream, fate: &impl Fn(&str) -> Fate) -> io::Result<()> {
    let (mut answers, mut to_client) = (server.try_clone()?, client.try_clone()?);
    let (arrived, arrivals) = std::sync::mpsc::channel();
    let is_losing = Arc::new(AtomicBool::new(false));
    let loses = is_losing.clone();
    std::thread::spawn(move || {
        let mut bytes = vec![0; 1 << 16];
        while let Ok(length @ 1..) = answers.read(&mut bytes) {
            let _ = arrived.send(());
            if loses.load(SeqCst) || to_client.write_all(&bytes[..length]).is_err() {
                break;
            }
        }
        to_client.shutdown(Shutdown::Both)
    });
    let mut bytes = vec![0; 1 << 16];
    while let Ok(length @ 1..) = client.read(&mut bytes) {
        let call = &bytes[..length];
        let method = call.strip_prefix(CALL).map_or("", |rest| str::from_utf8(&rest[4..][..rest[3].into()]).unwrap());
        let fate = fate(method);
        if let Fate::Failed = fate {
            client.write_all(INTERNAL_ERROR)?;
            continue;
        }
        let alone = method.contains("lock").then(|| LOCKING.lock().unwrap());
        arrivals.try_iter().for_each(drop);
        is_losing.store(matches!(fate, Fate::Lost(_)), SeqCst);
        server.write_all(call)?;
        match fate {
            Fate::Lost(flag) => flag.store(arrivals.recv().is_ok(), SeqCst),
            _ if alone.is_some() => arrivals.recv().unwrap_or_default(),
            _ => {}
        }
    }
    server.shutdown(Shutdown::Both)
}
