"""What a job can and cannot reach."""

import hashlib
import os
import signal
import socket
import urllib.request

from world import FAILING, PRIVATE, PUBLIC, SILENT, Proxy, World

REACHED = f"reached {PUBLIC}\n"

JAVA = """class Get {
    public static void main(String[] arguments) throws Exception {
        java.net.URI.create("WHERE").toURL().openStream().transferTo(System.out);
    }
}"""

CLIENTS = [
    "curl -sS WHERE",
    "node -e \"fetch('WHERE').then(reply => reply.text()).then(text => process.stdout.write(text))\"",
    "python3 -c \"import urllib.request as r; print(r.urlopen('WHERE').read().decode(), end='')\"",
    f"echo '{JAVA}' >/tmp/Get.java; java /tmp/Get.java",
]


LOOK_UP = """python3 -c '
import socket
try: socket.getaddrinfo("www.site.test", 80)
except OSError as error:
    print({socket.EAI_AGAIN: "try again", socket.EAI_NONAME: "no such name"}[error.errno])
'"""


class Gate(World):
    def test_every_client_reaches_an_allowed_name_and_no_other(self):
        for client in CLIENTS:
            with self.subTest(client):
                allowed, other = (
                    client.replace("WHERE", f"http://{n}/") for n in ["www.site.test", "other.test"]
                )
                self.assertEqual(self.output(allowed, "net:www.site.test"), REACHED)
                self.assertEqual(self.exec(other, "net:www.site.test")["denied"], ["net:other.test"])
        self.assertEqual(set(self.resolver.log), {"www.site.test"})

    def test_with_no_permission_a_name_is_refused_and_its_permission_fixes_it(self):
        for url, permission in [
            ("listed.test", "net:listed.test"),
            ("other.test:8080", "net:other.test:8080"),
        ]:
            result = self.exec(f"curl -sS http://{url}/ || true")
            self.assertEqual((result["denied"], self.resolver.log), ([permission], []))
            self.assertEqual(self.output(f"curl -sS http://{url}/", permission), REACHED)

    def test_another_port_of_an_allowed_name_is_named(self):
        result = self.exec("curl -s www.site.test:8080", "net:www.site.test")
        self.assertEqual((result["denied"], self.web[1].log), (["net:www.site.test:8080"], []))

    def test_a_denial_belongs_to_the_job_that_met_it(self):
        bystander = self.exec("read", background=True)["job_id"]
        self.exec("getent hosts other.test")
        self.assertNotIn("denied", self.call("write_stdin", job_id=bystander, eof=True))

    def test_a_wildcard_leads_to_no_private_address_and_an_exact_name_does(self):
        self.assertEqual(self.output("curl -sS www.site.test", "net:*.site.test"), REACHED)
        for name, address in [("inner.site.test", PRIVATE), ("registry.test", "127.0.0.1")]:
            result = self.exec(f"curl -sS {name}", "net:*")
            self.assertEqual((result["status"], result["denied"]), ("failed", [f"net:{name}"]))
            self.assertEqual(self.output(f"curl -sS {name}", f"net:{name}"), f"reached {address}\n")

    def test_repeating_allow_denied_lets_a_job_reach_each_host_and_port_in_turn(self):
        (self.root / "workspace/install").write_text("curl -s www.site.test && curl -s other.test:8080")
        for saved in ["net:www.site.test", "net:other.test", "net:other.test:8080"]:
            self.assertEqual(self.exec("sh install")["status"], "failed")
            self.assertIn(f"Saved {saved}, for the workspace", self.stockade("allow", "--denied"))
        self.assertEqual(self.output("sh install"), REACHED * 2)

    def test_allow_denied_with_a_command_saves_each_host_and_port_at_one_go(self):
        install = "curl -s www.site.test >/dev/null && curl -s other.test:8080"
        self.assertEqual(self.stockade("allow", "--denied", "-c", install), REACHED)
        self.assertEqual(self.output(install), REACHED)

    def test_a_name_that_a_saved_wildcard_does_not_lead_to_can_still_be_asked_for(self):
        self.stockade("allow", "net:*.site.test")
        for name, statuses in [
            ("www.site.test", ["completed", "completed"]),
            ("inner.site.test", ["failed", "pending_approval"]),
        ]:
            request = {"permissions": [f"net:{name}"], "justification": "to fetch"}
            self.assertEqual([self.exec(f"curl -sS {name}", **request)["status"] for _ in statuses], statuses)

    def test_the_address_that_was_checked_is_the_one_dialled(self):
        script = (
            "address=$(getent ahostsv4 www.site.test | head -1); echo ready; read; curl -sS ${address%% *}"
        )
        job = self.exec(script, "net:*", background=True, wait_for="ready")["job_id"]
        self.resolver.zone["www.site.test"] = PRIVATE
        self.assertEqual(self.call("write_stdin", job_id=job, eof=True)["stdout"], REACHED)

    def test_deny_wins(self):
        (self.root / "workspace/stockade.toml").write_text("deny = ['net:other.test']")
        self.assertEqual(self.exec("curl -sS other.test", "net:*")["status"], "failed")
        self.assertEqual(self.resolver.log, [])

    def test_an_address_needs_a_permission_of_its_own(self):
        result = self.exec(f"cat </dev/tcp/{PUBLIC}/80", "net:*")
        self.assertIn("net:ADDRESS", result["likely_denied"])
        self.assertEqual(self.output(f"curl -sS {PUBLIC}:8080", f"net:{PUBLIC}:8080"), REACHED)

    def test_localhost_reaches_one_host_port_until_the_permission_goes(self):
        fetch = "curl -sS localhost:8080"
        self.assertEqual(self.output(fetch, "net:localhost:8080"), "reached 127.0.0.1\n")
        self.assertEqual(self.exec("curl -sS localhost:80", "net:localhost:8080")["status"], "failed")
        self.assertEqual(self.exec(fetch)["denied"], ["net:localhost:8080"])

    def test_a_published_port_outlives_other_jobs_and_the_keeper(self):
        (self.root / "workspace/index.html").write_text("served")
        server = self.exec("python3 -m http.server 3000 -b 127.0.0.1", "port:3000", wait_for_port=3000)
        self.output("true", "port:3000")
        os.kill(self.keepers()[0], signal.SIGKILL)
        self.assertEqual(self.output("curl -sS www.site.test", "net:www.site.test"), REACHED)
        self.assertEqual(urllib.request.urlopen("http://127.0.0.1:3000").read(), b"served")
        self.assertRaises(ConnectionRefusedError, socket.create_connection, (PUBLIC, 3000))

        self.call("stop_command", job_id=server["job_id"])
        self.assertRaises(ConnectionRefusedError, socket.create_connection, ("127.0.0.1", 3000))

    def test_what_fails_outside_the_sandbox_is_said_to(self):
        self.assertIn("port:8080 is not published", self.exec("true", "port:8080")["text"])
        result = self.exec("curl -sS www.site.test:81", "net:www.site.test:81")
        self.assertIn("the host could not connect", result["text"])
        self.assertNotIn("denied", result)

    def test_a_lookup_that_fails_for_now_is_not_called_no_such_name(self):
        self.resolver.zone["www.site.test"] = FAILING
        result = self.exec(LOOK_UP, "net:www.site.test")
        self.assertEqual((result["stdout"], result.get("denied")), ("try again\n", None))
        self.assertRegex(result["text"], "The sandbox allows www.site.test, but .*Temporary failure")

        del self.resolver.zone["www.site.test"]
        result = self.exec(LOOK_UP, "net:www.site.test")
        self.assertEqual((result["stdout"], result.get("denied")), ("no such name\n", None))
        self.assertNotIn("The sandbox allows", result["text"])

    def test_a_resolver_that_outlasts_the_clients_patience_is_named(self):
        self.resolver.zone["www.site.test"] = SILENT
        result = self.exec(f"RES_OPTIONS='timeout:2 attempts:1' {LOOK_UP}", "net:www.site.test")
        self.assertEqual((result["stdout"], result.get("denied")), ("try again\n", None))
        self.assertIn("The sandbox allows www.site.test, but the host's resolver", result["text"])

    def test_a_name_whose_port_is_taken_in_the_session_still_exists(self):
        self.exec("python3 -m http.server 3000", wait_for_port=3000)
        result = self.exec(LOOK_UP, "net:www.site.test:3000")
        self.assertEqual(result["stdout"], "try again\n")
        self.assertIn("net:www.site.test:3000 is not in effect", result["text"])

    def test_a_failed_lookup_of_the_proxy_is_reported_as_it_was(self):
        self.resolver.zone["proxy.test"] = FAILING
        self.env["http_proxy"] = "http://proxy.test:3128"
        result = self.exec("curl -s www.site.test", "net:www.site.test")
        self.assertRegex(result["text"], "the proxy is unreachable: .*Temporary failure")

    def test_large_and_parallel_downloads_arrive_whole(self):
        data = os.urandom(8 << 20)
        (self.root / "site/data").write_bytes(data)
        script = "for n in {1..20}; do curl -sS www.site.test/data | sha256sum & done | uniq -c"
        self.assertEqual(self.output(script, "net:*").split()[:2], ["20", hashlib.sha256(data).hexdigest()])

    def test_the_gate_goes_through_the_hosts_proxy(self):
        proxy = self.serve(self.tcp(3128, Proxy))
        url = "http://me:p%40ss@127.0.0.1:3128"
        self.env |= {"http_proxy": url, "HTTPS_PROXY": url, "no_proxy": ".site.test"}
        script = "curl -sS http://unknown.test:443/ http://unknown.test/path www.site.test"
        script += "; env | sed -n /3128/p"
        self.assertEqual(self.output(script, "net:*"), "proxied\nproxied\n" + REACHED)

        requests = [head[0] for head in proxy.log]
        self.assertEqual(requests[0], "CONNECT unknown.test:443 HTTP/1.1")
        self.assertEqual(requests[-1], "GET http://unknown.test/path HTTP/1.1")
        self.assertTrue(all("Proxy-Authorization: Basic bWU6cEBzcw==" in head for head in proxy.log))
        self.assertEqual(self.exec("curl -sS intranet", "net:*")["status"], "failed")
        self.assertEqual(len(proxy.log), len(requests))

    def test_a_name_that_the_host_fails_to_look_up_is_left_to_the_proxy(self):
        self.serve(self.tcp(3128, Proxy))
        self.env["http_proxy"] = "http://127.0.0.1:3128"
        self.resolver.zone["www.site.test"] = FAILING
        result = self.exec("curl -sS www.site.test", "net:www.site.test")
        self.assertEqual(result["stdout"], "proxied\n")
        self.assertNotIn("The sandbox allows", result["text"])

    def test_a_range_in_no_proxy_covers_an_address_and_not_a_name_that_leads_there(self):
        self.serve(self.tcp(3128, Proxy))
        self.env |= {"http_proxy": "http://127.0.0.1:3128", "no_proxy": "203.0.113.0/24"}
        hosts = [PUBLIC, PRIVATE, "www.site.test"]
        output = self.output(f"curl -sS {' '.join(hosts)}", *(f"net:{host}" for host in hosts))
        self.assertEqual(output, REACHED + "proxied\nproxied\n")
