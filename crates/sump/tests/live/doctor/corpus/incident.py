"""The incident: a threaded daemon that pipes its server's stderr and never reads it."""

import os
import resource
import socket
import subprocess
import sys
import threading
import time
from pathlib import Path

SERVER = """
import os, sys
os.dup2(0, 6); os.dup2(1, 7)
os.dup2(os.open(os.devnull, os.O_RDONLY), 0); os.dup2(2, 1)
for request in open(6, "rb"):
    print("bridge is slow " * 700, file=sys.stderr, flush=True)
    os.write(7, b'{"jsonrpc":"2.0","id":1,"result":{}}\\n')
"""
Path("hue_server.py").write_text(SERVER)
pipe = subprocess.PIPE
server = subprocess.Popen([sys.executable, "hue_server.py"], stdin=pipe, stdout=pipe, stderr=pipe)
lock = threading.Lock()


def serve(connection: socket.socket) -> None:
    assert server.stdin and server.stdout
    with connection, connection.makefile("rb") as requests:
        request = requests.readline()
        with lock:
            server.stdin.write(request)
            server.stdin.flush()
            reply = server.stdout.readline()
        connection.sendall(reply)


resource.setrlimit(resource.RLIMIT_NOFILE, (48, 48))
listener = socket.socket(socket.AF_UNIX)
listener.bind(os.path.abspath("daemon.sock"))
listener.listen(5)
Path("ready").touch()
while True:
    try:
        threading.Thread(target=serve, args=(listener.accept()[0],)).start()
    except OSError:
        time.sleep(0.1)
