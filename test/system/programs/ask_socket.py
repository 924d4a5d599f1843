#
# Copyright (C) The efa authors, 2026.
# See file LICENSE for terms.
#

"""Connects to each Unix socket named, and prints an answer's first word."""

import re
import socket
import sys

for name in sys.argv[1:]:
    with socket.socket(socket.AF_UNIX) as reader:
        if reader.connect_ex(re.sub("^@", "\0", name)) == 0:
            print(reader.makefile().read().split()[0])
