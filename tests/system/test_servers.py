"""How profctl meets a proxy."""

from checks import assert_refused
from harness.mock import Handler, MockServer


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
