//! A metastore that does not answer, or is none.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::json;
use tailrace_core::ErrorKind;
use tailrace_servers::hive::Table;
use tokio::io::{AsyncWriteExt, copy, copy_bidirectional, sink};
use tokio::net::{TcpListener, TcpStream};

use super::{found, rig, spread};
use crate::file_sink::rig::{Rig, numbered};

/// An address that leads to the metastore while the flag is set, and otherwise hangs up.
async fn relay(table: &Table) -> (String, Arc<AtomicBool>) {
    let (listener, is_up) = (TcpListener::bind("127.0.0.1:0").await.unwrap(), Arc::new(AtomicBool::new(true)));
    let (address, flag) = (listener.local_addr().unwrap().to_string(), is_up.clone());
    let metastore = table.metastore.replace("thrift://", "");
    tokio::spawn(async move {
        while let Ok((mut client, _)) = listener.accept().await {
            if flag.load(Ordering::Relaxed) {
                let mut server = TcpStream::connect(&metastore).await.unwrap();
                tokio::spawn(async move { copy_bidirectional(&mut client, &mut server).await });
            }
        }
    });
    (address, is_up)
}

#[tokio::test]
async fn visible_files_are_registered_by_the_repeated_commit_or_else_by_recovery() {
    for crashes in [0, 1, 2] {
        let Some(table) = Table::shared() else { return };
        let ((_folder, mut rig), (address, is_up)) = (rig(&table), relay(&table).await);
        rig.options["metastore"] = json!(address);
        rig.start(1).await.unwrap();
        rig.write(0, numbered(0..6, 3)).await;
        is_up.store(false, Ordering::Relaxed);
        assert_eq!(rig.checkpoint(true).await.unwrap_err().kind(), ErrorKind::Unavailable);
        assert_eq!((rig.ids(), found(&table)), (Vec::from_iter(0..6), vec![]));

        for _ in 0..crashes {
            assert_eq!(rig.recover(2).await.unwrap_err().kind(), ErrorKind::Unavailable);
            is_up.store(true, Ordering::Relaxed);
            rig.recover(2).await.unwrap();
            is_up.store(false, Ordering::Relaxed);
            assert_eq!(rig.checkpoint(false).await.unwrap_err().kind(), ErrorKind::Unavailable);
        }
        is_up.store(true, Ordering::Relaxed);
        rig.sinks[0].commit(rig.snapshot.epoch).await.unwrap();
        assert_eq!(found(&table), spread(0..6, 3));
    }
}

#[tokio::test]
async fn of_several_metastores_one_that_answers_is_used() {
    let Some(table) = Table::shared() else { return };
    let (_folder, mut rig) = rig(&table);
    // Bound and not listening, so it refuses connections.
    let closed = tokio::net::TcpSocket::new_v4().unwrap();
    closed.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    rig.options["metastore"] = json!(format!("thrift://{},{}", closed.local_addr().unwrap(), table.metastore));
    rig.start(1).await.unwrap();
    assert_eq!(table.read()["kind"], "EXTERNAL_TABLE");
}

#[tokio::test]
async fn a_server_of_another_protocol_is_an_error_and_a_broken_answer_is_tried_again() {
    let reply = b"\x80\x01\0\x02\0\0\0\0\0\0\0\0";
    for (answer, kind, words) in [
        (b"HTTP/1.1 400 Bad Request\r\n\r\n".to_vec(), ErrorKind::Fatal, "plain Thrift"),
        ([&reply[..], b"\x0b\0\0\xff\xff\xff\xff"].concat(), ErrorKind::Fatal, "plain Thrift"),
        ([&reply[..], &b"\x0c\0\0".repeat(1000)].concat(), ErrorKind::Fatal, "plain Thrift"),
        ([&reply[..], b"\x0c\0\0\x0b"].concat(), ErrorKind::Unavailable, "no answer"),
    ] {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let options = json!({"metastore": listener.local_addr().unwrap().to_string(), "table": "t", "path": "out/"});
        tokio::spawn(async move {
            let (mut client, _) = listener.accept().await?;
            client.write_all(&answer).await?;
            client.shutdown().await?;
            copy(&mut client, &mut sink()).await
        });
        let mut rig = Rig::new("nowhere".as_ref(), options);
        rig.kind = "hive";
        let error = rig.start(1).await.unwrap_err();
        assert!(error.kind() == kind && error.to_string().contains(words), "{error}");
    }
}
