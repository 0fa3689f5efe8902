"""Ends the calls of daemon threads before the process exits.

The interpreter would otherwise leave them running in the library, where OpenSSL's own exit handler
may free what they use, and their transactions would stay open until a lease ran out.
"""

from __future__ import annotations

import atexit
import threading
import time

from . import _native

_WAIT_SECONDS = 2


class _StoreCloser:
    """atexit drops the arguments of its handlers after the last has run, and while threads still
    run. So every handler can use a store, also one that was registered before this."""

    def __del__(self) -> None:
        if threading.active_count() == 1:
            return  # stores close as they are collected, and finalizers can use them until then
        stores = _native.stores()
        for store in stores:
            store.close_at_exit()
        deadline = time.monotonic() + _WAIT_SECONDS
        while any(store.in_use for store in stores) and time.monotonic() < deadline:
            time.sleep(0.001)


atexit.register(id, _StoreCloser())
