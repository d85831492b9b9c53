import sys

from expseek.cli import main

sys.exit(main())
