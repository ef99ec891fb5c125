"""Measures how much of a set of sentences survives being spoken, and how soon the answer comes.

Run it with the Python of examples/voice/install. It exits with 1 if a target is missed.
"""

import argparse
import asyncio
import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import latency
from house import House, verdict
from speech import Speaker, service

VOICES = ["en_US-ljspeech-medium", "en_US-john-medium", "en_GB-cori-high"]
NOISE_DECIBELS = 10
LEAST_KEPT_PERCENT = 85
MOST_ADDED_WRONG_PERCENT = 2
MOST_OWN_MILLISECONDS = 50


@dataclass
class Trial:
    voice: str
    condition: str
    as_text: str
    as_speech: str


def ask(sump: str, args: list[str], stdin: bytes = b"") -> dict[str, Any]:
    done = subprocess.run(
        [sump, "ask", "--dry-run", "--json", *args], input=stdin, capture_output=True
    )
    if done.returncode > 1:
        sys.exit(done.stderr.decode())
    reply: dict[str, Any] = json.loads(done.stdout)
    return reply


def accuracy(
    sump: str, sentences: list[dict[str, Any]], speakers: list[Speaker], rounds: int
) -> bool:
    trials = []
    for number, sentence in enumerate(sentences):
        as_text = verdict(sentence, ask(sump, ["--", sentence["text"]]))
        for turn in range(number, number + rounds):
            speaker = speakers[turn % len(speakers)]
            clean = speaker.say(sentence["text"])
            sounds = {"clean": clean, "noisy": speaker.with_noise(clean, NOISE_DECIBELS)}
            for condition, sound in sounds.items():
                reply = ask(sump, ["--audio", "-"], speaker.wav(sound))
                trial = Trial(speaker.name, condition, as_text, verdict(sentence, reply))
                trials.append(trial)
                said = {"said": sentence["text"], "heard": reply["heard"]}
                print(json.dumps(vars(trial) | said), file=sys.stderr)

    def row(condition: str, voice: str | None) -> bool:
        own = [it for it in trials if it.condition == condition and voice in (None, it.voice)]
        right = [it for it in own if it.as_text == "right"]
        kept = 100 * sum(it.as_speech == "right" for it in right) / len(right)
        wrong = 100 * sum(it.as_speech == "wrong" for it in own) / len(own)
        typed = 100 * sum(it.as_text == "wrong" for it in own) / len(own)
        print(
            f"| {condition} | {voice or 'all'} | {len(own)} | {len(right)} | {kept:.1f}% "
            f"| {typed:.1f}% | {wrong:.1f}% |"
        )
        return kept >= LEAST_KEPT_PERCENT and wrong - typed <= MOST_ADDED_WRONG_PERCENT

    print("| Sound | Voice | Spoken | Right as text | Still right | Wrong as text | Wrong |")
    print("|---|---|--:|--:|--:|--:|--:|")
    is_met = row("clean", None)
    row("noisy", None)
    for condition in ["clean", "noisy"]:
        for speaker in speakers:
            row(condition, speaker.name)
    return is_met


def report_latency(shares: dict[str, list[float]]) -> bool:
    print("| Share | Median | Slowest |\n|---|--:|--:|")
    for name, seconds in shares.items():
        # The first sentence also loads the models.
        median, slowest = 1000 * statistics.median(seconds[1:]), 1000 * max(seconds[1:])
        print(f"| {name} | {median:.0f} ms | {slowest:.0f} ms |")
    return 1000 * statistics.median(shares["sump"][1:]) < MOST_OWN_MILLISECONDS


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", choices=["accuracy", "latency"])
    parser.add_argument("set", type=Path, help="the JSON file of tools and labelled sentences")
    parser.add_argument("--sump", default="target/release/sump")
    parser.add_argument("--count", type=int, default=100, help="how many sentences to take")
    parser.add_argument("--skip", type=int, default=0, help="how many to pass over first")
    parser.add_argument("--voices", nargs="+", default=VOICES)
    parser.add_argument("--rounds", type=int, default=1, help="how many voices say each sentence")
    parser.add_argument("--threads", type=int, default=os.cpu_count(), help="Whisper's threads")
    parser.add_argument("--no-names", action="store_true", help="give Whisper no prompt")
    args = parser.parse_args()

    house = House(args.set)
    random.Random(1).shuffle(house.sentences)
    sentences = house.sentences[args.skip :][: args.count]
    speakers = [Speaker(name) for name in args.voices]
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        os.environ["SUMP_HOME"] = os.environ["TMPDIR"] = str(folder)
        os.environ["NAMES"] = "" if args.no_names else house.names()
        stack.callback(subprocess.run, [args.sump, "stop"], capture_output=True)
        listen = service("listen", folder, "--cpu-threads", str(args.threads))
        sockets = {"listen": stack.enter_context(listen)}
        config = folder / "sump.toml"
        config.write_text(house.config({"listen": f"unix://{sockets['listen']}", "timeout": "5m"}))
        if args.measure == "accuracy":
            return accuracy(args.sump, sentences, speakers, args.rounds)

        wavs = [speakers[0].wav(speakers[0].say(sentence["text"])) for sentence in sentences]
        wavs = [it for it in wavs if ask(args.sump, ["--audio", "-"], it)["outcome"] == "call"]
        sockets["speak"] = stack.enter_context(service("speak", folder))
        config.write_text(house.config(latency.voice_keys(folder)))
        print(f"{len(wavs)} sentences lead to a call, and all but the first are timed.\n")
        return report_latency(asyncio.run(latency.measure(args.sump, folder, sockets, wavs)))


sys.exit(0 if main() else 1)
