"""What the Slack, Telegram and Mattermost stand-ins share. Tests read them as they read the Discord one."""

import asyncio
import itertools
import time
from dataclasses import dataclass, field

from . import background
from .discord import Fault


@dataclass
class Post:
    id: str
    channel: str
    thread: str
    text: str  # as a user reads it
    at: float
    by_bot: bool = True
    body: dict = field(default_factory=dict)  # the call that last wrote it


class Refusal(Exception):  # noqa: N818
    def __init__(self, status, reason, **extra):
        self.status, self.reason, self.extra = status, reason, extra


class Chat:
    """A subclass supplies `handle`, which passes each call through `perform`, and `limits` and `refuse`.

    A `Fault` here may also have a `Refusal` as its mode.
    """

    def __init__(self):
        self.counter = itertools.count(1000)
        self.reset(time.time)
        self.root = f"http://127.0.0.1:{background.serve(self.handle)}"

    def reset(self, clock):
        self.clock = clock
        self.log, self.faults = [], []
        self.messages, self.reactions, self.windows = {}, {}, {}
        self.revoked = set()  # tokens

    def new_thread(self, channel):
        return self.say(channel, "A thread begins")

    def say(self, channel, text, thread=""):
        """Post a user's message, and return its id."""
        return self.store(channel, thread, text, by_bot=False).id

    def store(self, channel, thread, text, **extra):
        post = Post(self.new_id(), channel, thread, text, self.clock(), **extra)
        self.messages[post.id] = post
        return post

    def posts(self, channel):
        return [post for post in list(self.messages.values()) if post.channel == channel and post.by_bot]

    def shown(self, channel):
        return [post.text for post in self.posts(channel)]

    def calls(self, channel, *kinds):
        return [c for c in list(self.log) if c["channel"] == channel and (not kinds or c["kind"] in kinds)]

    def find(self, channel, id_, missing):
        post = self.messages.get(str(id_))
        if not post or channel not in (None, post.channel):
            raise missing
        return post

    async def perform(self, request, apply, *, token, kind, channel, content, body):
        """Log a call, hold it to the limits, and apply it unless a fault says otherwise."""
        call = {"t": self.clock(), "token": token, "kind": kind, "channel": channel, "content": content, "body": body}
        self.log.append(call)
        matching = (f for f in self.faults if (f.channel, f.kind) == (channel, kind) and f.match in content)
        fault = next((f for f in matching if f.times > 0), None) or Fault(channel, "none")
        try:
            if token in self.revoked:
                raise Refusal(401, "Unauthorized")
            self.spend(self.limits(call))
            fault.times -= 1
            if isinstance(fault.mode, int):
                raise Refusal(fault.mode, "Injected", seconds=fault.seconds)
            if isinstance(fault.mode, Refusal):
                raise fault.mode
            await asyncio.sleep(fault.seconds if fault.mode == "late" else 0)
            response, call["status"] = await apply(), 200
        except Refusal as refusal:
            response, call["status"] = self.refuse(refusal), refusal.status
        await asyncio.sleep(fault.seconds if fault.mode == "slow" else 0)
        if fault.mode == "drop" and request.transport:
            request.transport.abort()
        return response

    def spend(self, limits):
        now = self.clock()
        for key, count, seconds in limits:
            recent = self.windows[key] = [at for at in self.windows.get(key, []) if now - at < seconds]
            if len(recent) >= count:
                raise Refusal(429, "Too Many Requests", seconds=recent[0] + seconds - now)
        for key, *_ in limits:
            self.windows[key].append(now)


async def parameters(request):
    """From the query, and a JSON or form body."""
    body = await request.json() if request.content_type == "application/json" and request.can_read_body else None
    return {**request.query, **(body if body is not None else await request.post())}
