import asyncio
import json
import shutil
import subprocess
from datetime import UTC, datetime, timedelta

import pytest

from scheduler.kube.credentials import CredentialsError, find_credentials
from tests.rig import ControlPlane, eventually

# Loading credentials connects to nothing, so this and the like are never dialled.
NOWHERE = {"server": "https://cluster.invalid"}
EXEC_API = "client.authentication.k8s.io/v1"


def write(path, cluster=NOWHERE, user=None, name="main"):
    context = {"cluster": name, "user": name, "namespace": f"{name}-space"}
    config = {
        "current-context": name,
        "contexts": [{"name": name, "context": context}],
        "clusters": [{"name": name, "cluster": cluster}],
        "users": [{"name": name, "user": user}],
    }
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps(config))
    return path


def cluster_of(plane):
    return {"server": plane.url, "certificate-authority": str(plane.ca_file)}


def plugin(folder, script):
    (folder / "plugin").write_text(f"#!/bin/sh\ncd {folder}\n{script}\n")
    (folder / "plugin").chmod(0o700)
    return {"exec": {"apiVersion": EXEC_API, "command": "./plugin"}}


def issue(folder, **status):
    credential = {"apiVersion": EXEC_API, "kind": "ExecCredential", "status": status}
    (folder / "issued").write_text(json.dumps(credential))


@pytest.fixture
def whoami(wire):
    def whoami(client, field="username"):
        path = "/apis/authentication.k8s.io/v1/selfsubjectreviews"
        reply = wire.run(client.request("POST", path, {}))
        return json.loads(reply.body)["status"]["userInfo"][field] if reply.ok else reply.message

    return whoami


@pytest.fixture(autouse=True)
def no_pause_between_reloads(monkeypatch):
    monkeypatch.setattr("scheduler.kube.credentials.RELOAD_PAUSE", 0)


@pytest.fixture
def account(control_plane, tmp_path, monkeypatch):
    folder = tmp_path / "account"
    folder.mkdir()
    shutil.copy(control_plane.ca_file, folder / "ca.crt")
    (folder / "token").write_text("expired")
    (folder / "namespace").write_text("pod-space")
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", control_plane.url.rpartition(":")[2])
    return folder


def test_sources_are_tried_in_order(tmp_path, monkeypatch, account):
    given = write(tmp_path / "given", name="given")
    home = write(tmp_path / ".kube/config", name="home")
    monkeypatch.setenv("KUBECONFIG", str(write(tmp_path / "listed", name="listed")))

    assert find_credentials(given, None).source == f'{given} (context "given")'
    assert find_credentials(None, None).namespace == "listed-space"
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "typo"))
    with pytest.raises(CredentialsError, match="typo: no such file"):
        find_credentials(None, None)
    monkeypatch.setenv("KUBECONFIG", "")
    assert find_credentials(None, None).namespace == "pod-space"
    monkeypatch.delenv("KUBERNETES_SERVICE_HOST")
    assert find_credentials(None, None).namespace == "home-space"
    home.unlink()
    with pytest.raises(CredentialsError, match=r"no credentials: .* pass --kubeconfig"):
        find_credentials(None, None)


def test_the_first_listed_file_wins(tmp_path, monkeypatch):
    (tmp_path / "empty").touch()
    write(tmp_path / "a", {"server": "https://a.invalid"})
    write(tmp_path / "b", {"server": "https://b.invalid"})
    write(tmp_path / "c", {"server": "https://c.invalid"}, name="other")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("KUBECONFIG", "absent:empty::a:b:c")

    assert find_credentials(None, None).server == "https://a.invalid"
    assert find_credentials(None, "other").server == "https://c.invalid"
    with pytest.raises(CredentialsError, match='no context "mian"; choose from main, other'):
        find_credentials(None, "mian")


@pytest.mark.parametrize(
    ("cluster", "user", "cause"),
    [
        ({}, {}, "the cluster has no server"),
        ({"server": "cluster.invalid"}, {}, "write it as https://HOST:PORT"),
        (NOWHERE | {"proxy-url": "socks5://proxy.invalid"}, {}, "socks5 proxies are not supported"),
        (NOWHERE | {"certificate-authority-data": "bm8="}, {}, "a certificate or key cannot be"),
        (NOWHERE, {"tokenFile": "absent"}, "absent: No such file or directory; check the path"),
        (NOWHERE, {"token": "two\nlines"}, "the token is empty or more than one word"),
        (NOWHERE, {"auth-provider": {"name": "oidc"}}, "use an exec plugin"),
        (NOWHERE, "echo log in >&2; echo first >&2; exit 3", "with status 3: log in first"),
        (NOWHERE, "echo hello", "printed no ExecCredential"),
        (NOWHERE, "echo {}", "gave neither a token nor a certificate"),
        (NOWHERE, "exec sleep 5", "took over 0.5 s"),
    ],
)
def test_a_fault_is_one_line_that_names_the_file(tmp_path, monkeypatch, cluster, user, cause):
    monkeypatch.setattr("scheduler.kube.kubeconfig.PLUGIN_TIMEOUT", 0.5)
    user = plugin(tmp_path, user) if isinstance(user, str) else user
    path = write(tmp_path / "config", cluster, user)

    with pytest.raises(CredentialsError, match=f'^{path} \\(context "main"\\): .*{cause}.*$'):
        find_credentials(path, None)


def test_a_syntax_error_does_not_quote_secrets(tmp_path):
    (tmp_path / "config").write_text("users:\n- user:\n    token: hunter2: x\n")

    with pytest.raises(CredentialsError, match="line 3") as raised:
        find_credentials(tmp_path / "config", None)
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize(
    ("host", "proxy"),
    [
        ("cluster.invalid", "http://proxy.invalid:3128"),
        ("api.inside.invalid:6443", None),
        ("192.0.2.1", None),
        ("127.0.0.1:6443", None),
    ],
)
def test_no_proxy_takes_names_and_networks(tmp_path, monkeypatch, host, proxy):
    monkeypatch.setenv("HTTPS_PROXY", "proxy.invalid:3128")
    monkeypatch.setenv("NO_PROXY", ".inside.invalid, 192.0.2.0/24")
    credentials = find_credentials(write(tmp_path / "config", {"server": f"https://{host}"}), None)

    assert asyncio.run(credentials.access(0)).proxy == proxy


def test_a_service_account_token_is_read_again_after_a_401(control_plane, account, wire, whoami):
    client = wire.client(None)
    assert whoami(client) == f"Unauthorized: check the service account in {account}"

    (account / "token").write_text(control_plane.token + "\n")
    assert whoami(client) == "admin"


def test_impersonation_is_honoured(control_plane, tmp_path, wire, whoami):
    (tmp_path / "token").write_text(control_plane.token + "\n")
    user = {"tokenFile": "token", "as": "ada", "as-groups": ["a", "b"]}
    user["as-user-extra"] = {"example.com/team": ["x"]}
    client = wire.client(write(tmp_path / "config", cluster_of(control_plane), user))

    assert whoami(client) == "ada"
    assert whoami(client, "groups") == ["a", "b", "system:authenticated"]
    assert whoami(client, "extra") == {"example.com/team": ["x"]}


def test_a_reload_never_moves_to_another_cluster(control_plane, tmp_path, wire, whoami):
    path = write(tmp_path / "config", cluster_of(control_plane), {"token": "expired"})
    client = wire.client(path)
    whoami(client)

    write(path, NOWHERE, {"token": control_plane.token})
    assert whoami(client).endswith("the server has changed; restart to use it")


def test_a_plugin_runs_only_when_its_token_is_refused_or_old(
    control_plane, tmp_path, monkeypatch, wire, whoami
):
    def runs():
        return len((tmp_path / "runs").read_text())

    monkeypatch.setattr("scheduler.kube.credentials.RELOAD_PERIOD", 0)
    user = plugin(tmp_path, "echo >> runs; cat issued")
    issue(tmp_path, token="revoked")
    client = wire.client(write(tmp_path / "config", cluster_of(control_plane), user))

    (tmp_path / "issued").unlink()
    eventually(lambda: "plugin failed with status 1" in whoami(client))

    expiry = datetime.now(UTC) + timedelta(seconds=2)
    issue(tmp_path, token=control_plane.token, expirationTimestamp=expiry.isoformat())
    eventually(lambda: whoami(client) == "admin")
    before = runs()
    assert [whoami(client) for _ in range(10)] == ["admin"] * 10
    assert runs() == before
    eventually(lambda: whoami(client) == "admin" and runs() > before)


def test_renewed_client_certificates_are_picked_up(tmp_path, monkeypatch, wire, whoami):
    def certify(name, *signer):
        command = "openssl req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:prime256v1"
        files = ["-keyout", f"{name}.key", "-out", f"{name}.crt", "-subj", f"/CN={name}"]
        subprocess.run([*command.split(), *files, *signer], cwd=tmp_path, check=True)
        return [(tmp_path / f"{name}.{part}").read_text() for part in ("crt", "key")]

    def install(name):
        certificate, key = certify(name, "-CA", "ca.crt", "-CAkey", "ca.key")
        (tmp_path / "tls.pem").write_text(certificate + key)
        issue(tmp_path, clientCertificateData=certificate, clientKeyData=key)

    monkeypatch.setattr("scheduler.kube.credentials.RELOAD_PERIOD", 0)
    certify("ca")
    install("old")
    with ControlPlane(apiserver_flags=[f"--client-ca-file={tmp_path}/ca.crt"]) as plane:
        files = {"client-certificate": "tls.pem", "client-key": "tls.pem"}
        by_file = wire.client(write(tmp_path / "a", cluster_of(plane), files))
        user = plugin(tmp_path, "cat issued")
        by_plugin = wire.client(write(tmp_path / "b", cluster_of(plane), user))
        assert (whoami(by_file), whoami(by_plugin)) == ("old", "old")

        install("new")
        eventually(lambda: whoami(by_file) == "new")
