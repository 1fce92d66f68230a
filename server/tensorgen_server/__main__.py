"""`python -m tensorgen_server` is the `tensorgen` command."""

from tensorgen_server.cli.main import main

raise SystemExit(main())
