import sys

from dawn_agent.cli import main

sys.exit(main())
