"""Keeps generated requests harmless, and lets most of them get as far as a session and a job."""

import json
import os

import jsonschema
import requests
import schemathesis

OWN = requests.Session()
OWN.headers["Authorization"] = f"Bearer {os.environ['STOCKADE_TOKEN']}"


@schemathesis.hook
def before_call(context, case, kwargs):
    make_harmless(case.body)
    make_harmless(case.query)
    if "session" in (case.path_parameters or {}):
        aim_at_what_exists(case)


@schemathesis.deserializer("application/x-ndjson")
def check_each_line(context, response):
    """The document's schema is that of one line."""
    event = {
        "$ref": "#/components/schemas/Event",
        "components": context.operation.schema.raw_schema["components"],
    }
    lines = [json.loads(line) for line in response.content.splitlines() if line]
    for line in lines:
        jsonschema.Draft202012Validator(event).validate(line)
    return lines[-1]


def make_harmless(values):
    """Keeps each value's type, which is what makes the request valid or not."""
    for name, value in values.items() if isinstance(values, dict) else ():
        if name == "cmd" and isinstance(value, str):
            values[name] = "echo hello"
        elif name == "argv" and isinstance(value, list):
            values[name] = ["echo" if isinstance(word, str) else word for word in value]
        elif name in ("path", "from", "to") and isinstance(value, str):
            values[name] = value.replace("..", "_").lstrip("/~")


def aim_at_what_exists(case):
    sessions, parameters = f"{case.operation.base_url.rstrip('/')}/v1/sessions", case.path_parameters
    if len(str(parameters["session"])) < 8:
        parameters["session"] = "tried"
        if OWN.get(f"{sessions}/tried/jobs/1").status_code == 404:
            OWN.post(sessions, json={"name": "tried", "reuse": True}).raise_for_status()
            OWN.post(f"{sessions}/tried/jobs", json={"cmd": "echo hello"}).raise_for_status()
        for values in (each for each in (case.query, case.body) if isinstance(each, dict)):
            for name in (name for name in ("path", "from") if values.get(name) in ("", "0")):
                OWN.put(f"{sessions}/tried/file?path=folder/file", b"text").raise_for_status()
                values[name] = "folder" if case.path.endswith("/folder") else "folder/file"
            if case.path.endswith("/jobs") and values is case.body and "argv" not in values:
                values.setdefault("cmd", "echo hello")
    if type(job := parameters.get("job_id")) is int and job > 0 and job % 4:
        parameters["job_id"] = 1
