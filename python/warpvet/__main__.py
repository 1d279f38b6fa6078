import sys

from warpvet.cli import main

sys.exit(main())
