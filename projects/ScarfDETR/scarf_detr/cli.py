"""``main()`` makes a script that registers parts of its own into the ``scarf-detr`` command."""

from scarf_detr_command import main

__all__ = ["main"]

if __name__ == "__main__":
    main()
