"""A loopback proxy that speaks HTTP and SOCKS5 on one port, and connects only to loopback."""

import asyncio
import contextlib
from urllib.parse import urlsplit

from . import background


class Proxy:
    def __init__(self):
        self.ports = []  # that it was asked to connect to
        self.refusing = False
        self.port = background.run(asyncio.start_server(self.handle, "127.0.0.1", 0)).sockets[0].getsockname()[1]

    def url(self, scheme):
        return f"{scheme}://127.0.0.1:{self.port}"

    async def handle(self, reader, writer):
        with contextlib.closing(writer), contextlib.suppress(ConnectionError, asyncio.IncompleteReadError):
            first = await reader.readexactly(1)
            port, request = await (self.socks(reader, writer) if first == b"\5" else self.http(first, reader, writer))
            if self.refusing:
                return
            self.ports.append(port)
            far_reader, far_writer = await asyncio.open_connection("127.0.0.1", port)
            far_writer.write(request)
            await asyncio.gather(copy(reader, far_writer), copy(far_reader, writer))

    async def socks(self, reader, writer):
        await reader.readexactly((await reader.readexactly(1))[0])
        writer.write(b"\5\0")
        is_a_name = (await reader.readexactly(4))[3] == 3
        address = await reader.readexactly(((await reader.readexactly(1))[0] if is_a_name else 4) + 2)
        writer.write(bytes([5, 2 if self.refusing else 0, 0, 1, 0, 0, 0, 0, 0, 0]))
        return int.from_bytes(address[-2:]), b""

    async def http(self, first, reader, writer):
        head = first + await reader.readuntil(b"\r\n\r\n")
        method, target, _ = head.decode().split(" ", 2)
        if method != "CONNECT":
            return urlsplit(target).port, head
        writer.write(b"HTTP/1.1 403 Forbidden\r\n\r\n" if self.refusing else b"HTTP/1.1 200 OK\r\n\r\n")
        return int(target.rpartition(":")[2]), b""


async def copy(reader, writer):
    with contextlib.closing(writer), contextlib.suppress(ConnectionError):
        while data := await reader.read(65536):
            writer.write(data)
