"""A loopback Slack Web API, with the documented rates, which are counted for the whole workspace."""

import html
import math
import re
from functools import partial

from aiohttp import web

from .chat import Chat, Refusal, parameters

BOT = {"user": "U0BOT", "bot_id": "B0BOT"}
USER = "U0ASKER"
DIRECT = "D0ASKER"
KINDS = {
    "chat.postMessage": "create",
    "chat.update": "edit",
    "chat.delete": "delete",
    "reactions.add": "reaction",
    "reactions.remove": "reaction",
    "conversations.history": "history",
    "conversations.replies": "history",
}
EMOJI = {"hourglass_flowing_sand", "white_check_mark", "warning", "tada", "partyparrot"}
# Slack stores emoji by name.
NAMED = {"🧠": ":brain:", "🛠️": ":hammer_and_wrench:", "⏱️": ":stopwatch:", "🎉": ":tada:"}
NAMED |= {"🤩": ":star-struck:", "🇩🇪": ":flag-de:", "👍🏽": ":+1::skin-tone-4:", "🟢": ":large_green_circle:"}
PAGE = 15
MARKUP = re.compile(
    r"""
    ```\n?(?P<block>(?s:.*?))\n?```
  | (?<![^\W_])`(?P<code>[^`\n\u200b][^`\n]*)`(?![^\W_])
  | <(?:[^<>|]*\|)?(?P<label>[^<>]*)>
  | (?P<address>(?:https?://|www\.)[!-;=?-~]+)
  | (?<![^\W_])(?P<mark>[*_~])(?<!(?P=mark){2})(?!(?P=mark))
    (?P<phrase>(?![\s\u200b])(?:`[^`\n]+`|<[^<>]*>|(?:https?://|www\.)[!-~]*[\w/]|.)+?)(?<![\s\u200b])(?P=mark)(?![^\W_])
    """,
    re.VERBOSE,
)


def error(code):
    return Refusal(200, code)


class Slack(Chat):
    name, token = "slack", "xoxb-rig-slack-token"

    def __init__(self):
        super().__init__()
        self.url = f"{self.root}/api/"

    def reset(self, clock):
        super().reset(clock)
        self.scopes = {"chat:write", "reactions:write", "channels:history", "channels:read"}

    def new_id(self):
        return f"{int(self.clock())}.{next(self.counter):06}"

    def new_channel(self):
        return f"C0{next(self.counter)}"

    async def handle(self, request):
        method, body = request.path.removeprefix("/api/"), await parameters(request)
        token = request.headers.get("Authorization", "").removeprefix("Bearer ")
        kind, content = KINDS.get(method, method), body.get("text") or body.get("name") or ""
        body["method"], apply = method, partial(self.apply, method, body)
        channel = body.get("channel", "")
        return await self.perform(request, apply, token=token, kind=kind, channel=channel, content=content, body=body)

    def limits(self, call):
        method = call["body"]["method"]
        if method == "chat.postMessage":
            return [(call["channel"], 1, 1)]
        return [(method, 20 if method == "reactions.remove" else 50, 60)]

    def refuse(self, refusal):
        if refusal.status >= 500:
            return web.Response(status=refusal.status, text="<html>Server error</html>", content_type="text/html")
        code = {401: "token_revoked", 403: "not_in_channel", 429: "ratelimited"}.get(refusal.status, refusal.reason)
        limited = {"status": 429, "headers": {"Retry-After": str(math.ceil(refusal.extra.get("seconds", 1)))}}
        return web.json_response({"ok": False, "error": code}, **(limited if refusal.status == 429 else {}))

    async def apply(self, method, body):
        if not (act := getattr(self, method.replace(".", "_"), None)):
            raise error("unknown_method")
        return web.json_response({"ok": True, **act(body)}, headers={"X-OAuth-Scopes": ",".join(self.scopes)})

    def auth_test(self, body):
        return {"user": "bot", "user_id": BOT["user"], "bot_id": BOT["bot_id"]}

    def conversations_open(self, body):
        return {"channel": {"id": DIRECT}}

    def conversations_info(self, body):
        self.need("channels:read")
        return {"channel": {"id": body["channel"], "name": f"room-{body['channel'][-3:]}", "is_member": True}}

    def chat_postMessage(self, body):  # noqa: N802
        post = self.store(body["channel"], body.get("thread_ts") or "", self.rendered(body["text"]), body=body)
        return {"channel": post.channel, "ts": post.id}

    def chat_update(self, body):
        post = self.find(body["channel"], body["ts"], error("message_not_found"))
        post.text, post.body = self.rendered(body["text"]), {**body, "metadata": post.body.get("metadata")}
        return {"ts": post.id}

    def chat_delete(self, body):
        return {"ts": self.messages.pop(self.find(body["channel"], body["ts"], error("message_not_found")).id).id}

    def reactions_add(self, body):
        present = self.reactions_on(body)
        if body["name"] in present or body["name"] not in EMOJI:
            raise error("already_reacted" if body["name"] in present else "invalid_name")
        present.append(body["name"])
        return {}

    def reactions_remove(self, body):
        if body["name"] not in (present := self.reactions_on(body)):
            raise error("no_reaction")
        present.remove(body["name"])
        return {}

    def conversations_history(self, body):
        return self.page([post for post in self.messages.values() if not post.thread][::-1], body)

    def conversations_replies(self, body):
        self.find(body["channel"], body["ts"], error("thread_not_found"))
        return self.page([post for post in self.messages.values() if body["ts"] in (post.id, post.thread)], body)

    def page(self, posts, body):
        self.need("channels:history")
        oldest, start = float(body.get("oldest") or 0), int(body.get("cursor") or 0)
        posts = [p for p in posts if p.channel == body["channel"] and (float(p.id) > oldest or p.id == body.get("ts"))]
        more = len(posts) > start + PAGE
        return {
            "messages": [self.message(post, body) for post in posts[start : start + PAGE]],
            "has_more": more,
            "response_metadata": {"next_cursor": str(start + PAGE) * more},
        }

    @staticmethod
    def message(post, query):
        text = re.sub("|".join(NAMED), lambda found: NAMED[found[0]], post.body.get("text", post.text))
        metadata = query.get("include_all_metadata") in ("1", "true") and post.body.get("metadata")
        author = BOT if post.by_bot else {"user": USER}
        return {"ts": post.id, "text": text, **author, **({"metadata": metadata} if metadata else {})}

    def reactions_on(self, body):
        post = self.find(body["channel"], body["timestamp"], error("message_not_found"))
        return self.reactions.setdefault(post.id, [])

    def need(self, scope):
        if scope not in self.scopes:
            raise error("missing_scope")

    @staticmethod
    def rendered(text):
        if not text.strip() or len(text) > 4000:
            raise error("msg_too_long" if text.strip() else "no_text")
        return as_read(text)


def as_read(mrkdwn):
    """What a reader sees of this markup. A zero-width space counts as a space."""

    def shown(found):
        if found["phrase"]:
            return MARKUP.sub(shown, found["phrase"])
        return next(text for text in found.group("block", "code", "label", "address") if text is not None)

    return html.unescape(MARKUP.sub(shown, mrkdwn))
