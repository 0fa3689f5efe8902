//! The Rust peers behind the table of bench/driver/store.h.

use std::ffi::{c_char, c_void, CStr};

#[cfg(feature = "tephra")]
mod tephra;
#[cfg(feature = "umadb")]
mod umadb;

const PAYLOAD_BYTES: usize = 256;

/// A string of the driver's, which is ASCII and outlives the call. It may be null.
#[repr(transparent)]
struct Text(*const c_char);

impl Text {
    fn get(&self) -> Option<&str> {
        (!self.0.is_null())
            .then(|| unsafe { std::str::from_utf8_unchecked(CStr::from_ptr(self.0).to_bytes()) })
    }

    fn text(&self) -> &str {
        self.get().unwrap()
    }
}

#[repr(C)]
struct Event<'a> {
    kind: Text,
    tags: [Text; 2],
    payload: &'a [u8; PAYLOAD_BYTES],
}

#[repr(C)]
struct Query {
    kind: Text,
    tag: Text,
    after: u64,
}

type Visit = extern "C" fn(*mut c_void, u64, *const u8, usize);

trait Store {
    type Client: Client;
    fn open(location: &str) -> Self;
    fn connect(&self) -> Self::Client;
}

trait Client {
    fn append(&mut self, events: &[Event], guard: Option<&Query>) -> Option<u64>;
    fn read(&mut self, query: &Query, visit: impl FnMut(u64, &[u8])) -> u64;
}

#[repr(C)]
struct Table<S: Store> {
    open: extern "C" fn(Text) -> Box<S>,
    close: extern "C" fn(Box<S>),
    connect: extern "C" fn(&S) -> Box<S::Client>,
    disconnect: extern "C" fn(Box<S::Client>),
    append: extern "C" fn(&mut S::Client, *const Event, usize, Option<&Query>) -> u64,
    read: extern "C" fn(&mut S::Client, &Query, Visit, *mut c_void) -> u64,
}

impl<S: Store> Table<S> {
    const NEW: Self = Table {
        open: open::<S>,
        close: free::<S>,
        connect: connect::<S>,
        disconnect: free::<S::Client>,
        append: append::<S::Client>,
        read: read::<S::Client>,
    };
}

extern "C" fn open<S: Store>(location: Text) -> Box<S> {
    Box::new(S::open(location.text()))
}

extern "C" fn connect<S: Store>(store: &S) -> Box<S::Client> {
    Box::new(store.connect())
}

extern "C" fn free<T>(_: Box<T>) {}

extern "C" fn append<C: Client>(
    client: &mut C,
    events: *const Event,
    count: usize,
    guard: Option<&Query>,
) -> u64 {
    let events = unsafe { std::slice::from_raw_parts(events, count) };
    client.append(events, guard).unwrap_or(0)
}

extern "C" fn read<C: Client>(
    client: &mut C,
    query: &Query,
    visit: Visit,
    context: *mut c_void,
) -> u64 {
    client.read(query, |position, payload| {
        visit(context, position, payload.as_ptr(), payload.len())
    })
}
