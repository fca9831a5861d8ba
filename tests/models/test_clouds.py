"""Bedrock, Vertex and Foundry, on loopback. What is sent is compared with what Anthropic's SDK sends."""

import json
import os
import socket
import sys
import time

import anthropic
import pytest
from dialects import EQUALS, claude, everything_written
from model_server import Http, completion

import markscheme

KEY = "cloud-key-0123456789abcdefghij"
CLAUDE = "us.anthropic.claude-sonnet-4-5-20250929-v1:0"


@pytest.fixture(autouse=True)
def root(server, monkeypatch, tmp_path):
    """The server's address. No library finds real credentials, and a look-up of any other host fails the test."""
    for name in list(os.environ):
        if name.startswith(("AWS_", "GOOGLE_", "AZURE_", "CLOUD", "ANTHROPIC_")) or name.upper().endswith("_PROXY"):
            monkeypatch.delenv(name)
    absent = str(tmp_path / "absent")
    settings = {
        "AWS_EC2_METADATA_DISABLED": "true",
        "NO_GCE_CHECK": "true",
        "AZURE_TOKEN_CREDENTIALS": "AzureCliCredential",
    }
    settings |= dict.fromkeys(
        ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG", "CLOUDSDK_CONFIG"), absent
    )
    for name, value in (settings | {"AWS_REGION": "eu-west-1", "GOOGLE_CLOUD_PROJECT": "shop"}).items():
        monkeypatch.setenv(name, value)
    resolve = socket.getaddrinfo

    def only_loopback(host, *args, **kwargs):
        assert host == "127.0.0.1"
        return resolve(host, *args, **kwargs)

    monkeypatch.setattr(socket, "getaddrinfo", only_loopback)

    def reply(request):
        if request.path == "/token":
            return Http(body={"access_token": KEY, "expires_in": 3600})
        return completion("q0") if request.path.endswith("completions") else claude("q0")

    server.reply = reply
    return server.url.removesuffix("/v1")


def answer(folder, model, cases=1, **settings):
    folder.eval(cases, variants={"v": {"model": model, **settings}}, graders=EQUALS)
    (run,) = markscheme.run().runs
    assert KEY.encode() not in everything_written(folder)
    return folder.lines("v")["c0"] | {"cost_usd": run.usage.cost_usd}


@pytest.mark.parametrize(
    ("model", "client", "settings", "header"),
    [
        (f"bedrock:{CLAUDE}", "AnthropicBedrock", {"api_key": KEY}, "authorization"),
        ("bedrock:arn:aws:bedrock:eu-west-1:1:profile/claude", "AnthropicBedrock", {"api_key": KEY}, "authorization"),
        ("foundry:claude-sonnet-4-5", "AnthropicFoundry", {"api_key": KEY}, "x-api-key"),
        (
            "vertex:claude-sonnet-4-5@20250929",
            "AnthropicVertex",
            {"access_token": KEY, "region": "global", "project_id": "shop"},
            "authorization",
        ),
    ],
)
def test_claude_is_sent_what_anthropics_sdk_sends(folder, server, monkeypatch, root, model, client, settings, header):
    monkeypatch.setenv("CLOUD_KEY", KEY)
    line = answer(folder, model, base_url=root, api_key_env="CLOUD_KEY")
    with getattr(anthropic, client)(base_url=root, **settings) as sdk:
        sdk.messages.create(
            model=model.partition(":")[2], max_tokens=8192, messages=[{"role": "user", "content": "q0"}]
        )
    ours, theirs = ((request.path, request.body, request.headers[header]) for request in server.received)
    assert ours == theirs
    assert line["verdict"] == "pass"
    assert "arn:" in model or line["cost_usd"] > 0


@pytest.mark.parametrize(
    ("model", "path", "name"),
    [
        ("bedrock:openai.gpt-oss-120b-1:0", "/openai/v1/chat/completions", "openai.gpt-oss-120b-1:0"),
        (
            "vertex:gemini-2.5-flash",
            "/projects/shop/locations/global/endpoints/openapi/chat/completions",
            "google/gemini-2.5-flash",
        ),
    ],
)
def test_other_models_go_through_chat_completions(folder, server, monkeypatch, root, model, path, name):
    monkeypatch.setenv("CLOUD_KEY", KEY)
    assert answer(folder, model, base_url=root, api_key_env="CLOUD_KEY")["cost_usd"] > 0
    assert (server.received[0].path, server.received[0].model) == (path, name)


@pytest.mark.frameworks
def test_bedrock_signs_the_request_that_arrives(folder, server, monkeypatch, root):
    from botocore.auth import SigV4Auth
    from botocore.awsrequest import AWSRequest
    from botocore.credentials import Credentials

    folder.write(".env", f"AWS_ACCESS_KEY_ID=AKIATEST\nAWS_SECRET_ACCESS_KEY={KEY}\n")
    assert answer(folder, f"bedrock:{CLAUDE}", base_url=root)["verdict"] == "pass"
    (got,) = server.received
    date = got.headers["x-amz-date"]
    again = AWSRequest("POST", root + got.path, {"x-amz-date": date}, got.raw)
    again.context["timestamp"] = date
    signer = SigV4Auth(Credentials("AKIATEST", KEY), "bedrock", "eu-west-1")
    signature = signer.signature(signer.string_to_sign(again, signer.canonical_request(again)), again)
    assert got.headers["authorization"].endswith(f"Signature={signature}")


@pytest.mark.frameworks
def test_bedrock_with_no_credentials_stops_and_says_what_to_set(folder, server, root):
    folder.eval(1, variants={"v": {"model": f"bedrock:{CLAUDE}", "base_url": root}}, graders=EQUALS)
    ran = folder.cli("run")
    assert (ran.code, "AWS_BEARER_TOKEN_BEDROCK" in ran.out + ran.err, server.received) == (3, True, [])


@pytest.mark.frameworks
def test_vertex_gets_one_token_for_a_service_account(folder, server, monkeypatch, root):
    from cryptography.hazmat.primitives import serialization as pem
    from cryptography.hazmat.primitives.asymmetric import rsa

    key = rsa.generate_private_key(65537, 2048).private_bytes(
        pem.Encoding.PEM, pem.PrivateFormat.PKCS8, pem.NoEncryption()
    )
    account = {"type": "service_account", "project_id": "shop", "client_email": "eval@shop.example"}
    folder.write("account.json", json.dumps(account | {"private_key": key.decode(), "token_uri": f"{root}/token"}))
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(folder.path / "account.json"))
    assert answer(folder, "vertex:claude-sonnet-4-5", cases=3, base_url=root)["verdict"] == "pass"
    assert [request.headers.get("authorization") for request in server.received] == [None, *[f"Bearer {KEY}"] * 3]


@pytest.mark.frameworks
def test_foundry_gets_a_token_from_the_azure_command(folder, server, monkeypatch, root):
    token = json.dumps({"accessToken": KEY, "expires_on": int(time.time()) + 3600})
    folder.write("bin/az", f"#!{sys.executable}\nprint({token!r})\n")
    (folder.path / "bin/az").chmod(0o755)
    monkeypatch.setenv("PATH", str(folder.path / "bin"), prepend=os.pathsep)
    assert answer(folder, "foundry:claude-sonnet-4-5", base_url=root)["verdict"] == "pass"
    assert server.received[0].headers["authorization"] == f"Bearer {KEY}"
