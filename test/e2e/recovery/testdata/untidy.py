"""Says what an earlier start has left, and then leaves as much as it can: a daemon, a port and shared memory."""

import ctypes
import os
import signal
import socket
import sys
import time
from pathlib import Path

KEY, IPC_CREAT = 7777, 0o1000
libc = ctypes.CDLL(None)

found = [str(file) for file in Path("/dev/shm").iterdir()]
found += [entry.name for entry in Path("/proc").glob("[0-9]*") if int(entry.name) not in (1, os.getpid())]
if libc.shmget(KEY, 0, 0) >= 0:
    found.append("a System V segment")
# This fails if the port is taken.
listener = socket.create_server(("", 7777))
print(sys.argv[1], "found", found, flush=True)

signal.signal(signal.SIGTERM, signal.SIG_IGN)
Path("/dev/shm/cache").mkdir()
Path("/dev/shm/cache/batch").write_text("data")
libc.shmget(KEY, 4096, IPC_CREAT | 0o600)
if os.fork() == 0:
    os.setsid()
    # The daemon keeps moving to a new process.
    while os.fork() == 0:
        time.sleep(0.01)
    os._exit(0)

print("ready", flush=True)
crash = Path("/tmp/crash")
while not crash.exists():
    time.sleep(0.05)
crash.unlink()
raise RuntimeError("told to crash")
