"""`dawn submit` under the name of NAVSIM's script."""

import sys

from dawn_agent.cli import main

if __name__ == "__main__":
    sys.exit(main(["submit", *sys.argv[1:]]))
