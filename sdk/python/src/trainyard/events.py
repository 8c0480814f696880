"""Finds the events of a job, and of the JobSet, Jobs and pods that were made for it."""

import re

from kubeflow.trainer import Event

from trainyard.api import Api, Object
from trainyard.jobs import failures_of, parse_time


def of_job(api: Api, job: Object) -> list[Event]:
    metadata, pods = job["metadata"], api.pods(job)
    uids = {metadata["uid"]}
    for pod in pods:
        uids.update(named["uid"] for named in [pod["metadata"], *pod["metadata"].get("ownerReferences", [])])

    # What a restart has removed is known only by its name, which an earlier job may have used too.
    name = re.escape(metadata["name"])
    roles = "|".join(re.escape(role["name"]) for role in job.get("status", {}).get("roles", []))
    blamed = [re.escape(failure.pod) for failure in failures_of(job) if failure.pod]
    patterns = {
        "JobSet": name,
        "Job": rf"{name}-({roles})-\d+",
        "Pod": "|".join([rf"{name}-({roles})-\d+-\d+-\w+", *blamed]),
    }
    created = parse_time(metadata["creationTimestamp"])

    events = []
    for stored in api.items("events"):
        subject = stored["involvedObject"]
        kind, subject_name = subject.get("kind", ""), subject.get("name", "")
        # The newer API for events, which Trainyard and the scheduler use, sets eventTime and no firstTimestamp.
        time = parse_time(
            stored.get("firstTimestamp") or stored.get("eventTime") or stored["metadata"]["creationTimestamp"]
        )
        has_our_name = kind in patterns and re.fullmatch(patterns[kind], subject_name)
        if subject.get("uid") in uids or (has_our_name and time >= created):
            events.append(Event(kind, subject_name, stored.get("message", ""), stored.get("reason", ""), time))
    return sorted(events, key=lambda event: event.event_time)
