import sys

from icelift import main

sys.exit(main())
