"""Takes two waits out of a restart of PyTorch, with or without a standby."""

# What is patched here belongs to packages whose types are unknown.
# ruff: noqa: ANN401

from __future__ import annotations

import os
import sys
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

# After this long, a store is late for another reason than a restart, and PyTorch's own retries take over.
STORE_PATIENCE_SECONDS = 3


def skip_teardown() -> None:
    """Ends a torchrun that has printed its report. Freeing its modules would take 0.3 s, while all pods wait.

    This has to be the last exit hook. It spares a script that calls torchrun's functions, and may have files to close.
    """
    kind = type(getattr(sys, "last_value", None))
    if kind.__name__ not in ("ChildFailedError", "SignalException") or not kind.__module__.startswith("torch."):
        return
    main = sys.modules["__main__"]
    name = getattr(main.__spec__, "name", None) or os.path.basename(getattr(main, "__file__", sys.argv[0]))
    if name in ("torchrun", "torch.distributed.run", "torch.distributed.launch"):
        try:
            sys.stdout.flush()
            sys.stderr.flush()
        finally:
            os._exit(1)


def await_store(host: str, port: int) -> None:
    """A client of TCPStore that comes a moment before its server sleeps for up to a second."""
    import socket

    deadline, delay = time.monotonic() + STORE_PATIENCE_SECONDS, 0.005
    try:
        # The name is looked up once, since every pod of the job is doing the same.
        address = str(socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0][4][0])
        while time.monotonic() < deadline:
            try:
                socket.create_connection((address, port), timeout=1).close()
                return
            except ConnectionRefusedError:
                time.sleep(delay)
                delay = min(delay * 1.2, 0.2)
    except (OSError, OverflowError):
        # PyTorch has its own answer to a name that doesn't resolve, and to a wrong address.
        pass


def call_first(owner: Any, name: str, first: Callable[..., None]) -> None:
    import functools

    original = getattr(owner, name)

    @functools.wraps(original)
    def both(*args: Any, **kwargs: Any) -> object:
        try:
            first(*args, **kwargs)
        except (AttributeError, TypeError, ValueError):
            # This version of PyTorch has other arguments, or is about to refuse these.
            pass
        return original(*args, **kwargs)

    setattr(owner, name, both)


def patch_static_rendezvous(module: Any) -> None:
    def wait(handler: Any) -> None:
        if handler.rank != 0 and not handler._store:
            await_store(handler.master_addr, handler.master_port)

    call_first(module.StaticTCPRendezvous, "next_rendezvous", wait)


def patch_elastic_rendezvous(module: Any) -> None:
    def wait(parameters: Any) -> None:
        if parameters.get_as_bool("is_host") is False:
            await_store(*module.parse_rendezvous_endpoint(parameters.endpoint, default_port=29400))

    call_first(module, "_create_tcp_store", wait)


def patch_worker_rendezvous(module: Any) -> None:
    def wait(hostname: str, port: int, rank: int, *_: object, **__: object) -> None:
        # torchrun's own store is up before any worker is.
        if rank != 0 and os.getenv("TORCHELASTIC_USE_AGENT_STORE") != "True":
            await_store(hostname, port)

    call_first(module, "_create_c10d_store", wait)


PATCHES: dict[str, Callable[[Any], None]] = {
    "torch.distributed.elastic.rendezvous.static_tcp_rendezvous": patch_static_rendezvous,
    "torch.distributed.elastic.rendezvous.c10d_rendezvous_backend": patch_elastic_rendezvous,
    "torch.distributed.rendezvous": patch_worker_rendezvous,
}
