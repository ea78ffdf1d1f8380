"""Network cameras, served on loopback by the tests themselves."""

import base64
import io
import re
import socketserver
import struct
import threading
import time
from contextlib import suppress
from fractions import Fraction
from itertools import count

import av
import numpy as np
import pytest

FPS = 25
WIDTH, HEIGHT = 128, 72
_SDP = (
    "v=0\r\no=- 0 0 IN IP4 127.0.0.1\r\ns=Gate\r\nt=0 0\r\nm=video 0 RTP/AVP 96\r\n"
    "a=rtpmap:96 H264/90000\r\na=fmtp:96 packetization-mode=1\r\na=control:video\r\n"
)


class Camera(socketserver.ThreadingTCPServer):
    """Films all the time, like a real one. Each frame shows its number, in stripes.

    `sessions` gives the frames that each connection gets before it is cut; one that is
    0, or not in the list, is refused. Timestamps start again on each connection.
    It can also serve `files` by path, or `replies` of no stated length in turn.
    """

    daemon_threads = True

    def __init__(self, kind="flv", sessions=(10**6,), login=None, **settings):
        super().__init__(("127.0.0.1", 0), _Viewer)
        self.kind, self.sessions, self.login = kind, list(sessions), login
        self.fps, self.burst = settings.pop("fps", FPS), settings.pop("burst", 1)
        self.sizes = list(settings.pop("sizes", []))
        self.files = settings.pop("files", {})
        self.replies = list(settings.pop("replies", []))
        assert not settings
        self.requests, self.hung_up = [], threading.Event()
        self.started = time.monotonic()

    def url(self, login="", path="/gate", scheme=None):
        scheme = scheme or ("rtsp" if self.kind == "rtsp" else "http")
        return f"{scheme}://{login}{'@' * bool(login)}127.0.0.1:{self.port}{path}"

    @property
    def port(self):
        return self.server_address[1]

    def now(self):
        """The number of the frame that is being filmed."""
        return int((time.monotonic() - self.started) * self.fps)

    def film(self, length, size):
        first = self.now() + 1
        for index in range(length):
            number = first + index
            if not index % self.burst:
                due = self.started + (number + self.burst - 1) / self.fps
                time.sleep(max(0, due - time.monotonic()))
            frame = av.VideoFrame.from_ndarray(numbered(number, size), "rgb24")
            frame.pts, frame.time_base = index, Fraction(1, self.fps)
            yield frame


def numbered(number, size=(WIDTH, HEIGHT)):
    width, height = size
    bits = (number >> np.arange(width) * 16 // width) & 1
    picture = np.empty((height, width, 3), np.uint8)
    picture[:] = np.linspace(120, 190, height)[:, None, None]
    picture[: height // 3] = (90 + 130 * bits)[:, None]
    picture[height // 3 : height // 2, : width // 2] = 90
    picture[height // 3 : height // 2, width // 2 :] = 220
    return picture


def number_on(picture):
    """Read the stripes of an RGB picture or a luma plane, even after dehazing."""
    grey = np.atleast_3d(picture).mean(axis=2)
    height, width = grey.shape
    stripes = grey[height // 6, width // 32 :: width // 16]
    middle = grey[height * 5 // 12, [width // 4, 3 * width // 4]].mean()
    return int(((stripes > middle) << np.arange(16)).sum())


class _Viewer(socketserver.StreamRequestHandler):
    disable_nagle_algorithm = True

    def handle(self):
        with suppress(OSError, av.FFmpegError):
            while request := self._request():
                self.server.requests.append(request)
                answer = self._rtsp if "RTSP/" in request else self._http
                if not answer(request):
                    break
        self.server.hung_up.set()

    def _request(self):
        lines = []
        while line := self.rfile.readline().strip():
            lines.append(line.decode())
        return "\n".join(lines)

    def _is_allowed(self, request):
        login = self.server.login
        return not login or base64.b64encode(login.encode()).decode() in request

    def _session(self):
        camera = self.server
        length = camera.sessions.pop(0) if camera.sessions else 0
        size = camera.sizes.pop(0) if camera.sizes else (WIDTH, HEIGHT)
        return length, size

    def _http(self, request):
        camera, send = self.server, self.wfile.write
        if not self._is_allowed(request):
            send(b'HTTP/1.0 401 No\r\nWWW-Authenticate: Basic realm="gate"\r\n\r\n')
            return
        if (body := camera.files.get(request.split()[1])) is not None:
            send(b"HTTP/1.0 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body))
            return
        if camera.replies:
            send(b"HTTP/1.0 200 OK\r\n\r\n" + camera.replies.pop(0))
            return
        length, size = self._session()
        if not length:
            send(b"HTTP/1.0 503 Busy\r\n\r\n")
            return
        kind = b"multipart/x-mixed-replace;boundary=ffmpeg"
        kind = kind if camera.kind == "mpjpeg" else b"application/octet-stream"
        send(b"HTTP/1.0 200 OK\r\nContent-Type: %s\r\n\r\n" % kind)
        options = {"flush_packets": "1"}
        with av.open(_Unseekable(send), "w", camera.kind, options=options) as output:
            is_jpeg = camera.kind == "mpjpeg"
            stream = output.add_stream("mjpeg" if is_jpeg else "libx264", camera.fps)
            _configure(stream.codec_context, size, is_jpeg)
            for frame in camera.film(length, size):
                output.mux(stream.encode(frame))

    def _rtsp(self, request):
        method, sequence = request.split()[0], re.search(r"CSeq: \d+", request)[0]
        status, extra, body = "200 OK", "Session: 1\r\n", ""
        if not self._is_allowed(request):
            status, extra = "401 Unauthorized", 'WWW-Authenticate: Basic realm="g"\r\n'
        elif method == "DESCRIBE":
            self._length, self._size = self._session()
            status, body = ("200 OK", _SDP) if self._length else ("503 Busy", "")
        elif method == "SETUP":
            extra += "Transport: RTP/AVP/TCP;unicast;interleaved=0-1\r\n"
        head = f"RTSP/1.0 {status}\r\n{sequence}\r\n{extra}"
        self.wfile.write(f"{head}Content-Length: {len(body)}\r\n\r\n{body}".encode())
        if method != "PLAY":
            return True
        encoder, numbers = av.CodecContext.create("libx264", "w"), count()
        encoder.framerate, encoder.time_base = FPS, Fraction(1, FPS)
        _configure(encoder, self._size)
        for frame in self.server.film(self._length, self._size):
            (packet,) = encoder.encode(frame)
            units = re.split(b"\0?\0\0\1", bytes(packet))[1:]
            for unit in units:
                kind, stamp = 96 + 128 * (unit is units[-1]), frame.pts * 90_000 // FPS
                rtp = struct.pack(">BBHII", 0x80, kind, next(numbers), stamp, 1) + unit
                self.wfile.write(struct.pack(">cBH", b"$", 0, len(rtp)) + rtp)
        return False


class _Unseekable(io.RawIOBase):
    def __init__(self, write):
        self.write = write

    def writable(self):
        return True


def _configure(encoder, size, is_jpeg=False):
    encoder.width, encoder.height = size
    encoder.pix_fmt, encoder.thread_count = "yuvj420p" if is_jpeg else "yuv420p", 1
    if not is_jpeg:
        encoder.options = {"preset": "ultrafast", "tune": "zerolatency", "g": "10"}


@pytest.fixture(autouse=True)
def _alone(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("http_proxy", raising=False)


@pytest.fixture
def camera():
    """Start a `Camera`, perhaps behind TLS."""
    cameras = []

    def camera(*arguments, tls=None, **settings):
        cameras.append(started := Camera(*arguments, **settings))
        if tls:
            started.socket = tls.wrap_socket(started.socket, server_side=True)
        threading.Thread(target=started.serve_forever, args=[0.02], daemon=True).start()
        return started

    yield camera
    for each in cameras:
        each.shutdown()
        each.server_close()


@pytest.fixture
def stripes():
    """Read the number that a camera's frame shows."""
    return number_on


@pytest.fixture
def played():
    """Return the time of each frame of a file, and the number that it shows."""

    def played(path):
        with av.open(str(path)) as video:
            frames = [
                (frame.time, number_on(frame.to_ndarray(format="rgb24")))
                for frame in video.decode(video=0)
            ]
        times, numbers = np.array(frames).T
        return times - times[0], numbers.astype(int)

    return played
