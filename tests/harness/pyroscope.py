"""A stand-in for Pyroscope's push endpoint, with the checks and default limits of its distributor.

It is stricter where the server would repair, cut, or take a profile for a copy of another.
"""

import base64
import gzip
import json
import re
import time
import uuid
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .mock import MockServer, Reply, Request
from .pprof import decode

NS = 10**9


class Refusal(Exception):
    pass


def require(condition: object, message: str) -> None:
    if not condition:
        raise Refusal(message)


@dataclass
class Stored:
    labels: dict[str, str]
    time_ms: int
    count: int
    path: Path  # of the pprof


def read_labels(pairs: list[dict[str, str]]) -> dict[str, str]:
    labels = {pair["name"]: pair["value"] for pair in pairs}
    require(len(labels) == len(pairs), "duplicate label name")
    require(len(labels) <= 30, "too many label names")
    require(labels.get("__name__") == "process_cpu", "invalid metric name")
    require(labels.get("service_name"), "service name is not provided")
    for name, value in labels.items():
        require(re.fullmatch(r"[A-Za-z_]\w{0,1023}", name, re.ASCII), "invalid label name")
        require(name == "__name__" or not name.startswith("__"), "reserved label name")
        require(0 < len(value.encode()) <= 2048, "invalid label value")
    return labels


class Pyroscope(MockServer):
    def __init__(self, directory: Path, certificate: Path | None = None) -> None:
        super().__init__(certificate)
        self.url = f"pyroscope+{self.address}"
        self.directory = directory
        self.clock_ahead_s = 0
        self.stored: list[Stored] = []

    def answer(self, request: Request) -> Reply:
        if request.path != "/push.v1.PusherService/Push":
            return Reply(404, b"404 page not found\n")
        if request.headers["Content-Type"] != "application/json":
            return Reply(415, b"")
        try:
            require(len(request.body) <= 2_000_000, "message too large")
            for series in json.loads(request.body.decode())["series"]:
                labels = read_labels(series["labels"])
                for sample in series["samples"]:
                    self.store(labels, sample)
        except Refusal as refusal:
            body = {"code": "invalid_argument", "message": str(refusal)}
            return Reply(400, json.dumps(body).encode())
        return Reply()

    def check_time(self, time_ns: int) -> None:
        now = time.time() + self.clock_ahead_s
        moments = (time_ns / NS, now - 3600, now + 600)
        at, start, end = (time.strftime("%F %T +0000 UTC", time.gmtime(each)) for each in moments)
        require(moments[1] < moments[0] < moments[2],
                f"profile is outside of ingestion window (profile timestamp: {at}, "
                f"the ingestion window starts at {start} and ends at {end})")

    def store(self, labels: dict[str, str], sample: dict[str, Any]) -> None:
        path = self.directory / f"{uuid.UUID(sample['ID'])}.pb.gz"
        path.write_bytes(base64.b64decode(sample["rawProfile"], validate=True))
        require(len(gzip.decompress(path.read_bytes())) <= 4 << 20, "exceeds the size limit")
        profile = decode(path)
        self.check_time(profile["time_nanos"][0])
        require(0 < len(profile["sample"]) <= 16000, "exceeds the samples count limit")
        require(not any("label" in each for each in profile["sample"]), "labels in samples")
        stored = Stored(labels, profile["time_nanos"][0] // 10**6,
                        sum(each["value"][0] for each in profile["sample"]), path)
        if stored not in self.stored:
            require(all((each.labels, each.time_ms) != (labels, stored.time_ms)
                        for each in self.stored), "different profiles at one time")
            self.stored.append(stored)
