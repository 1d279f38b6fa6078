"""Runs a command with some system calls refused, as in a container: restricted.py WHAT,... COMMAND"""

import ctypes
import errno
import os
import struct
import sys

CALLS = {"namespaces": 272, "landlock": 444}
LOAD_NUMBER, JUMP_IF_EQUAL, RETURN = 0x20, 0x15, 0x06
FAIL, ALLOW = 0x50000, 0x7FFF0000
libc = ctypes.CDLL(None)


def landlock_version():
    return libc.syscall(CALLS["landlock"], None, 0, 1)


def refuse(calls):
    steps = [(LOAD_NUMBER, 0, 0, 0)]
    for call in calls:
        steps += [(JUMP_IF_EQUAL, 0, 1, call), (RETURN, 0, 0, FAIL | errno.EPERM)]
    steps.append((RETURN, 0, 0, ALLOW))
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
    assert libc.prctl(22, 2, struct.pack("HP", len(steps), ctypes.addressof(code)), 0, 0) == 0


def refuse_moves():
    """As the first Landlock does: any ruleset that says nothing of moves between folders forbids them."""
    make_block_device = struct.pack("Q", 1 << 11)
    assert libc.syscall(446, libc.syscall(CALLS["landlock"], make_block_device, 8, 0), 0) == 0


def command(what):
    return [sys.executable, __file__, what]


if __name__ == "__main__":
    refused = sys.argv[1].split(",")
    assert libc.prctl(38, 1, 0, 0, 0) == 0
    if "moves" in refused:
        refuse_moves()
    refuse(CALLS[name] for name in refused if name in CALLS)
    os.execvp(sys.argv[2], sys.argv[2:])
