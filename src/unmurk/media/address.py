"""The name of a camera or a stream, and a form of it that is safe to show."""

import re
from dataclasses import dataclass, field
from urllib.parse import quote

from unmurk.errors import UnmurkError

# For each scheme, all that FFmpeg may open on its behalf. No stream may read a file.
_WEB = "http,https,httpproxy,tcp,tls,crypto"
_RTSP = "rtp,srtp,udp,tcp,tls"
PROTOCOLS = {
    "rtsp": _RTSP,
    "rtsps": _RTSP,
    "rtmp": "rtmp,tcp",
    "rtmps": "rtmps,tcp,tls",
    "http": _WEB,
    "https": _WEB,
    "udp": "udp",
    "rtp": "rtp,udp",
    "tcp": "tcp",
}
_LISTENERS = ("udp", "rtp", "tcp")
_HIDDEN = "***"

_URL = re.compile(r"\s*([a-z][a-z0-9+.-]+)://(.*?)\s*", re.I | re.S)
_CAMERA = re.compile(r"camera:|/dev/(video\d|v4l/)")
# A URL loses a slash when it is made a Path, and on Windows they are turned round.
_SCHEME = re.compile(r"\s*([a-z][a-z0-9+.-]+):[/\\]+", re.I)
_BARE_LOGIN = re.compile(r"[^/\\:]{2,}:.*@", re.S)
_BARE_SETTING = re.compile(r"[\w.-]{2,}(?::\d+)?[/\\].*[?&]\w+=", re.S)
_MISTYPED_SCHEME = re.compile(
    rf"\s*({'|'.join(PROTOCOLS)});?[/\\]+(?=.*(?::.*@|=))", re.I | re.S
)
_HOST = re.compile(r"(?:[\w.-]*|\[[\w:.%]+\])(?::\d{1,5})?(?=[/?]|\Z)")
# Makers put passwords under any name, so only what is known to be harmless is shown.
_HARMLESS_SETTING = (
    r"(?:channel|subtype|stream|camera|profile|resolution|fps|action|listen)"
    r"=[\w.]{1,12}(?:&|\Z)"
)
_HARMLESS = re.compile(
    rf"(?:/[^/?#=;&:@]*(?=[/?]|\Z))*/?(?:\?(?:{_HARMLESS_SETTING})*)?"
)
_TOKEN = re.compile(r"(?=[\w-]*\d)[\w-]{16,}")


@dataclass(frozen=True)
class Address:
    """A checked camera or stream. Only `location` holds its secrets."""

    name: str
    scheme: str
    location: str = field(repr=False)

    @classmethod
    def of(cls, source: "str | int | Address") -> "Address":
        """Read a URL, "camera:" with a number or a name, or a camera's number."""
        if isinstance(source, Address):
            return source
        try:
            return cls._read(
                f"camera:{source}" if isinstance(source, int) else str(source)
            )
        except UnmurkError as error:
            del source  # Some tracebacks show each frame's variables.
            raise error.with_traceback(None) from None

    @classmethod
    def _read(cls, text: str) -> "Address":
        if _CAMERA.match(text):
            return cls(text, "camera", text.removeprefix("camera:"))
        name, url = safe_name(text), _URL.fullmatch(text)
        if url is None:
            raise UnmurkError(
                f"{name}: this is neither a camera, such as camera:0, "
                "nor a URL, such as rtsp://host/path"
            )
        scheme, rest = url[1].lower(), url[2]
        if scheme not in PROTOCOLS:
            raise UnmurkError(
                f"{name}: cannot open {scheme} addresses: use {', '.join(PROTOCOLS)}"
            )
        starts = _host_starts(rest)
        if len(starts) > 1:
            # A guess could send the password to a host that was never meant.
            raise UnmurkError(
                f"{name}: it is not clear which @ comes before the host: "
                "write every other @ as %40"
            )
        if not starts or (rest[starts[0] :][:1] in ":/?" and scheme not in _LISTENERS):
            raise UnmurkError(f"{name}: the host or its port is missing or mistyped")
        login, place = rest[: starts[0]].removesuffix("@"), rest[starts[0] :]
        escaped = f"{_escaped(login, ':')}@" if login else ""
        place = _escaped(place, "/:?&=[]@!$'()*+,;")
        return cls(name, scheme, f"{scheme}://{escaped}{place}")


def is_live(source: object) -> bool:
    """Say whether this names a camera or is a URL, and so is no file."""
    if isinstance(source, str):
        return bool(_CAMERA.match(source) or _URL.fullmatch(source))
    return isinstance(source, int)


def has_scheme(text: str) -> bool:
    """Say whether this was meant as a URL, even if it is not quite one."""
    return bool(_SCHEME.match(text))


def safe_name(text: str) -> str:
    """Return a URL without its login, keys and tokens. Other text stays as it is."""
    found = _SCHEME.match(text) or _MISTYPED_SCHEME.match(text)
    if not (found or _BARE_LOGIN.match(text) or _BARE_SETTING.match(text)):
        return text
    scheme = f"{found[1].lower()}://" if found else ""
    rest = text[found.end() if found else 0 :].strip().replace("\\", "/")
    starts = _host_starts(rest)
    host = _HOST.match(rest, starts[0]) if len(starts) == 1 else None
    if host is None:
        return scheme + _HIDDEN
    tail = rest[host.end() :]
    harmless = _HARMLESS.match(tail)
    shown = harmless[0] if harmless else ""
    if scheme.startswith("rtmp"):
        # What follows the application's name is the stream's key.
        shown = "".join(re.split(r"(?<=/)", shown)[:2])
    return scheme + host[0] + _TOKEN.sub(_HIDDEN, shown) + _HIDDEN * (shown != tail)


def _host_starts(rest: str) -> list[int]:
    """Return each place where the host could start, if a password may hold anything."""
    user_has_path = re.match(r"[^:/?#]*[/?#]", rest)
    logins_end = user_has_path.end() if user_has_path else len(rest)
    starts = [0, *(at.end() for at in re.finditer("@", rest[:logins_end]))]
    return [
        start
        for start in starts
        # Only the last reading may have no host, as that of udp://@:5000 has none.
        if (host := _HOST.match(rest, start)) and (host[0] or start == starts[-1])
    ]


def _escaped(text: str, allowed: str) -> str:
    """Escape what a URL cannot hold, and leave the escapes that are there."""
    text = re.sub(r"%(?![0-9a-fA-F]{2})", "%25", text)
    return quote(text, safe=f"%{allowed}", errors="surrogateescape")
