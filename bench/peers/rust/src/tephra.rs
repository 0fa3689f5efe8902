//! Tephra with the settings of its README, as a library and through its blocking client.

use tephra::{
    AppendCondition, AppendError, EventType, Position, QueryItem, SegmentConfig, SegmentSet, Tag,
    Tags, WriteCoordinator, WriteHandle, WriterConfig,
};
use tephra_client::{ClientError, ErrorCode};

use crate::{Client, Event, Query, Store, Table, Text};

#[no_mangle]
static tephra_library: Table<Library> = Table::NEW;
#[no_mangle]
static tephra_server: Table<Server> = Table::NEW;

fn kind(name: &Text) -> EventType {
    EventType::new(name.text()).unwrap()
}

fn tags(names: &[Text]) -> Tags {
    Tags::new(names.iter().map(|name| Tag::new(name.text()).unwrap())).unwrap()
}

fn query(wanted: &Query) -> tephra::Query {
    if wanted.kind.get().is_none() {
        return tephra::Query::all();
    }
    let tag = tags(std::slice::from_ref(&wanted.tag));
    tephra::Query::item(QueryItem::new(vec![kind(&wanted.kind)], tag))
}

fn condition(guard: &Query) -> AppendCondition {
    AppendCondition::new(query(guard)).after(Position::new(guard.after))
}

struct Library(Option<WriteCoordinator>, WriteHandle);

impl Store for Library {
    type Client = WriteHandle;

    fn open(folder: &str) -> Self {
        let set = SegmentSet::open(folder, SegmentConfig::new(256 << 20)).unwrap();
        let (coordinator, handle) = WriteCoordinator::start(set, WriterConfig::default()).unwrap();
        Library(Some(coordinator), handle)
    }

    fn connect(&self) -> WriteHandle {
        self.1.clone()
    }
}

impl Drop for Library {
    fn drop(&mut self) {
        self.0.take().unwrap().shutdown();
    }
}

impl Client for WriteHandle {
    fn append(&mut self, events: &[Event], guard: Option<&Query>) -> Option<u64> {
        let events = events.iter().map(|event| {
            tephra::Event::new(&kind(&event.kind), &tags(&event.tags), event.payload).unwrap()
        });
        match WriteHandle::append(self, events.collect(), guard.map(condition)) {
            Err(AppendError::Conflict { .. }) => None,
            result => Some(result.unwrap().last.get()),
        }
    }

    fn read(&mut self, wanted: &Query, mut visit: impl FnMut(u64, &[u8])) -> u64 {
        let mut reads = WriteHandle::read(self, &query(wanted), Position::new(wanted.after), None);
        while let Some(found) = reads.next() {
            let found = found.unwrap();
            visit(found.position.get(), found.event.data());
        }
        reads.watermark().get()
    }
}

struct Server(String);

impl Store for Server {
    type Client = tephra_client::Client;

    fn open(port: &str) -> Self {
        Server(format!("127.0.0.1:{port}"))
    }

    fn connect(&self) -> Self::Client {
        tephra_client::Client::connect(&self.0).unwrap()
    }
}

impl Client for tephra_client::Client {
    fn append(&mut self, events: &[Event], guard: Option<&Query>) -> Option<u64> {
        let events = events.iter().map(|event| {
            let tags = event.tags.iter().map(Text::text);
            tephra_client::Event::new(event.kind.text(), tags, event.payload.to_vec()).unwrap()
        });
        match tephra_client::Client::append(self, events, guard.map(condition)) {
            Err(ClientError::Server {
                code: ErrorCode::Conflict,
                ..
            }) => None,
            result => Some(result.unwrap().last.get()),
        }
    }

    fn read(&mut self, wanted: &Query, mut visit: impl FnMut(u64, &[u8])) -> u64 {
        let after = Position::new(wanted.after);
        let mut stream = tephra_client::Client::read(self, query(wanted), after, None).unwrap();
        for found in &mut stream {
            let found = found.unwrap();
            visit(found.position().get(), found.event().payload());
        }
        stream.watermark().unwrap().get()
    }
}
