#!/usr/bin/env python
"""Train or evaluate Scarf-DETR: `scarf-detr train` under the name that Detectron2 users know."""

import sys

from scarf_detr_command import main

if __name__ == "__main__":
    main(["train", *sys.argv[1:]])
