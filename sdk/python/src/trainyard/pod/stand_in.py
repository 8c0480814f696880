"""What a function can import from trainyard in an image that doesn't have the package."""

from __future__ import annotations

import json
import os
import time
import urllib.request
from datetime import datetime, timezone
from pathlib import Path

DATASET_PATH = "/workspace/dataset"
MODEL_PATH = "/workspace/model"

_not_before = 0.0


def update_trainjob_status(
    progress_percent: int | None = None,
    estimated_remaining_seconds: int | None = None,
    metrics: dict[str, float | int | str] | None = None,
) -> bool:
    """Tells the pod's agent, at most once in 5 s, and returns whether it did. It never raises."""
    global _not_before
    if time.monotonic() < _not_before:
        return False
    _not_before = time.monotonic() + 5
    try:
        status: dict[str, object] = {"lastUpdatedTime": datetime.now(timezone.utc).isoformat()}
        if progress_percent is not None:
            status["progressPercentage"] = min(max(int(progress_percent), 0), 100)
        if estimated_remaining_seconds is not None:
            status["estimatedRemainingSeconds"] = max(int(estimated_remaining_seconds), 0)
        status["metrics"] = [{"name": str(name), "value": str(value)} for name, value in (metrics or {}).items()][:256]
        token = Path(os.environ["KUBEFLOW_TRAINER_SERVER_TOKEN"]).read_text().strip()
        request = urllib.request.Request(
            os.environ["KUBEFLOW_TRAINER_SERVER_URL"],
            data=json.dumps({"trainerStatus": status}).encode(),
            headers={"Authorization": f"Bearer {token}", "Content-Type": "application/json"},
        )
        urllib.request.urlopen(request, timeout=5).close()
    except Exception:
        # Training matters more than its report.
        return False
    return True
