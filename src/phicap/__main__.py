import sys

from phicap.cli.main import main

sys.exit(main())
