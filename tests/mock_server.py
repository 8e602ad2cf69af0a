"""A chat-completions server on loopback that answers, and fails, as a test tells it to.

    with MockServer([error(429), DROP, "Paris"]) as server:
        ...  # server.url, server.requests

A script is a list, whose last step repeats, or a function of the request's body. A step is the
text of an answer, a `Response` (see `answer` and `error`), or one of the faults below.
"""

import contextlib
import json
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Response:
    status: int
    body: bytes
    headers: dict = field(default_factory=dict)


@dataclass
class Request:
    path: str
    headers: dict
    body: dict
    method: str = "POST"


def answer(content, finish_reason="stop", usage=(11, 7), **message):
    message = {"role": "assistant", "content": content, **message}
    body = {"choices": [{"index": 0, "message": message, "finish_reason": finish_reason}]}
    if usage:
        body["usage"] = {"prompt_tokens": usage[0], "completion_tokens": usage[1]}
    return Response(200, json.dumps(body).encode())


def error(status, message="Something went wrong", headers=None, **details):
    body = {"error": {"message": message, **details}}
    return Response(status, json.dumps(body).encode(), headers or {})


def cut_off(content):
    return answer(content, "length")


NULL_CONTENT = answer(None)


def DROP(handler):
    """Hangs up without a word."""
    handler.close_connection = True


def DROP_MIDWAY(handler):
    handler.wfile.write(b'HTTP/1.1 200 OK\r\nContent-Length: 1000\r\n\r\n{"choices"')
    handler.close_connection = True


def STALL(handler):
    handler.server.stopping.wait(120)
    handler.close_connection = True


def TRICKLE(handler):
    """Never silent for long, and never done."""
    handler.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: 100000\r\n\r\n")
    while not handler.server.stopping.wait(0.02):
        handler.wfile.write(b" ")
    handler.close_connection = True


class MockServer(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self, script):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.script, self.requests = script, []
        self.lock, self.stopping = threading.Lock(), threading.Event()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.005,), daemon=True).start()
        return self

    def __exit__(self, *raised):
        self.stopping.set()
        self.shutdown()
        self.server_close()

    def step_for(self, request):
        with self.lock:
            number = len(self.requests)
            self.requests.append(request)
        if callable(self.script):
            return self.script(request.body)
        return self.script[min(number, len(self.script) - 1)]


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with contextlib.suppress(ConnectionError):  # a client may give up
            super().handle()

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "null")
        step = self.server.step_for(Request(self.path, dict(self.headers), body, self.command))
        if callable(step):
            return step(self)
        response = answer(step) if isinstance(step, str) else step
        self.send_response(response.status)
        for name, value in {"Content-Length": len(response.body), **response.headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(response.body)

    do_GET = do_CONNECT = do_POST

    def log_message(self, *args):
        pass
