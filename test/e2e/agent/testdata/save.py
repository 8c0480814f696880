"""Takes as many seconds as its argument says to save on SIGTERM."""

import signal
import sys
import time
from pathlib import Path


def save(*_: object) -> None:
    time.sleep(float(sys.argv[1]))
    Path("/workspace/output/checkpoint").touch()
    sys.exit()


signal.signal(signal.SIGTERM, save)
print("training", flush=True)
time.sleep(3600)
