//! UmaDB with its page cache on. The library is put together as its own server does it: one writer
//! thread that commits waiting appends together, and reads on the caller's thread.

use std::sync::Arc;
use std::thread::{self, JoinHandle};

use tokio::runtime::{Builder, Runtime};
use tokio::sync::{mpsc, oneshot, watch};
use umadb_client::{AsyncUmaDbClient, UmaDbClient};
use umadb_core::db::UmaDb;
use umadb_core::mvcc::{Mvcc, StorageOptions};
use umadb_core::writer_thread_blocking::writer_thread_blocking;
use umadb_core::writer_thread_request::WriterThreadRequest;
use umadb_dcb::{
    DcbAppendCondition, DcbError, DcbEvent, DcbEventStoreAsync, DcbEventStoreSync, DcbQuery,
    DcbQueryItem, DcbResult,
};

use crate::{Client, Event, Query, Store, Table, Text};

#[no_mangle]
static umadb_library: Table<Library> = Table::NEW;
#[no_mangle]
static umadb_server: Table<Server> = Table::NEW;

const PAGE_CACHE_MB: usize = 2048; // the whole store fits
const QUEUE_LENGTH: usize = 1024; // as in its server
const COMMIT_EVENTS: usize = 2048; // as in its server
const REPLAY_EVENTS: u32 = 1024; // its reads are gathered in memory, so a replay goes in pages

fn convert(events: &[Event]) -> Vec<DcbEvent> {
    let convert_one = |event: &Event| {
        DcbEvent::new()
            .event_type(event.kind.text())
            .tags(event.tags.iter().map(Text::text))
            .data(event.payload.to_vec())
    };
    events.iter().map(convert_one).collect()
}

fn query(wanted: &Query) -> Option<DcbQuery> {
    let item = DcbQueryItem::new().types([wanted.kind.get()?]);
    Some(DcbQuery::new().item(item.tags([wanted.tag.text()])))
}

fn condition(guard: &Query) -> DcbAppendCondition {
    DcbAppendCondition::new(query(guard).unwrap()).after(Some(guard.after).filter(|&n| n > 0))
}

fn outcome(result: DcbResult<u64>) -> Option<u64> {
    match result {
        Err(DcbError::IntegrityError(_)) => None,
        result => Some(result.unwrap()),
    }
}

#[derive(Clone)]
struct Handle(Arc<UmaDb>, mpsc::Sender<WriterThreadRequest>);

struct Library(Handle, Option<JoinHandle<()>>);

impl Store for Library {
    type Client = Handle;

    fn open(folder: &str) -> Self {
        let options = StorageOptions::default()
            .db_path(folder)
            .page_cache_max_mb(PAGE_CACHE_MB);
        let mvcc = Arc::new(Mvcc::new(false, options).unwrap());
        let (requests, queue) = mpsc::channel(QUEUE_LENGTH);
        let handle = Handle(Arc::new(UmaDb::from_arc(mvcc.clone())), requests);
        let writer = thread::spawn(move || {
            writer_thread_blocking(mvcc, queue, watch::channel(None).0, COMMIT_EVENTS)
        });
        Library(handle, Some(writer))
    }

    fn connect(&self) -> Handle {
        self.0.clone()
    }
}

impl Drop for Library {
    fn drop(&mut self) {
        let Library(Handle(_, requests), writer) = self;
        let sent = requests.blocking_send(WriterThreadRequest::Shutdown);
        assert!(sent.is_ok());
        writer.take().unwrap().join().unwrap();
    }
}

impl Client for Handle {
    fn append(&mut self, events: &[Event], guard: Option<&Query>) -> Option<u64> {
        let (response_tx, response) = oneshot::channel();
        let sent = self.1.blocking_send(WriterThreadRequest::Append {
            events: convert(events),
            condition: guard.map(condition),
            tracking_info: None,
            response_tx,
            cancel: None,
        });
        assert!(sent.is_ok());
        outcome(response.blocking_recv().unwrap())
    }

    fn read(&mut self, wanted: &Query, mut visit: impl FnMut(u64, &[u8])) -> u64 {
        let limit = wanted.kind.get().is_none().then_some(REPLAY_EVENTS);
        let mut after = wanted.after;
        loop {
            let start = (after > 0).then_some(after + 1);
            let mut response = self.0.read(query(wanted), start, false, limit).unwrap();
            for found in &mut response {
                let found = found.unwrap();
                visit(found.position, &found.event.data);
            }
            match response.head().unwrap() {
                Some(head) if limit.is_some() => after = head,
                head => return head.unwrap_or(after),
            }
        }
    }
}

struct Server(String);

/// The async client on a runtime of the thread's own: the blocking one adds a thread switch.
struct Connection(AsyncUmaDbClient, Runtime);

impl Store for Server {
    type Client = Connection;

    fn open(port: &str) -> Self {
        Server(format!("http://127.0.0.1:{port}"))
    }

    fn connect(&self) -> Connection {
        let runtime = Builder::new_current_thread().enable_all().build().unwrap();
        let client = runtime.block_on(UmaDbClient::new(self.0.clone()).connect_async());
        Connection(client.unwrap(), runtime)
    }
}

impl Client for Connection {
    fn append(&mut self, events: &[Event], guard: Option<&Query>) -> Option<u64> {
        let append = self.0.append(convert(events), guard.map(condition), None);
        outcome(self.1.block_on(append))
    }

    fn read(&mut self, wanted: &Query, mut visit: impl FnMut(u64, &[u8])) -> u64 {
        let after = (wanted.after > 0).then_some(wanted.after + 1);
        let read = self.0.read_with_head(query(wanted), after, false, None);
        let (events, head) = self.1.block_on(read).unwrap();
        for found in events {
            visit(found.position, &found.event.data);
        }
        head.unwrap_or(0)
    }
}
