import pytest
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect


def test_revoking_its_token_closes_a_silent_presence_socket(product):
    headers = {"Authorization": product.client("ingest").headers["Authorization"]}
    with connect(f"ws://127.0.0.1:{product.port}/ws/v1/presence", additional_headers=headers, proxy=None) as socket:
        revoke = "Token.objects.filter(scope='ingest').update(revoked_at='2020-01-01T00:00Z')"
        product.command("shell", "--command", f"from lifecycle.models import Token; {revoke}")
        with pytest.raises(ConnectionClosed):
            socket.recv(15)
