def follow_link(client, link):
    """Open a sign-in link with an httpx client, and press its button."""
    client.get(link).raise_for_status()
    client.post(link, headers={"X-CSRFToken": client.cookies["csrftoken"]})
    assert client.get("/").status_code == 200
