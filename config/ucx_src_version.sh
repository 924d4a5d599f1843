#!/bin/sh
#
# Copyright (C) The efa authors, 2026.
# See file LICENSE for terms.
#
# Usage: ucx_src_version.sh DIR
#
# Prints the release of the UCX source tree DIR, or fails if it is not one.

grep -s '^define.*ucx_ver_' "$1/configure.ac" | awk -F, '
    /ucx_ver_(major|minor|patch)/ { printf "%s%d", count++ ? "." : "", $2 }
    END { exit count != 3 }'
