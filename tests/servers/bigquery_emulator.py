"""Starts bqemulator without its downloads. Runs in the emulator's own environment."""

import asyncio
from contextlib import nullcontext

if __name__ == "__main__":
    from bqemulator.cli import main
    from bqemulator.storage.engine import DuckDBEngine
    from fastapi import FastAPI

    # Gives up GEOGRAPHY, for which it would download DuckDB's spatial extension.
    DuckDBEngine._load_spatial = lambda engine: engine._connection.execute(
        "set autoinstall_known_extensions = false"
    )

    # Its handlers share one DuckDB connection, which refuses a second thread.
    serve, turn = FastAPI.__call__, asyncio.Lock()

    async def one_at_a_time(app, scope, receive, send):
        async with turn if scope["type"] == "http" else nullcontext():
            await serve(app, scope, receive, send)

    FastAPI.__call__ = one_at_a_time
    main()
