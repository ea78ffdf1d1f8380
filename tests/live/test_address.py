"""What a URL opens, and what is shown of it."""

import traceback
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import unmurk
from unmurk.media.address import Address, is_live, safe_name


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("rtsp://admin:SECRET@cam:554/h264/ch1", "rtsp://cam:554/h264/ch1"),
        (" RTSP://SECRET@[::1]/a\n", "rtsp://[::1]/a"),
        ("rtsp://me@example.org:SECRET@cam/a", "rtsp://cam/a"),
        ("rtsp://admin:a/b?c#SECRET@cam/a", "rtsp://cam/a"),
        ("rtsp://admin:1/SECRET@cam/a", "rtsp://***"),
        ("rtsp://admin:SECRET", "rtsp://***"),
        ("rtsp://cam/live?channel=2&subtype=0", "rtsp://cam/live?channel=2&subtype=0"),
        (
            "http://cam/v.cgi?channel=2&loginpas=a&SECRET",
            "http://cam/v.cgi?channel=2&***",
        ),
        ("http://cam/v?SECRET", "http://cam/v?***"),
        ("rtsp://cam/user=admin_password=SECRET_channel=1.sdp", "rtsp://cam/***"),
        ("http://cam/v;jsessionid=SECRET", "http://cam/***"),
        ("rtsps://cam:7441/SECRET0123456789", "rtsps://cam:7441/***"),
        ("rtmp://host/live/SECRET", "rtmp://host/live/***"),
        ("admin:SECRET@cam/a", "cam/a"),
        ("rtsp//admin:SECRET@cam/a", "rtsp://cam/a"),
        ("rtsp;/admin:SECRET@cam/a", "rtsp://cam/a"),
        ("10.0.0.2:88/v.cgi?usr=admin&pwd=SECRET", "10.0.0.2:88/v.cgi?***"),
        ("rtsp/gate@2x.mp4", "rtsp/gate@2x.mp4"),
        ("clips/fog?.mp4", "clips/fog?.mp4"),
        ("udp://@239.0.0.1:5000", "udp://239.0.0.1:5000"),
        ("C:\\clips\\me@home.mp4", "C:\\clips\\me@home.mp4"),
        ("take1:a.mp4", "take1:a.mp4"),
    ],
)
def test_only_what_is_harmless_is_shown(url, shown):
    assert safe_name(url) == shown


@settings(max_examples=500)
@given(st.lists(st.text("@:/?#&=[]\\% \n1aé", max_size=4), min_size=3, max_size=3))
def test_any_password_reaches_the_named_host_or_none_and_is_never_shown(odd):
    password = f"{odd[0]}QQ{odd[1]}ZZ{odd[2]}"
    url = f"rtsp://admin:{password}@cam.local:554/live"
    try:
        address = Address.of(url)
    except unmurk.UnmurkError as error:
        said = str(error)
        assert "write every other @ as %40" in said
    else:
        said, parts = repr(address), urlsplit(address.location)
        assert (parts.hostname, parts.port, parts.path) == ("cam.local", 554, "/live")
        assert unquote(parts.password) == unquote(password)
    said += safe_name(str(Path(url)))
    assert "QQ" not in said
    assert "ZZ" not in said


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("clip.mp4", "neither a camera"),
        ("file:///clip.mp4", "cannot open file addresses"),
        ("concat://a.ts|b.ts", "cannot open concat addresses"),
        ("rtsp://", "host or its port"),
        ("rtsp://cam:port/a", "host or its port"),
    ],
)
def test_what_is_not_a_stream_is_refused(source, cause):
    with pytest.raises(unmurk.UnmurkError, match=cause):
        Address.of(source)


def test_a_traceback_that_shows_variables_shows_no_password():
    with pytest.raises(unmurk.UnmurkError) as caught:
        unmurk.LiveVideo("rtps://admin:QQ@cam/a")
    report = traceback.TracebackException(
        caught.type, caught.value, caught.tb.tb_next, capture_locals=True
    )
    assert "QQ" not in "".join(report.format())


def test_cameras_and_urls_are_told_from_files():
    assert all(map(is_live, [0, "camera:0", "/dev/video2", "rtsp://cam", "rtps://cam"]))
    assert not any(map(is_live, ["a.mp4", "-", "take1:a.mp4", Path("camera:0")]))
