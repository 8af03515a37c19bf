"""`python -m bdlsparse.cli`."""

from . import main

raise SystemExit(main())
