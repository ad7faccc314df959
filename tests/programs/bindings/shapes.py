"""A function that can go wrong in each way that the bridge knows."""

import dataclasses
import os
import time


@dataclasses.dataclass
class Point:
    across: int


def shifted(points: list[Point], kind: str):
    if kind == "exit":
        os._exit(1)
    if kind == "stall":
        time.sleep(3600)
    return {"set": {1}, "text": "one"}.get(kind, Point(points[0].across + 1))
