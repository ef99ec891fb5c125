"""Talks to a Wyoming `handle` service as Home Assistant does, and prints what it learns.

Usage: home_assistant.py URI SENTENCE...
"""

import asyncio
import sys
from typing import Any

from wyoming.asr import Transcript  # type: ignore[import-not-found]
from wyoming.client import AsyncClient  # type: ignore[import-not-found]
from wyoming.handle import Handled, NotHandled  # type: ignore[import-not-found]
from wyoming.info import Describe, Info  # type: ignore[import-not-found]


async def exchange(uri: str, request: Any, *answers: Any) -> Any:
    """Home Assistant opens a connection for each request."""
    async with AsyncClient.from_uri(uri) as client:
        await client.write_event(request.event())
        event = await client.read_event()
    (answer,) = (it for it in answers if it.is_type(event.type))
    return answer.from_event(event)


async def main(uri: str, sentences: list[str]) -> None:
    info = await exchange(uri, Describe(), Info)
    (program,) = (it for it in info.handle if it.installed)
    languages = [language for it in program.models if it.installed for language in it.languages]
    control = "controls the home" if program.supports_home_control else "only talks"
    print(f"{program.name} speaks {' '.join(languages)}, and {control}")
    for sentence in sentences:
        context = {"conversation_id": "01J", "device_id": None}
        answer = await exchange(uri, Transcript(sentence, context=context), Handled, NotHandled)
        print(f"{type(answer).__name__}: {answer.text}")


asyncio.run(main(sys.argv[1], sys.argv[2:]))
