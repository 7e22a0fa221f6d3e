"""`dawn evaluate` with v2 as the default protocol, like NAVSIM v2's script."""

import sys

from dawn_agent.cli import main

if __name__ == "__main__":
    sys.exit(main(["evaluate", "one_stage=true", *sys.argv[1:]]))
