"""What the pages offer for pasting works."""

import html
import re
import subprocess

import httpx

from tests.rig.sign_in import follow_link


def test_the_empty_dashboards_curl_reports_a_turn(product):
    browser = httpx.Client(base_url=product.url, trust_env=False)
    link = product.command("link").strip()
    assert link.startswith(f"{product.url}/"), "it finds the port that `serve` was given"
    follow_link(browser, link)
    command = html.unescape(re.search(r'id="example">(.*?)</pre>', browser.get("/").text, re.DOTALL)[1])
    assert command.startswith(f"curl {product.url}/")
    subprocess.run(["sh", "-c", command], env={**product.env, "no_proxy": "*"}, check=True)
    assert [turn["state"] for turn in product.get("/turns")["results"]] == ["responded"]


def test_the_api_pages_example_for_events_is_accepted(product):
    body = product.get("/schema")["paths"]["/api/v1/events"]["post"]["requestBody"]["content"]["application/json"]
    [example] = body["examples"].values()
    assert product.ingest.post("/events", json=example["value"]).json()["accepted"] == 3
