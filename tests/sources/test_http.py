"""The commands' HTTP client, against servers on loopback."""

import socket
from contextlib import ExitStack, contextmanager
from threading import Thread

import pytest

from xds.sources import http


@contextmanager
def answering(reply):
    """Yields the server's URL, and a list that gets its one request."""

    def answer():
        with listener.accept()[0] as connection:
            requests.append(connection.recv(65536).decode())
            connection.sendall(reply)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        requests = []
        Thread(target=answer, daemon=True).start()
        yield f"http://127.0.0.1:{listener.getsockname()[1]}", requests


def test_a_refusal_is_a_reply_and_loopback_takes_no_proxy(monkeypatch):
    monkeypatch.setenv("http_proxy", "http://127.0.0.1:1")
    monkeypatch.setenv("no_proxy", "")
    refusal = b"HTTP/1.1 404 Not Found\r\nContent-Type: application/json\r\n\r\n{}"
    with answering(refusal) as (url, requests):
        reply = http.get(f"{url}/a", {"q": ["x+y&z", "é"]}, 30, "Bearer token")
    assert reply == http.Reply(404, "Not Found", True, b"{}")
    assert requests[0].startswith("GET /a?q=x%2By%26z&q=%C3%A9 ")
    assert "Authorization: Bearer token\r\n" in requests[0]


def test_credentials_do_not_follow_a_redirect_to_another_server():
    with ExitStack() as stack:
        other, requests = stack.enter_context(answering(b"HTTP/1.1 200 OK\r\n\r\n"))
        moved = f"HTTP/1.1 302 Found\r\nLocation: {other}\r\nContent-Length: 0\r\n\r\n"
        url, _ = stack.enter_context(answering(moved.encode()))
        assert http.get(url, {}, 30, "Bearer token").status == 200
    assert "token" not in requests[0]


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (b"\0\0\x18\4\0\0\0\0\0", "not answer in HTTP"),
        (b"HTTP/1.1 200 OK\r\n\r\n12345", "more than"),
    ],
)
def test_another_protocol_and_an_endless_body_are_named(reply, cause, monkeypatch):
    monkeypatch.setattr(http, "_MOST_BYTES", 4)
    with answering(reply) as (url, _), pytest.raises(http.NoReply, match=cause):
        http.get(url, {}, 30)


def test_a_silent_server_is_given_up():
    with (
        socket.create_server(("127.0.0.1", 0)) as silent,
        pytest.raises(http.NoReply, match="within"),
    ):
        http.get(f"http://127.0.0.1:{silent.getsockname()[1]}", {}, 0.1)
