"""A loopback Telegram Bot API, with enough of it for OpenClaw's own Telegram plugin to poll and answer.

Negative ids are groups. The rates are the documented ones, with the short bursts that Telegram allows.
"""

import asyncio
import contextlib
import html
import json
import math
import re
from functools import partial

from aiohttp import web
from telegram.constants import ReactionEmoji

from .chat import Chat, Refusal, parameters

TOKEN = "700000002:rig-telegram-token"
BOT = {"id": 700000002, "is_bot": True, "first_name": "Bot", "username": "rig_bot"}
USER = {"id": 700000003, "is_bot": False, "first_name": "Asker", "username": "asker"}
DIRECT = str(USER["id"])
GENERAL = "1"
MOST_ENTITIES = 100
KINDS = {
    "sendMessage": "create",
    "editMessageText": "edit",
    "deleteMessage": "delete",
    "setMessageReaction": "reaction",
}
NESTED = ("entities", "reaction", "reply_parameters", "link_preview_options", "disable_notification")
REACTIONS = {emoji.replace("\ufe0f", "") for emoji in ReactionEmoji}
TAG = re.compile(r"</?(?:b|strong|i|em|u|s|del|a|code|pre|blockquote|span|tg-[a-z]+)(?: [^<>]*)?>")


def bad(reason, **extra):
    return Refusal(400, f"Bad Request: {reason}", **extra)


class Telegram(Chat):
    name, token = "telegram", TOKEN

    def __init__(self):
        super().__init__()
        self.url = self.root

    def reset(self, clock):
        super().reset(clock)
        self.updates = []
        self.topics = {}  # forum: its topics
        self.direct_messages = set()  # the supergroups that hold a channel's direct messages
        self.migrated = {}  # group: the supergroup that it became
        self.member = {"status": "member"}

    def new_id(self):
        return str(next(self.counter))

    def new_channel(self):
        return f"-100900000{self.new_id()}"

    def new_thread(self, channel):
        self.topics.setdefault(channel, set()).add(topic := self.new_id())
        return topic

    def say(self, channel, text, thread=""):
        """Post a user's message, which in a group mentions the bot, and return its id."""
        mention = f"@{BOT['username']} " if channel.startswith("-") else ""
        message = self.message(self.store(channel, thread, mention + text, by_bot=False))
        if mention:
            message["entities"] = [{"type": "mention", "offset": 0, "length": len(mention) - 1}]
        self.updates.append({"update_id": next(self.counter), "message": message})
        return str(message["message_id"])

    def polled(self):
        return any(call["kind"] == "getUpdates" for call in list(self.log))

    async def handle(self, request):
        token, _, method = request.path.removeprefix("/bot").partition("/")
        body = await parameters(request)
        body |= {name: json.loads(body[name]) for name in NESTED if isinstance(body.get(name), str)}
        content = body.get("text") or "".join(entry.get("emoji", "") for entry in body.get("reaction") or [])
        channel, kind = str(body.get("chat_id", "")), KINDS.get(method, method)
        apply = partial(self.apply, kind, channel, content, body)
        return await self.perform(request, apply, token=token, kind=kind, channel=channel, content=content, body=body)

    def limits(self, call):
        if call["kind"] not in KINDS.values():
            return []
        group = [(("group", call["channel"]), 20, 60)] * call["channel"].startswith("-")
        return [("all", 30, 1), (call["channel"], 5, 1), *group]

    def refuse(self, refusal):
        extra = dict(refusal.extra)
        seconds = math.ceil(extra.pop("seconds", 1))
        extra |= {"retry_after": seconds} if refusal.status == 429 else {}
        reason = "Forbidden: bot was kicked from the supergroup chat" if refusal.status == 403 else refusal.reason
        body = {"ok": False, "error_code": refusal.status, "description": reason}
        return web.json_response(body | ({"parameters": extra} if extra else {}), status=refusal.status)

    async def apply(self, kind, channel, content, body):
        if channel in self.migrated:
            raise bad("group chat was upgraded to a supergroup chat", migrate_to_chat_id=int(self.migrated[channel]))
        if kind == "getUpdates":
            result = await self.poll(int(body.get("offset") or 0), float(body.get("timeout") or 0))
        elif kind in KINDS.values():
            result = getattr(self, kind)(channel, content, body)
        else:
            result = self.read(kind, channel)
        return web.json_response({"ok": True, "result": result})

    async def poll(self, offset, seconds):
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(min(seconds, 5)):
                while not any(update["update_id"] >= offset for update in self.updates):
                    await asyncio.sleep(0.02)
        self.updates[:] = [update for update in self.updates if update["update_id"] >= offset]
        return list(self.updates)

    def read(self, method, channel):
        if method == "getChat":
            return self.chat(channel)
        fixed = {
            "getMe": {**BOT, "can_join_groups": True, "can_read_all_group_messages": True},
            "getWebhookInfo": {"url": "", "has_custom_certificate": False, "pending_update_count": 0},
            "getMyCommands": [],
            "getChatMember": {"user": BOT, **self.member},
        }
        if method not in fixed and not method.startswith(("set", "delete", "answer", "sendChatAction")):
            raise Refusal(404, "Not Found")
        return fixed.get(method, True)

    def create(self, channel, content, body):
        thread, reply = str(body.get("message_thread_id") or ""), body.get("reply_parameters")
        if channel in self.direct_messages and not (thread := str(body.get("direct_messages_topic_id") or "")):
            raise bad("channel direct messages topic must be specified")
        if thread and thread not in self.topics.get(channel, ()):
            raise bad("message thread not found")
        if reply and not reply.get("allow_sending_without_reply"):
            self.find(channel, reply["message_id"], bad("message to be replied not found"))
        return self.message(self.store(channel, thread, self.parsed(content, body), body=body))

    def edit(self, channel, content, body):
        post = self.find(channel, body["message_id"], bad("message to edit not found"))
        text = self.parsed(content, body)
        if (text, body.get("entities")) == (post.text, post.body.get("entities")):
            raise bad("message is not modified: specified new message content is exactly the same")
        post.text, post.body = text, body
        return self.message(post)

    def delete(self, channel, content, body):
        del self.messages[self.find(channel, body["message_id"], bad("message to delete not found")).id]
        return True

    def reaction(self, channel, content, body):
        post = self.find(channel, body["message_id"], bad("message to react not found"))
        if content and content not in REACTIONS:
            raise bad("REACTION_INVALID")
        self.reactions[post.id] = [content] if content else []
        return True

    @staticmethod
    def parsed(text, body):
        if body.get("parse_mode") == "HTML":
            if "<" in (text := TAG.sub("", text)):
                raise bad("can't parse entities: Unsupported start tag")
            text = html.unescape(text)
        del (body.get("entities") or [])[MOST_ENTITIES:]
        units = len(text.encode("utf-16-le")) // 2
        for entity in body.get("entities") or []:
            if not 0 <= entity["offset"] < entity["offset"] + entity["length"] <= units:
                raise bad("can't parse entities: entity ends after the end of the text")
            if "url" in entity and not re.match(r"tg://|https?://[^/]+\.", entity["url"]):
                raise bad(f"entity URL '{entity['url']}' is invalid: Wrong HTTP URL")
        if not text.strip() or units > 4096:
            raise bad("message is too long" if text.strip() else "message text is empty")
        return text.strip()

    def chat(self, channel):
        if not channel.startswith("-"):
            return {"id": int(channel), "type": "private", "first_name": USER["first_name"]}
        forum = {"is_forum": True} if channel in self.topics else {}
        kind = {"is_direct_messages": True} if channel in self.direct_messages else forum
        return {"id": int(channel), "type": "supergroup", "title": f"room-{channel[-3:]}", **kind}

    def message(self, post):
        in_topic = post.thread not in ("", GENERAL)
        return {
            "message_id": int(post.id),
            "date": int(post.at),
            "chat": self.chat(post.channel),
            "from": BOT if post.by_bot else USER,
            "text": post.text,
            **({"message_thread_id": int(post.thread), "is_topic_message": True} if in_topic else {}),
        }
