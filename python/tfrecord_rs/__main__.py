"""`python -m tfrecord_rs` is the `tfrecord` command."""

from .cli import main

if __name__ == "__main__":
    main(prog_name="tfrecord")
