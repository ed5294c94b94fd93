"""`python -m espnet_batching.report`, for scripts that choose their interpreter."""

import sys

from espnet_batching.report.cli import main

if __name__ == "__main__":
    sys.exit(main())
