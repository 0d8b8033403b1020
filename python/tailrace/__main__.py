"""`python -m tailrace` is the command, with this environment's packages for its functions."""

import os
import sys

from tailrace._command import binary, environment

os.execve(binary(), ["tailrace", *sys.argv[1:]], environment())
