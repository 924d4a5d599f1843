#
# Copyright (C) The efa authors, 2026.
# See file LICENSE for terms.
#
