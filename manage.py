#!/usr/bin/env python
from openclaw_web.cli import main

if __name__ == "__main__":
    main()
