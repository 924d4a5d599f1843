#
# Copyright (C) The efa authors, 2026.
# See file LICENSE for terms.
#

"""What the system tests share. The fixtures in conftest.py hand it out."""
