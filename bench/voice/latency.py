"""Times `sump voice` from the end of a recording to the first sound that reaches the player.

This program stands between sump and each service. A service's share runs from the last event of
sump's request to the last event of its answer. All the rest is sump's, including this program's own
reading and writing, the daemon and the tool.
"""

import asyncio
import os
import time
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from wyoming.event import async_read_event, async_write_event  # type: ignore[import-not-found]

# The events that end a request to each service, and its answer.
LAST_EVENTS = {"listen": ("audio-stop", "transcript"), "speak": ("synthesize", "audio-stop")}
# 32 ms of Piper's sound.
CHUNK_BYTES, CHUNK_SECONDS = 1412, 0.032
SENTENCE_SECONDS = 120


def voice_keys(folder: Path) -> dict[str, Any]:
    return {key: f"unix://{folder}/{key}.relay" for key in LAST_EVENTS} | {
        "record": ["cat", f"{folder}/microphone"],
        "play": ["dd", "bs=64k", f"of={folder}/speaker"],
        # The end of the recording ends the sentence, at a moment that this program knows.
        "pause": "10s",
    }


async def read_until(kind: str, reader: asyncio.StreamReader) -> list[Any]:
    events = []
    while event := await async_read_event(reader):
        events.append(event)
        if event.type == kind:
            break
    return events


async def relay(
    key: str,
    socket: Path,
    note: Callable[[str, float], None],
    reader: asyncio.StreamReader,
    writer: asyncio.StreamWriter,
) -> None:
    if request := await read_until(LAST_EVENTS[key][0], reader):
        start = time.perf_counter()
        service_reader, service_writer = await asyncio.open_unix_connection(socket)
        for event in request:
            await async_write_event(event, service_writer)
        answer = await read_until(LAST_EVENTS[key][1], service_reader)
        note(key, time.perf_counter() - start)
        for event in answer:
            await async_write_event(event, writer)
        service_writer.close()
    writer.close()


def record(folder: Path, wav: bytes) -> float:
    """Gives the recorder the sound as fast as it is spoken, and tells when that ended."""
    with (folder / "microphone").open("wb", buffering=0) as microphone:
        for start in range(0, len(wav), CHUNK_BYTES):
            time.sleep(CHUNK_SECONDS)
            microphone.write(wav[start : start + CHUNK_BYTES])
        return time.perf_counter()


def first_sound(folder: Path) -> float:
    with (folder / "speaker").open("rb") as speaker:
        speaker.read(1)
        moment = time.perf_counter()
        speaker.read()
    return moment


async def measure(
    sump: str, folder: Path, sockets: dict[str, Path], wavs: list[bytes]
) -> dict[str, list[float]]:
    """Each share's seconds for each sentence. No sentence may get a question back."""
    shares: dict[str, list[float]] = defaultdict(list)
    for key, socket in sockets.items():
        timed = partial(relay, key, socket, lambda key, seconds: shares[key].append(seconds))
        await asyncio.start_unix_server(timed, f"{folder}/{key}.relay")
    for name in ["microphone", "speaker"]:
        os.mkfifo(folder / name)
    pipe, nowhere = asyncio.subprocess.PIPE, asyncio.subprocess.DEVNULL
    voice = await asyncio.create_subprocess_exec(
        sump, "voice", stdin=pipe, stdout=nowhere, stderr=nowhere
    )
    assert voice.stdin
    try:
        for wav in wavs:
            voice.stdin.write(b"\n")
            ends = asyncio.to_thread(record, folder, wav), asyncio.to_thread(first_sound, folder)
            spoken, played = await asyncio.wait_for(asyncio.gather(*ends), SENTENCE_SECONDS)
            shares["sump"].append(played - spoken - shares["listen"][-1] - shares["speak"][-1])
    finally:
        voice.terminate()
        await voice.wait()
    return shares
