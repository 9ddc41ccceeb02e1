"""What profctl asks of a ClickHouse with unusual settings, and how it meets a proxy."""

import os
from urllib.parse import parse_qs, urlsplit

import pytest

from checks import assert_refused
from harness.mock import Handler, MockServer, Reply


class Lax(MockServer):
    """An empty ClickHouse of a version that has two of the newer settings that can lose rows."""

    def answer(self, request):
        asked = b"system.settings" in request.body
        return Reply(body=asked * b"[wait_for_async_insert][limit]\n")


@pytest.mark.parametrize("verb", [("push", "--config", os.devnull), ("top", "--fleet")], ids=str)
def test_settings_that_lose_rows_are_overridden(profd, verb):
    with Lax() as server:
        profd.ctl(*verb, f"clickhouse+{server.address}")
    assert len(server.requests) > 2
    for request in server.requests[1:]:
        settings = parse_qs(urlsplit(request.path).query)
        assert settings["wait_for_async_insert"] == ["1"] and settings["limit"] == ["0"]
        assert settings["read_overflow_mode"] == settings["distinct_overflow_mode"] == ["throw"]
        assert "use_query_cache" not in settings  # an old server would refuse it


def test_a_proxy_that_refuses_is_named_and_not_asked_again(profctl, monkeypatch):
    tunnels = []

    def refuse(handler):
        tunnels.append(handler.path)
        handler.send_error(407)

    monkeypatch.setattr(Handler, "do_CONNECT", refuse, raising=False)
    with MockServer() as proxy:
        env = {"https_proxy": proxy.address, "no_proxy": "", "NO_PROXY": ""}
        result = profctl("top", "--fleet", "clickhouse+https://db.invalid", env=env, status=1)
    assert_refused(result, r"the proxy refused it \(HTTP 407\)", "https_proxy")
    assert tunnels == ["db.invalid:8443"]
