"""This process's one subscription to the news, shared out to its sockets."""

import asyncio

from feed.live import relay
from feed.live.news import News

# However fast changes come, sockets are woken no more often than this.
GATHER_SECONDS = 0.04
# News can be lost, so this often everyone looks for themselves.
REREAD_SECONDS = 5.0
# A few sockets are woken first. The rest then find the shared reads done, and need not be woken again for them.
WOKEN_FIRST, HEAD_START_SECONDS = 20, 0.05


class Inbox:
    """Holds one piece of news, into which later ones merge. A slow reader therefore costs no memory."""

    def __init__(self) -> None:
        self._news: News | None = None
        self._filled = asyncio.Event()

    def put(self, news: News) -> None:
        self._news = self._news | news if self._news else news
        self._filled.set()

    async def take(self) -> News:
        await self._filled.wait()
        self._filled.clear()
        news, self._news = self._news, None
        assert news
        return news


class Hub:
    """Lives on the server's loop, from its first socket on."""

    def __init__(self) -> None:
        self._inboxes: set[Inbox] = set()
        self._incoming = Inbox()
        self._tasks: list[asyncio.Task[None]] = []

    def __len__(self) -> int:
        return len(self._inboxes)

    def join(self, inbox: Inbox) -> None:
        self._inboxes.add(inbox)
        if not self._tasks:
            loop = asyncio.get_running_loop()
            self._tasks = [loop.create_task(self._share()), loop.create_task(self._remind())]
            relay.subscribe(lambda news: loop.call_soon_threadsafe(self._incoming.put, news))

    def leave(self, inbox: Inbox) -> None:
        self._inboxes.discard(inbox)

    async def _share(self) -> None:
        while True:
            news = await self._incoming.take()
            for index, inbox in enumerate(list(self._inboxes)):
                if index == WOKEN_FIRST:
                    await asyncio.sleep(0)
                    await news.reads_done(within=HEAD_START_SECONDS)
                inbox.put(news)
            await asyncio.sleep(GATHER_SECONDS)

    async def _remind(self) -> None:
        while True:
            await asyncio.sleep(REREAD_SECONDS)
            self._incoming.put(News(access=True, everything=True))


hub = Hub()
