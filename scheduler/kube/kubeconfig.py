"""Kubeconfig files, read as kubectl reads them.

The `kubernetes` package loads the chosen cluster and user. Merging and exec plugins are done
here: it lets the last file's context win, quotes secrets in its errors, gives a plugin no time
limit, and carries on anonymously when one fails.
"""

import base64
import json
import math
import os
import subprocess
import tempfile
import time
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from typing import Any
from urllib.parse import quote

import msgspec
import yaml
from kubernetes.client import Configuration
from kubernetes.config import load_kube_config_from_dict

from scheduler.kube.access import Access, Headers, read_access
from scheduler.objects.meta import Fields

PLUGIN_TIMEOUT = 60.0
_FILE_FIELDS = ("certificate-authority", "client-certificate", "client-key", "tokenFile")

_Entry = dict[str, Any]


class _Named(Fields, frozen=True):
    name: str
    cluster: _Entry | None = None
    context: _Entry | None = None
    user: _Entry | None = None


class _File(Fields, frozen=True, rename="kebab"):
    current_context: str | None = None
    clusters: list[_Named] | None = None
    contexts: list[_Named] | None = None
    users: list[_Named] | None = None


class _Variable(Fields, frozen=True):
    name: str
    value: str


class _Plugin(Fields, frozen=True):
    api_version: str
    command: str
    args: list[str] | None = None
    env: list[_Variable] | None = None
    install_hint: str = ""
    provide_cluster_info: bool = False


class _Issued(Fields, frozen=True):
    token: str = ""
    client_certificate_data: str = ""
    client_key_data: str = ""
    expiration_timestamp: datetime | None = None


class _ExecCredential(Fields, frozen=True):
    status: _Issued = _Issued()


class Kubeconfig:
    def __init__(self, paths: Sequence[Path], context: str | None) -> None:
        self._paths = paths
        self._context = context
        self._issued: _Entry = {}
        self._renew_at = -math.inf

    def __str__(self) -> str:
        files = os.pathsep.join(map(str, self._paths))
        return f'{files} (context "{self._context}")' if self._context else files

    def load(self, refused: bool) -> Access:
        context, cluster, user = self._choose()
        if "server" not in cluster:
            raise ValueError("the cluster has no server; add its URL")
        if "auth-provider" in user:
            raise ValueError("auth-provider is not supported; use an exec plugin or a token")
        if "tokenFile" in user:
            user["token"] = Path(user.pop("tokenFile")).read_text()
            if not user["token"]:
                raise ValueError("the token file is empty; write a token to it")
        if (plugin := user.pop("exec", None)) and "token" not in user:
            if refused or time.time() >= self._renew_at:
                self._issued, self._renew_at = _run(msgspec.convert(plugin, _Plugin), cluster)
            user |= self._issued

        chosen = {
            "contexts": [{"name": "it", "context": {"cluster": "it", "user": "it"}}],
            "clusters": [{"name": "it", "cluster": cluster}],
            "users": [{"name": "it", "user": user}],
        }
        loaded = Configuration()
        # The loader writes inline keys to files, which should not outlive their use.
        with tempfile.TemporaryDirectory() as folder:
            load_kube_config_from_dict(chosen, "it", loaded, False, folder)
            namespace = context.get("namespace", "default")
            return read_access(loaded, namespace, cluster.get("proxy-url"), _impersonation(user))

    def _choose(self) -> tuple[_Entry, _Entry, _Entry]:
        """The context, its cluster and its user. The first file to set anything wins."""
        entries: dict[str, dict[str, _Entry]] = {"context": {}, "cluster": {}, "user": {}}
        for path in self._paths:
            file = _read(path)
            # Chosen once, so that `kubectl config use-context` cannot move a running scheduler.
            self._context = self._context or file.current_context
            for section, known in entries.items():
                for each in getattr(file, f"{section}s") or ():
                    known.setdefault(each.name, _resolve(getattr(each, section), path.parent))

        def find(section: str, name: str | None) -> _Entry:
            if name not in entries[section]:
                fault = f'there is no {section} "{name}"' if name else f"no {section} is chosen"
                names = ", ".join(entries[section])
                raise ValueError(f"{fault}; " + (f"choose from {names}" if names else "add one"))
            return entries[section][name]

        context = find("context", self._context)
        user = find("user", context["user"]) if "user" in context else {}
        return context, find("cluster", context.get("cluster")), user


def _read(path: Path) -> _File:
    try:
        with path.open("rb") as stream:  # Errors from a stream do not quote the faulty line.
            return msgspec.convert(yaml.safe_load(stream) or {}, _File)
    except (yaml.YAMLError, msgspec.ValidationError) as cause:
        raise ValueError(f"{path.name} is not a valid kubeconfig: {cause}") from cause


def _resolve(entry: _Entry | None, folder: Path) -> _Entry:
    """Drops empty fields, and makes paths relative to the file that names them."""
    entry = {key: value for key, value in (entry or {}).items() if value}
    for key in entry.keys() & _FILE_FIELDS:
        entry[key] = str(folder.absolute() / entry[key])
    if "/" in (command := entry.get("exec", {}).get("command", "")):
        entry["exec"]["command"] = str(folder.absolute() / command)
    return entry


def _impersonation(user: _Entry) -> Headers:
    names = {"as": "Impersonate-User", "as-uid": "Impersonate-Uid"}
    return (
        *((header, str(user[key])) for key, header in names.items() if key in user),
        *(("Impersonate-Group", str(group)) for group in user.get("as-groups", ())),
        *(
            (f"Impersonate-Extra-{quote(key, safe='')}", str(value))
            for key, values in user.get("as-user-extra", {}).items()
            for value in values
        ),
    )


def _run(plugin: _Plugin, cluster: _Entry) -> tuple[_Entry, float]:
    """The user's fields that an exec plugin provides, and when to ask it again."""
    spec: _Entry = {"interactive": False}
    if plugin.provide_cluster_info:
        extensions = {each["name"]: each["extension"] for each in cluster.get("extensions", ())}
        spec["cluster"] = cluster | {"config": extensions.get("client.authentication.k8s.io/exec")}
    request = {"apiVersion": plugin.api_version, "kind": "ExecCredential", "spec": spec}
    variables = {each.name: each.value for each in plugin.env or ()}
    who = f"the exec plugin {plugin.command}"
    try:
        output = subprocess.run(
            [plugin.command, *(plugin.args or ())],
            env=os.environ | variables | {"KUBERNETES_EXEC_INFO": json.dumps(request, default=str)},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=PLUGIN_TIMEOUT,
            check=True,
        ).stdout
        issued = msgspec.json.decode(output, type=_ExecCredential).status
    except FileNotFoundError as cause:
        raise ValueError(f"{who} was not found; {plugin.install_hint or 'install it'}") from cause
    except subprocess.TimeoutExpired as cause:
        raise ValueError(f"{who} took over {cause.timeout:g} s; log in with kubectl") from cause
    except subprocess.CalledProcessError as cause:
        said = cause.stderr.decode(errors="replace")[-500:]
        raise ValueError(f"{who} failed with status {cause.returncode}: {said}") from cause
    except msgspec.DecodeError as cause:
        raise ValueError(f"{who} printed no ExecCredential: {cause}") from cause

    fields: _Entry = {"token": issued.token} if issued.token else {}
    if issued.client_certificate_data and issued.client_key_data:
        fields["client-certificate-data"] = _base64(issued.client_certificate_data)
        fields["client-key-data"] = _base64(issued.client_key_data)
    if not fields:
        raise ValueError(f"{who} gave neither a token nor a certificate with its key")
    now, expiry = time.time(), issued.expiration_timestamp
    return fields, now + 0.8 * (expiry.timestamp() - now) if expiry else math.inf


def _base64(text: str) -> str:
    return base64.b64encode(text.encode()).decode()
