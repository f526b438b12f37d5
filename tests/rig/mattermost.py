"""A loopback Mattermost (API v4), with rate limiting switched on."""

import math
import re
from functools import partial

from aiohttp import web

from .chat import Chat, Refusal, parameters

BOT, USER, DIRECT = "b" * 26, "u" * 26, "d" * 26
NONCE_SECONDS = 30
EMOJI = {"hourglass_flowing_sand", "white_check_mark", "warning", "tada", "partyparrot"}
ROUTES = [
    ("POST /posts", "create", "create"),
    (r"PUT /posts/(?P<post_id>\w+)/patch", "edit", "edit"),
    (r"DELETE /posts/(?P<post_id>\w+)", "delete", "delete"),
    ("POST /reactions", "reaction", "react"),
    (r"DELETE /users/(?P<user_id>\w+)/posts/(?P<post_id>\w+)/reactions/(?P<emoji_name>.+)", "reaction", "unreact"),
    (r"GET /channels/(?P<channel_id>\w+)/posts", "history", "history"),
    (r"GET /posts/(?P<post_id>\w+)", "read", "read_post"),
    (r"GET /channels/(?P<channel_id>\w+)", "read", "read_channel"),
    (r"GET /channels/(?P<channel_id>\w+)/members/me", "member", "me"),
    ("POST /channels/direct", "read", "direct"),
    ("POST /users/usernames", "users", "users"),
    ("GET /users/me", "read", "me"),
    (".*", "read", "nothing"),
]


class Mattermost(Chat):
    name, token = "mattermost", "rigmattermosttoken00000000"

    def __init__(self):
        super().__init__()
        self.url = self.root

    def reset(self, clock):
        super().reset(clock)
        self.pending = {}  # pending_post_id: its post

    def new_id(self):
        return f"p{next(self.counter):025}"

    def new_channel(self):
        return f"c{next(self.counter):025}"

    async def handle(self, request):
        line = f"{request.method} {request.path.removeprefix('/api/v4')}"
        route, kind, action = next((m, *rest) for pattern, *rest in ROUTES if (m := re.fullmatch(pattern, line)))
        takes_a_list = action in ("direct", "users")
        body = {"list": await request.json()} if takes_a_list else await parameters(request) | route.groupdict()
        post = self.messages.get(body.get("post_id"))
        return await self.perform(
            request,
            partial(self.apply, action, body),
            token=request.headers.get("Authorization", "").removeprefix("Bearer "),
            kind=kind,
            channel=post.channel if post else body.get("channel_id", ""),
            content=body.get("message") or body.get("emoji_name") or "",
            body=body,
        )

    def limits(self, call):
        return [("all", 100, 10)]

    def refuse(self, refusal):
        if refusal.status == 429:
            wait = str(math.ceil(refusal.extra["seconds"]))
            return web.Response(status=429, text="limit exceeded", headers={"Retry-After": wait})
        message = "You do not have the appropriate permissions." if refusal.status == 403 else refusal.reason
        body = {"id": refusal.reason, "message": message, "status_code": refusal.status}
        return web.json_response(body, status=refusal.status)

    async def apply(self, action, body):
        result = getattr(self, action)(body)
        return web.json_response({"status": "OK"} if result is None else result)

    def create(self, body):
        first = self.pending.get(body.get("pending_post_id"))
        if first and self.clock() - first.at < NONCE_SECONDS:
            return self.post(first)
        invalid = Refusal(400, "api.post.create_post.root_id.app_error")
        if (root := body.get("root_id", "")) and self.find(body["channel_id"], root, invalid).thread:
            raise invalid
        post = self.store(body["channel_id"], root, self.rendered(body["message"]), body=body)
        self.pending[body.get("pending_post_id") or post.id] = post
        return self.post(post)

    def edit(self, body):
        post = self.named(body)
        post.text, post.body = self.rendered(body["message"]), post.body | body
        return self.post(post)

    def delete(self, body):
        del self.messages[self.named(body).id]

    def react(self, body):
        if body["emoji_name"] not in EMOJI:
            raise Refusal(404, "app.emoji.get_by_name.no_result")
        self.unreact(body)
        self.reactions[body["post_id"]].append(body["emoji_name"])

    def unreact(self, body):
        if body["user_id"] != BOT:
            raise Refusal(403, "api.reaction.save_reaction.user_id.app_error")
        post = self.named(body)
        self.reactions[post.id] = [name for name in self.reactions.get(post.id, []) if name != body["emoji_name"]]

    def history(self, body):
        since = int(body["since"]) / 1000
        posts = [p for p in self.messages.values() if p.channel == body["channel_id"] and p.at > since][::-1][:1000]
        return {"order": [post.id for post in posts], "posts": {post.id: self.post(post) for post in posts}}

    def read_post(self, body):
        return self.post(self.find(None, body["post_id"], Refusal(404, "app.post.get.app_error")))

    def read_channel(self, body):
        return {"id": body["channel_id"], "type": "O", "display_name": f"room-{body['channel_id'][-3:]}"}

    def direct(self, body):
        return {"id": DIRECT, "type": "D"}

    def users(self, body):
        return [{"id": USER, "username": name} for name in body["list"] if name == "asker"]

    def me(self, body):
        return {"id": BOT, "username": "bot", "is_bot": True}

    def nothing(self, body):
        raise Refusal(404, "api.context.404.app_error")

    def named(self, body):
        """The server checks permissions on the post first, so a change to a deleted one is forbidden."""
        return self.find(None, body["post_id"], Refusal(403, "api.context.permissions.app_error"))

    @staticmethod
    def post(post):
        return {
            "id": post.id,
            "channel_id": post.channel,
            "root_id": post.thread,
            "user_id": BOT if post.by_bot else USER,
            "message": post.body.get("message", post.text),
            "props": post.body.get("props") or {},
            "create_at": int(post.at * 1000),
            "delete_at": 0,
        }

    @staticmethod
    def rendered(text):
        if len(text) > 16383:
            raise Refusal(400, "model.post.is_valid.message_length.app_error")
        return re.sub(r"\\([^\w\s]|_)", r"\1", re.sub(r"(?m)^_(.*)_$", r"\1", text))
