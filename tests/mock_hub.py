"""As much of the Hugging Face Hub as its client needs to download a model, on the loopback."""

import hashlib
import json
import re
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

NAME = "maker/model"


def sha(content):
    return hashlib.sha1(content).hexdigest()


def commit(files):
    return sha(repr(files).encode())


class MockHub(ThreadingHTTPServer):
    """Serves one model, `NAME`, and notes each request."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.refs = {}  # A branch or pull request → its files' names → their bytes.
        self.offers, self.requests, self.broken = [], [], set()

    def offer(self, files, author="SFconvertbot"):
        """Open a pull request that adds files to the main branch."""
        number = len(self.offers) + 1
        self.refs[f"refs/pr/{number}"] = self.refs["main"] | files
        offer = {"num": number, "author": {"name": author}, "status": "open", "isPullRequest": True}
        offer |= {"title": "Adding `safetensors` variant of this model"}
        offer |= {"createdAt": "2024-01-01T00:00:00.000Z", "repo": {"name": NAME, "type": "model"}}
        self.offers.insert(0, offer)

    def answer(self, path):
        """The status, headers and body for a path."""
        trees = self.refs | {commit(files): files for files in self.refs.values()}
        if path == f"/api/models/{NAME}/discussions":
            return 200, {}, {"discussions": self.offers, "count": len(self.offers), "start": 0}
        if found := re.fullmatch(f"/api/models/{NAME}(?:/revision/(.+))?", path):
            return 200, {}, {"id": NAME, "sha": commit(trees[found[1] or "main"])}
        if found := re.fullmatch(f"/api/models/{NAME}/tree/(.+)", path):
            listing = [
                {"type": "file", "path": name, "size": len(content), "oid": sha(content)}
                for name, content in trees[found[1]].items()
            ]
            return 200, {}, listing
        if found := re.fullmatch(f"/{NAME}/resolve/(\\w+)/(.+)", path):
            if found[2] in self.broken:
                return 403, {}, b""
            content = trees[found[1]][found[2]]
            return 200, {"X-Repo-Commit": found[1], "ETag": sha(content)}, content
        return 404, {"X-Error-Code": "RepoNotFound"}, b""


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        path = unquote(urlsplit(self.path).path)
        self.server.requests.append(path)
        status, headers, body = self.server.answer(path)
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(body)}).items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    do_HEAD = do_GET

    def log_message(self, *_):
        pass
