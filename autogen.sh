#!/bin/sh
#
# Copyright (C) The efa authors, 2026.
# See file LICENSE for terms.
#

set -e
cd "$(dirname "$0")"
autoreconf --install --force
