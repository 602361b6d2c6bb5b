"""Counting the kernels, loops and bytes in the text of a program that XLA compiled for CUDA."""

import math
import re
from typing import NamedTuple

COMPUTATION = re.compile(r"^(ENTRY )?%([\w.-]+) [^\n]*\{\n(.*?)^\}", re.MULTILINE | re.DOTALL)
INSTRUCTION = re.compile(r"%([\w.-]+) = (.*?) ([a-z-]+)\((.*?)\)(?:, (.*))?$", re.MULTILINE)
ARRAY = re.compile(r"(pred|[a-z]+\d+)\[([\d,]*)\]")

BATCHED_SVD, BATCHED_QR = 32, 128  # The longest sides that jaxlib hands to batched routines.


class Census(NamedTuple):
    kernels: int = 0
    library_calls: int = 0
    loops: int = 0
    open_loops: int = 0  # The host reads their conditions, as their lengths depend on the data.
    in_series: int = 0  # matrices of batches that cuSOLVER takes one at a time, outside open loops
    moved: int = 0  # bytes of operands and results, outside open loops
    moved_by_pass: int = 0  # The same for one pass of each open loop.

    def plus(self, other: "Census") -> "Census":
        return Census(*map(sum, zip(self, other, strict=True)))


def census(text: str) -> Census:
    """A loop of known length counts that many times over, and a conditional as its least branch."""
    computations = COMPUTATION.findall(text)
    bodies = {name: body for _, name, body in computations}

    def of(name: str) -> Census:
        instructions = INSTRUCTION.findall(bodies[name])
        sizes, total = {own: _bytes(shape) for own, shape, *_ in instructions}, Census()
        for own, shape, kind, operands, details in instructions:
            moved = sizes[own] + sum(sizes[each] for each in _names(operands))
            if kind in ("fusion", "copy", "sort"):
                total = total.plus(Census(kernels=1, moved=moved))
            elif kind == "custom-call":
                total = total.plus(Census(0, 1, in_series=_in_series(shape, details), moved=moved))
            elif kind == "while":
                total = total.plus(_loop(of(_names(details.split("body=")[1])[0]), details))
            elif kind == "conditional":
                branches = _names(details.split("metadata=")[0].split("control-predecessors")[0])
                total = total.plus(min(map(of, branches), key=lambda b: b.moved + b.moved_by_pass))
            elif kind in ("call", "async-start"):
                total = total.plus(of(_names(details)[0]))
        return total

    return of(next(name for is_entry, name, _ in computations if is_entry))


def _loop(body: Census, details: str) -> Census:
    body = body._replace(loops=body.loops + 1)
    if known := re.search(r'"known_trip_count":\{"n":"(\d+)"', details):
        return Census(*body[:4], *(int(known[1]) * each for each in body[4:]))
    return Census(*body[:3], body.open_loops + 1, 0, 0, body.moved + body.moved_by_pass)


def _names(text: str) -> list[str]:
    return re.findall(r"%([\w.-]+)", text)


def _arrays(shape: str) -> list[tuple[str, list[int]]]:
    return [
        (kind, [*map(int, filter(None, dims.split(",")))]) for kind, dims in ARRAY.findall(shape)
    ]


def _bytes(shape: str) -> int:
    """Arrays of s8 are the libraries' workspaces, which they need not touch."""
    arrays = [(re.sub(r"\D", "", kind), dims) for kind, dims in _arrays(shape) if kind != "s8"]
    return sum(int(bits or 8) // 8 * math.prod(dims) for bits, dims in arrays)


def _in_series(shape: str, details: str) -> int:
    dims = _arrays(shape)[0][1]
    batch, side = math.prod(dims[:-2]), max(dims[-2:], default=0)
    limits = {"gesvdj": BATCHED_SVD, "gesvd_": 0, "orgqr": BATCHED_QR, "geqrf": BATCHED_QR * batch}
    is_looped = any(f'"cusolver_{k}' in details and side > most for k, most in limits.items())
    return batch if is_looped and batch > 1 else 0
