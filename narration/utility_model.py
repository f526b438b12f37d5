"""The small model that narrates. Only one that was named for the purpose is ever called."""

import asyncio
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Any

from lifecycle import environment
from lifecycle.core.settings import Settings
from lifecycle.models import Agent
from narration.core.narrating import TIME_LIMIT

if TYPE_CHECKING:
    from openai import AsyncOpenAI

# Room for a reasoning model to think before its two sentences.
MOST_TOKENS = 400


@dataclass(frozen=True, slots=True)
class UtilityModel:
    name: str
    provider: str = ""

    @property
    def url_variable(self) -> str:
        return environment.variable("UTILITY_MODEL_URL", self.provider)

    def client(self) -> "AsyncOpenAI":
        """Raises LookupError without an address: the library's default would send the text to OpenAI."""
        if not (url := environment.get(self.url_variable)):
            raise LookupError(f"{self.url_variable} is not set")
        return _client(url, environment.get(environment.variable("UTILITY_MODEL_KEY", self.provider), "none"))


def choose(agent: Agent | None, settings: Settings) -> UtilityModel | None:
    if not settings.narration:
        return None
    if agent and agent.utility_model:
        return UtilityModel(agent.utility_model, agent.utility_provider)
    return UtilityModel(settings.utility_model) if settings.utility_model else None


async def complete(client: "AsyncOpenAI", model: str, messages: list[Any]) -> str:
    async with asyncio.timeout(TIME_LIMIT.total_seconds()):
        answer = await client.chat.completions.create(model=model, messages=messages, max_completion_tokens=MOST_TOKENS)
    return answer.choices[0].message.content or ""


@cache
def _client(url: str, key: str) -> "AsyncOpenAI":
    from openai import AsyncOpenAI  # most of a second, which start-up need not wait for

    class Client(AsyncOpenAI):
        @property
        def default_headers(self) -> dict[str, Any]:
            """The library would add headers from `OPENAI_*` variables, which were set for some other program."""
            return {"Accept": "application/json", "Content-Type": "application/json", "User-Agent": self.user_agent}

    client = Client(base_url=url, api_key=key, max_retries=0)
    client.chat.completions  # noqa: B018  (loaded here, and not on the loop that sends the answers)
    return client
