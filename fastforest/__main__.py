"""Run the command line as ``python -m fastforest``."""

from fastforest.cli.main import main

if __name__ == "__main__":
    raise SystemExit(main())
