"""The client, against servers that differ as the providers do."""

import asyncio
from datetime import timedelta

import pytest
from aiohttp import web

from lifecycle.work import network
from narration.narrator.client import ModelError, UnfinishedError, UtilityModel, complete
from tests.rig import background

LINE = "Reading the notes."


def completion(content=LINE, finish_reason="stop", **more):
    return {"choices": [{"message": {"content": content, **more}, "finish_reason": finish_reason}]}


def refusal(message, status=400):
    return web.json_response({"error": {"message": message}}, status=status)


@pytest.fixture
def provider(monkeypatch):
    """Starts a server that answers with `respond(body)`, and returns a function that asks it and the bodies it got."""

    def start(respond):
        bodies = []

        async def handle(request):
            bodies.append(body := await request.json())
            await asyncio.sleep(0)  # so that requests made together overlap
            answer = respond(body)
            return answer if isinstance(answer, web.Response) else web.json_response(answer)

        def ask(at_once=1, **limit):
            async def together():
                return await asyncio.gather(*(complete(UtilityModel("small"), [], **limit) for _ in range(at_once)))

            return network.wait(together())[0]

        monkeypatch.setenv("UTILITY_MODEL_URL", f"http://127.0.0.1:{background.serve(handle)}/v1")
        return ask, bodies

    return start


def test_the_first_request_has_only_what_mistral_accepts_and_ollama_heeds(provider):
    ask, bodies = provider(lambda body: completion())
    assert ask() == LINE
    assert bodies == [{"model": "small", "messages": [], "max_tokens": 200}]


def reasoning_model(efforts):
    """It behaves as OpenAI's do: it refuses `max_tokens`, and counts its hidden reasoning against the limit."""

    def respond(body):
        if "max_tokens" in body:
            return refusal("'max_tokens' is not supported with this model. Use 'max_completion_tokens' instead.")
        if body.get("reasoning_effort") not in (None, *efforts):
            return refusal("Unsupported value.")
        return completion() if body["max_completion_tokens"] > 1200 else completion("", "length")

    return respond


@pytest.mark.parametrize("at_once", [1, 5])
@pytest.mark.parametrize(
    ("efforts", "least"), [(["none", "low"], "none"), (["minimal", "low"], "minimal"), (["low"], "low"), ([], None)]
)
def test_a_reasoning_model_gets_more_tokens_and_its_least_effort(provider, efforts, least, at_once):
    ask, bodies = provider(reasoning_model(efforts))
    with pytest.raises(UnfinishedError, match="used up its tokens"):
        ask()
    assert ask(at_once) == LINE
    bodies.clear()
    assert ask() == LINE
    assert [body.get("reasoning_effort") for body in bodies] == [least]


@pytest.mark.parametrize(
    ("cut", "tokens"),
    [("Reading the no", 2000), ("<think>" + "Hm. " * 200, 2000), (None, 2000), ("Reading and " * 80, 200)],
)
def test_a_cut_answer_is_never_used_and_only_reasoning_earns_more_tokens(provider, cut, tokens):
    ask, bodies = provider(lambda body: completion(cut, "length"))
    for _ in range(2):
        with pytest.raises(UnfinishedError):
            ask()
    assert bodies[-1]["max_tokens"] == tokens


def test_a_model_that_runs_out_of_time_is_asked_to_reason_less(provider):
    ask, bodies = provider(lambda body: completion())
    with pytest.raises(UnfinishedError, match="took more than"):
        ask(time_limit=timedelta(0))
    assert ask() == LINE and bodies[-1]["reasoning_effort"] == "none"


@pytest.mark.parametrize(
    "answer",
    [
        completion([{"type": "thinking", "thinking": [{"text": "Hm."}]}, {"type": "text", "text": LINE}]),
        completion([{"type": "reasoning", "text": "Hm."}, {"text": "Reading "}, {"text": "the notes."}]),
        completion(reasoning_content="Hm.", reasoning="Hm."),
        completion(finish_reason=None) | {"error": None},
    ],
)
def test_only_the_text_of_an_answer_is_read(provider, answer):
    ask, _ = provider(lambda body: answer)
    assert ask() == LINE


@pytest.mark.parametrize(
    ("answer", "reason", "status"),
    [
        ({"error": {"message": "No credit left", "code": 402}}, "No credit left", 402),
        ({"error": "The model is loading"}, "is loading", 0),
        ({"choices": [{"message": {"content": "Read"}, "error": {"message": "Upstream", "code": "x"}}]}, "Upstream", 0),
        (completion("Read", "content_filter"), "content_filter", 0),
        (completion(None, reasoning_content="Hm."), "no text", 0),
        ({"choices": []}, "not a chat completion", 0),
        (web.Response(text="<html>Sign in</html>", content_type="text/html"), "not a chat completion", 0),
        (refusal("No such model"), "No such model", 400),
        (refusal("'max_tokens' or 'max_completion_tokens' is too large"), "too large", 400),
        (refusal("Bad key", 401), "Bad key", 401),
    ],
)
def test_a_fault_is_named_after_one_request(provider, answer, reason, status):
    ask, bodies = provider(lambda body: answer)
    with pytest.raises(ModelError, match=reason) as raised:
        ask()
    assert raised.value.status == status and len(bodies) == 1


def test_a_key_pasted_with_typographic_quotes_is_named_as_the_fault(provider, monkeypatch):
    monkeypatch.setenv("UTILITY_MODEL_KEY", "“abc”")
    ask, _ = provider(lambda body: completion())
    with pytest.raises(ModelError, match="its key has a character"):
        ask()
