#!/usr/bin/env python3
from ruleshield.cli.main import main

if __name__ == "__main__":
    main()
