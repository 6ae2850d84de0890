"""The clouds' credentials: signatures against botocore's, and tokens from a loopback issuer."""

import asyncio
import hashlib
import json
import os
import re
import socket
import subprocess
import sys
import threading
import time
from datetime import datetime, timedelta, timezone

import pytest
from issuer import Issuer

import remand
from remand.testing import Mock, tool_call

CLAUDE = {"type": "message", "content": [{"type": "text", "text": "4"}], "stop_reason": "end_turn"}
CHAT = {"choices": [{"message": {"content": "4"}, "finish_reason": "stop"}]}
KEYS = {"AccessKeyId": "ASIAFOUND", "SecretAccessKey": "secret-0123456789", "SessionToken": "session-0123456789"}
CLIENT_SECRET = "client~secret.0123456789"


@pytest.fixture(autouse=True)
def issuer(monkeypatch, tmp_path):
    """Every address that a chain of credentials knows leads here, and no user's file is seen."""
    for name in list(os.environ):
        if re.match("AWS_|AZURE_|GOOGLE_|GCE_|NO_GCE|CLOUD|VERTEX|ANTHROPIC_|IDENTITY_|MSI_", name):
            monkeypatch.delenv(name)
    with Issuer() as issuer:
        monkeypatch.setenv("HOME", str(tmp_path))
        monkeypatch.setenv("GCE_METADATA_HOST", issuer.host)
        for name in "AWS_EC2_METADATA_SERVICE_ENDPOINT", "AWS_ENDPOINT_URL_STS", "AWS_SSO_ENDPOINT":
            monkeypatch.setenv(name, issuer.url + ("/sso" if "SSO" in name else ""))
        for name in "AZURE_AUTHORITY_HOST", "AZURE_POD_IDENTITY_AUTHORITY_HOST":
            monkeypatch.setenv(name, issuer.url)
        yield issuer


@pytest.fixture
def setenv(monkeypatch):
    return lambda **variables: [monkeypatch.setenv(name, str(value)) for name, value in variables.items()]


@pytest.fixture
def write(tmp_path):
    def write(name, content):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content if isinstance(content, str) else json.dumps(content))
        return path

    return write


@pytest.fixture
def cloud(setenv):
    """All three clouds, with the bytes of each request."""
    with Issuer() as cloud:
        cloud.answer = lambda seen: CHAT if seen.path.endswith("/completions") else CLAUDE
        setenv(BEDROCK_BASE_URL=cloud.url, VERTEX_BASE_URL=cloud.url, AZURE_BASE_URL=cloud.url)
        setenv(AWS_REGION="eu-west-1", GOOGLE_CLOUD_PROJECT="crew")
        yield cloud


@pytest.fixture
def spare(setenv):
    with Mock("Spare.", environment=False) as spare:
        setenv(ANTHROPIC_BASE_URL=spare.url, ANTHROPIC_API_KEY=f"key-{time.time_ns()}")
        yield spare


@pytest.fixture
def entra(issuer, setenv):
    """A service principal, whose tokens are numbered."""
    setenv(AZURE_TENANT_ID="tenant", AZURE_CLIENT_ID=f"client-{time.time_ns()}", AZURE_CLIENT_SECRET=CLIENT_SECRET)
    issuer.answer = lambda _: token(len(issuer.seen))


@pytest.fixture(scope="module")
def rsa_key():
    from cryptography.hazmat.primitives.asymmetric import rsa

    return rsa.generate_private_key(public_exponent=65537, key_size=2048)


def token(number=1, seconds=3600):
    return {
        "access_token": f"token-0123456789-{number}",
        "expires_in": seconds,
        "expires_on": int(time.time()) + seconds,
    }


def tokens(cloud):
    return [int(seen.headers["Authorization"].removeprefix("Bearer token-0123456789-")) for seen in cloud.seen]


def in_an_hour():
    return (datetime.now(timezone.utc) + timedelta(hours=1)).strftime("%Y-%m-%dT%H:%M:%SZ")


def run(model, **settings):
    return remand.Agent(model=model, backoff=0.001, **settings).run_sync("State the crew size, Zoë.")


def assert_signed(seen, region="eu-west-1", session=KEYS["SessionToken"]):
    from botocore.auth import SigV4Auth
    from botocore.awsrequest import AWSRequest
    from botocore.credentials import Credentials

    names = re.search("SignedHeaders=([^,]+)", seen.headers["Authorization"])[1].split(";")
    assert {"host", *(name.lower() for name in seen.headers if name.lower().startswith("x-amz"))} <= set(names)
    assert seen.headers["X-Amz-Security-Token"] == session
    url, headers = f"http://{seen.headers['Host']}{seen.target}", {name: seen.headers[name] for name in names}
    request = AWSRequest(seen.method, url, headers, seen.body)
    request.context["timestamp"] = seen.headers["X-Amz-Date"]
    signer = SigV4Auth(Credentials(KEYS["AccessKeyId"], KEYS["SecretAccessKey"], session), "bedrock", region)
    signature = signer.signature(signer.string_to_sign(request, signer.canonical_request(request)), request)
    expected = f"Credential={signer.scope(request)}, SignedHeaders={';'.join(names)}, Signature={signature}"
    assert seen.headers["Authorization"] == f"AWS4-HMAC-SHA256 {expected}"


def set_aws_keys(setenv, **more):
    setenv(AWS_ACCESS_KEY_ID=KEYS["AccessKeyId"], AWS_SECRET_ACCESS_KEY=KEYS["SecretAccessKey"], **more)


@pytest.mark.parametrize("model", ["bedrock", "bedrock/qwen.qwen3-32b-v1:0"])
@pytest.mark.parametrize("base", ["", "/a%20b//c:d", "/v1?b=2&a=x%20y"])
@pytest.mark.parametrize("session", [None, KEYS["SessionToken"]])
def test_a_signature_is_botocores(cloud, issuer, setenv, model, base, session):
    set_aws_keys(setenv, BEDROCK_BASE_URL=cloud.url + base, AWS_SESSION_TOKEN=session or "")
    headers = {"X-Amzn-Bedrock-Trace": "two  words", "x-team": "search"}
    assert run(model, providers={"bedrock": {"headers": headers}}).text == "4"
    assert_signed(cloud.seen[0], session=session)
    assert issuer.seen == []


@pytest.mark.parametrize("source", ["profile", "process", "sso", "web identity", "container", "instance"])
def test_each_source_of_aws_credentials_signs_and_is_asked_once(cloud, issuer, setenv, write, source):
    keys = {**KEYS, "Token": KEYS["SessionToken"], "Expiration": in_an_hour(), "Code": "Success", "Version": 1}
    asked = 1
    if source == "profile":
        lines = "aws_access_key_id={AccessKeyId}\naws_secret_access_key={SecretAccessKey}\naws_session_token={Token}"
        write(".aws/credentials", "[work]\n" + lines.format(**keys))
        setenv(AWS_PROFILE="work")
        asked = 0
    elif source == "process":
        write(".aws/config", f'[default]\ncredential_process = cat "{write("the keys.json", keys)}"')
        asked = 0
    elif source == "sso":
        session = "[sso-session corp]\nsso_region=us-east-1\nsso_start_url=https://corp.example/start"
        write(".aws/config", f"[default]\nsso_session=corp\nsso_account_id=1\nsso_role_name=dev\n{session}")
        cached = {"accessToken": "sso-token", "expiresAt": in_an_hour()}
        write(f".aws/sso/cache/{hashlib.sha1(b'corp').hexdigest()}.json", cached)
        role = {name[0].lower() + name[1:]: value for name, value in KEYS.items()}
        reply = {"roleCredentials": {**role, "expiration": int(time.time() + 3600) * 1000}}
        issuer.answer = lambda seen: reply if seen.headers["x-amz-sso_bearer_token"] == "sso-token" else (401, "")
    elif source == "web identity":
        setenv(AWS_ROLE_ARN="arn:aws:iam::1:role/pod", AWS_WEB_IDENTITY_TOKEN_FILE=write("jwt", "pod-jwt\n"))
        xml = "".join(f"<{name}>{value}</{name}>" for name, value in keys.items())
        for tag in "Credentials", "AssumeRoleWithWebIdentityResult", "AssumeRoleWithWebIdentityResponse":
            xml = f"<{tag}>{xml}</{tag}>"
        issuer.answer = lambda seen: xml if seen.fields["WebIdentityToken"] == "pod-jwt" else (403, "")
    elif source == "container":
        setenv(AWS_CONTAINER_CREDENTIALS_FULL_URI=issuer.url, AWS_CONTAINER_AUTHORIZATION_TOKEN="task")
        issuer.answer = lambda seen: keys if seen.headers["Authorization"] == "task" else (403, "")
    else:
        issuer.answer = lambda seen: {"token": "imds", "": "role", "role": keys}[seen.path.split("/")[-1]]
        asked = 3
    for model in "bedrock", "bedrock/qwen.qwen3-32b-v1:0":
        run(model)
        assert_signed(cloud.seen[-1])
    assert len(issuer.seen) == asked


def test_a_tables_profile_beats_the_variables_and_gives_the_region(cloud, setenv, write, monkeypatch):
    setenv(AWS_ACCESS_KEY_ID="AKIAOTHER", AWS_SECRET_ACCESS_KEY="other")
    monkeypatch.delenv("AWS_REGION")
    lines = "aws_access_key_id={AccessKeyId}\naws_secret_access_key={SecretAccessKey}".format(**KEYS)
    write(".aws/config", f"[profile work]\nregion=ap-south-1\n{lines}")
    run("bedrock", providers={"bedrock": {"profile": "work"}})
    assert_signed(cloud.seen[0], "ap-south-1", session=None)


def test_a_key_is_used_in_place_of_credentials(cloud, issuer, setenv):
    set_aws_keys(setenv, AWS_BEARER_TOKEN_BEDROCK="bedrock-key")
    run("bedrock")
    run("vertex", providers={"vertex": {"headers": {"x-goog-api-key": "express"}}})
    assert [seen.headers["Authorization"] for seen in cloud.seen] == ["Bearer bedrock-key", None]
    assert issuer.seen == []


def test_a_provider_at_an_address_of_its_own_gets_credentials_only_when_told(cloud, issuer):
    issuer.answer = lambda _: token()
    for more in {}, {"cloud_credentials": True}:
        run("lab/claude-opus-5", providers={"lab": {"dialect": "vertex", "base_url": cloud.url, **more}})
    assert [seen.headers["Authorization"] for seen in cloud.seen] == [None, "Bearer token-0123456789-1"]


def service_account(issuer, key):
    from cryptography.hazmat.primitives import serialization as how

    pem = key.private_bytes(how.Encoding.PEM, how.PrivateFormat.PKCS8, how.NoEncryption()).decode()
    names = {"client_email": "bot@own.example", "project_id": "own", "private_key_id": "k1"}
    return {"type": "service_account", "private_key": pem, "token_uri": f"{issuer.url}/token", **names}


@pytest.mark.parametrize("place", ["variable", "inline", "table", "gcloud"])
def test_a_service_account_signs_for_its_token_and_names_the_project(cloud, issuer, setenv, write, rsa_key, place):
    from cryptography.hazmat.primitives import serialization as how
    from google.auth import jwt

    account, table = service_account(issuer, rsa_key), {}
    setenv(GOOGLE_CLOUD_PROJECT="")
    if place == "variable":
        setenv(GOOGLE_APPLICATION_CREDENTIALS=write("key.json", account))
    elif place == "inline":
        setenv(VERTEXAI_CREDENTIALS=json.dumps(account))
    elif place == "table":
        table = {"credentials_file": write("key.json", account)}
    else:
        write(".config/gcloud/application_default_credentials.json", account)
    issuer.answer = lambda _: token()
    for model in "vertex", "vertex/gemini-3.1-pro":
        run(model, providers={"vertex": table})

    [asked] = issuer.seen
    public_key = rsa_key.public_key().public_bytes(how.Encoding.PEM, how.PublicFormat.SubjectPublicKeyInfo)
    claims = jwt.decode(asked.fields["assertion"], public_key, audience=account["token_uri"])
    assert (claims["iss"], claims["scope"]) == ("bot@own.example", "https://www.googleapis.com/auth/cloud-platform")
    assert asked.fields["grant_type"] == "urn:ietf:params:oauth:grant-type:jwt-bearer"
    assert tokens(cloud) == [1, 1]
    assert all(seen.path.startswith("/v1/projects/own/locations/global/") for seen in cloud.seen)


def test_a_federated_identity_is_exchanged_for_a_google_token(cloud, issuer, setenv, write):
    account = {
        "type": "external_account",
        "audience": "//iam.googleapis.com/projects/1/locations/global/workloadIdentityPools/p/providers/q",
        "subject_token_type": "urn:ietf:params:oauth:token-type:jwt",
        "token_url": f"{issuer.url}/v1/token",
        "credential_source": {"file": str(write("jwt", "pod-jwt"))},
    }
    setenv(GOOGLE_APPLICATION_CREDENTIALS=write("pool.json", account))
    issuer.answer = lambda seen: token() if b"pod-jwt" in seen.body else (400, "")
    run("vertex")
    assert tokens(cloud) == [1]


@pytest.mark.parametrize("source", ["secret", "federated", "app service", "machine", "command"])
def test_each_source_of_entra_tokens_is_asked_for_the_right_resource(cloud, issuer, setenv, write, source):
    resource = "https://cognitiveservices.azure.com"
    expected = {"resource": resource}
    issuer.answer = lambda _: token()
    if source in ("secret", "federated"):
        setenv(AZURE_TENANT_ID="tenant", AZURE_CLIENT_ID="client")
        expected = {"client_id": "client", "scope": f"{resource}/.default", "grant_type": "client_credentials"}
    if source == "secret":
        setenv(AZURE_CLIENT_SECRET=CLIENT_SECRET)
        expected["client_secret"] = CLIENT_SECRET
    elif source == "federated":
        setenv(AZURE_FEDERATED_TOKEN_FILE=write("jwt", "pod-jwt\n"))
        expected["client_assertion"] = "pod-jwt"
    elif source == "app service":
        setenv(IDENTITY_ENDPOINT=f"{issuer.url}/msi", IDENTITY_HEADER="header")
        expected["api-version"] = "2019-08-01"
    elif source == "machine":
        setenv(AZURE_TOKEN_CREDENTIALS="ManagedIdentityCredential")
    else:
        printed = json.dumps({"accessToken": token()["access_token"], "tokenType": "Bearer"})
        az = write("bin/az", f"#!/bin/sh\ncase \"$*\" in *{resource}/.default*) echo '{printed}';; esac")
        az.chmod(0o755)
        setenv(AZURE_TOKEN_CREDENTIALS="dev", PATH=az.parent)
        expected = None
    run("azure/crew")
    assert tokens(cloud) == [1]
    assert expected is None or expected.items() <= issuer.seen[0].fields.items()


def test_a_cloud_that_is_not_set_up_is_refused_before_anything_is_asked(issuer, setenv):
    setenv(AZURE_BASE_URL=issuer.url, BEDROCK_BASE_URL=issuer.url, VERTEX_BASE_URL=issuer.url)
    for model, fix in [
        ("azure/m", "AZURE_CLIENT_ID"),
        ("bedrock", "AWS_REGION"),
        ("vertex_ai", "GOOGLE_CLOUD_PROJECT"),
    ]:
        with pytest.raises(remand.Invalid, match=fix):
            run(model)
    assert issuer.seen == []


def test_many_runs_at_once_share_one_fetch(cloud, issuer, entra):
    issuer.answer = lambda _: time.sleep(0.2) or token()
    cloud.socket.listen(64)

    async def many():
        await asyncio.gather(*(remand.Agent(model=f"azure/m{n}").run("Go.") for n in range(40)))

    asyncio.run(many())
    assert (len(issuer.seen), tokens(cloud)) == (1, [1] * 40)


def test_a_token_is_renewed_before_it_expires(cloud, issuer, entra):
    issuer.answer = lambda _: token(len(issuer.seen), seconds=5)
    run("azure/crew")
    time.sleep(2.6)
    run("azure/crew")
    assert tokens(cloud) == [1, 2]


def test_a_revoked_token_is_replaced_once_and_never_shown(cloud, entra):
    run("azure/crew")
    time.sleep(5)
    cloud.answer = lambda seen: (401, {"error": {"message": f"Refused: {seen.headers['Authorization']}"}})
    with pytest.raises(remand.Error) as raised:
        run("azure/crew")
    attempts = raised.value.outcome.attempts
    assert (tokens(cloud), [attempt.result for attempt in attempts]) == ([1, 1, 2], ["transient", "auth"])
    assert {attempt.error for attempt in attempts} == {"Refused: Bearer [redacted]"}


def test_the_session_token_that_aws_quotes_is_masked(cloud, spare, issuer, setenv):
    setenv(AWS_CONTAINER_CREDENTIALS_FULL_URI=issuer.url)
    issuer.answer = lambda _: {**KEYS, "Token": KEYS["SessionToken"], "Expiration": in_an_hour()}
    cloud.answer = lambda _: (403, {"message": f"No such signature.\nx-amz-security-token:{KEYS['SessionToken']}\n"})
    [refused, _] = run("bedrock", fallback="anthropic").outcome.attempts
    assert (refused.result, refused.error) == ("auth", "No such signature. x-amz-security-token:[redacted]")
    assert not any(name.startswith(("x-amz", "authorization")) for name in spare.requests[0].headers)


@pytest.mark.parametrize(
    ("reply", "results", "told"),
    [
        (
            (401, {"error_description": f"AADSTS7000215: {CLIENT_SECRET} is bad"}),
            ["auth"],
            "AADSTS7000215.*AZURE_CLIENT",
        ),
        ((503, "<html>"), ["transient"] * 3, "HTTP 503"),
        ((429, ""), ["rate_limited"] * 3, "HTTP 429"),
        ((200, {"access_token": 1, "expires_in": CLIENT_SECRET}), ["auth"], "failed to parse"),
        ((200, {"access_token": "a\nb", "expires_in": 2**62}), ["auth"], "out of range"),
        ((200, {"access_token": "a\nb", "expires_in": 9}), ["auth"], "line break"),
    ],
)
def test_an_issuers_failure_is_one_attempts_and_the_fallback_answers(cloud, spare, issuer, entra, reply, results, told):
    issuer.answer = lambda _: reply
    outcome = run("azure/crew", fallback="anthropic").outcome
    assert [attempt.result for attempt in outcome.attempts] == [*results, "ok"]
    assert (len(issuer.seen), cloud.seen) == (len(results), [])
    assert re.search(told, outcome.attempts[0].error)
    assert CLIENT_SECRET not in outcome.attempts[0].error


def test_missing_or_broken_credentials_name_their_fix(cloud, spare, issuer, monkeypatch, write, rsa_key):
    broken = {**service_account(issuer, rsa_key), "private_key": "hunter2"}
    script = write("fails", "echo SSO session expired for wJalrXUtnFEMI/K7MDENG/bPxRfiCYhunter2hunter2 >&2; exit 1")
    config = write("config.ini", f"[default]\ncredential_process = sh {script}")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        nowhere = f"127.0.0.1:{closed.getsockname()[1]}"
        for model, variables, told, asked in [
            ("bedrock", {"AWS_EC2_METADATA_DISABLED": "true"}, "none were found; set AWS_BEARER", 0),
            ("bedrock", {"AWS_EC2_METADATA_SERVICE_ENDPOINT": f"http://{nowhere}"}, "refused.*attach a role", 0),
            ("bedrock", {"AWS_PROFILE": "wrok"}, "profile `wrok` is not there", 0),
            ("bedrock", {"AWS_CONFIG_FILE": config}, "SSO session expired.*credential_process", 0),
            ("bedrock", {"AWS_ROLE_ARN": "a", "AWS_WEB_IDENTITY_TOKEN_FILE": script}, "404.*trust policy", 1),
            ("vertex", {"NO_GCE_CHECK": "true"}, "gcloud auth application-default login", 0),
            ("vertex", {"GCE_METADATA_HOST": nowhere}, "refused.*GOOGLE_APPLICATION_CREDENTIALS", 0),
            ("vertex", {"GOOGLE_APPLICATION_CREDENTIALS": "hunter2"}, "cannot be read", 0),
            ("vertex", {"GOOGLE_APPLICATION_CREDENTIALS": script}, "holds no credentials", 0),
            ("vertex", {"GOOGLE_APPLICATION_CREDENTIALS": write("key", broken)}, "no RSA key", 0),
            ("azure", {"AZURE_CLIENT_SECRET": "hunter2"}, "missing; check AZURE_TENANT_ID", 0),
            ("azure", {"AZURE_CLIENT_ID": "c"}, "404.*managed identity", 1),
        ]:
            issuer.seen.clear()
            with monkeypatch.context() as patch:
                for name, value in variables.items():
                    patch.setenv(name, str(value))
                # A name of its own, since a model rests after such a failure.
                [failed, _] = run(f"{model}/m{time.time_ns()}", fallback="anthropic").outcome.attempts
            assert (failed.result, len(issuer.seen), cloud.seen) == ("auth", asked, []), failed.error
            assert re.search(told, failed.error) and "hunter2" not in failed.error, failed.error


def test_a_silent_issuer_holds_a_run_for_a_bounded_time(cloud, spare, issuer, entra):
    released = threading.Event()
    issuer.answer = lambda _: released.wait() and token()
    try:
        assert run("azure/crew", fallback="anthropic", timeout=0.3).text == "Spare."
        [failed, _] = run("azure/crew", fallback="anthropic").outcome.attempts
    finally:
        released.set()
    assert (failed.result, failed.error) == (
        "transient",
        "no Entra credentials: 127.0.0.1 gave none within 15 s; check it",
    )
    run("azure/crew")
    assert tokens(cloud) == [1]


def test_the_same_claude_in_a_cloud_keeps_its_thinking(issuer, setenv):
    def look() -> str:
        return "4"

    issuer.answer = lambda _: token()
    thinking = {**tool_call("look"), "thinking": "Look first."}
    with Mock(thinking, 529, strict="anthropic"), Mock("4", strict="anthropic", environment=False) as vertex:
        setenv(VERTEX_BASE_URL=vertex.url, VERTEX_API_KEY="", GOOGLE_CLOUD_PROJECT="crew")
        result = run("anthropic/claude-haiku-4-5", fallback="vertex/claude-haiku-4-5@20251001", tools=[look])
    assert result.text == "4"
    assert vertex.requests[0].body["messages"][1]["content"][0]["thinking"] == "Look first."


def test_a_child_that_is_forked_during_a_fetch_gets_its_own_token(cloud, issuer, entra, printed):
    issuer.answer = lambda _: (lambda number: time.sleep(0.5) or token(number))(len(issuer.seen))
    code = """
        import os, signal, threading, time, warnings, remand
        warnings.simplefilter("ignore", DeprecationWarning)
        agent = remand.Agent(model="azure/crew")
        thread = threading.Thread(target=agent.run_sync, args=["Go."])
        thread.start()
        time.sleep(0.2)
        if not (child := os.fork()):
            signal.alarm(20)
            print(agent.run_sync("Go.").text, flush=True)
            os._exit(0)
        thread.join()
        os.waitpid(child, 0)
    """
    assert printed(code) == "4"
    assert sorted(tokens(cloud)) == [1, 2]


def command(*arguments, **options):
    return subprocess.Popen([sys.executable, "-m", "remand", *arguments], text=True, **options)


def test_an_issuer_is_reached_through_the_proxy_and_a_metadata_service_never(cloud, issuer, entra, setenv):
    with Issuer() as proxy:
        proxy.answer = lambda seen: (403, "") if seen.method == "CONNECT" else cloud.answer(seen)
        setenv(HTTP_PROXY=proxy.url, HTTPS_PROXY=proxy.url, NO_PROXY="", no_proxy="")
        setenv(AZURE_AUTHORITY_HOST=f"https://{issuer.host}")
        arguments = "run", "--model", "azure/crew", "--retries", "0", "--fallback", "vertex", "Go."
        assert command(*arguments, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE).communicate()[0] == "4\n"
    assert [seen.method for seen in proxy.seen] == ["CONNECT", "POST"]
    assert [seen.headers["Metadata-Flavor"] for seen in issuer.seen] == ["Google"]


def test_the_gateway_signs_for_an_official_client_and_stores_no_token(issuer, setenv, tmp_path, until):
    import anthropic

    issuer.answer = lambda _: token()
    echo = {"raw": {"status": 400, "body": f"Not with {token()['access_token']}"}}
    with Mock("4", strict="anthropic", environment=False) as cloud, Mock(environment=False) as default:
        set_aws_keys(setenv, AWS_REGION="eu-west-1", GOOGLE_CLOUD_PROJECT="crew")
        setenv(BEDROCK_BASE_URL=cloud.url, VERTEX_BASE_URL=cloud.url, OPENAI_BASE_URL=default.url, OPENAI_API_KEY="k")
        log = tmp_path / "log"
        with log.open("w") as output:
            server = command("serve", "--listen", "127.0.0.1:0", "--retain", "--debug", stdout=output, stderr=output)
        try:
            until(lambda: "http://" in log.read_text())
            client = anthropic.Anthropic(base_url=re.search(r"http://[\d.:]+\d", log.read_text())[0], api_key="any")
            ask = {"max_tokens": 9, "messages": [{"role": "user", "content": "Go."}]}
            for model in "bedrock/us.anthropic.claude-opus-5", "vertex_ai/claude-opus-5":
                assert client.messages.create(model=model, **ask).content[0].text == "4"
                with client.messages.stream(model=model, **ask) as stream:
                    assert stream.get_final_text() == "4"
            for model in "sagemaker/llama", "cohere/command-a":
                with pytest.raises(anthropic.NotFoundError, match="is not set up"):
                    client.messages.create(model=model, **ask)
            cloud.replace(echo)
            with pytest.raises(anthropic.BadRequestError, match=r"Not with \[redacted\]"):
                client.messages.create(model="vertex/claude-opus-5", **ask)
        finally:
            server.terminate()
            server.wait()
    schemes = [request.headers["authorization"].split()[0] for request in cloud.requests]
    assert (schemes, default.count) == (["AWS4-HMAC-SHA256"] * 2 + ["Bearer"] * 3, 0)
    stored = b"".join(path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
    assert b"claude-opus-5" in stored and b"token-0123456789" not in stored
