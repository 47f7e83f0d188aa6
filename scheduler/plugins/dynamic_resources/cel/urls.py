"""Kubernetes' URL functions, for the plain URLs that Python and Go read alike."""

import re
from urllib.parse import parse_qs, urlsplit

from scheduler.plugins.dynamic_resources.cel.values import Functions, Tagged, succeeds, tagged

_CHARACTER = r"(?:[\w.~:@/+,=&$-]|%[0-7][0-9A-Fa-f])"
_HOST = r"(?:[\w.-]+|\[[0-9a-f:]+\])(?::[0-9]+)?"
_PLAIN = re.compile(
    rf"(?:[a-z][a-z0-9+.-]*://{_HOST}|(?=/)(?!//))(?:/{_CHARACTER}*)?(?:\?{_CHARACTER}+)?", re.ASCII
)


def _url(text: str) -> Tagged:
    if not re.match(r"[/*]|[A-Za-z][A-Za-z0-9+.-]*:", text):
        raise ValueError(f"{text[:60]!r} is neither an absolute URL nor an absolute path")
    if not _PLAIN.fullmatch(text):
        raise NotImplementedError(f"tenure reads only scheme://host/path?query, not {text[:60]!r}")
    return tagged("url", text)


def _host_and_port(url: str) -> tuple[str, str]:
    host, port = re.findall(r"^(.*?)(?::([0-9]+))?$", urlsplit(url).netloc)[0]
    return host.strip("[]"), port


FUNCTIONS: Functions = {
    "url(string)": _url,
    "isURL(string)": succeeds(_url),
    "getScheme(url)": lambda url: urlsplit(url).scheme,
    "getHost(url)": lambda url: urlsplit(url).netloc,
    "getHostname(url)": lambda url: _host_and_port(url)[0],
    "getPort(url)": lambda url: _host_and_port(url)[1],
    "getEscapedPath(url)": lambda url: urlsplit(url).path,
    "getQuery(url)": lambda url: parse_qs(urlsplit(url).query, keep_blank_values=True),
}
