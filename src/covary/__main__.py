"""``python -m covary`` is the ``covary`` command."""

from covary.cli import main

if __name__ == "__main__":
    main()
