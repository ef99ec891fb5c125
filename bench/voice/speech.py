"""The speakers, the noise and the speech services of the benchmark."""

import io
import os
import re
import subprocess
import sys
import time
import tomllib
import wave
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy  # type: ignore[import-not-found]
import onnxruntime  # type: ignore[import-not-found]
from piper import PiperVoice  # type: ignore[import-not-found]

# This program runs in the environment that examples/voice/install has made.
FOLDER = Path(sys.prefix).parent
EXAMPLE = Path(__file__).resolve().parents[2] / "examples/voice/sump.toml"
# `${NAME}` or `${NAME:-DEFAULT}`.
VARIABLE = re.compile(r"\$\{(\w+)(?::-(.*?))?\}")
START_SECONDS = 120
MARGIN_SECONDS = 0.4


class Speaker:
    """One of Piper's voices. A sound is an array of levels from -1 to 1."""

    def __init__(self, name: str) -> None:
        onnxruntime.set_seed(1)
        self.name = name
        self.voice = PiperVoice.load(FOLDER / "models" / f"{name}.onnx")
        self.rate: int = self.voice.config.sample_rate

    def say(self, text: str) -> Any:
        margin = numpy.zeros(int(MARGIN_SECONDS * self.rate))
        # Piper swallows the last word of a sentence that has no mark at its end.
        text = text if text.endswith(("?", ".", "!")) else f"{text}."
        parts = [chunk.audio_float_array / 2 for chunk in self.voice.synthesize(text)]
        return numpy.concatenate([margin, *parts, margin])

    def with_noise(self, sound: Any, decibels: float) -> Any:
        """Adds pink noise, as of a fan, which is that much weaker than the speech."""
        spectrum = numpy.fft.rfft(numpy.random.default_rng(1).standard_normal(len(sound)))
        hertz = numpy.fft.rfftfreq(len(sound), 1 / self.rate)
        noise = numpy.fft.irfft(spectrum / numpy.sqrt(hertz.clip(min=100)), len(sound))
        loudness = numpy.trim_zeros(sound).std() / 10 ** (decibels / 20)
        return sound + noise * loudness / noise.std()

    def wav(self, sound: Any) -> bytes:
        file = io.BytesIO()
        with wave.open(file, "wb") as writer:
            writer.setparams((1, 2, self.rate, 0, "NONE", ""))
            writer.writeframes((sound.clip(-1, 1) * 32767).astype("<i2").tobytes())
        return file.getvalue()


@contextmanager
def service(key: str, folder: Path, *flags: str) -> Iterator[Path]:
    """Runs the example's `listen` or `speak`, and gives its socket."""
    socket = folder / f"{key}.sock"
    values = os.environ | {"SPEECH": str(FOLDER)}
    config = VARIABLE.sub(
        lambda it: values.get(it[1], it[2]), EXAMPLE.read_text().split("[servers")[0]
    )
    words = tomllib.loads(config)["assistant"]["voice"][key]
    command = [*(word.replace("{uri}", f"unix://{socket}") for word in words), *flags]
    log = folder / f"{key}.log"
    with log.open("wb") as stderr, subprocess.Popen(command, stderr=stderr) as process:
        try:
            deadline = time.monotonic() + START_SECONDS
            while not socket.exists():
                if process.poll() is not None or time.monotonic() > deadline:
                    sys.exit(f"{key} did not start:\n{log.read_text()}")
                time.sleep(0.1)
            yield socket
        finally:
            process.kill()
