#!/usr/bin/env python3
"""Usage: control-peer.py squat|fill|ask|old-box UID NAME [REQUEST]
Stands in for a stranger at the address of a box that a test has made: takes the address and holds it
until stdin ends, fills its queue as thousands of `trainbox ps` would, or sends the box a request
and prints the answer. With old-box it answers requests as a box of release 0.1.0 does."""
import socket
import sys


def address(uid: str, name: str) -> str:
    key = 0xcbf29ce484222325
    for byte in name.encode():
        key = (key ^ byte) * 0x100000001b3 % 2**64
    return f"\0trainbox/{uid}/{key:x}"


peer = socket.socket(socket.AF_UNIX)
if sys.argv[1] == "squat":
    peer.bind(address(*sys.argv[2:4]))
    peer.listen()
    print("ready", flush=True)
    sys.stdin.read()
elif sys.argv[1] == "old-box":
    name = sys.argv[3].encode()
    answers = {b"p": b"".join(word + b"\0" for word in (name, b"3", b"1048576", b"python", b"a b.py")),
               b"d": name + b":\n  no process is running\n",
               b"s": b"s"}
    peer.bind(address(*sys.argv[2:4]))
    peer.listen()
    print("ready", flush=True)
    request = b""
    while request != b"s":
        with peer.accept()[0] as client:
            request = client.recv(1)
            if request in answers:
                client.sendall(answers[request])
elif sys.argv[1] == "fill":
    while True:
        with socket.socket(socket.AF_UNIX, socket.SOCK_STREAM | socket.SOCK_NONBLOCK) as visitor:
            try:
                visitor.connect(address(*sys.argv[2:4]))
            except BlockingIOError:
                break
else:
    peer.connect(address(*sys.argv[2:4]))
    try:
        peer.send(sys.argv[4].encode())
        print(peer.recv(4096).decode() or "no answer")
    except ConnectionError:
        print("no answer")
