#
# Copyright (C) The efa authors, 2026.
# See file LICENSE for terms.
#

"""A stand-in for a process of efa that takes 50 ms to list its peers."""

import os
import socket
import threading
import time


def answer(reader):
    with reader:
        reader.send(b"interface\tmtu=1\ncounters\ttx_packets=1\n")
        time.sleep(0.05)
        reader.send(b"end\tpeer_count=7\n")


listener = socket.socket(socket.AF_UNIX)
listener.bind("ucx_efa.0")
os.open("ucx_efa.0", os.O_PATH)
listener.listen()
os.unlink("ucx_efa.0")
print("ready", flush=True)
while True:
    threading.Thread(target=answer, args=listener.accept()[:1]).start()
