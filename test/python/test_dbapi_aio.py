import asyncio
import os
from contextlib import asynccontextmanager, suppress

import psycopg
import pytest
from sqlalchemy import text
from sqlalchemy.ext.asyncio import async_sessionmaker, create_async_engine

import tally
from tally.dbapi import aio

SERVER = os.environ.get("TALLY_TEST_POSTGRES")


@asynccontextmanager
async def connected(kind):
    if kind == "psycopg":
        async with await psycopg.AsyncConnection.connect(SERVER) as connection:
            yield connection, str
    else:
        engine = create_async_engine("postgresql+psycopg:" + SERVER.partition(":")[2])
        yield engine if kind == "engine" else async_sessionmaker(engine), text
        await engine.dispose()


@pytest.mark.skipif(SERVER is None, reason="it needs PostgreSQL")
@pytest.mark.parametrize("kind", ["psycopg", "engine", "sessionmaker"])
def test_numbers_are_retried_and_roll_back_with_their_transaction(make_tally, kind):
    url = make_tally("postgres").url
    schema = url.rpartition("=")[2]

    async def main(store):
        async with connected(kind) as (source, statement):

            async def outrun(connection):
                counter = aio.counter(connection, "n", schema=schema)
                if await counter.current() == 0:
                    store.counter("n").next()
                return await counter.next(key="k"), await aio.counters(connection, schema=schema)

            async def swallow(connection):
                await aio.counter(connection, "n", schema=schema).next()
                with suppress(Exception):
                    await connection.execute(statement("SELECT 1 / 0"))

            async def hang(connection):
                await aio.counter(connection, "n", schema=schema).next()
                asyncio.current_task().cancel()
                await asyncio.sleep(1000)

            assert await aio.with_retry(source, outrun) == (2, {"n": 2})
            with pytest.raises(tally.InvalidError, match="nothing was committed"):
                await aio.with_retry(source, swallow)
            with pytest.raises(asyncio.CancelledError):
                await asyncio.create_task(aio.with_retry(source, hang))
            assert store.counter("n").next() == 3
            assert await aio.with_retry(source, outrun) == (2, {"n": 3})

    with tally.open(url) as store:
        asyncio.run(main(store))
