"""Kubernetes' IP and CIDR functions."""

import re
from ipaddress import ip_address, ip_interface

from scheduler.plugins.dynamic_resources.cel.values import Functions, succeeds, tagged


def _canonical(text: str) -> str:
    address = ip_address(text)
    if "%" in text or getattr(address, "ipv4_mapped", None) is not None:
        raise ValueError(f"{text[:60]!r} has a zone, or is an IPv4 address mapped to IPv6")
    return str(address)


def _prefix(text: str) -> str:
    address, _, length = text.partition("/")
    if not re.fullmatch("0|[1-9][0-9]*", length):
        raise ValueError(f"{text[:60]!r} is not a CIDR, such as 10.0.0.0/8")
    return str(ip_interface(f"{_canonical(address)}/{length}"))


def _contains(cidr: str, other: str) -> bool:
    outer, inner = ip_interface(cidr).network, ip_interface(other).network
    return inner.network_address in outer and inner.prefixlen >= outer.prefixlen


def _is_link_local_multicast(ip: str) -> bool:
    return _contains("224.0.0.0/24", ip) or bool(re.match("ff.2:", ip))


def _is_global_unicast(ip: str) -> bool:
    it = ip_address(ip)
    special = it.is_unspecified or it.is_loopback or it.is_multicast or it.is_link_local
    return not special and ip != "255.255.255.255"


FUNCTIONS: Functions = {
    "ip(string)": lambda text: tagged("ip", _canonical(text)),
    "isIP(string)": succeeds(_canonical),
    "ip.isCanonical(string)": lambda text: _canonical(text) == text,
    "string(ip)": str,
    "family(ip)": lambda ip: ip_address(ip).version,
    "isUnspecified(ip)": lambda ip: ip_address(ip).is_unspecified,
    "isLoopback(ip)": lambda ip: ip_address(ip).is_loopback,
    "isLinkLocalUnicast(ip)": lambda ip: ip_address(ip).is_link_local,
    "isLinkLocalMulticast(ip)": _is_link_local_multicast,
    "isGlobalUnicast(ip)": _is_global_unicast,
    "cidr(string)": lambda text: tagged("cidr", _prefix(text)),
    "isCIDR(string)": succeeds(_prefix),
    "string(cidr)": str,
    "ip(cidr)": lambda cidr: tagged("ip", cidr.partition("/")[0]),
    "prefixLength(cidr)": lambda cidr: int(cidr.partition("/")[2]),
    "masked(cidr)": lambda cidr: tagged("cidr", str(ip_interface(cidr).network)),
    "containsIP(cidr, ip)": _contains,
    "containsIP(cidr, string)": lambda cidr, text: _contains(cidr, _canonical(text)),
    "containsCIDR(cidr, cidr)": _contains,
    "containsCIDR(cidr, string)": lambda cidr, text: _contains(cidr, _prefix(text)),
}
