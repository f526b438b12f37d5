"""python bench/scanners.py NAME    reads a JSON list of texts, and prints whether that scanner reports each

It runs in the scanners' own environment, so it imports nothing of ours.
"""

import json
import sys


def kingfisher(texts):
    from kingfisher_sdk import Rules, Scanner

    scanner = Scanner(Rules(confidence="low", cache=False))
    return [bool(list(scanner.scan(text))) for text in texts]


def betterleaks(texts):
    from betterleaks import scan_string

    return [bool(scan_string(text)) for text in texts]


def detect_secrets(texts):
    from detect_secrets.core.scan import _process_line_based_plugins as scan_lines  # its public calls read files
    from detect_secrets.settings import default_settings

    with default_settings():
        return [any(scan_lines(list(enumerate(text.splitlines(), 1)), "message.txt")) for text in texts]


SCANNERS = {"Kingfisher": kingfisher, "Betterleaks": betterleaks, "detect-secrets": detect_secrets}

if __name__ == "__main__":
    print(json.dumps(SCANNERS[sys.argv[1]](json.load(sys.stdin))))
