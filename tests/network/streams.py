"""Both ends of a gRPC stream and of a WebSocket, each of which echoes.

Usage: streams.py serve FOLDER TOKEN, or streams.py call
"""

import os
import queue
import ssl
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
from websockets.sync import client, server


def serve(folder, token):
    def echo_call(messages, context):
        if dict(context.invocation_metadata()).get("authorization") != f"Bearer {token}":
            context.abort(grpc.StatusCode.UNAUTHENTICATED, "who?")
        yield from messages

    def echo_socket(socket):
        if socket.request.headers["Authorization"] == f"Bearer {token}":
            for message in socket:
                socket.send(token if message == "tell" else message)

    pem = Path(folder, "server.pem")
    methods = {"Echo": grpc.stream_stream_rpc_method_handler(echo_call)}
    calls = grpc.server(ThreadPoolExecutor(), [grpc.method_handlers_generic_handler("Test", methods)])
    calls.add_secure_port("0.0.0.0:7001", grpc.ssl_server_credentials([(pem.read_bytes(),) * 2]))
    calls.start()
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(pem)
    with server.serve(echo_socket, "0.0.0.0", 7002, ssl=context) as sockets:
        print("listening", flush=True)
        sockets.serve_forever()


def call():
    login = [("authorization", f"Bearer {os.environ['TOKEN']}")]
    echo = grpc.secure_channel("api.site.test:7001", grpc.ssl_channel_credentials()).stream_stream(
        "/Test/Echo"
    )
    sent = queue.Queue()
    replies = echo(iter(sent.get, None), metadata=login, timeout=60)
    for message in [b"one", b"two"]:
        sent.put(message)
        print(next(replies).decode())
    sent.put(None)
    print(list(replies), replies.code().name, echo(iter([]), timeout=60).code().name)
    with client.connect("wss://api.site.test:7002", additional_headers=login) as socket:
        for message in ["three", "tell"]:
            socket.send(message)
            print(socket.recv(60))


{"serve": serve, "call": call}[sys.argv[1]](*sys.argv[2:])
