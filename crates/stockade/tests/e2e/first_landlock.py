"""Runs a command for which the kernel's Landlock seems to be ABI 1.

Only the question for the version is answered here. A program that believes the answer asks for none of the later
rights, and the real kernel then refuses renames between folders exactly as that of ABI 1 does.
"""

import ctypes
import fcntl
import os
import platform
import struct
import subprocess
import sys
import threading

SECCOMP = {"x86_64": 317, "aarch64": 277}[platform.machine()]
CREATE_RULESET, ASK_VERSION = 444, 1
LOAD, JUMP_IF_EQUAL, RETURN, NOTIFY, ALLOW = 0x20, 0x15, 0x06, 0x7FC00000, 0x7FFF0000
RECEIVE, SEND = 0xC0502100, 0xC0182101
NO_NEW_PRIVS, SET_FILTER, NEW_LISTENER = 38, 1, 8

instructions = [
    (LOAD, 0, 0, 0),
    (JUMP_IF_EQUAL, 0, 3, CREATE_RULESET),
    (LOAD, 0, 0, 32),
    (JUMP_IF_EQUAL, 0, 1, ASK_VERSION),
    (RETURN, 0, 0, NOTIFY),
    (RETURN, 0, 0, ALLOW),
]
code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *each) for each in instructions))
libc = ctypes.CDLL(None)
assert libc.prctl(NO_NEW_PRIVS, 1, 0, 0, 0) == 0
listener = libc.syscall(SECCOMP, SET_FILTER, NEW_LISTENER, struct.pack("HP", len(instructions), ctypes.addressof(code)))
assert listener >= 0


def answer():
    while True:
        question = bytearray(80)
        try:
            fcntl.ioctl(listener, RECEIVE, question)
            fcntl.ioctl(listener, SEND, bytearray(question[:8] + struct.pack("qiI", 1, 0, 0)))
        except FileNotFoundError:
            pass  # The asker was interrupted, and will ask again.


threading.Thread(target=answer, daemon=True).start()
os._exit(subprocess.call(sys.argv[1:]))
