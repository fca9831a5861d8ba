"""Which headers go to which server, and through which proxy. The proxy here is a loopback server too."""

import base64
import os

import pytest
from dialects import EQUALS, everything_written, in_turn
from model_server import Http

import markscheme
from markscheme.models.model import Model
from markscheme.models.network import proxy_for

KEY = "sk-test-0123456789abcdefghij"
PROXY = "http://127.0.0.1:3128"


@pytest.fixture(autouse=True)
def _account_and_no_proxy(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    monkeypatch.setenv("OPENAI_ORG_ID", "org-private")
    monkeypatch.setenv("OPENAI_PROJECT_ID", "proj-private")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Team: private\nX-Other: a:b")


def headers_of(**settings):
    model = Model(**settings)
    return model.provider_class.headers(model)


@pytest.mark.parametrize("provider", ["openai", "openai-responses"])
@pytest.mark.parametrize("url", [None, "https://eu.api.openai.com/v1"])
def test_openai_gets_the_accounts_headers(provider, url):
    assert headers_of(model=f"{provider}:m", base_url=url) == {
        "authorization": f"Bearer {KEY}",
        "openai-organization": "org-private",
        "openai-project": "proj-private",
        "x-team": "private",
        "x-other": "a:b",
    }


@pytest.mark.parametrize("url", ["https://api.openai.com.example/v1", "https://models.example/api.openai.com"])
def test_an_address_that_resembles_openais_does_not_get_them(url):
    assert list(headers_of(model="openai:m", base_url=url)) == ["authorization"]


@pytest.mark.parametrize("provider", ["openai", "openai-responses", "azure", "deepseek", "anthropic"])
def test_no_other_server_gets_them(folder, server, provider):
    folder.eval(1, variants={"v": server.model("m", provider)}, graders=EQUALS)
    assert markscheme.run().runs[0].cases["pass"] == 1
    assert "private" not in str(server.received[0].headers)


def test_anthropics_custom_headers_go_to_the_server_that_the_environment_names(monkeypatch):
    monkeypatch.setenv("ANTHROPIC_CUSTOM_HEADERS", "X-Gateway: 1")
    monkeypatch.setenv("ANTHROPIC_BASE_URL", "https://gateway.example")
    assert headers_of(model="anthropic:m")["x-gateway"] == "1"
    assert "x-gateway" not in headers_of(model="anthropic:m", base_url="https://other.example")


@pytest.mark.parametrize(
    ("variables", "url", "proxy"),
    [
        ({"HTTPS_PROXY": PROXY}, "https://models.example/v1", PROXY),
        ({"https_proxy": "127.0.0.1:3128"}, "https://models.example/v1", PROXY),
        ({"ALL_PROXY": PROXY}, "https://models.example/v1", PROXY),
        ({"HTTPS_PROXY": PROXY, "ALL_PROXY": "socks5://127.0.0.1:1080"}, "https://models.example/v1", PROXY),
        ({"HTTPS_PROXY": PROXY}, "http://models.example/v1", None),
        ({"HTTPS_PROXY": PROXY, "NO_PROXY": "a.test, .example"}, "https://models.example:8443/v1", None),
        ({"HTTPS_PROXY": PROXY, "NO_PROXY": "*"}, "https://models.example/v1", None),
        *(({"ALL_PROXY": PROXY}, f"http://{host}:80/v1", None) for host in ("localhost", "127.0.0.2", "[::1]")),
    ],
)
def test_the_proxy_comes_from_the_usual_variables_and_never_serves_loopback(monkeypatch, variables, url, proxy):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert proxy_for(url) == proxy


def test_a_socks_proxy_is_refused_with_what_to_do(monkeypatch):
    monkeypatch.setenv("ALL_PROXY", "socks5://127.0.0.1:1080")
    with pytest.raises(markscheme.MarkschemeError, match="Set HTTPS_PROXY to an HTTP proxy"):
        proxy_for("https://models.example/v1")


def test_a_request_goes_through_the_proxy(folder, server, monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", server.url.removesuffix("/v1"))
    folder.eval(1, variants={"v": server.model(base_url="http://models.invalid/v1")}, graders=EQUALS)
    assert markscheme.run().runs[0].cases["pass"] == 1
    assert server.received[0].path == "http://models.invalid/v1/chat/completions"
    assert "proxy-authorization" not in server.received[0].headers


@pytest.mark.parametrize("login", ["", "me:hunter22@"])
def test_a_proxy_for_https_gets_its_own_password_and_never_the_key(folder, server, monkeypatch, login):
    monkeypatch.setenv("HTTPS_PROXY", f"http://{login}127.0.0.1:{server.server_port}")
    server.reply = in_turn(Http(407, b""))
    folder.eval(1, variants={"v": server.model(base_url="https://models.invalid/v1", retries=0)}, graders=EQUALS)
    markscheme.run()
    (connect,) = server.received
    assert (connect.path, KEY in str(connect.headers)) == ("models.invalid:443", False)
    assert connect.headers.get("proxy-authorization", "") == (
        login and f"Basic {base64.b64encode(b'me:hunter22').decode()}"
    )
    assert "407" in folder.lines("v")["c0"]["error"]
    assert b"hunter22" not in everything_written(folder)


def test_certificates_that_cannot_be_read_are_refused_before_any_call(folder, server, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", "missing.pem")
    folder.eval(1, variants={"v": server.model(base_url=server.url.replace("http", "https"))}, graders=EQUALS)
    ran = folder.cli("run")
    assert (ran.code, "SSL_CERT_FILE cannot be used: missing.pem" in ran.err) == (2, True)
