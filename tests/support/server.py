"""A web server on loopback that can misbehave in the ways real ones do."""

import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append((self.path, self.headers))
        answer = self.server.routes.get(self.path)
        if answer is None:
            self.send_error(404)
        elif callable(answer):
            answer(self)
        else:
            self.send_file(answer)

    do_POST = do_GET

    def send_file(self, data, *, ranges=True, stop_after=None, content_type="application/octet-stream"):
        start = int(self.headers["Range"][6:-1]) if ranges and "Range" in self.headers else 0
        self.send_response(206 if start else 200)
        if start:
            self.send_header("Content-Range", f"bytes {start}-{len(data) - 1}/{len(data)}")
        self.send_header("Content-Length", len(data) - start)
        self.send_header("Content-Type", content_type)
        self.end_headers()
        self.wfile.write(data[start:][:stop_after])

    def log_message(self, *_):
        pass


@contextmanager
def serving(tls=None):
    """A server with `url`, `requests`, and `routes`: from a path to bytes, or to a function of the handler."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.routes, server.requests = {}, []
        server.url = f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}"
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        server.handle_error = lambda *_: None  # clients hang up on purpose
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
