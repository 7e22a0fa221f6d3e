"""`dawn evaluate` under the name of NAVSIM's script."""

import sys

from dawn_agent.cli import main

if __name__ == "__main__":
    sys.exit(main(["evaluate", *sys.argv[1:]]))
