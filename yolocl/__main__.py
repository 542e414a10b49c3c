import sys

from yolocl.cli.main import main

if __name__ == "__main__":
    sys.exit(main())
