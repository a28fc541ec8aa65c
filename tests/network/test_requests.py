"""`http:` permissions, and what the audit log has of a job's traffic."""

import json
import socketserver
import subprocess

from secure_world import API, CURL, GRANT, SecureWorld

RULE = "http:GET,HEAD:api.site.test/repos/acme"


class Echo(socketserver.StreamRequestHandler):
    def handle(self):
        self.wfile.write(self.rfile.readline())


class Requests(SecureWorld):
    def statuses(self, requests, *allow, curl=CURL):
        each = f"{curl} --path-as-is -o /dev/null -w '%{{http_code}} '"
        script = ";".join(f"{each} -X {method} '{API}{path}'" for method, path in map(str.split, requests))
        result = self.exec(script, *allow)
        return [int(status) for status in result["stdout"].split()], result.get("denied", [])

    def output_of_refusal(self, *arguments):
        with self.assertRaises(subprocess.CalledProcessError) as refusal:
            self.stockade("--json", *arguments)
        return refusal.exception.output

    def test_it_narrows_a_secret_by_method_and_whole_segments(self):
        requests = ["GET /repos/acme", "GET /repos/acme/a?b=../c", "POST /repos/acme", "GET /repos/acme2"]
        wanted = ["http:POST:api.site.test/repos/acme", "http:GET:api.site.test/repos/acme2"]
        self.assertEqual(self.statuses(requests, GRANT, RULE), ([200, 200, 403, 403], wanted))
        self.assertEqual([each["path"] for each in self.requests()], ["/repos/acme", "/repos/acme/a?b=../c"])
        self.assertIn("only you can widen it", self.output_of_refusal("allow", "--denied"))
        self.assertEqual(self.statuses(requests, GRANT, RULE, *wanted), ([200] * 4, []))

    def test_alone_it_opens_its_host_for_those_requests(self):
        self.assertEqual(self.statuses(["GET /repos/acme", "GET /"], RULE)[0], [401, 403])
        self.assertEqual(self.exec("curl -s https://other.test", RULE)["denied"], ["net:other.test"])

    def test_an_open_host_does_not_widen_what_the_secret_may_do(self):
        self.assertEqual(self.statuses(["GET /user"], GRANT, RULE, "net:*")[0], [403])
        self.assertEqual(self.statuses(["GET /user"], GRANT, RULE, "net:*", curl="curl -s")[0], [401])

    def test_the_server_gets_the_path_that_was_judged_and_an_ambiguous_one_is_refused(self):
        paths = ["x/../acme/./a", "acme/../b", "acme/%2e%2e/b", "acme/..%2fb", "acme/..;/b", "acme//../b"]
        paths += ["acme/..\\b", "acme/%252e%252e/b"]
        statuses, _ = self.statuses([f"GET /repos/{path}" for path in paths], GRANT, RULE)
        self.assertEqual(statuses, [200] + [403] * 7)
        self.assertEqual([each["path"] for each in self.requests()], ["/repos/acme/a"])

    def test_deny_wins_in_every_spelling_and_is_not_offered_as_a_permission(self):
        self.configure('deny = ["http:DELETE,POST:api.site.test/repos"]')
        requests = ["GET /repos/a", "DELETE /repos/a", "POST //REPOS", "DELETE /%72epos;x/a", "delete /repos"]
        self.assertEqual(self.statuses(requests, GRANT), ([200, 403, 403, 403, 403], []))
        self.assertEqual(self.statuses(requests, "net:*"), ([401, 403, 403, 403, 403], []))
        override = f"{CURL} -H 'X-HTTP-Method-Override: DELETE'"
        self.assertEqual(self.statuses(["GET /repos/a"], GRANT, curl=override)[0], [403])

    def test_with_no_port_it_narrows_a_secret_on_any(self):
        curl = f"{CURL} -o /dev/null -w '%{{http_code}} ' http://registry.test:8000"
        allow = ["secret:TOKEN@registry.test:8000", "http:GET:registry.test/a"]
        self.assertEqual(self.exec(f"{curl}/a; {curl}/b", *allow)["stdout"], "200 403 ")

    def test_two_rules_do_not_leave_the_secret_without_what_narrows_it(self):
        rule = '[[rules]]\nprefix = ["{}"]\ndecision = "allow"\n'
        rule += 'permissions = ["{}", "http:GET:api.site.test/{}"]\n'
        self.configure(rule.format("curl", GRANT, "a") + rule.format("uname", GRANT, "b"))
        curl = f"curl -s -H 'X-Api-Key: stockade-TOKEN-placeholder' {API}"
        for script in [f"{curl}/a", f"{curl}/admin", f"{curl}/admin; uname"]:
            self.exec(script)
            self.exec(script, permissions=[GRANT], justification="a test")
        self.assertEqual({each["path"] for each in self.requests()}, {"/a"})

    def test_a_job_that_leaves_at_once_is_not_served_under_another_jobs_permission(self):
        self.exec("echo ready; read", "net:localhost:8000", background=True, wait_for="ready")
        request = r"printf 'DELETE / HTTP/1.1\r\nHost: localhost:8000\r\n\r\n' >/dev/tcp/127.0.0.1/8000"
        self.exec(
            f"for _ in $(seq 20); do {request}; done; curl -s localhost:8000", "http:GET:localhost:8000"
        )
        self.assertEqual([each["method"] for each in self.requests()], ["GET"])

    def test_a_port_that_was_inspected_stays_closed_to_all_but_its_holders(self):
        # To the gate, a connection that outlives its job looks like one from a job with no permission.
        self.exec("echo ready; read", "net:localhost:8000", background=True, wait_for="ready")
        self.exec("curl -s localhost:8000", "http:GET:localhost:8000")
        self.exec("curl -s -X DELETE localhost:8000")
        self.exec("curl -s -X PUT localhost:8000", "net:localhost:8000")
        self.assertEqual([each["method"] for each in self.requests()], ["GET", "PUT"])

    def test_a_denial_for_every_host_spares_other_ports_and_one_for_a_name_says_what_it_stops(self):
        self.serve(self.tcp(2222, Echo))
        script = "exec 3<>/dev/tcp/other.test/2222; echo SSH-2.0-test >&3; cat <&3"
        self.configure('deny = ["http:DELETE:*"]')
        self.assertEqual(self.output(script, "net:other.test:2222"), "SSH-2.0-test\n")
        self.configure('deny = ["http:DELETE:other.test"]')
        self.assertIn("did not speak HTTP", self.exec(script, "net:other.test:2222")["text"])

    def test_the_audit_log_has_connections_and_requests_without_queries_or_headers(self):
        script = f"{CURL} -H 'X-Note: private' '{API}/repos/acme?private=1' {API}/b; curl -s www.site.test"
        job = self.exec(script, GRANT, RULE, "net:www.site.test")["job_id"]
        lines = [json.loads(line) for line in self.stockade("audit").splitlines()]
        fields = ["event", "job_id", "host", "port", "inspected", "method", "path", "status", "count"]
        traffic = [[line[name] for name in fields if name in line] for line in lines if "host" in line]
        self.assertEqual(
            traffic,
            [
                ["connection", job, "api.site.test", 443, True, 1],
                ["http", job, "api.site.test", 443, "GET", "/repos/acme", 200, 1],
                ["http", job, "api.site.test", 443, "GET", "/b", 403, 1],
                ["connection", job, "www.site.test", 80, False, 1],
            ],
        )
        self.assertNotIn("private", json.dumps([line for line in lines if "host" in line]))
