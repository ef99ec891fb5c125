"""Process trees, sick and healthy. The first argument names one."""

import asyncio
import ctypes
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import IO

PIPE, DEVNULL = subprocess.PIPE, subprocess.DEVNULL
FLOOD = "yes log 3>&1 >&2"


def start(code: str, stderr: int = PIPE) -> tuple[int, IO[bytes], IO[bytes], IO[bytes] | None]:
    child = subprocess.Popen(["sh", "-c", code], stdin=PIPE, stdout=PIPE, stderr=stderr, bufsize=0)
    assert child.stdin and child.stdout
    ready()
    return child.pid, child.stdin, child.stdout, child.stderr


def ready() -> None:
    Path("ready").touch()


def background(work: Callable[[], object]) -> None:
    threading.Thread(target=work, daemon=True).start()


def sip(stream: IO[bytes] | None, size: int, pause: float) -> None:
    while stream and stream.read(size):
        time.sleep(pause)


def park() -> None:
    threading.Event().wait()


def launcher() -> None:
    _, _stdin, stdout, _stderr = start(f"sh -c '{FLOOD}; :'; :")
    stdout.readline()


def timer_signal() -> None:
    signal.signal(signal.SIGALRM, lambda *_: None)
    signal.setitimer(signal.ITIMER_REAL, 0.2, 0.2)
    with Path("/dev/zero").open("rb", buffering=0) as zeros:
        background(lambda: sip(zeros, 100, 0.05))
        launcher()


def both_write() -> None:
    _, stdin, _stdout, _ = start("exec cat", DEVNULL)
    stdin.write(b"x" * 600_000)
    Path("freed").touch()
    park()


def writes_to_a_choked_server() -> None:
    _, stdin, _stdout, _stderr = start(f"exec {FLOOD}")
    stdin.write(b"x" * 600_000)


def quiet_so_far() -> None:
    _held = start("exec cat")
    park()


def busy_reader() -> None:
    _, stdin, _stdout, _ = start("while :; do :; done", DEVNULL)
    stdin.write(b"x" * 600_000)


def waits_before_reading() -> None:
    pid, _, _stdout, _ = start("exec yes", DEVNULL)
    os.waitpid(pid, 0)


def unflushed() -> None:
    _, stdin, stdout, _ = start("exec sed s/a/b/", DEVNULL)
    stdin.write(b"a\n")
    stdout.readline()


def asleep() -> None:
    _held = start(f"exec {FLOOD}")
    time.sleep(600)


def filling() -> None:
    _held = start("while :; do echo log >&2; sleep 0.1; done")
    park()


def stopped_server() -> None:
    _, _stdin, stdout, _ = start("kill -STOP $$", DEVNULL)
    stdout.readline()


def hung_server_with_queue() -> None:
    _, _stdin, stdout, _ = start("exec sleep 600", DEVNULL)
    listener, lock = socket.create_server(("127.0.0.1", 0)), threading.Lock()

    def call() -> None:
        with socket.create_connection(listener.getsockname()), listener.accept()[0], lock:
            stdout.readline()

    for _ in range(20):
        background(call)
    park()


def deaf_tcp_listener() -> None:
    listener = socket.create_server(("127.0.0.1", 0), backlog=1)
    _held = [socket.create_connection(listener.getsockname()) for _ in range(2)]
    ready()
    park()


async def event_loop(drains: bool) -> None:
    code = "while :; do echo log >&2; sleep 0.05; done" if drains else f"exec {FLOOD}"
    child = await asyncio.create_subprocess_shell(code, stdin=PIPE, stdout=PIPE, stderr=PIPE)
    assert child.stdout and child.stderr
    ready()
    await asyncio.gather(child.stdout.readline(), *([child.stderr.read()] if drains else []))


def idle() -> None:
    _, _stdin, stdout, stderr = start("echo started >&2; cat; :")
    background(lambda: sip(stdout, 4096, 0))
    background(lambda: sip(stderr, 4096, 0))
    park()


def slow_log_reader(size: int, pause: float) -> None:
    _, _, stdout, stderr = start(f"exec {FLOOD}")
    background(lambda: sip(stderr, size, pause))
    stdout.readline()


def buffered_reader(on_a_thread: bool, pause: float = 0.05) -> None:
    code = "seq 5000 >&2; : >ready; while :; do echo log >&2; done"
    child = subprocess.Popen(["sh", "-c", code], stdout=PIPE, stderr=PIPE)
    assert child.stdout

    def chew() -> None:
        while not Path("ready").exists():
            time.sleep(0.05)
        for _ in child.stderr or []:
            time.sleep(pause)

    if on_a_thread:
        background(chew)
        child.stdout.readline()
    chew()


def pauses_between_lines() -> None:
    child = subprocess.Popen(["yes"], stdout=PIPE)
    for _ in child.stdout or []:
        ready()
        time.sleep(600)


def main_thread_exits() -> None:
    threading.Thread(target=launcher).start()
    ctypes.CDLL(None).pthread_exit(None)


def polls_for_exit() -> None:
    _held = start(f"exec {FLOOD}")
    while True:
        time.sleep(0.05)


def huge_write() -> None:
    code = f"exec {sys.executable} -c 'import os,time\nwhile os.read(0, 4096): time.sleep(0.2)'"
    _, stdin, _stdout, _ = start(code, DEVNULL)
    stdin.write(b"x" * 20_000_000)


def slow_socket() -> None:
    ours, theirs = socket.socketpair()
    _child = subprocess.Popen(["yes"], stdout=theirs.fileno())
    ready()
    while ours.recv(500):
        time.sleep(0.2)


def one_child_at_a_time() -> None:
    _second = start("exec yes", DEVNULL)
    _, _, first, _ = start("exec sleep 600", DEVNULL)
    first.read()


def idle_pool() -> None:
    pool, gate = ThreadPoolExecutor(64), threading.Barrier(64)
    list(pool.map(lambda _: gate.wait(), range(64)))
    idle()


TREES: dict[str, Callable[[], object]] = {
    "asyncio_unread": lambda: asyncio.run(event_loop(drains=False)),
    "asyncio_drained": lambda: asyncio.run(event_loop(drains=True)),
    "chews_on_a_thread": lambda: buffered_reader(on_a_thread=True),
    "chews": lambda: buffered_reader(on_a_thread=False),
    "pauses_in_a_log": lambda: buffered_reader(on_a_thread=False, pause=600),
    "pauses_in_a_log_on_a_thread": lambda: buffered_reader(on_a_thread=True, pause=600),
    "sips_bytes": lambda: slow_log_reader(10, 0.1),
    "sips_pages": lambda: slow_log_reader(4096, 1.0),
}
(TREES.get(sys.argv[1]) or globals()[sys.argv[1]])()
