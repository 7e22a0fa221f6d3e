"""`dawn evaluate` under the name of NAVSIM's script. Give submission_file_path=FILE."""

import sys

from dawn_agent.cli import main

if __name__ == "__main__":
    sys.exit(main(["evaluate", "plans_required=true", *sys.argv[1:]]))
