"""The four model APIs that the clients speak: what each refuses, and how it replies."""

import json
import re
from dataclasses import dataclass

KEY = "made-up-key"
# Stands for the opaque state that a model wants back with its own call.
SIGNATURE = "c2lnbmF0dXJl"


class Rejected(Exception):
    """The vendor's documentation says that it refuses this request."""


@dataclass
class Request:
    tools: dict  # Each name with its schema.
    results: list  # The text of each tool result so far.


def require(condition, message):
    if not condition:
        raise Rejected(message)


def text_of(content):
    return content if isinstance(content, str) else "".join(part.get("text", "") for part in content or [])


def check_tools(tools, name_pattern, refused_at_top):
    names = [name for name, _ in tools]
    require(len(set(names)) == len(names), "tool names must be unique")
    for name, schema in tools:
        require(re.fullmatch(name_pattern, name), f"invalid tool name {name!r}")
        if schema is not None:
            require(schema.get("type", "").lower() == "object", f"{name}: the schema must be an object")
            require(not refused_at_top & schema.keys(), f"{name}: unsupported keyword at the top level")
    return dict(tools)


def check_openai_tools(tools):
    def check_arrays(name, schema):
        require(schema.get("type") != "array" or "items" in schema, f"{name}: array schema missing items")
        for inner in [*schema.get("properties", {}).values(), *filter(None, [schema.get("items")])]:
            check_arrays(name, inner)

    for tool in tools:
        schema = tool.get("parameters") or {}
        check_arrays(tool["name"], schema)
        is_closed = schema.get("additionalProperties") is False
        is_whole = set(schema.get("required", [])) == set(schema.get("properties", {}))
        require(not tool.get("strict") or (is_closed and is_whole), f"{tool['name']}: not a strict schema")
    pairs = [(tool["name"], tool.get("parameters")) for tool in tools]
    return check_tools(pairs, r"[\w-]{1,64}", {"anyOf", "oneOf", "allOf", "enum", "not"})


def named_events(events):
    return "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events)


class Messages:
    """Anthropic's."""

    path = r"/v1/messages"

    def read(self, headers, body):
        require(headers.get("x-api-key") == KEY, "invalid x-api-key")
        require(headers.get("anthropic-version"), "anthropic-version is required")
        require(body.get("max_tokens"), "max_tokens is required")
        results, waiting = [], set()
        for message in body["messages"]:
            blocks = [] if isinstance(message["content"], str) else message["content"]
            answers = [block for block in blocks if block["type"] == "tool_result"]
            require(waiting == {answer["tool_use_id"] for answer in answers}, "tool_use without tool_result")
            waiting = {block["id"] for block in blocks if block["type"] == "tool_use"}
            results += [text_of(answer.get("content")) for answer in answers]
        loaded = [tool for tool in body.get("tools", []) if not tool.get("defer_loading")]
        tools = [(tool["name"], tool.get("input_schema")) for tool in loaded]
        return Request(check_tools(tools, r"[\w-]{1,128}", {"anyOf", "oneOf", "allOf"}), results)

    def reply(self, id, call):
        if call:
            block = {"type": "tool_use", "id": f"toolu_{id}", "name": call[0], "input": {}}
            delta = {"type": "input_json_delta", "partial_json": json.dumps(call[1])}
        else:
            block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": "Done."}
        usage = {"input_tokens": 10, "output_tokens": 10}
        message = {"id": f"msg_{id}", "type": "message", "role": "assistant", "model": "scripted"}
        stop = {"stop_reason": "tool_use" if call else "end_turn"}
        return named_events(
            [
                {"type": "message_start", "message": {**message, "content": [], "usage": usage}},
                {"type": "content_block_start", "index": 0, "content_block": block},
                {"type": "content_block_delta", "index": 0, "delta": delta},
                {"type": "content_block_stop", "index": 0},
                {"type": "message_delta", "delta": stop, "usage": usage},
                {"type": "message_stop"},
            ]
        )


class Responses:
    """OpenAI's. A tool in a namespace goes here by the name `namespace.tool`."""

    path = r"/v1/responses"

    def read(self, headers, body):
        require(headers.get("authorization") == f"Bearer {KEY}", "incorrect API key")
        items = [] if isinstance(body["input"], str) else body["input"]
        calls = [item["call_id"] for item in items if item.get("type", "").endswith("_call")]
        outputs = [item for item in items if item.get("type", "").endswith("_call_output")]
        require(sorted(calls) == sorted(item["call_id"] for item in outputs), "no tool output for a call")
        offered = body.get("tools", []) + [tool for item in items for tool in item.get("tools", [])]
        tools = check_openai_tools([tool for tool in offered if tool["type"] == "function"])
        for tool in offered:
            if tool["type"] == "namespace":
                inner = check_openai_tools(tool["tools"])
                tools |= {f"{tool['name']}.{name}": schema for name, schema in inner.items()}
            elif tool["type"] != "function":
                tools[tool.get("name", tool["type"])] = None
        return Request(tools, [text_of(item["output"]) for item in outputs])

    def whole_reply(self, id, call):
        if call:
            namespace, _, name = call[0].rpartition(".")
            item = {"type": "function_call", "call_id": f"call_{id}", "name": name}
            item |= {"arguments": json.dumps(call[1])} | ({"namespace": namespace} if namespace else {})
        else:
            text = {"type": "output_text", "text": "Done.", "annotations": []}
            item = {"type": "message", "role": "assistant", "content": [text]}
        usage = {"input_tokens": 10, "output_tokens": 10, "total_tokens": 20}
        return {"id": f"resp_{id}", "output": [item], "usage": usage}

    def reply(self, id, call):
        response = self.whole_reply(id, call)
        (item,) = response.pop("output")
        return named_events(
            [
                {"type": "response.created", "response": {"id": response["id"]}},
                {"type": "response.output_item.done", "output_index": 0, "item": item},
                {"type": "response.completed", "response": response},
            ]
        )


class ChatCompletions:
    """OpenAI's older one."""

    path = r"/v1/chat/completions"

    def read(self, headers, body):
        require(headers.get("authorization") == f"Bearer {KEY}", "incorrect API key")
        results, waiting = [], set()
        for message in body["messages"]:
            if message["role"] == "tool":
                require(message["tool_call_id"] in waiting, "a tool message must answer a call")
                waiting.remove(message["tool_call_id"])
                results.append(text_of(message["content"]))
            else:
                require(not waiting, "tool_calls must be followed by tool messages")
                waiting = {call["id"] for call in message.get("tool_calls") or []}
        return Request(check_openai_tools([tool["function"] for tool in body.get("tools", [])]), results)

    def whole_reply(self, id, call):
        message = {"role": "assistant", "content": "Done."}
        if call:
            function = {"name": call[0], "arguments": json.dumps(call[1])}
            use = {"index": 0, "id": f"call_{id}", "type": "function", "function": function}
            message = {"role": "assistant", "tool_calls": [use]}
        choice = {"index": 0, "message": message, "finish_reason": "tool_calls" if call else "stop"}
        usage = {"prompt_tokens": 10, "completion_tokens": 10, "total_tokens": 20}
        about = {"id": f"chat_{id}", "object": "chat.completion", "created": 1, "model": "scripted"}
        return about | {"choices": [choice], "usage": usage}

    def reply(self, id, call):
        chunk = self.whole_reply(id, call) | {"object": "chat.completion.chunk"}
        (choice,) = chunk["choices"]
        choice["delta"] = choice.pop("message")
        return f"data: {json.dumps(chunk)}\n\ndata: [DONE]\n\n"


class GenerateContent:
    """Google's."""

    path = r"/v1beta/models/[\w.-]+:streamGenerateContent"

    def read(self, headers, body):
        require(headers.get("x-goog-api-key") == KEY, "API key not valid")
        results, waiting = [], 0
        for content in body["contents"]:
            answers = [part["functionResponse"] for part in content["parts"] if "functionResponse" in part]
            require(len(answers) == waiting, "the numbers of function calls and responses differ")
            calls = [part for part in content["parts"] if "functionCall" in part]
            require(
                not calls or "thoughtSignature" in calls[0], "a function call lacks its thought_signature"
            )
            waiting = len(calls)
            results += ["\n".join(map(str, answer["response"].values())) for answer in answers]
        declared = [each for tool in body.get("tools", []) for each in tool.get("functionDeclarations", [])]
        for each in declared:
            # `parameters` takes a subset of OpenAPI, and only the other field takes JSON Schema.
            unknown = {"additionalProperties", "$schema"} & each.get("parameters", {}).keys()
            require(not unknown, f"{each['name']}: unknown name {unknown}")
        tools = [
            (each["name"], each.get("parametersJsonSchema", each.get("parameters"))) for each in declared
        ]
        return Request(check_tools(tools, r"[A-Za-z_][\w.:-]{0,63}", set()), results)

    def reply(self, id, call):
        part = {"text": "Done."}
        if call:
            part = {"functionCall": {"name": call[0], "args": call[1]}, "thoughtSignature": SIGNATURE}
        candidate = {"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}
        usage = {"promptTokenCount": 10, "candidatesTokenCount": 10, "totalTokenCount": 20}
        chunk = {"responseId": f"response_{id}", "candidates": [candidate], "usageMetadata": usage}
        return f"data: {json.dumps(chunk)}\n\n"


APIS = [Messages(), Responses(), ChatCompletions(), GenerateContent()]
