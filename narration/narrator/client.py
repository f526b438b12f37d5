"""Calls the utility model through OpenAI's chat API. Only a model that was named for the purpose is ever called."""

import asyncio
import contextlib
from dataclasses import dataclass, field
from datetime import timedelta
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel, ValidationError

from lifecycle import environment
from lifecycle.core.events import TokensUsed
from lifecycle.core.settings import Settings
from lifecycle.core.text import duration, one_line
from lifecycle.work import proxies
from narration.narrator.reasoning import without_reasoning

if TYPE_CHECKING:
    from openai import AsyncOpenAI

    from lifecycle.models import Agent

TIME_LIMIT = timedelta(seconds=10)
PLAIN_TOKENS = 200
REASONING_TOKENS = 2000
# From the least reasoning up. Each model accepts only some of them, or none.
_EFFORTS = ("none", "minimal", "low")


class ModelError(Exception):
    """Says why the model gave no answer. `status` is the HTTP status that goes with it, or 0."""

    def __init__(self, reason: str, status: int = 0) -> None:
        super().__init__(one_line(reason, 300))
        self.status = status


class UnfinishedError(ModelError):
    """The model ran out of time or tokens, as one that reasons does. The next request allows for that."""


@dataclass(slots=True)
class _Options:
    """How to ask one model. No set of parameters suits every server, so each process learns them from the answers."""

    # Mistral refuses `max_completion_tokens` and Ollama ignores it, while OpenAI's newer models take nothing else.
    limit_name: str = "max_tokens"
    reasons: bool = False
    efforts: list[str] = field(default_factory=lambda: list(_EFFORTS))  # those not yet refused

    def parameters(self) -> dict[str, Any]:
        parameters: dict[str, Any] = {self.limit_name: REASONING_TOKENS if self.reasons else PLAIN_TOKENS}
        if self.reasons and self.efforts:
            parameters["reasoning_effort"] = self.efforts[0]
        return parameters

    def avoid(self, sent: dict[str, Any], refusal: str) -> bool:
        """Stop sending what the server refused, and return whether there is anything else to try."""
        if "max_tokens" in sent and "max_completion_tokens" in refusal and "support" in refusal:
            self.limit_name = "max_completion_tokens"
            return True
        if "reasoning_effort" in sent:  # servers do not all name the parameter that they refuse
            self.efforts = [effort for effort in self.efforts if effort != sent["reasoning_effort"]]
            return True
        return False


class _Part(BaseModel):
    type: str = "text"
    text: str | None = None


class _Message(BaseModel):
    content: str | list[_Part] | None = None

    @property
    def text(self) -> str:
        if isinstance(self.content, list):
            return "".join(part.text or "" for part in self.content if part.type in ("text", "output_text"))
        return self.content or ""


class _Error(BaseModel):
    message: str = "it reported an error"
    code: int | str | None = None


class _Choice(BaseModel):
    message: _Message = _Message()
    finish_reason: str | None = None
    error: _Error | str | None = None


class _Completion(BaseModel):
    choices: list[_Choice] | None = None
    error: _Error | str | None = None


class _PromptDetails(BaseModel):
    cached_tokens: int | None = None


class _Tokens(BaseModel):
    prompt_tokens: int
    completion_tokens: int
    prompt_tokens_details: _PromptDetails | None = None


class _Metered(BaseModel):
    usage: _Tokens


@dataclass(frozen=True, slots=True)
class UtilityModel:
    name: str
    provider: str = ""

    @property
    def url_variable(self) -> str:
        return environment.variable("UTILITY_MODEL_URL", self.provider)

    def client(self) -> "AsyncOpenAI":
        """The client for this model. No address raises LookupError, since the default would send text to OpenAI."""
        if not (url := environment.get(self.url_variable)):
            raise LookupError(f"{self.url_variable} is not set")
        if (proxy := proxies.choose(url)).problem:
            raise LookupError(proxy.problem.rstrip("."))
        return _client(url, environment.get(environment.variable("UTILITY_MODEL_KEY", self.provider), "none"), proxy)


def choose(agent: "Agent | None", settings: Settings) -> UtilityModel | None:
    if not settings.narration:
        return None
    if agent and agent.utility_model:
        return UtilityModel(agent.utility_model, agent.utility_provider)
    return UtilityModel(settings.utility_model) if settings.utility_model else None


async def complete(
    model: UtilityModel, messages: list[Any], time_limit: timedelta = TIME_LIMIT, used: list[TokensUsed] | None = None
) -> str:
    """Return the model's whole answer, which may still hold reasoning. A failed request raises `ModelError`.

    The tokens that the server reports are added to `used`, even if the answer is of no use.
    """
    client = model.client()
    options = _options(str(client.base_url), model.name)
    try:
        async with asyncio.timeout(time_limit.total_seconds()):
            body = await _post(client, model.name, messages, options)
    except TimeoutError:
        options.reasons = True
        raise UnfinishedError(f"it took more than {duration(time_limit)}") from None
    if used is not None:
        with contextlib.suppress(ValidationError):  # not every server counts tokens
            used.append(_usage_in(body, model, client.base_url.host))
    choice = _first_choice(body)
    text = choice.message.text
    if choice.finish_reason in ("length", "model_length"):
        if len(without_reasoning(text)) < PLAIN_TOKENS:  # the tokens went on reasoning, and not on the answer
            options.reasons = True
        raise UnfinishedError("it used up its tokens before it had finished")
    if choice.finish_reason in ("content_filter", "error"):
        raise ModelError(f"it was stopped, with the reason {choice.finish_reason}")
    if not text.strip():
        options.reasons = True
        raise UnfinishedError("its answer had no text")
    return text


async def _post(client: "AsyncOpenAI", model: str, messages: list[Any], options: _Options) -> bytes:
    """Send the request, and again with other options for as long as the server refuses ours."""
    from openai import APIError, APIStatusError

    while True:
        sent = options.parameters()
        try:
            response = await client.chat.completions.with_raw_response.create(model=model, messages=messages, **sent)
        except APIStatusError as error:
            if error.status_code not in (400, 422) or not options.avoid(sent, error.message):
                raise ModelError(error.message, error.status_code) from None
        except APIError as error:
            raise ModelError(error.message) from None
        except UnicodeEncodeError:
            raise ModelError("its key has a character that is not ASCII", 401) from None
        else:
            return bytes(response.content)


def _first_choice(body: bytes) -> _Choice:
    try:
        completion = _Completion.model_validate_json(body)
    except ValidationError:
        raise ModelError("its answer is not a chat completion") from None
    # A gateway that has already sent 200 reports its provider's error in the body.
    if error := completion.error or next((choice.error for choice in completion.choices or []), None):
        if isinstance(error, str):
            raise ModelError(error)
        raise ModelError(error.message, error.code if isinstance(error.code, int) else 0)
    if not completion.choices:
        raise ModelError("its answer is not a chat completion")
    return completion.choices[0]


def _usage_in(body: bytes, model: UtilityModel, host: str) -> TokensUsed:
    """The tokens that an answer reports. A loopback server with no named provider counts as self-hosted."""
    tokens = _Metered.model_validate_json(body).usage
    return TokensUsed(
        model=model.name,
        provider=model.provider or ("local" if proxies.is_loopback(host) else ""),
        input_tokens=tokens.prompt_tokens,
        output_tokens=tokens.completion_tokens,
        cache_read_tokens=(tokens.prompt_tokens_details or _PromptDetails()).cached_tokens or 0,
    )


@cache
def _options(url: str, model: str) -> _Options:
    return _Options()


def load_library() -> None:
    """Import the client library, which takes most of a second."""
    import_module("openai.resources.chat")


@cache
def _client(url: str, key: str, proxy: proxies.Proxy) -> "AsyncOpenAI":
    import httpx2
    from openai import AsyncOpenAI, DefaultAsyncHttpxClient  # most of a second, which start-up need not wait for

    class Client(AsyncOpenAI):
        @property
        def default_headers(self) -> dict[str, Any]:
            """The library would add headers from `OPENAI_*` variables, which were set for some other program."""
            return {"Accept": "application/json", "Content-Type": "application/json", "User-Agent": self.user_agent}

    # With a transport of ours, httpx reads no proxy variable.
    http = DefaultAsyncHttpxClient(transport=httpx2.AsyncHTTPTransport(proxy=proxy.url))
    client = Client(base_url=url, api_key=key, max_retries=0, http_client=http)
    client.chat.completions  # noqa: B018  (loaded here, and not on the loop that sends the answers)
    return client
