"""The outside world with an API that wants a token, behind a private authority. See `service.mjs`."""

import json
import secrets
import ssl
import subprocess
import sys
from pathlib import Path

from world import PUBLIC, World

sys.path.append(str(Path(__file__).parents[1]))
from shipping.certificates import issue, sign_own  # noqa: E402

GRANT = "secret:TOKEN@api.site.test"
API = "https://api.site.test"
CURL = 'curl -sS -H "Authorization: Bearer $TOKEN"'


class SecureWorld(World):
    def setUp(self):
        super().setUp()
        self.token = f"real-{secrets.token_hex(12)}"
        issue(self.root, "api.site.test", "other.test")
        self.env |= {"TOKEN": self.token, "SSL_CERT_FILE": str(self.root / "authority.pem")}
        self.resolver.zone["api.site.test"] = PUBLIC
        (self.root / "requests").touch()
        self.start("node", Path(__file__).with_name("service.mjs"), self.root, self.token)

    def serve_with_own_certificate(self, port, handler):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(sign_own(self.root, "api.site.test"))
        server = self.tcp(port, handler)
        server.socket = context.wrap_socket(server.socket, server_side=True)
        self.serve(server)

    def start(self, *command):
        server = self.enterContext(subprocess.Popen(command, stdout=subprocess.PIPE, text=True))
        self.addCleanup(server.kill)
        self.assertEqual(server.stdout.readline(), "listening\n")

    def configure(self, text):
        file = self.root / "home/.config/stockade/config.toml"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)

    def write(self, name, text):
        (self.root / name).parent.mkdir(parents=True, exist_ok=True)
        (self.root / name).write_text(text)

    def requests(self):
        return [json.loads(line) for line in (self.root / "requests").read_text().splitlines()]

    def requests_with_token(self):
        return [request for request in self.requests() if self.token in json.dumps(request)]
