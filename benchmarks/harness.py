"""Times contenders side by side, each in a process of its own. Linux only."""

import ctypes
import multiprocessing
import os
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

ASTROSPLIT = [sys.executable, "-m", "astrosplit"]
PEERS = [sys.executable, Path(__file__).with_name("peers.py")]
REPEATS = 3
SLOW_SECONDS = 15  # a contender this slow runs once


class Timing(NamedTuple):
    seconds: float
    peak_mib: float
    answer: object = None


def in_child(function, *arguments):
    """The result of a call in a forked process, which takes its memory with it."""
    receiver, sender = multiprocessing.Pipe(duplex=False)
    child = multiprocessing.get_context("fork").Process(
        target=lambda: sender.send(function(*arguments))
    )
    child.start()
    sender.close()
    result = receiver.recv()
    child.join()
    return result


def time_call(call, answer=lambda result: None, prepare=list):
    """Best time of `call`, and its peak memory over what the process held before."""

    def measure():
        times, arguments = [], prepare()
        while len(times) < REPEATS and sum(times[:1]) < SLOW_SECONDS:
            result = None
            ctypes.CDLL(None).malloc_trim(0)  # so that reused heap counts
            Path("/proc/self/clear_refs").write_text("5")
            before, start = _memory_mib("VmRSS"), time.perf_counter()
            result = call(*arguments)
            times.append(time.perf_counter() - start)
        return Timing(min(times), _memory_mib("VmHWM") - before, answer(result))

    return in_child(measure)


def time_commands(commands, out):
    """Best time of commands that start together and write to `out`, and their summed peaks."""
    environment = {k: v for k, v in os.environ.items() if k != "PYTHONDONTWRITEBYTECODE"}
    timings = []
    while len(timings) < REPEATS and sum(t.seconds for t in timings[:1]) < SLOW_SECONDS:
        shutil.rmtree(out, ignore_errors=True)
        out.mkdir()
        os.sync()
        start, peak = time.perf_counter(), 0
        running = [
            subprocess.Popen(list(map(str, c)), stdout=subprocess.DEVNULL, env=environment)
            for c in commands
        ]
        for process in running:
            _, status, usage = os.wait4(process.pid, 0)
            process.returncode = status
            assert status == 0, process.args
            peak += usage.ru_maxrss / 1024
        timings.append(Timing(time.perf_counter() - start, peak))
    return min(timings)


def print_header():
    print("| Work | astrosplit | Peers | Ratio to the fastest | Target |\n|---|---|---|---|---|")


def print_row(work, ours, peers, target):
    def show(timing):
        return f"{timing.seconds:.3g} s, {timing.peak_mib:,.0f} MiB"

    ratio = min(own.seconds for own in peers.values()) / ours.seconds
    others = "; ".join(f"{name} {show(timing)}" for name, timing in peers.items())
    ratios = f"{ratio:.1f}x" if ratio > 1 else f"{ratio:.2g}x"
    verdict = "" if ratio >= target else ", **missed**"
    print(
        f"| {work} | {show(ours)} | {others} | {ratios} | {target:.2g}x{verdict} |",
        flush=True,
    )


def _memory_mib(field):
    return int(re.search(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[1]) / 1024
