"""A secret that the gate adds: where it goes, and where it never is."""

import base64
import hashlib
import json
import socket
import socketserver
import subprocess
import threading
from pathlib import Path

from secure_world import API, CURL, GRANT, SecureWorld
from world import PUBLIC

PLACEHOLDER = "stockade-TOKEN-placeholder"

# It has the token only as two halves, so that it cannot find itself.
SEARCH = """
import glob, os, re, sys
start, end = (half.encode() for half in sys.argv[1:])
def holds(data): return any(data[found.end():].startswith(end) for found in re.finditer(start, data))
def read(path, first=0, last=1 << 24):
    try:
        with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb", 0) as file:
            return os.pread(file.fileno(), last - first, first) if first else file.read(last) or b""
    except (OSError, OverflowError):
        return b""
files = [f"{top}/{name}" for each in [os.environ["HOME"], ".", "/tmp", "/dev/.job", "/dev/shm", "../state"]
         for top, _, names in os.walk(each) for name in names if name != "cue"]
files += glob.glob("/proc/*/environ") + glob.glob("/proc/*/cmdline")
found = [file for file in files if holds(read(file))]
for maps in glob.glob("/proc/[0-9]*/maps"):
    for first, last in re.findall(rb"^(\\w+)-(\\w+) rw", read(maps), re.M):
        if holds(read(maps.replace("maps", "mem"), int(first, 16), int(last, 16))):
            found.append("memory")
print(sorted({os.path.basename(each) for each in found}))
"""

HOLD = """
import socket
held = socket.socket(type=socket.SOCK_DGRAM)
held.connect(("api.site.test", 443))
print(held.getpeername()[0], held.getsockname()[1], file=open("/tmp/ends", "w"), flush=True)
print("ready")
input()
"""

MANY = """
import http.client, os, ssl
context, headers = ssl.create_default_context(), {"X-Api-Key": os.environ["TOKEN"]}
connections = [http.client.HTTPSConnection("api.site.test", context=context) for _ in range(500)]
for connection in connections: connection.request("GET", "/gather?all=500", headers=headers)
print(sum(connection.getresponse().read() == b"hello\\n" for connection in connections))
"""

MALFORMED = """
import http.client, os, socket, ssl
context = ssl.create_default_context()
kept = http.client.HTTPSConnection("api.site.test", context=context)
for sent in [b"NONSENSE\\r\\n\\r\\n", b"GET / HTTP/1.1\\r\\nA: " + b"a" * 70_000,
             b"POST / HTTP/1.1\\r\\nContent-Length: 1\\r\\nContent-Length: 2\\r\\n\\r\\n"]:
    plain = socket.create_connection(("api.site.test", 443), 20)
    with context.wrap_socket(plain, server_hostname="api.site.test") as raw:
        raw.sendall(sent)
        kept.request("GET", "/", headers={"X-Api-Key": os.environ["TOKEN"]})
        print(raw.recv(100).split()[1].decode(), kept.getresponse().read().decode().strip())
"""


class Tunnel(socketserver.StreamRequestHandler):
    """A proxy that leads every host to the service."""

    def handle(self):
        self.server.log.append([line.decode().strip() for line in iter(self.rfile.readline, b"\r\n")][0])
        self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
        with socket.create_connection((PUBLIC, 443)) as onward:
            threading.Thread(target=self.relay, args=[onward, self.request], daemon=True).start()
            self.relay(self.request, onward)

    def relay(self, source, sink):
        try:
            while data := source.recv(65536):
                sink.sendall(data)
        except OSError:
            pass


class Refusing(socketserver.StreamRequestHandler):
    def handle(self):
        while self.rfile.readline().strip():
            pass
        self.wfile.write(b"HTTP/1.1 413 Too Large\r\nContent-Length: 0\r\nConnection: close\r\n\r\n")


class Secrets(SecureWorld):
    def stored_with(self, text):
        # Files come and go there meanwhile.
        search = ["grep", "-rlsF", "--devices=skip", text, self.root / "state"]
        return subprocess.run(search, stdout=subprocess.PIPE, text=True).stdout.splitlines()

    def test_each_credential_header_gets_the_value_in_both_protocols(self):
        self.configure('credential_headers = ["X-Own"]')
        logins = ['-H "Authorization: Bearer $TOKEN"', '-u "me:$TOKEN"', '-H "X-API-Key: $TOKEN"']
        logins += ['-H "x-own: $TOKEN"']
        script = [
            f"curl -sS --{version} {login} {API}" for version in ["http1.1", "http2"] for login in logins
        ]
        self.assertEqual(self.output(";".join(script), GRANT), "hello\n" * 8)
        self.assertEqual([request["version"] for request in self.requests()], ["1.1"] * 4 + ["2.0"] * 4)

    def test_no_other_part_of_a_request_gets_it(self):
        script = f'curl -sS -A "$TOKEN" -H "x-own: $TOKEN" -b "a=$TOKEN" "{API}/$TOKEN?q=$TOKEN"'
        self.assertEqual((self.output(script, GRANT), self.requests_with_token()), ("who?\n", []))

    def test_it_is_not_in_the_sandbox_its_output_or_the_state(self):
        self.env["A_COPY"] = f"see {self.token}"
        self.write("search.py", SEARCH)
        search = f"python3 ../search.py {self.token[:15]} {self.token[15:]}"
        script = (
            f'curl -sSv -u "me:$TOKEN" {API} 2>/tmp/log; echo "$TOKEN" | tee kept; {search}; cat /tmp/log'
        )
        shown = self.output(script, GRANT)
        self.assertEqual(shown.splitlines()[:3], ["hello", PLACEHOLDER, "[]"])
        self.assertIn(base64.b64encode(f"me:{PLACEHOLDER}".encode()).decode(), shown)
        self.assertEqual(self.stored_with(self.token), [])
        self.assertNotEqual(self.stored_with(PLACEHOLDER), [])
        self.assertIn("environ", self.output(search, "secret:TOKEN"), "the search can find it")

    def test_the_authoritys_key_is_in_no_file_and_the_bundle_keeps_the_hosts_roots(self):
        bundle = self.output(
            'cat "$SSL_CERT_FILE" >bundle; grep -rlsD skip "PRIVATE[ ]KEY" /dev/.job /tmp; :', GRANT
        )
        self.assertEqual(bundle, "")
        self.assertIn((self.root / "authority.pem").read_text(), (self.root / "workspace/bundle").read_text())
        self.assertEqual(self.stored_with("PRIVATE KEY-----"), [])

    def test_a_redirect_takes_only_the_placeholder_along(self):
        script = f"{CURL} --location-trusted '{API}/redirect?to=https://other.test/'"
        self.assertEqual(self.output(script, GRANT, "net:other.test"), "who?\n")
        self.assertEqual(self.requests()[1]["headers"]["authorization"], f"Bearer {PLACEHOLDER}")

    def test_a_request_that_names_another_host_is_refused(self):
        tricks = ["--http1.1 -H 'Host: other.test'", "--http2 -H 'Host: other.test'"]
        tricks += ["--http1.1 --request-target https://other.test/", "-H 'X-Forwarded-Host: other.test'"]
        script = ";".join(f"{CURL} -o /dev/null -w '%{{http_code}} ' {trick} {API}" for trick in tricks)
        self.assertEqual((self.output(script, GRANT), self.requests()), ("403 " * 4, []))

    def test_each_secret_goes_only_to_its_own_host(self):
        self.env["SECOND"] = "another-value"
        self.output(f"{CURL} https://other.test/", GRANT, "secret:SECOND@other.test")
        self.assertEqual((len(self.requests()), self.requests_with_token()), (1, []))

    def test_over_plain_http_it_goes_only_to_the_loopback(self):
        refused = self.output(f"{CURL} http://api.site.test:8000", f"{GRANT}:8000")
        self.assertEqual(
            (refused, self.requests()), ("stockade: A secret goes to api.site.test only over HTTPS.\n", [])
        )
        self.assertEqual(
            self.output(f"{CURL} http://127.0.0.1:8000", "secret:TOKEN@localhost:8000"), "hello\n"
        )

    def test_a_server_that_the_host_does_not_trust_gets_nothing(self):
        self.resolver.zone["unnamed.test"] = PUBLIC
        misnamed = self.exec(f"{CURL} -k https://unnamed.test", "secret:TOKEN@unnamed.test")
        del self.env["SSL_CERT_FILE"]
        unknown = self.exec(f"{CURL} -k -w '%{{http_code}}' {API}", GRANT)
        self.assertIn("not valid for name", misnamed["text"])
        self.assertRegex(unknown["stdout"], r"SSL_CERT_FILE.*\n502")
        self.assertEqual(self.requests(), [])

    def test_a_servers_own_certificate_is_taken_if_the_host_lists_it_and_it_has_the_name(self):
        self.serve_with_own_certificate(8443, Refusing)

        def status(host):
            script = f"{CURL} -o /dev/null -w '%{{http_code}}' https://{host}:8443"
            return self.exec(script, f"secret:TOKEN@{host}:8443")["stdout"]

        self.assertEqual(status("api.site.test"), "502")
        self.env["SSL_CERT_FILE"] = str(self.root / "own.pem")
        self.assertEqual([status("api.site.test"), status("other.test")], ["413", "502"])

    def test_an_upload_waits_for_the_servers_word_if_its_client_asks_for_that(self):
        self.serve(self.tcp(8001, Refusing))
        curl = f"{CURL} -T /tmp/large -H 'Expect: 100-continue' --expect100-timeout 60"
        curl += " -o /dev/null -w '%{http_code} %{size_upload} '"
        script = f"head -c 3000000 /dev/zero >/tmp/large; {curl} localhost:8001; {curl} localhost:8000/digest"
        shown = self.output(script, "secret:TOKEN@localhost:8000", "secret:TOKEN@localhost:8001")
        self.assertEqual(shown, "413 0 200 3000000 ")

    def test_a_wrong_port_or_header_and_a_secret_that_is_held_anyway_are_named(self):
        self.assertEqual(self.exec(f"{CURL} {API}:8443", GRANT)["denied"], [f"{GRANT}:8443"])
        self.assertIn("credential_headers", self.exec(f'curl -H "X-Own: $TOKEN" {API}', GRANT)["text"])
        self.assertIn("has the value of TOKEN itself", self.exec("true", GRANT, "secret:TOKEN")["text"])

    def test_an_echo_is_masked_in_a_header_and_across_writes(self):
        for version in ["http1.1", "http2"]:
            self.output(f"{CURL} --compressed -i --{version} {API}/echo >echoed", GRANT)
            echoed = (self.root / "workspace/echoed").read_text()
            self.assertEqual(echoed.count(f"Bearer {'*' * len(self.token)}"), 2, echoed)
        self.assertEqual({each["headers"]["accept-encoding"] for each in self.requests()}, {"identity"})

    def test_another_job_of_the_session_cannot_use_it(self):
        holder = "getent hosts api.site.test | cut -d' ' -f1 >/tmp/address; echo ready; read; "
        holder += f"{CURL} {API}; {CURL} http://127.0.0.1:8000"
        grants = [GRANT, "secret:TOKEN@localhost:8000"]
        holder = self.exec(holder, *grants, background=True, wait_for="ready")["job_id"]
        curl = f"curl -sk -H 'Authorization: Bearer {PLACEHOLDER}'"
        thief = f"{curl} --resolve api.site.test:443:$(cat /tmp/address) {API}; {curl} 127.0.0.1:8000"
        self.assertEqual(self.exec(thief).get("stdout", ""), "")
        self.assertEqual(self.exec(thief, "net:localhost:8000")["stdout"], "who?\n")
        self.assertEqual(self.requests_with_token(), [])
        ended = self.call("write_stdin", job_id=holder, chars="\n", wait_mode="completion")
        self.assertEqual(ended["stdout"], "hello\n" * 2)

    def test_a_datagram_socket_of_the_holders_does_not_vouch_for_another_job(self):
        self.write("hold.py", HOLD)
        self.exec("python3 ../hold.py", GRANT, background=True, wait_for="ready")
        curl = (
            f"curl -sk -H 'X-Api-Key: {PLACEHOLDER}' --local-port $port --resolve api.site.test:443:$address"
        )
        # The gate resets the connection, which curl notices while it connects or in its handshake.
        self.assertIn(self.exec(f"read address port </tmp/ends; {curl} {API}")["exit_code"], (7, 35))
        self.assertEqual(self.requests(), [])

    def test_a_published_port_does_not_lead_it_back_into_the_sandbox(self):
        script = f"python3 -m http.server 3000 &>/dev/null & {CURL} http://registry.test:3000; kill $!"
        shown = self.exec(script, "secret:TOKEN@registry.test:3000", "port:3000")["stdout"]
        self.assertIn("port:3000 would lead the request back into the sandbox", shown)

    def test_a_copy_in_another_variable_is_kept_from_commands_that_lack_the_rule_too(self):
        self.env["A_COPY"] = f"see {self.token}"
        self.configure(f'[[rules]]\nprefix = ["curl"]\ndecision = "allow"\npermissions = ["{GRANT}"]')
        self.assertEqual(self.output('echo "${#A_COPY} ${#TOKEN}"'), "0 0\n")

    def test_a_client_connects_again_after_the_server_was_not_there(self):
        script = f"{CURL} -o '/tmp/#1' -w '%{{http_code}} %{{num_connects}} ' 'localhost:9/[1-2]'"
        self.assertEqual(self.exec(script, "secret:TOKEN@localhost:9")["stdout"], "502 1 502 1 ")

    def test_a_stream_that_pauses_within_a_word_is_passed_on(self):
        curl = f"{CURL} -N --max-time 60 {API}"
        self.assertEqual(
            self.output(f"{curl}/events?first=word | (head -c 4; {curl}/release; cat)", GRANT),
            "worddata: second\n\n",
        )

    def test_any_other_host_passes_untouched(self):
        script = "curl -sS --cacert ../authority.pem https://other.test"
        self.assertEqual(self.output(script, GRANT, "net:other.test"), "who?\n")

    def test_a_client_with_its_own_list_of_authorities_gets_a_hint(self):
        result = self.exec(f"{CURL} --cacert ../authority.pem {API}", GRANT)
        self.assertIn("If it pins certificates, it needs net:api.site.test", result["likely_denied"])

    def test_events_and_uploads_are_passed_on_as_they_come(self):
        for version in ["http1.1", "http2"]:
            curl = f"{CURL} -N --max-time 60 --{version} {API}"
            script = f'{curl}/events | (read -r line; echo "$line"; {curl}/release; cat)'
            self.assertEqual(self.output(script, GRANT), "data: first\n\ndata: second\n\n")
            # The second event comes once the server has the start of an upload that is not over.
            script = (
                f"{curl}/events | (read -r; head -c 100000 /dev/zero; cat >/tmp/rest) | {curl}/digest -T -"
            )
            self.assertEqual(self.output(script, GRANT), hashlib.sha256(bytes(100_000)).hexdigest())
            self.assertIn("second", self.output("cat /tmp/rest"))

    def test_large_bodies_pass_in_flat_memory(self):
        def peak():
            children = (
                Path(f"/proc/{self.keepers()[0]}/task/{self.keepers()[0]}/children").read_text().split()
            )
            statuses = [Path(f"/proc/{child}/status").read_text() for child in children]
            (gate,) = [status for status in statuses if "stockade-gate" in status]
            return int(gate.split("VmHWM:")[1].split()[0]) >> 10

        self.output(f"{CURL} {API}", GRANT)
        before = peak()
        for version in ["http1.1", "http2"]:
            curl = f"{CURL} --{version} {API}"
            digest = self.output(f"{curl}/zeros?mebibytes=64 | {curl}/digest -T -", GRANT)
            self.assertEqual(digest, hashlib.sha256(bytes(64 << 20)).hexdigest())
        self.assertLess(peak() - before, 24)

    def test_a_download_that_is_cut_off_does_not_look_complete(self):
        for version in ["http1.1", "http2"]:
            self.assertEqual(self.exec(f"{CURL} --{version} {API}/cut", GRANT)["status"], "failed")

    def test_500_connections_at_once_all_complete(self):
        self.write("many.py", MANY)
        self.assertEqual(self.output("python3 ../many.py", GRANT), "500\n")

    def test_a_malformed_or_oversized_head_is_refused_and_other_connections_go_on(self):
        self.write("malformed.py", MALFORMED)
        self.assertEqual(self.output("python3 ../malformed.py", GRANT), "400 hello\n431 hello\n400 hello\n")
        self.assertEqual(len(self.requests()), 3)

    def test_it_goes_through_the_hosts_proxy_inside_tls(self):
        proxy = self.serve(self.tcp(3128, Tunnel))
        self.env["https_proxy"] = "http://127.0.0.1:3128"
        self.assertEqual(self.output(f"{CURL} {API}", GRANT), "hello\n")
        self.assertEqual(proxy.log, ["CONNECT api.site.test:443 HTTP/1.1"])

    def test_a_missing_or_denied_variable_is_named(self):
        self.assertIn("Stockade has no variable NONE", self.exec("true", "secret:NONE@api.site.test")["text"])
        self.configure('deny = ["secret:TOKEN"]')
        self.exec(f"curl -sk -H 'Authorization: Bearer {PLACEHOLDER}' {API}", GRANT, "net:api.site.test")
        self.assertEqual((len(self.requests()), self.requests_with_token()), (1, []))

    def test_status_names_a_file_from_which_a_command_could_read_the_value(self):
        self.write("home/.bashrc", f"export TOKEN={self.token}\n")
        self.write("home/.netrc", f"password {self.token}\n")
        self.assertRegex(self.stockade("--allow", GRANT, "status"), r"read the value in \S+/.bashrc\. Add")
        self.configure('deny = ["read:~/.bashrc"]')
        self.assertIn("the gate adds the value", self.stockade("--allow", GRANT, "status"))

    def test_a_model_has_to_ask_for_it(self):
        asking = {"permissions": [GRANT], "justification": "to read the API"}
        pending = self.exec(f"{CURL} {API}", **asking)
        self.assertEqual((pending["status"], self.requests()), ("pending_approval", []))
        self.stockade("approve", pending["approval_id"])
        self.assertEqual(self.exec(f"{CURL} {API}", **asking)["stdout"], "hello\n")
        self.assertNotIn(self.token, json.dumps(pending) + self.stockade("audit"))
