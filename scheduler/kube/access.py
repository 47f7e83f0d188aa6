"""What a request needs to reach the API server and be recognised there."""

import hashlib
import ipaddress
import ssl
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

Headers = tuple[tuple[str, str], ...]


@dataclass(frozen=True)
class Access:
    server: str
    namespace: str
    headers: Headers = field(repr=False)
    tls: ssl.SSLContext
    # Equal as long as `tls` is made of the same certificates and key.
    tls_digest: bytes
    tls_server_name: str | None
    proxy: str | None


def read_access(
    loaded: Any, namespace: str, proxy: str | None = None, headers: Headers = ()
) -> Access:
    """Reads the `kubernetes.client.Configuration` that a loader has filled in."""
    url = urlsplit(loaded.host)
    if url.scheme not in ("http", "https") or not url.hostname or url.port == 0:
        raise ValueError(f'the server "{loaded.host}" is no URL; write it as https://HOST:PORT')

    proxy = proxy or _proxy_from_environment(url.scheme, url.hostname, url.netloc)
    if proxy and "://" not in proxy:
        proxy = f"http://{proxy}"
    if proxy and (scheme := urlsplit(proxy).scheme) not in ("http", "https"):
        raise ValueError(f"{scheme} proxies are not supported; use an HTTP proxy or set NO_PROXY")

    # The loaders keep the newline at the end of a token file.
    if authorization := loaded.api_key.get("BearerToken", "").strip():
        if len(authorization.split()) != 2 or not authorization.isprintable():
            raise ValueError("the token is empty or more than one word; replace it")
        headers += (("Authorization", authorization),)

    files = (loaded.ssl_ca_cert, loaded.cert_file, loaded.key_file)
    digest = hashlib.sha256(b"".join(Path(file).read_bytes() for file in files if file)).digest()
    return Access(
        loaded.host, namespace, headers, _tls(loaded), digest, loaded.tls_server_name, proxy
    )


def _tls(loaded: Any) -> ssl.SSLContext:
    try:
        tls = ssl.create_default_context(cafile=loaded.ssl_ca_cert)
        if loaded.cert_file:
            # Without a password, OpenSSL would ask for one on the terminal.
            tls.load_cert_chain(loaded.cert_file, loaded.key_file, password="")
    except ssl.SSLError as cause:
        raise ValueError(
            f"a certificate or key cannot be used ({cause}); give matching, unencrypted PEM"
        ) from cause
    # Python 3.13 turns this on, and it refuses the authorities of many older clusters.
    tls.verify_flags &= ~ssl.VERIFY_X509_STRICT
    if not loaded.verify_ssl:
        tls.check_hostname = False
        tls.verify_mode = ssl.CERT_NONE
    return tls


def _proxy_from_environment(scheme: str, host: str, host_and_port: str) -> str | None:
    """As in Go, loopback is never proxied, and NO_PROXY may hold networks."""
    proxies = getproxies()
    if host == "localhost" or proxy_bypass(host_and_port):
        return None
    for network in ("127.0.0.0/8", "::1", *proxies.get("no", "").split(",")):
        with suppress(ValueError):
            if ipaddress.ip_address(host) in ipaddress.ip_network(network.strip(), strict=False):
                return None
    return proxies.get(scheme)
