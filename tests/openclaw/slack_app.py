"""The Slack stand-in, with what only OpenClaw uses: Socket Mode, profiles, and an Enterprise Grid installation."""

import itertools

from aiohttp import web

from tests.rig import background
from tests.rig.chat import parameters
from tests.rig.slack import BOT, DIRECT, USER, Slack

TEAM, ORGANISATION, APP = "T0WORKSPACE", "E0ORGANISATION", "A0APP"
# By OpenClaw's account: the bot's token, and the app's.
TOKENS = {"default": (Slack.token, f"xapp-1-{APP}-1-rig"), "grid": ("xoxb-rig-grid", f"xapp-1-{APP}-2-grid")}


class SlackApp(Slack):
    def __init__(self):
        super().__init__()
        self.sockets, self.envelopes = {}, itertools.count(1)

    def new_channel(self):
        return f"C0{next(self.counter):08}"

    async def handle(self, request):
        if request.path.startswith("/socket/"):
            return await self.hold_socket(request)
        token = request.headers.get("Authorization", "").removeprefix("Bearer ")
        token = token or (await parameters(request)).get("token")
        account = next((name for name, tokens in TOKENS.items() if token in tokens), None)
        if request.path == "/api/apps.connections.open":
            return web.json_response({"ok": True, "url": f"{self.root.replace('http', 'ws')}/socket/{account}"})
        if request.path == "/api/auth.test":
            grid = {"team_id": ORGANISATION, "enterprise_id": ORGANISATION, "is_enterprise_install": True}
            installation = grid if account == "grid" else {"team_id": TEAM}
            return web.json_response({"ok": True, **self.auth_test({}), "app_id": APP, **installation})
        return await super().handle(request)

    async def hold_socket(self, request):
        socket = web.WebSocketResponse()
        await socket.prepare(request)
        await socket.send_json({"type": "hello", "connection_info": {"app_id": APP}})
        self.sockets[request.path.removeprefix("/socket/")] = socket
        async for _acknowledgement in socket:
            pass
        return socket

    def users_info(self, body):
        return {"user": {"id": body["user"], "name": "asker", "profile": {"display_name": "Asker"}}}

    def conversations_info(self, body):
        is_direct = body["channel"] == DIRECT
        return {
            "channel": {**super().conversations_info(body)["channel"], "is_im": is_direct, "is_channel": not is_direct}
        }

    def ask(self, account, channel, text, thread=""):
        """Write to the bot as a user, and return the message's id."""
        is_direct, is_grid, number = channel == DIRECT, account == "grid", next(self.envelopes)
        text = text if is_direct else f"<@{BOT['user']}> {text}"
        message = self.say(channel, text, thread)
        event = {"type": "message" if is_direct else "app_mention", "channel_type": "im" if is_direct else "channel"}
        event |= {"channel": channel, "user": USER, "text": text, "ts": message, "event_ts": message, "team": TEAM}
        if thread:
            event |= {"thread_ts": thread, "parent_user_id": USER}
        organisation = {"enterprise_id": ORGANISATION} if is_grid else {}
        authorization = {"team_id": TEAM, "user_id": BOT["user"], "is_bot": True, "is_enterprise_install": is_grid}
        payload = {"type": "event_callback", "team_id": TEAM, "api_app_id": APP, "event_id": f"Ev{number}"}
        payload |= {"event": event, "authorizations": [{**authorization, **organisation}], **organisation}
        envelope = {"type": "events_api", "envelope_id": str(number), "payload": payload}
        background.run(self.sockets[account].send_json(envelope))
        return message
